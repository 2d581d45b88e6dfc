// Where a scorer starts: upload a recording, or open one.
import { may } from "../shared/api.js";
import { fill } from "../shared/dom.js";
import { card, heading } from "../shared/parts.js";
import { every } from "../shared/timing.js";
import { recordingsTable } from "./recordings-table.js";
import { uploadForm } from "./upload.js";

export async function show({ root, signal }) {
  const recordings = recordingsTable();
  fill(
    root,
    heading("Recordings"),
    may("scorer") && card("Upload", uploadForm(signal)),
    card("All recordings", recordings.element),
  );
  await recordings.restart();
  every(3000, signal, () => recordings.refresh());
}
