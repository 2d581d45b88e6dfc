// The list of recordings: everybody's, or one user's.
import { api } from "../shared/api.js";
import { duration, moment, words } from "../shared/format.js";
import { PagedTable } from "../shared/paged-table.js";
import { badge, link } from "../shared/parts.js";

export function progressBadge({ final, epochs }) {
  if (final) return badge("Final", "good");
  return epochs === null ? badge("Live", "accent") : badge("Being scored", "warn");
}

export const recordingsTable = (user) =>
  new PagedTable({
    name: "Recordings",
    empty: "No recording has arrived yet.",
    key: ({ start }) => start.recording_id,
    load: (page) => api.get("recordings", { user_id: user, ...page }),
    columns: {
      Recording: ({ start }) => link(start.recording_id, "recordings", start.recording_id),
      User: ({ start }) => start.user_id ?? "–",
      Species: ({ start }) => words(start.species),
      Length: ({ start, epochs, scored_epochs: scored }) => duration(((epochs ?? scored) * start.epoch_s) / 60),
      Received: (recording) => moment(recording.received_at),
      State: progressBadge,
    },
  });
