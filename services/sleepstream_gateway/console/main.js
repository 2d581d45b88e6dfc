// Signs the person in, then draws the frame around the pages.
import { startRouter } from "./router.js";
import { api, CARE_TEAM, may, session } from "./shared/api.js";
import { watchConnection } from "./shared/connection.js";
import { button, confirmed, ignoreSecondClicks, report } from "./shared/controls.js";
import { h } from "./shared/dom.js";
import { sleep } from "./shared/timing.js";
import { listed, restart, takeLost, unsaved } from "./shared/unsaved.js";
import { askToSignIn, forgetSession, resumeSession } from "./sign-in.js";

// `list` is the page at #/PATH, and `item` the one at #/PATH/ID. A section without roles is for admins.
// One with a `feature` is in the menu only if the person's programmes use that. One with `risks` shows some.
const SECTIONS = [
  { path: "overview", name: "Overview", roles: CARE_TEAM, list: "overview/overview" },
  { path: "alerts", name: "Alerts", roles: CARE_TEAM, list: "alerts/inbox", item: "alerts/alert", risks: true },
  { path: "comments", name: "Comments", roles: CARE_TEAM, list: "alerts/comments" },
  { path: "users", name: "Users", roles: CARE_TEAM, list: "users/list", item: "users/user", risks: true },
  {
    path: "sleep-windows",
    name: "Sleep windows",
    roles: ["clinician"],
    feature: "sleep_window",
    list: "users/proposals",
  },
  {
    path: "recordings",
    name: "Recordings",
    roles: [...CARE_TEAM, "scorer"],
    feature: "recordings",
    list: "scoring/recordings",
    item: "scoring/recording",
  },
  { path: "outcomes", name: "Outcomes", roles: CARE_TEAM, list: "outcomes/outcomes" },
  {
    path: "trials",
    name: "Trials",
    roles: ["clinician"],
    feature: "trials",
    list: "trials/list",
    item: "trials/trial",
  },
  { path: "programmes", name: "Programmes", roles: ["clinician"], list: "admin/programmes" },
  { path: "keys", name: "Keys", roles: [], list: "admin/keys" },
  { path: "destinations", name: "Destinations", roles: [], list: "admin/destinations" },
  { path: "dead-letters", name: "Dead letters", roles: [], list: "admin/dead-letters", item: "admin/dead-letter" },
  { path: "privacy", name: "Privacy", roles: [], list: "admin/privacy" },
];

// Long enough for labels that wait behind a rescoring.
const SAVING_MS = 4000;

const app = document.getElementById("app");

// The page is only hidden meanwhile, so that the same person comes back to what they had typed.
async function signInAgain() {
  document.querySelector("dialog")?.close();
  const focused = document.activeElement;
  app.hidden = true;
  const left = unsaved.size ? " Sign in as the same person, or what you had not saved is lost." : "";
  const renewed = await askToSignIn(`Your session has ended. Sign in again to go on.${left}`, { keepPage: true });
  app.hidden = renewed.key.id !== session.key.id;
  focused.focus();
  return renewed;
}

async function signOutOnceSaved() {
  for (const until = Date.now() + SAVING_MS; unsaved.size && Date.now() < until;) await sleep(50);
  if (!unsaved.size) return signOut();
  confirmed(
    { title: "Sign out and lose this?", text: `Not saved yet: ${listed()}.`, verb: "Sign out anyway" },
    signOut,
  );
}

async function signOut() {
  session.renew = null;
  await api.delete("session").catch((error) => {
    if (error.status === 401) return;
    session.renew = signInAgain;
    throw error;
  });
  forgetSession();
  history.replaceState(null, "", location.pathname);
  unsaved.clear();
  restart();
}

ignoreSecondClicks();
Object.assign(session, await resumeSession(), { renew: signInAgain });
document
  .getElementById("account")
  .append(
    h("span", { class: "muted" }, `${session.key.name} · ${session.key.role}`),
    button("Sign out", signOutOnceSaved),
  );
document.getElementById("skip").addEventListener("click", () => document.querySelector("#page h1").focus());
app.hidden = false;
watchConnection(document.getElementById("connection"));
// Without an answer, too much in the menu is better than too little.
const features = await api.get("session/features").catch(() => null);
if (may("scorer")) features?.push("recordings"); // Somebody has to upload the first.
const inMenu = ({ feature }) => !feature || !features || features.includes(feature);
startRouter(
  SECTIONS.filter((section) => may(...section.roles)),
  inMenu,
);
const lost = takeLost();
if (lost) report(new Error(`Somebody else has signed in, so this was not saved: ${lost}.`));
