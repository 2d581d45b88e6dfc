// A dropout risk as the team sees it: a percentage, or a rank for as long as the programme's model is new.
import { api } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";

let deciles = new Map();

/** Before a page shows any risk. */
export async function loadRanks() {
  deciles = new Map((await api.get("risk-ranks")).map((each) => [each.programme, each.deciles]));
}

export const isRanked = ({ programme }) => deciles.has(programme);

/** In which tenth of the active users it lies, from 1 for the highest risks. */
const tenth = ({ programme, risk }) => 1 + deciles.get(programme).filter((decile) => decile >= risk).length;

export function riskText(result) {
  if (!isRanked(result)) return percent(result.risk);
  return tenth(result) > 5 ? "Lower half" : `Top ${tenth(result)}0%`;
}

export function riskMeter(result) {
  const bar = h("i", {});
  bar.style.setProperty("--share", percent(isRanked(result) ? (11 - tenth(result)) / 10 : result.risk));
  return h("span", { class: "risk" }, h("b", {}, riskText(result)), bar);
}
