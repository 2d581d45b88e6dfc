// Shows the page that the address names. A page is a module whose `show` fills `root`, and stops at `signal`.
import { addressed } from "./shared/address.js";
import { whenAnswering } from "./shared/connection.js";
import { h } from "./shared/dom.js";
import { heading, link } from "./shared/parts.js";
import { loadRanks } from "./shared/risks.js";
import { unsaved } from "./shared/unsaved.js";

export function startRouter(sections, inMenu) {
  let leaving = new AbortController();

  async function route() {
    leaving.abort();
    const { signal } = (leaving = new AbortController());
    const { section: path, id, query } = addressed();
    const section = path ? sections.find((candidate) => candidate.path === path) : sections[0];
    const root = h("div", { class: "stack" });
    document.getElementById("page").replaceChildren(root);
    document.getElementById("messages").replaceChildren();
    drawNavigation(
      sections.filter((each) => each === section || inMenu(each)),
      section,
    );
    try {
      const module = section?.[id ? "item" : "list"];
      if (!module) throw new Error("There is no such page, or your role may not use it.");
      const { show } = await import(`./${module}.js`).catch((error) => reloadLater(error, signal));
      if (section.risks) await loadRanks();
      await show({ root, signal, id: decodeURIComponent(id), query: Object.fromEntries(query) });
    } catch (error) {
      if (error.passing) whenAnswering(route, signal);
      root.replaceChildren(
        heading("This page cannot be shown"),
        h("p", { class: "error", role: "alert" }, error.message),
      );
    }
    if (signal.aborted) return;
    const title = root.querySelector("h1");
    document.title = `${section?.name ?? "Not found"} · sleepstream`; // No ids: titles end up in histories.
    if (!root.contains(document.activeElement)) title.focus();
  }

  addEventListener("hashchange", route);
  route();
}

/** A browser does not try again to fetch a module that it failed to. */
function reloadLater(error, signal) {
  if (!(error instanceof TypeError)) throw error;
  const reloadOnceSaved = () => (unsaved.size ? whenAnswering(reloadOnceSaved, signal) : location.reload());
  whenAnswering(reloadOnceSaved, signal);
  throw new Error("The gateway did not answer.");
}

function drawNavigation(sections, current) {
  const links = sections.map((section) => link(section.name, section.path));
  links[sections.indexOf(current)]?.setAttribute("aria-current", "page");
  document.getElementById("sections").replaceChildren(...links);
}
