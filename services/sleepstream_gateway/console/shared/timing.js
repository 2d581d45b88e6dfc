// Pacing repeated work.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** One run at a time, with a pause after each. Calls that come meanwhile lead to one more run. */
export function coalesced(work, pauseMs = 0) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
        await sleep(pauseMs);
      }
    } finally {
      running = false;
    }
  };
}

/** Repeats `work` while the page is open and in sight. */
export async function every(ms, signal, work) {
  for (await sleep(ms); !signal.aborted; await sleep(ms)) if (!document.hidden) await work();
}
