// A user's dropout risk over time.
import { chart, dot, level, polyline, scale, timeAxis } from "../shared/chart.js";
import { h } from "../shared/dom.js";
import { moment, percent, words } from "../shared/format.js";
import { card, disclosure, modelBadge, modelNote, muted, row } from "../shared/parts.js";
import { isRanked, riskText } from "../shared/risks.js";
import { table } from "../shared/table.js";
import { statusBadge } from "./status.js";

const COLUMNS = {
  When: (score) => moment(score.timestamp),
  Risk: (score) => percent(score.risk),
  Why: (score) => [why(score), " ", modelBadge(score)],
};

const NEW_MODEL =
  "The model is new, so the user is ranked among the active ones. The percentages over time show only a direction.";

const why = (score) => words(score.reasons.join("; "));

/** A card for each programme. The current risk is the standing's, as in the list: several scores can share a time. */
export function riskCards(standings, scores) {
  const scored = standings.filter(({ status }) => status !== "unscored");
  if (!scored.length) return card("Dropout risk", muted("No risk has been worked out yet."));
  const newest = scores.toSorted(
    (one, other) => Date.parse(other.timestamp) - Date.parse(one.timestamp) || other.revision - one.revision,
  );
  return scored.map((now) => {
    const own = newest.filter(({ programme }) => programme === now.programme);
    return card(
      standings.length > 1 ? `Dropout risk in ${now.programme}` : "Dropout risk",
      row(
        now.status === "active" && h("b", { class: "figure" }, riskText(now)),
        statusBadge(now.status),
        muted(moment(now.scored_at)),
      ),
      h("p", {}, why(now)),
      own.length > 0 && chart("Risk over time. The table below has the values.", (width) => draw(own, width)).element,
      isRanked(now) && muted(NEW_MODEL),
      modelNote(now),
      disclosure("Each score, with its reasons", table("Scores", COLUMNS, own)),
    );
  });
}

function draw(scores, width) {
  const times = scores.map((score) => Date.parse(score.timestamp));
  const { x, ticks } = timeAxis(times, 44, width, 186);
  const y = scale(0, 1, 166, 8);
  const points = scores.map((score, index) => [x(times[index]), y(score.risk)]);
  const tip = (score) => `${moment(score.timestamp)}: ${percent(score.risk)}\n${why(score)}`;
  const shapes = [
    [0, 0.25, 0.5, 0.75, 1].map((risk) => level(percent(risk), y(risk), 44, width)),
    ticks,
    polyline(points, "series"),
    scores.map((score, index) => dot(...points[index], 3.5, "mark", tip(score))),
  ];
  return { height: 192, shapes };
}
