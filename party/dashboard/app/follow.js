// Follows one job by its server-sent events. They count as a single request against the rate limit.

import { isOpen } from "../results/overview.js";
import { parse } from "../ui/json.js";
import { path, send } from "./api.js";
import { onJobs } from "./jobs.js";
import { background, pause, visible } from "./timing.js";

/** The least time between two connections. */
const RECONNECT = 1000;

/** EventSource cannot send a token, so this reads the stream itself. */
async function readEvents(id, signal, listener) {
  const response = await send("GET", path`/jobs/${id}/events`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    // Each event is the whole job, so only the latest matters.
    const latest = lines.findLast((line) => line.startsWith("data:"));
    if (latest) listener(parse(latest.slice("data:".length)));
  }
}

/** Calls `listener` whenever the job changes, until `signal` is aborted. */
export function followJob(job, signal, listener) {
  // A job that has ended can still change, as when it is resumed. The list of jobs tells of that.
  let isStale = false;
  onJobs(signal, (jobs) => {
    isStale = jobs.some(({ id, status }) => id === job.id && status !== job.status);
  });
  const changed = (next) => {
    [job, isStale] = [next, false];
    listener(job);
  };
  background(signal, async () => {
    for (;;) {
      await visible(signal);
      if (isOpen(job) || isStale) {
        // Browsers allow few connections to one server, so a hidden tab gives its own back.
        const hidden = new AbortController();
        const connection = AbortSignal.any([signal, hidden.signal]);
        document.addEventListener("visibilitychange", () => hidden.abort(), { signal: connection });
        // The poll of the list already tells the user when the server is away.
        const failure = await readEvents(job.id, connection, changed).catch((error) => error);
        hidden.abort();
        if (failure?.status === 404) return;
      }
      await pause(RECONNECT, signal);
    }
  });
}
