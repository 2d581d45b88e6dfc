// The first EEG's power by time and frequency.
import { api } from "../shared/api.js";
import { whenAnswering } from "../shared/connection.js";
import { fill, h } from "../shared/dom.js";
import { coalesced } from "../shared/timing.js";

// From little power to much, growing steadily in lightness.
const COLOURS = [
  [18, 22, 56],
  [44, 78, 140],
  [42, 148, 150],
  [150, 206, 120],
  [252, 240, 170],
];

const MAX_COLUMNS = 10_000;

export function spectrogram(night, signal) {
  const element = h("div", { class: "spectrogram" });
  const canvas = h("canvas", { role: "img", "aria-label": "Spectrogram" });
  let loaded;
  let covered = 0;

  // The canvas holds the whole recording, and is stretched and shifted to show the span.
  function place() {
    const { first, end } = night.span;
    Object.assign(canvas.style, {
      width: `${(100 * covered) / (end - first)}%`,
      left: `${(-100 * first) / (end - first)}%`,
    });
  }

  // Labels do not change it: only more signal does, or the need for more detail.
  const refresh = coalesced(async () => {
    const columns = night.span.end - night.span.first < night.length ? MAX_COLUMNS : 1200;
    const wanted = `${night.length} ${night.recording.final} ${columns}`;
    if (wanted === loaded || signal.aborted) return;
    try {
      const { power_db: power, epochs_per_column: step } = await api.get(`${night.path}/spectrogram`, { columns });
      paint(canvas, power);
      [loaded, covered] = [wanted, power.length * step];
      place();
      fill(element, canvas);
    } catch (error) {
      fill(element, h("p", { class: "empty" }, `No spectrogram. ${error.message}`));
      if (error.status === 404) loaded = wanted;
      if (error.passing) whenAnswering(refresh, signal);
    }
  }, 1000);
  night.watch(["span"], place);
  night.watch(["scores", "span"], refresh);
  return element;
}

function paint(canvas, columns) {
  const [width, height] = [columns.length, columns[0].length];
  const sorted = Float32Array.from(columns.flat().filter((power) => power !== null)).sort();
  const [low, high] = [0.02, 0.99].map((share) => sorted[Math.floor(share * sorted.length)]);
  const image = new ImageData(width, height);
  columns.forEach((column, x) =>
    column.forEach((power, bin) => {
      if (power !== null)
        image.data.set(colour((power - low) / (high - low || 1)), 4 * ((height - 1 - bin) * width + x));
    }),
  );
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

function colour(share) {
  const place = Math.max(0, Math.min(0.999, share)) * (COLOURS.length - 1);
  const [from, to] = COLOURS.slice(Math.floor(place));
  return [...from.map((value, index) => value + (to[index] - value) * (place % 1)), 255];
}
