// The inbox: the jobs that wait for this party's consent.

import { awaitsUs, onJobs, refreshJobs } from "../app/jobs.js";
import { fill, h } from "../ui/dom.js";
import { sentence, time } from "../ui/format.js";
import { badge, empty, heading, notice } from "../ui/parts.js";
import { decision } from "./decision.js";
import { jobLink } from "./jobs.js";

/** Each request is read from the server, so a long queue is shown a few at a time. */
const MOST_SHOWN = 10;

export async function approvalsPage(signal) {
  const [list, rest, outcomes] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const cards = new Map();
  const request = (job) => {
    const decided = (outcome) =>
      fill(
        outcomes,
        notice("good", sentence(outcome), h("p", `You have ${outcome} `, jobLink(job), ".")),
      );
    const concessions = job.concessions.map((name) => badge("warn", name));
    return h(
      "article.card",
      h(
        "header",
        h("h2", jobLink(job), concessions),
        h("p.muted", `From ${job.guest}, ${time(job.submitted)}`),
      ),
      decision(job, signal, decided),
    );
  };
  // New requests go last, so that none slides under the pointer of someone who is about to approve.
  const update = (jobs) => {
    const waiting = jobs.filter(awaitsUs).reverse();
    for (const [id, card] of cards) {
      if (waiting.some((job) => job.id === id)) continue;
      card.remove();
      cards.delete(id);
    }
    for (const job of waiting) {
      if (cards.has(job.id) || cards.size >= MOST_SHOWN) continue;
      cards.set(job.id, list.appendChild(request(job)));
    }
    const more = waiting.length - cards.size;
    fill(
      rest,
      more > 0 && h("p.muted", `${more} more will show as these are decided.`),
      waiting.length === 0 &&
        empty(
          "Nothing to approve",
          "A job appears here when a peer asks for a table that no grant covers.",
        ),
    );
  };
  update(await refreshJobs(signal));
  onJobs(signal, update);
  return [
    heading("Approvals", "Jobs that ask to use this party’s data, oldest first."),
    outcomes,
    list,
    rest,
  ];
}
