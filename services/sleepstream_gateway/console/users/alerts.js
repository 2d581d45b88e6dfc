// A user's alerts: those that still wait, and those that have ended.
import { safetyBadge, stateBadge } from "../alerts/state.js";
import { h } from "../shared/dom.js";
import { moment, words } from "../shared/format.js";
import { badge, card, link, muted } from "../shared/parts.js";
import { riskText } from "../shared/risks.js";
import { table } from "../shared/table.js";

const COLUMNS = {
  Alert: (alert) => (alert.kind === "safety" ? safetyBadge(alert) : badge(`Dropout: ${riskText(alert)}`)),
  Why: (alert) => link(words(alert.reasons.join("; ") || "No reason is given"), "alerts", alert.alert_id),
  Raised: (alert) => moment(alert.raised_at),
  State: stateBadge,
};

export function openAlertsCard(alerts) {
  if (!alerts.length) return muted("No alert is open.");
  const columns = { ...COLUMNS, Assignee: (alert) => alert.assignee ?? "Nobody" };
  const element = card("Open alerts", table("Open alerts", columns, alerts));
  return h("div", { class: alerts.some(({ kind }) => kind === "safety") && "urgent" }, element);
}

export const earlierAlertsCard = (alerts) =>
  card("Earlier alerts", alerts.length ? table("Earlier alerts", COLUMNS, alerts) : muted("None has been resolved."));
