// The recording, or some hours of it: hypnogram, confidence and spectrogram on one time axis.
import { chart, legend, level, line, polyline, text } from "../shared/chart.js";
import { choice } from "../shared/controls.js";
import { h, svg } from "../shared/dom.js";
import { stageClass, stageName } from "./night.js";
import { spectrogram } from "./spectrogram.js";

const LEFT = 48;
const TOP = 14;
const ROW = 20;
const CONFIDENCE = 36;
const SPECTRUM = 76;
const GAP = 14;
const TICKS_MIN = [1, 2, 5, 10, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080];
const ZOOMS = [
  [Infinity, "All of it"],
  [12, "12 hours"],
  [3, "3 hours"],
  [1, "1 hour"],
];

const shareOf = ({ first, end }, epoch) => (epoch - first) / (end - first);

export function overview(night, signal) {
  const confidenceTop = TOP + night.stages.length * ROW + GAP;
  const spectrumTop = confidenceTop + CONFIDENCE + GAP;
  const height = spectrumTop + SPECTRUM + 20;

  function draw(width) {
    const x = (epoch) => LEFT + shareOf(night.span, epoch) * (width - LEFT);
    const inSpan = (epoch) => night.span.first <= epoch && epoch < night.span.end;
    const columns = summarise(night, width - LEFT);
    const shapes = [
      night.stages.map((stage, index) => level(stage, TOP + (index + 0.5) * ROW, LEFT, width)),
      hypnogram(night, columns, x),
      marks(night.scores.labelled.filter(inSpan), x, "labelled"),
      marks(night.scores.suggested.filter(inSpan), x, "suggested"),
      text(LEFT - 8, confidenceTop + CONFIDENCE / 2 + 4, "end", "Conf."),
      line(LEFT, confidenceTop, width, confidenceTop),
      confidence(columns, x, confidenceTop + CONFIDENCE),
      text(LEFT - 8, spectrumTop + 9, "end", "30 Hz"),
      text(LEFT - 8, spectrumTop + SPECTRUM, "end", "0"),
      clockTicks(night, x, width, height - 4),
    ];
    return { height, shapes };
  }

  const picture = chart("Hypnogram and confidence", draw);
  const spectrum = spectrogram(night, signal);
  const cursor = h("div", { class: "cursor" });
  const slider = h(
    "div",
    { class: "slider", role: "slider", tabindex: 0, "aria-label": "Position in the recording", "aria-valuemin": 0 },
    spectrum,
    cursor,
  );
  slider.style.left = `${LEFT}px`;
  Object.assign(spectrum.style, { top: `${spectrumTop}px`, height: `${SPECTRUM}px` });
  steer(slider, night);
  night.watch(["scores", "span"], picture.redraw);
  night.watch(["span", "scores", "epoch"], () => {
    cursor.style.left = `${shareOf(night.span, night.epoch + 0.5) * 100}%`;
    slider.ariaValueMax = night.length - 1;
    slider.ariaValueNow = night.epoch;
    slider.ariaValueText = `Epoch ${night.epoch}, ${stageName(night.stageAt(night.epoch))}`;
  });
  const zoom = choice("Show", "hours", ZOOMS, { onchange: ({ target }) => night.zoom(Number(target.value)) });
  zoom.className = "inline";
  return [
    h("div", { class: "overview" }, picture.element, slider),
    h(
      "div",
      { class: "heading" },
      legend({ Labelled: "labelled", Suggested: "suggested", "Confidence, 0 to 100%": "inner", Unscored: "unscored" }),
      zoom,
    ),
  ];
}

function steer(slider, night) {
  function point(event) {
    const { left, width } = slider.getBoundingClientRect();
    const { first, end } = night.span;
    if (event.buttons === 1) night.goTo(Math.min(end - 1, first + ((event.clientX - left) / width) * (end - first)));
  }
  slider.addEventListener("pointerdown", point);
  slider.addEventListener("pointermove", point);
  slider.addEventListener("keydown", (event) => {
    const page = Math.ceil((night.span.end - night.span.first) / 10);
    const target = { Home: 0, End: Infinity, PageUp: night.epoch - page, PageDown: night.epoch + page }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    night.goTo(target);
  });
}

/** At most a column for each pixel, so that drawing costs the same however long the recording is. */
function summarise({ scores, span }, pixels) {
  const step = Math.ceil((span.end - span.first) / Math.max(1, pixels));
  const columns = [];
  for (let first = span.first; first < span.end; first += step) {
    const end = Math.min(span.end, first + step);
    const column = { first, end, shares: {}, confidence: 0 };
    for (let epoch = first; epoch < end; epoch++) {
      column.shares[scores.stages[epoch]] = (column.shares[scores.stages[epoch]] ?? 0) + 1 / (end - first);
      column.confidence += scores.confidence[epoch] / (end - first);
    }
    columns.push(column);
  }
  return columns;
}

/** A stage's bar is as thick as its share of the column, so that short bouts do not vanish. */
function hypnogram(night, columns, x) {
  const middle = (stage) => TOP + (night.stages.indexOf(stage) + 0.5) * ROW;
  function bars(stage, centre, full, style) {
    const outlines = columns.map(({ first, end, shares }) => {
      const half = ((shares[stage] ?? 0) * full) / 2;
      return half ? `M${x(first)} ${centre - half}H${x(end)}V${centre + half}H${x(first)}z` : "";
    });
    return svg("path", { d: outlines.join(""), class: style });
  }
  const steps = [];
  const { span } = night;
  if (span.end - span.first <= 2000) {
    night.scores.stages.slice(span.first, span.end).forEach((stage, index, stages) => {
      const [before, epoch] = [stages[index - 1], span.first + index];
      if (before && before !== stage && before !== "?" && stage !== "?")
        steps.push(`M${x(epoch)} ${middle(before)}V${middle(stage)}`);
    });
  }
  const all = night.stages.length * ROW;
  return [
    bars("?", TOP + all / 2, all, "unscored"),
    svg("path", { d: steps.join(""), class: "steps" }),
    night.stages.map((stage) => bars(stage, middle(stage), ROW - 6, `bars ${stageClass(stage)}`)),
  ];
}

function marks(epochs, x, style) {
  const places = new Set(epochs.map((epoch) => Math.round(x(epoch + 0.5))));
  return svg("path", { d: [...places].map((place) => `M${place - 1} 2h2v8h-2z`).join(""), class: style });
}

function confidence(columns, x, bottom) {
  const top = columns.flatMap(({ first, end, confidence: mean }) =>
    [first, end].map((at) => [x(at), bottom - mean * CONFIDENCE]),
  );
  return polyline([[x(columns[0].first), bottom], ...top, [x(columns.at(-1).end), bottom]], "inner");
}

function clockTicks(night, x, width, y) {
  const [from, to] = [night.span.first, night.span.end].map((epoch) => night.clock(epoch).seconds);
  const step =
    60 * (TICKS_MIN.find((minutes) => (to - from) / (minutes * 60) <= (width - LEFT) / 64) ?? TICKS_MIN.at(-1));
  const ticks = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) {
    const place = x(night.span.first + (at - from) / night.start.epoch_s);
    const name =
      at % 86400 === 0 && night.length * night.start.epoch_s > 86400
        ? `Day ${at / 86400 + 1}`
        : new Date(at * 1000).toISOString().slice(11, 16);
    if (place < width - 18) ticks.push(text(place, y, "middle", name));
  }
  return ticks;
}
