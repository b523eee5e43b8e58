// Views of what steps find out about columns. Each gives the keys that it has used, and its cards.

import { barChart, extent } from "../ui/bars.js";
import { h } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { matrix } from "../ui/matrix.js";
import { card, wideCard } from "../ui/parts.js";
import { limited } from "../ui/table.js";
import { allHave, allMeasure, isListOf, isMap, isNumber } from "./shape.js";

/** The correlations of further columns are left to the API. */
const MOST_CORRELATED = 60;

/** Small bar charts on one scale. A group has a `name`, its `bars`, and perhaps a `note`. */
function multiples(groups) {
  const range = extent(groups.flatMap((group) => group.bars.map((bar) => bar.value)));
  const chart = ({ name, note, bars }) =>
    h("div", h("h4", name, h("span.muted", note)), barChart(bars, { range, first: 12 }));
  return limited(groups, 6, (shown) => h("div.multiples", shown.map(chart)));
}

export function bins({ columns }) {
  if (!isListOf(columns, (column) => allHave(column?.bins, "bin"))) return null;
  const ranked = columns.toSorted((a, b) => (b.iv ?? 0) - (a.iv ?? 0));
  const bar = (bin) => ({
    name: bin.bin,
    value: bin.woe,
    text: bin.woe.toFixed(2),
    hint: isNumber(bin.rows) && `${count(bin.events, "event")} in ${count(bin.rows, "row")}`,
  });
  const group = ({ column, iv, bins }) => ({
    name: column,
    note: isNumber(iv) && `IV ${number(iv)}`,
    bars: bins.filter((bin) => bin.rows !== 0).map(bar),
  });
  const weighed = ranked.filter((column) => allMeasure(column.bins, "woe"));
  if (weighed.length === 0) return null;
  const values = ranked.map(({ column, iv }) => ({ name: column, value: iv }));
  const note = "Above zero, a bin has more than its share of the events";
  const cards = [
    wideCard("Weight of evidence (WOE)", note, multiples(weighed.map(group))),
    allMeasure(ranked, "iv") && wideCard("Information value", null, barChart(values)),
  ];
  return { keys: ["columns"], cards };
}

export function points({ card: lines }) {
  if (!allMeasure(lines, "points")) return null;
  const bar = ({ bin, points }) => ({ name: bin, value: points, text: points.toFixed(1) });
  const group = ([name, lines]) => ({ name, bars: lines.map(bar) });
  const groups = [...Map.groupBy(lines, (line) => line.column)].map(group);
  const note = "This party’s share of a row’s points";
  return { keys: ["card"], cards: wideCard("Points", note, multiples(groups)) };
}

export function correlations({ columns, pearson }) {
  if (!allHave(columns, "column") || pearson?.length !== columns.length) return null;
  const names = columns.slice(0, MOST_CORRELATED).map((entry) => entry.column);
  const cell = (row, column) => {
    const value = pearson[row][column];
    const text = isNumber(value) ? number(value) : "not known";
    return { strength: value ?? 0, hint: `${names[row]} and ${names[column]}: ${text}` };
  };
  const cut = names.length < columns.length ? `, for the first ${names.length} columns` : "";
  const cards = wideCard(
    "Correlation",
    `Pearson’s coefficient${cut}. Blue is positive, and orange negative`,
    matrix({
      rows: names.map((name, at) => [name, " ", h("span.muted", at + 1)]),
      columns: names.map((_, at) => at + 1),
      cell,
      dense: true,
    }),
  );
  return { keys: ["pearson"], cards };
}

export function stability(metrics) {
  const parts = Object.entries(metrics).filter(
    ([, part]) => isMap(part?.columns) && Object.values(part.columns).every(isNumber),
  );
  const chart = ([name, { score, columns }]) => {
    const bars = Object.entries(columns).map(([name, value]) => ({ name, value }));
    bars.sort((a, b) => b.value - a.value);
    if (isNumber(score)) bars.unshift({ name: h("b", "the score"), value: score });
    const note = `How far the ${name} rows are from the training rows`;
    return card("Population stability index", note, barChart(bars));
  };
  return { keys: parts.map(([name]) => name), cards: parts.map(chart) };
}
