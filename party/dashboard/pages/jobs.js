// The list of jobs.

import { path } from "../app/api.js";
import { awaitsUs, onJobs, refreshJobs } from "../app/jobs.js";
import { may } from "../app/session.js";
import { jobName, statusBadge, took } from "../results/overview.js";
import { h, slot } from "../ui/dom.js";
import { NONE, number, time } from "../ui/format.js";
import { empty, heading, progress } from "../ui/parts.js";
import { table } from "../ui/table.js";

const STATUSES = ["waiting", "running", "succeeded", "failed", "cancelled"];

export const jobLink = (job) => h("a.name", { href: path`#/jobs/${job.id}` }, jobName(job));

const parties = (job) =>
  [...new Set([job.guest, ...job.hosts, job.arbiter ?? job.guest])].join(", ");

/** What an unfinished job is doing, or waiting for. */
function activity(job) {
  const step = job.steps.find(({ state }) => state === "running");
  if (awaitsUs(job)) return h("a", { href: "#/approvals" }, "for approval here");
  if (job.waiting_for.length > 0) return `for approval at ${job.waiting_for.join(", ")}`;
  if (job.status === "waiting") return job.reason;
  return (
    job.status === "running" && step && [step.name, progress(step.done, step.total, step.name)]
  );
}

const COLUMNS = [
  ["Job", (job) => [jobLink(job), h("small.id", job.id)]],
  ["Status", (job) => [statusBadge(job.status), h("small", activity(job))]],
  ["Parties", (job) => [parties(job), h("small", `as ${job.role}`)], "minor"],
  ["Submitted", (job) => time(job.submitted), "minor"],
  ["Took", (job) => took(job) ?? NONE, "minor"],
];

function summary(jobs) {
  const tile = (status) =>
    h(
      "div.card.tile",
      statusBadge(status),
      h("strong", number(jobs.filter((job) => job.status === status).length)),
    );
  return STATUSES.slice(0, 4).map(tile);
}

export async function jobsPage(signal) {
  let jobs = await refreshJobs(signal);
  const search = h("input", {
    type: "search",
    placeholder: "Name, id or party",
    "aria-label": "Search",
  });
  const options = STATUSES.map((status) => h("option", status));
  const status = h(
    "select",
    { "aria-label": "Status" },
    h("option", { value: "" }, "Any status"),
    options,
  );
  const matches = (job) =>
    [job.status, ""].includes(status.value) &&
    `${jobName(job)} ${job.id} ${parties(job)}`
      .toLowerCase()
      .includes(search.value.trim().toLowerCase());

  // The list is drawn again as jobs move on, and keeps the length that the reader has asked for.
  const extent = { first: 50, onMore: (shown) => (extent.first = shown) };
  const list = slot(([shown, any]) => {
    if (shown.length > 0) return h("div.card.flush", table(COLUMNS, shown, extent));
    return any
      ? empty("No job matches", "Try another word or status.")
      : empty(
          "No jobs yet",
          "Jobs appear here when this party submits one, or a peer proposes one.",
        );
  });
  const tiles = slot(summary, "div.tiles");
  const update = (latest) => {
    jobs = latest;
    tiles.show(jobs.map(({ status }) => ({ status })));
    list.show([jobs.filter(matches), jobs.length > 0]);
  };
  update(jobs);
  onJobs(signal, update);
  return [
    heading(
      "Jobs",
      "All that this party takes part in, newest first.",
      may("POST /jobs") && h("a.button.primary", { href: "#/submit" }, "New job"),
    ),
    tiles,
    h("div.filters", { oninput: () => update(jobs) }, search, status),
    list,
  ];
}
