// The list of jobs. One poll serves the navigation and whichever page is open.

import { get } from "./api.js";
import { session } from "./session.js";
import { background, pause, visible } from "./timing.js";

const EVERY = 2000;

const listeners = new Set();

/** Whether a job waits for the consent of this party. */
export const awaitsUs = (job) =>
  job.role === "host" && job.status === "waiting" && job.waiting_for.includes(session.caller.party);

/** Fetches the list now, and tells the listeners. */
export async function refreshJobs(signal) {
  const { jobs } = await get("/jobs", { signal });
  listeners.forEach((listener) => listener(jobs));
  return jobs;
}

/** Calls `listener` with each new list until `signal` is aborted. */
export function onJobs(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

/** Polls while the tab can be seen. `report` gets each error, and null after each success. */
export function pollJobs(signal, report) {
  background(signal, async () => {
    for (;;) {
      await visible(signal);
      await refreshJobs(signal).then(() => report(null), report);
      await pause(EVERY, signal);
    }
  });
}
