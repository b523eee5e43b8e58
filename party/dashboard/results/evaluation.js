// How good a model is, on each part of the rows.

import { h } from "../ui/dom.js";
import { count, metric, number, signed, title } from "../ui/format.js";
import { colour } from "../ui/lines.js";
import { matrix } from "../ui/matrix.js";
import { card } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { calibration, ks, lift, roc } from "./curves.js";
import { generic } from "./generic.js";
import { isNumber, isPlain, plainKeys } from "./shape.js";

const TILES = 4;

/** A confusion matrix with more classes is left to the API. */
const MOST_CLASSES = 30;

function tiles(name, part) {
  const tile = (key) => {
    const alone = part.baseline?.[key];
    const note = isNumber(alone)
      ? `${signed(part[key] - alone)} against the guest alone`
      : `on ${count(part.rows, "row")}`;
    return h(
      "div.card.tile",
      h("span.muted", `${title(key)}, ${name}`),
      h("strong", metric(key, part[key])),
      h("span.muted", note),
    );
  };
  const keys = plainKeys([part]).filter((key) => key !== "rows" && isNumber(part[key]));
  return keys.length > 0 && h("div.tiles.wide", keys.slice(0, TILES).map(tile));
}

function figures(parts) {
  const [name, last] = parts.at(-1);
  const shown = last.baseline ? [...parts, ["guest_alone", last.baseline]] : parts;
  const column = ([name, part]) => [title(name), (key) => metric(key, part[key]), "numeric"];
  const keys = plainKeys(parts.map(([, part]) => part));
  const note = last.baseline && `The guest alone is on the ${name} rows`;
  return card("Metrics", note, table([["Metric", title], ...shown.map(column)], keys));
}

function confusion(name, { classes, counts }) {
  const note = `Of the ${name} rows`;
  if (classes.length > MOST_CLASSES) {
    return card("Confusion", note, h("p", `${classes.length} classes are too many to draw.`));
  }
  const totals = counts.map((row) => row.reduce((sum, rows) => sum + rows, 0));
  const cell = (row, column) => ({
    strength: ((row === column ? 1 : -1) * counts[row][column]) / (totals[row] || 1),
    text: number(counts[row][column]),
  });
  const named = (word) => classes.map((label) => [h("span.muted", word), ` ${label}`]);
  return card(
    "Confusion",
    note,
    matrix({ rows: named("truly"), columns: named("predicted"), cell }),
  );
}

export function evaluation(metrics) {
  const parts = Object.entries(metrics);
  const [name, last] = parts.at(-1);
  // The last part matters most, so it has the first colour and is drawn on top.
  const run = ([name, { tables }], at) => ({ name, tables, colour: colour(parts.length - 1 - at) });
  const { baseline, tables, confusion: counts, ...rest } = last;
  return [
    tiles(name, last),
    [roc, ks, lift].map((curve) => curve(parts.map(run))),
    figures(parts),
    counts && confusion(name, counts),
    calibration(parts.map(run)),
    generic(Object.entries(rest).filter(([, value]) => !isPlain(value))),
  ];
}
