// The curves of a model. Each takes runs, which are the parts of one job's rows or two jobs.

import { lineChart } from "../ui/lines.js";
import { card } from "../ui/parts.js";

const UNIT = [0, 1];

const guide = (from, to) => ({ guide: true, points: [from, to] });

/** A line for each run that has `table`. A run has a `name`, a `colour` and its `tables`. */
const linesOf = (runs, table, point, more) =>
  runs
    .filter((run) => run.tables?.[table]?.length > 0)
    .map(({ name, colour, tables }) => ({
      name,
      colour,
      points: tables[table].map(point),
      ...more,
    }));

function chart(title, note, x, y, lines, ...guides) {
  return lines.length > 0 && card(title, note, lineChart({ x, y, lines: [...guides, ...lines] }));
}

export const roc = (runs) =>
  chart(
    "ROC",
    "Events found, against false alarms",
    { label: "False positive rate", range: UNIT },
    { label: "True positive rate", range: [0, 1.02] },
    linesOf(runs, "roc", (row) => [row.fpr, row.tpr]),
    guide([0, 0], [1, 1]),
  );

export function ks(runs) {
  const lines = linesOf(runs, "roc", (row) => [row.threshold, row.tpr - row.fpr]);
  // The origin of a ROC curve has no threshold, and the others fall.
  lines.forEach((line) => (line.points = line.points.filter(([x]) => x !== undefined).reverse()));
  return chart(
    "KS",
    "How far each threshold parts the classes",
    { label: "Threshold", range: UNIT },
    { label: "True minus false positive rate", range: (_, low) => [Math.min(low, 0), 1.02] },
    lines,
  );
}

export const lift = (runs) =>
  chart(
    "Lift",
    "Event rate of the top scores, over that of all",
    { label: "Share of rows, by falling score", range: UNIT },
    { label: "Lift" },
    linesOf(runs, "gains", (row) => [row.share, row.lift], { dots: true }),
    guide([0, 1], [1, 1]),
  );

export const calibration = (runs) =>
  chart(
    "Calibration",
    "Whether scores can be read as probabilities",
    { label: "Mean score", range: UNIT },
    { label: "Event rate", range: [-0.02, 1.02] },
    linesOf(runs, "calibration", (row) => [row.mean_score, row.event_rate], { dots: true }),
    guide([0, 0], [1, 1]),
  );

/** Here a run has `values`, one for each round. */
export function loss(runs) {
  const line = ({ values, ...run }) => ({ ...run, points: values.map((y, at) => [at + 1, y]) });
  return chart(
    "Loss",
    "After each tree or epoch",
    { label: "Round", whole: true },
    { label: "Loss" },
    runs.filter((run) => run.values.length > 0).map(line),
  );
}
