// What a user did, and when: a lane for each type of event.
import { api } from "../shared/api.js";
import { chart, dot, level, timeAxis } from "../shared/chart.js";
import { moment, words } from "../shared/format.js";
import { PagedTable } from "../shared/paged-table.js";
import { card, disclosure, muted } from "../shared/parts.js";

const MILESTONES = ["enrolled", "module_completed"];
const MAX_LANES = 12;
const LANE_HEIGHT = 20;
const LEFT = 140;

export function journeyCard(user, { items: events, next_cursor: more }) {
  if (!events.length) return card("Journey", muted("No event has arrived yet."));
  const list = new PagedTable({
    name: "Events",
    key: (event) => event,
    load: (page) => api.get("journey-events", { user_id: user, order: "newest", ...page }),
    columns: {
      When: (event) => moment(event.timestamp),
      Event: (event) => words(event.type),
      Value: (event) => event.value,
    },
  });
  const details = disclosure("Each event", list.element);
  details.addEventListener("toggle", () => list.restart(), { once: true });
  return card(
    "Journey",
    chart("Timeline of events. The table below lists them.", (width) => draw(events, width)).element,
    more && muted(`The timeline shows the newest ${events.length.toLocaleString()} events.`),
    details,
  );
}

function draw(events, width) {
  const present = new Set(events.map((event) => event.type));
  const types = [...new Set([...MILESTONES.filter((type) => present.has(type)), ...[...present].sort()])];
  const lanes = types.length > MAX_LANES ? [...types.slice(0, MAX_LANES - 1), "other"] : types;
  const y = (lane) => 12 + Math.min(lane, MAX_LANES - 1) * LANE_HEIGHT;
  const height = lanes.length * LANE_HEIGHT + 24;
  const { x, ticks } = timeAxis(
    events.map((event) => Date.parse(event.timestamp)),
    LEFT,
    width,
    height - 6,
  );
  const mark = ({ type, timestamp, value }) => {
    const [radius, style] = MILESTONES.includes(type) ? [5.5, "mark"] : [3.5, "inner"];
    const tip = `${moment(timestamp)}: ${words(type)} ${value ?? ""}`;
    return dot(x(Date.parse(timestamp)), y(types.indexOf(type)), radius, style, tip);
  };
  const name = (type) => words(type.length > 18 ? `${type.slice(0, 17)}…` : type);
  return {
    height,
    shapes: [lanes.map((type, lane) => level(name(type), y(lane), LEFT, width)), ticks, events.map(mark)],
  };
}
