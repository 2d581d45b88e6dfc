// One alert: why it was raised, what can be done, and what has been.
import { api, path } from "../shared/api.js";
import { whenAnswering } from "../shared/connection.js";
import { fill, h } from "../shared/dom.js";
import { moment, words } from "../shared/format.js";
import { backLink, badge, card, facts, heading, link, modelNote, muted } from "../shared/parts.js";
import { riskMeter } from "../shared/risks.js";
import { actionsOn } from "./actions.js";
import { followAlerts } from "./live.js";
import { safetyBadge, stateBadge } from "./state.js";
import { trail } from "./trail.js";

const SAFETY_NOTE = "It is sent again whenever it is overdue, until a person resolves it.";

export async function show({ root, id, signal }) {
  const summary = h("div", { class: "stack" });
  const history = trail(id);
  const problem = h("p", { class: "error", role: "alert" });
  const [first, colleagues] = await Promise.all([api.get(path`alerts/${id}`), api.get(path`alerts/${id}/colleagues`)]);
  const actions = actionsOn(first, colleagues, keepUp, signal);
  const gone = new AbortController();

  function keepUp() {
    return refresh().then(
      () => fill(problem),
      (error) => {
        if (error.status === 404) return showGone();
        fill(problem, error.message);
        if (error.passing) whenAnswering(keepUp, signal);
      },
    );
  }

  function showGone() {
    gone.abort();
    actions.discard();
    fill(
      root,
      heading("This alert is gone", backLink("Back to the inbox", "alerts")),
      h("p", { role: "alert" }, "Its user was erased, or has moved to a programme that you cannot see."),
    );
  }

  async function refresh() {
    const [alert] = await Promise.all([api.get(path`alerts/${id}`), history.refresh()]);
    const dropout = alert.kind === "dropout";
    actions.offer(alert);
    fill(
      summary,
      facts({
        Kind: !dropout && safetyBadge(alert),
        "Dropout risk": dropout && riskMeter(alert),
        State: stateBadge(alert),
        Assignee: alert.assignee ?? "Nobody",
        "Modules completed": dropout && alert.module,
        Raised: moment(alert.raised_at),
        [alert.acknowledged_at ? "Resolve by" : "Acknowledge by"]: alert.due_at && moment(alert.due_at),
        Notification: alert.undelivered && badge("No destination has taken it", "bad"),
      }),
      h(
        "ul",
        {},
        alert.reasons.map((reason) => h("li", {}, words(reason))),
      ),
      dropout ? modelNote(alert) : muted(SAFETY_NOTE),
    );
    return alert;
  }

  const { user_id: user } = await refresh();
  fill(
    root,
    heading(
      `Alert for ${user}`,
      followAlerts(AbortSignal.any([signal, gone.signal]), keepUp, (change) => change.alert_id === id),
      link("User's page", "users", user),
      backLink("Back to the inbox", "alerts"),
    ),
    problem,
    card("Why", summary),
    h("div", { class: "columns" }, actions.element, card("Audit trail", history.element)),
  );
}
