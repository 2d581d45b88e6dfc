// Exporting and erasing what is held on a user.
import { api, download, path } from "../shared/api.js";
import { confirmed, field, form } from "../shared/controls.js";
import { fill, h } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { card, heading, muted } from "../shared/parts.js";

export function show({ root, query }) {
  const userField = () => field("User id", "user", { required: true, maxlength: 128, value: query.user_id });
  const outcome = h("p", { class: "notice", role: "status" });

  const isKnown = async (user) => (await api.get("users", { prefix: user, limit: 1 })).items[0] === user;
  const unknown = "No diary, journey or recording has that user id.";
  const exported = h("p", { class: "notice", role: "status" });

  async function exportUser({ user }) {
    fill(exported, !(await isKnown(user)) && `${unknown} Check its spelling.`);
    await download(path`users/${user}/export`);
  }

  async function erase({ user }, source) {
    const found = (await isKnown(user)) ? "" : `${unknown} `;
    const text = `${found}All that is held on ${user} is erased for good, and later events with that id are refused.`;
    confirmed({ title: "Erase this user?", text, verb: "Erase for good", typed: user }, async () => {
      const { recordings } = await api.delete(path`users/${user}`);
      source.elements.user.value = "";
      fill(outcome, `Erased ${user}, with ${count(recordings.length, "recording")}.`);
    });
  }

  fill(
    root,
    heading("Privacy"),
    h(
      "div",
      { class: "columns" },
      card(
        "Export a user",
        muted("One JSON file of all that the database holds, raw signal included."),
        form("Export", exportUser, userField()),
        exported,
      ),
      card(
        "Erase a user",
        muted("From the database and the services' state. Kafka's topics keep their records until these expire."),
        form("Erase…", erase, userField()),
        outcome,
      ),
    ),
  );
}
