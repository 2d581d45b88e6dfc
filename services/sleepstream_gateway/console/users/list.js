// Users by their current risk, and the team's working lists.
import { api, path, session } from "../shared/api.js";
import { choice, field, filters, searchField, valuesOf } from "../shared/controls.js";
import { fill, h } from "../shared/dom.js";
import { today, words } from "../shared/format.js";
import { PagedTable } from "../shared/paged-table.js";
import { heading, LEAST_RISKS, link, modelBadge } from "../shared/parts.js";
import { riskMeter } from "../shared/risks.js";
import { programmeChoice } from "../shared/programmes.js";
import { followUp } from "./case.js";
import { statusBadge, STATUSES } from "./status.js";

const ORDERS = Object.entries({ risk: "Highest risk", user_id: "User id" });
const LISTS = Object.entries({ "": "Everyone", due: "Follow-up due", "not-improving": "Not improving" });
// No colleague's name can hold a control character.
const NOBODY = "\x01";

async function caseloadChoice() {
  const programmes = await api.get("programmes");
  const teams = await Promise.all(programmes.map(({ name }) => api.get(path`programmes/${name}/colleagues`)));
  const others = [...new Set(teams.flat())].filter((name) => name !== session.key.name).map((name) => [name, name]);
  return choice("Caseload", "assignee", [["", "Any"], [session.key.name, "Mine"], [NOBODY, "Nobody's"], ...others]);
}

const asFilter = ({ show, assignee, ...others }) => ({
  ...others,
  ...(assignee === NOBODY ? { unassigned: true } : { assignee }),
  ...(show === "due" && { follow_up_by: today() }),
  ...(show === "not-improving" && { not_improving: true }),
});

export async function show({ root, query }) {
  const [programme, caseload] = await Promise.all([programmeChoice(), caseloadChoice()]);
  const chosen = filters(
    query,
    () => users.restart(),
    searchField("Part of a user id"),
    programme,
    caseload,
    choice("Show", "show", LISTS),
    choice("Status", "status", [["", "Any"], ...Object.entries(STATUSES).map(([status, [name]]) => [status, name])]),
    choice("Risk", "min_risk", LEAST_RISKS),
    field("Module", "module", { type: "number", min: 0 }),
    choice("Sort by", "sort", ORDERS),
  );
  const users = new PagedTable({
    name: "Users",
    empty: "No users match.",
    key: (user) => `${user.programme} ${user.user_id}`,
    load: (page) => api.get("standings", { ...asFilter(valuesOf(chosen)), ...page }),
    columns: {
      Risk: (user) => (user.status === "active" ? riskMeter(user) : "–"),
      User: (user) => link(user.user_id, "users", user.user_id),
      ...(!programme.hidden && { Programme: (user) => user.programme }),
      Why: (user) => [words(user.reasons.join("; ")), " ", user.status === "active" && modelBadge(user)],
      Module: (user) => user.module ?? "–",
      Status: ({ status }) => statusBadge(status),
      Caseload: ({ assignee }) => assignee ?? "–",
      "Follow-up": followUp,
    },
  });
  fill(root, heading("Users"), h("div", { class: "card stack inbox" }, chosen, users.element));
  await users.open();
}
