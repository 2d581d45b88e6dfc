// Tables. `columns` maps each heading to the function that gives an item's cell.
import { fill, h } from "./dom.js";

export const cells = (columns, item) =>
  Object.entries(columns).map(([name, content]) => fill(h("td", { "data-label": name }), content(item)));

export function table(name, columns, items) {
  const head = h(
    "tr",
    {},
    Object.keys(columns).map((text) => h("th", { scope: "col" }, text)),
  );
  const rows = items.map((item) => h("tr", {}, cells(columns, item)));
  return h("table", { "aria-label": name }, h("thead", {}, head), h("tbody", {}, rows));
}
