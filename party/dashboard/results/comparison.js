// Two jobs side by side: the last evaluation and the last loss of each, and how their files differ.

import { h } from "../ui/dom.js";
import { NONE, bytes, metric, signed, title } from "../ui/format.js";
import { colour } from "../ui/lines.js";
import { card, notice } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { ks, lift, loss, roc } from "./curves.js";
import { flow } from "./definition.js";
import { jobName, took } from "./overview.js";
import { isEvaluation, isMap, isNumber, lossKeys, plainKeys } from "./shape.js";

const lastMetrics = (job, test) =>
  job.steps
    .map(({ name }) => job.metrics[name])
    .findLast((metrics) => isMap(metrics) && test(metrics));

/** The name and figures of each job's last part of the rows, or of the last part that both have. */
function comparableParts(jobs) {
  const [a, b] = jobs.map((job) => lastMetrics(job, isEvaluation) ?? {});
  const common = Object.keys(a).findLast((name) => Object.hasOwn(b, name));
  return [a, b].map((parts) =>
    common ? [common, parts[common]] : (Object.entries(parts).at(-1) ?? [null, {}]),
  );
}

function figures([[nameA, a], [nameB, b]]) {
  const keys = plainKeys([a, b]);
  if (keys.length === 0)
    return notice("plain", "No evaluation", "Neither job has evaluated a model at this party.");
  const change = (key) => (isNumber(a[key]) && isNumber(b[key]) ? signed(b[key] - a[key]) : NONE);
  const columns = [
    ["Metric", title],
    ["A", (key) => metric(key, a[key]), "numeric"],
    ["B", (key) => metric(key, b[key]), "numeric"],
    ["B − A", change, "numeric"],
  ];
  const rows = (name) => (name ? `the ${name} rows` : "no evaluation");
  const note =
    nameA === nameB ? `On ${rows(nameA)} of each` : `A has ${rows(nameA)}, and B ${rows(nameB)}`;
  return card("Metrics", note, table(columns, keys));
}

/** Every setting of a job, by a name such as `secureboost.max_depth`. */
function settings(job) {
  const { steps = [], name, ...rest } = job.definition;
  const ofStep = ({ name, use, with: given, ...more }) =>
    Object.entries({ ...given, ...more, ...(name && { use }) }).map(([key, value]) => [
      `${name ?? use}.${key}`,
      value,
    ]);
  const all = [
    ["steps", job.steps.map((step) => step.name)],
    ...Object.entries(rest),
    ...steps.flatMap(ofStep),
  ];
  return new Map([
    ...all.map(([key, value]) => [key, flow(value)]),
    ["table here", job.table ? `${job.table.name}, version ${job.table.version}` : NONE],
    ["took", took(job) ?? NONE],
    ["sent from here", bytes(job.bytes_sent)],
  ]);
}

function differences(jobs) {
  const [a, b] = jobs.map(settings);
  const keys = [...new Set([...a.keys(), ...b.keys()])].filter((key) => a.get(key) !== b.get(key));
  const value = (all) => (key) => all.get(key) ?? h("span.muted", "not set");
  const columns = [
    ["Setting", String],
    ["A", value(a)],
    ["B", value(b)],
  ];
  return card("Differences", "Settings that are the same are left out", table(columns, keys));
}

export function comparison(jobs) {
  const parts = comparableParts(jobs);
  const named = jobs.map((job, at) => ({
    name: `${"AB"[at]}: ${jobName(job)}`,
    colour: colour(at),
  }));
  const runs = named.map((run, at) => ({ ...run, tables: parts[at][1].tables }));
  const losses = named.flatMap((run, at) => {
    const metrics = lastMetrics(jobs[at], (metrics) => lossKeys(metrics).length > 0) ?? {};
    return lossKeys(metrics).map((key, line) => ({
      ...run,
      name: `${run.name}, ${key.replace(/_loss$/, "")}`,
      values: metrics[key],
      dashed: line > 0,
    }));
  });
  return h(
    "div.grid.halves",
    figures(parts),
    differences(jobs),
    roc(runs),
    ks(runs),
    lift(runs),
    loss(losses),
  );
}
