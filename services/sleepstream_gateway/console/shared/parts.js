// Small pieces that most pages use.
import { listAddress } from "./address.js";
import { h } from "./dom.js";

const BASELINES = new Map([
  ["inactivity-rule", "No model has learnt enough yet. The risk is a rough guess from days of silence."],
  ["own-mean", "No model is in use. This is the user's own mean rating, and its intervals are not calibrated."],
  ["physiology", "Scoring starts from physiological rules, not a trained model, and learns from the labels."],
  ["none", "No model or rule fits these channels, so the stages rest on the labels alone."],
]);

export const href = (section, id) => `#/${section}${id === undefined ? "" : `/${encodeURIComponent(id)}`}`;
export const link = (text, section, id) => h("a", { href: href(section, id) }, text);
export const backLink = (text, section) => h("a", { href: listAddress(section) }, text);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const muted = (...text) => h("p", { class: "muted" }, text);
export const row = (...children) => h("div", { class: "row" }, children);

export const heading = (title, ...beside) =>
  h("div", { class: "heading" }, h("h1", { tabindex: -1 }, title), row(beside));

export const card = (title, ...children) =>
  h("section", { class: "card stack", "aria-label": title }, h("h2", {}, title), children);

export const disclosure = (summary, ...children) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack" }, children));

export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    {},
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

export const LEAST_RISKS = [
  ["", "Any"],
  ...[30, 40, 50, 60, 70, 80, 90].map((least) => [least / 100, `${least}% or more`]),
];

export const modelBadge = ({ model, simulated }) =>
  BASELINES.has(model) ? badge("Baseline", "warn") : simulated && badge("Simulated model", "warn");

/** Which model gave a result, and why to be wary of it. */
export function modelNote(result) {
  if (result.model === "starter")
    return muted(badge("Starter model"), " It learnt from public diaries, not this programme's.");
  const simulated = result.simulated && "It learnt from simulated users, and says nothing about real people.";
  return muted(modelBadge(result), BASELINES.get(result.model) ?? [`Model ${result.model}. `, simulated]);
}
