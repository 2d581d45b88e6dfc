// Issuing and revoking keys.
import { api, path, session } from "../shared/api.js";
import { button, choice, confirmed, field, form, notify, showSecret } from "../shared/controls.js";
import { fill } from "../shared/dom.js";
import { moment, words } from "../shared/format.js";
import { PagedTable } from "../shared/paged-table.js";
import { badge, card, heading } from "../shared/parts.js";

const ROLES = Object.entries({
  clinician: "Clinician: alerts and users",
  scorer: "Scorer: recordings",
  publisher: "Publisher: an app",
  admin: "Admin: everything",
});

export async function show({ root }) {
  const keys = new PagedTable({
    name: "Keys",
    limit: 100,
    key: (key) => key.id,
    load: (page) => api.get("keys", page),
    columns: {
      Name: (key) => key.name,
      Role: (key) => [words(key.role), key.user_id && ` for ${key.user_id}`],
      Issued: (key) => moment(key.created_at),
      State: (key) => (key.revoked_at ? badge(`Revoked ${moment(key.revoked_at)}`) : badge("Active", "good")),
      Action: (key) => !key.revoked_at && button("Revoke", () => revoke(key), { "aria-label": `Revoke ${key.name}` }),
    },
  });

  function revoke(key) {
    const own = key.id === session.key.id ? " You are signed in with this key." : "";
    const text = `The key of ${key.name} stops working at once, and its sessions end.${own}`;
    confirmed({ title: "Revoke this key?", text, verb: "Revoke" }, async () => {
      keys.update(await api.delete(path`keys/${key.id}`));
      notify("Key revoked");
    });
  }

  async function issue(values, source) {
    const { name, secret } = await api.post("keys", values);
    source.reset();
    showSecret(`The key of ${name}`, "Copy it now. Only its hash is kept, so it cannot be shown again.", secret);
    await keys.restart();
  }

  const fields = [
    field("Name", "name", { required: true, maxlength: 128, placeholder: "As the audit trail shows it" }),
    choice("Role", "role", ROLES),
    field("Only this user (publishers)", "user_id", { maxlength: 128, placeholder: "Optional" }),
  ];
  fill(root, heading("Keys"), card("New key", form("Issue key", issue, fields)), card("Issued keys", keys.element));
  await keys.restart();
}
