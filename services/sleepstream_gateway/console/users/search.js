// Finding a user.
import { api } from "../shared/api.js";
import { field, filters, valuesOf } from "../shared/controls.js";
import { fill, h } from "../shared/dom.js";
import { PagedTable } from "../shared/paged-table.js";
import { heading, link } from "../shared/parts.js";

export async function show({ root, query }) {
  const prefix = field("User id starts with", "prefix", { type: "search", maxlength: 128 });
  const chosen = filters("users", query, () => users.restart(), prefix);
  const users = new PagedTable({
    name: "Users",
    empty: "No users match.",
    key: (user) => user,
    load: (page) => api.get("users", { ...valuesOf(chosen), ...page }),
    columns: { User: (user) => link(user, "users", user) },
  });
  fill(root, heading("Users"), h("div", { class: "card stack" }, chosen, users.element));
  await users.restart();
}
