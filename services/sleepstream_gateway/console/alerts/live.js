// Following changes to alerts.
import { api, url } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { coalesced, every, sleep } from "../shared/timing.js";

/** Calls `refresh` whenever a change that `matters` may have happened. Returns the connection's indicator. */
export function followAlerts(signal, refresh, matters = () => true) {
  const indicator = h("span", { class: "live", role: "status" }, "Connecting…");
  const changed = coalesced(() => signal.aborted || refresh(), 500);
  let source;

  function connect() {
    source?.close();
    // A browser allows six connections to a host, so tabs out of sight give theirs up.
    if (signal.aborted || document.hidden) return;
    source = new EventSource(url("alert-changes"));
    source.addEventListener("change", (event) => matters(JSON.parse(event.data)) && changed());
    source.onopen = () => {
      fill(indicator, "Live").classList.add("on");
      changed();
    };
    source.onerror = async () => {
      source.close();
      fill(indicator, "Not live: reconnecting…").classList.remove("on");
      // A stream does not say why it ended. This asks for the key if it was the session.
      await api.get("session").catch(() => null);
      await sleep(1000);
      connect();
    };
  }

  connect();
  signal.addEventListener("abort", connect);
  document.addEventListener("visibilitychange", connect, { signal });
  every(30_000, signal, changed); // A snooze runs out without a change being sent.
  return indicator;
}
