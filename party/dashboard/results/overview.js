// What a job is, and where it stands.

import { h } from "../ui/dom.js";
import { bytes, duration, number, sentence, time } from "../ui/format.js";
import { badge, facts, notice } from "../ui/parts.js";
import { stepGraph } from "./graph.js";

const TONES = { waiting: "warn", running: "busy", succeeded: "good", failed: "bad" };

export const statusBadge = (status) => badge(TONES[status] ?? "plain", status);

export const isOpen = (job) => job.status === "waiting" || job.status === "running";

export const jobName = (job) => job.name || job.steps.map((step) => step.name).join(", ") || "Job";

export const took = ({ started, finished }) =>
  started && finished ? duration((new Date(finished) - new Date(started)) / 1000) : null;

/** Why the job waits, failed or was cancelled. */
export function reason({ status, reason, waiting_for: hosts }) {
  if (!reason) return null;
  const title =
    hosts.length > 0 ? `Waiting for approval at ${hosts.join(" and ")}` : sentence(status);
  return notice(TONES[status] ?? "plain", title, reason);
}

export const overview = (job) =>
  h(
    "section.card.overview",
    facts([
      ["Guest", job.guest],
      [job.hosts.length > 1 ? "Hosts" : "Host", job.hosts.join(", ")],
      ["Arbiter", job.arbiter],
      ["Table", job.table && `${job.table.name}, version ${job.table.version}`],
      ["Rows", job.rows === null || job.role === "arbiter" ? null : number(job.rows)],
      ["Submitted", time(job.submitted)],
      ["Took", took(job)],
      ["Sent from here", job.started && bytes(job.bytes_sent)],
    ]),
    stepGraph(job.steps, job.definition.steps),
  );
