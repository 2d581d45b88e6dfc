// Where a user stands, in a few facts.
import { h } from "../shared/dom.js";
import { count, day, daysSince, noon, shortDay } from "../shared/format.js";
import { badge, card, facts, modelBadge, muted } from "../shared/parts.js";
import { riskText } from "../shared/risks.js";
import { followUp } from "./case.js";
import { asleep, present } from "./sleep-window.js";
import { statusBadge } from "./status.js";

const SILENT_DAYS = 3;

export function glanceCard({ standings, record_urls: records }, plan, lastNight, weeks) {
  const week = weeks.find(({ figures }) => figures?.tst_min != null);
  const ofSleep = {
    "Sleep window": (plan.step || plan.programme_method) && [present(plan), plan.proposal && [" ", badge("Proposal")]],
    ...(week && { [`Asleep, week from ${shortDay(noon(week.date))}`]: asleep(week.figures) }),
    "Last diary entry": lastNight ? lastEntry(lastNight.entry.date) : "None",
  };
  const [first, ...others] = standings.map((standing) => ofProgramme(standing, records[standing.programme]));
  return card(
    "At a glance",
    facts({ ...first, ...ofSleep }),
    others.map(facts),
    !first && muted("The user is in no programme."),
  );
}

const ofProgramme = (standing, record) => ({
  Programme: [standing.programme, standing.started_at && `, since ${day(standing.started_at.slice(0, 10))}`],
  Status: [statusBadge(standing.status), standing.module != null && ` ${count(standing.module, "module")} done`],
  "Dropout risk": standing.status === "active" && [riskText(standing), " ", modelBadge(standing)],
  Caseload: standing.assignee ?? "Nobody's",
  "Follow-up": followUp(standing),
  Record: record && h("a", { href: record, target: "_blank", rel: "noreferrer" }, "Open the record"),
});

function lastEntry(date) {
  const days = daysSince(date);
  return [day(date), days >= SILENT_DAYS && [" ", badge(`${count(days, "day")} ago`, "warn")]];
}
