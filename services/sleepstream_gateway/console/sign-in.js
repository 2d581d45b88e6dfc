// Exchanges a key for a session cookie. The key itself is kept nowhere.
import { api } from "./shared/api.js";
import { field, form } from "./shared/controls.js";
import { h } from "./shared/dom.js";

// Scripts cannot see the cookie. This mark tells a session that has ended from one that never was.
const MARK = "sleepstream-signed-in";

export const forgetSession = () => localStorage.removeItem(MARK);

export async function resumeSession() {
  if (!localStorage.getItem(MARK)) return askForKey();
  return api
    .get("session")
    .catch((error) => askForKey(error.status === 401 ? "Your session has ended. Sign in again." : error.message));
}

export function askForKey(reason) {
  return new Promise((resolve) => {
    async function signIn({ key }) {
      if (!isSecureContext) throw new Error("Signing in needs HTTPS, except on the gateway's own machine.");
      const opened = await openSession(key);
      localStorage.setItem(MARK, "yes");
      panel.remove();
      resolve(opened);
    }

    const panel = h(
      "main",
      { class: "sign-in card stack" },
      h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "sleepstream"),
      h("h1", {}, "Sign in"),
      reason && h("p", { class: "notice", role: "alert" }, reason),
      form(
        "Sign in",
        signIn,
        field("Key", "key", { type: "password", required: true, autocomplete: "current-password" }),
      ),
      h(
        "p",
        { class: "muted" },
        "An admin can issue you a key. On a platform of your own, the first is in the file that ",
        h("code", {}, "sleepstream up"),
        " or ",
        h("code", {}, "sleepstream demo"),
        " names.",
      ),
    );
    document.body.prepend(panel);
    panel.querySelector("input").focus();
  });
}

async function openSession(key) {
  const invalid = "That key is not valid, or has been revoked.";
  if (!/^[ -~]+$/.test(key)) throw new Error(invalid);
  return api.signIn(key).catch((error) => {
    const reasons = { 401: invalid, 403: "That is a publisher's key, which is for apps. Ask an admin for your own." };
    throw new Error(reasons[error.status] ?? error.message);
  });
}
