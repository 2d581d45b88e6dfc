// The alert inbox.
import { api, download, session } from "../shared/api.js";
import { button, choice, field, filters, searchField, valuesOf } from "../shared/controls.js";
import { fill, h } from "../shared/dom.js";
import { moment, shortDay, words } from "../shared/format.js";
import { PagedTable } from "../shared/paged-table.js";
import { heading, LEAST_RISKS, link, modelBadge, muted } from "../shared/parts.js";
import { riskMeter } from "../shared/risks.js";
import { programmeChoice } from "../shared/programmes.js";
import { attention } from "./attention.js";
import { followAlerts } from "./live.js";
import { act, safetyBadge, stateBadge } from "./state.js";

const STATES = ["open", "new", "acknowledged", "overdue", "snoozed", "unresolved", "resolved", "all"];
const KINDS = Object.entries({ "": "Any", safety: "Safety", dropout: "Dropout" });
const OWNERS = Object.entries({ "": "Anyone", me: "Me", nobody: "Nobody" });
const ORDERS = Object.entries({ risk: "Most urgent", newest: "Newest", oldest: "Oldest" });

export async function show({ root, query, signal }) {
  const programme = await programmeChoice();
  const chosen = filters(
    { search: query.user_id, ...query },
    () => alerts.restart(),
    programme,
    choice(
      "State",
      "state",
      STATES.map((state) => [state, words(state)]),
    ),
    choice("Kind", "kind", KINDS),
    choice("Assigned to", "owner", OWNERS),
    choice("Risk", "min_risk", LEAST_RISKS),
    field("Module", "module", { type: "number", min: 0 }),
    searchField("Part of a user id"),
    choice("Sort by", "sort", ORDERS),
  );

  function wanted() {
    const { owner, ...values } = valuesOf(chosen);
    return { ...values, assignee: owner === "me" ? session.key.name : null, unassigned: owner === "nobody" };
  }

  const acknowledge = async (alert) => alerts.update(await act(alert.alert_id, { action: "acknowledge" }));
  const alerts = new PagedTable({
    name: "Alerts",
    empty: "No alerts match. New ones appear here as they are raised.",
    key: (alert) => alert.alert_id,
    urgent: (alert) => alert.kind === "safety" && alert.state !== "resolved",
    load: (page) => api.get("alerts", { ...wanted(), ...page }),
    columns: {
      Risk: (alert) => (alert.kind === "safety" ? safetyBadge(alert) : riskMeter(alert)),
      User: (alert) => link(alert.user_id, "alerts", alert.alert_id),
      ...(!programme.hidden && { Programme: (alert) => alert.programme }),
      Why: (alert) => [words(alert.reasons.join("; ")), " ", modelBadge(alert)],
      Module: (alert) => (alert.kind === "safety" ? "–" : alert.module),
      Raised: (alert) => h("time", { datetime: alert.raised_at }, shortDay(alert.raised_at)),
      State: (alert) => [stateBadge(alert), alert.due_at && muted(`Due ${moment(alert.due_at)}`)],
      Assignee: (alert) => alert.assignee ?? "–",
      // A safety alert may appear under the pointer, so it is acknowledged on its own page.
      Action: (alert) =>
        alert.kind === "dropout" &&
        alert.state === "new" &&
        button("Acknowledge", () => acknowledge(alert), { "aria-label": `Acknowledge ${alert.user_id}` }),
    },
  });

  fill(
    root,
    heading(
      "Alerts",
      followAlerts(signal, () => alerts.refresh()),
      button("Export CSV", () => download("alerts.csv", wanted())),
    ),
    attention(signal),
    h("div", { class: "card stack inbox" }, chosen, alerts.element),
  );
  await alerts.open();
}
