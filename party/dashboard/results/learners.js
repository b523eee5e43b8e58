// Views of what a learner reports. Each gives the keys that it has used, and its cards.

import { barChart } from "../ui/bars.js";
import { h } from "../ui/dom.js";
import { count, number, percent, show, title } from "../ui/format.js";
import { colour, swatch } from "../ui/lines.js";
import { badge, card, wideCard } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { loss } from "./curves.js";
import { allMeasure, isListOf, isMap, lossKeys, plainKeys } from "./shape.js";

export function losses(metrics) {
  const keys = lossKeys(metrics);
  const run = (key) => ({ name: key.replace(/_loss$/, ""), values: metrics[key] });
  return { keys, cards: loss(keys.map(run)) };
}

export function importance({ importance: entries }) {
  if (!allMeasure(entries, "splits")) return null;
  const measure = allMeasure(entries, "gain") ? "gain" : "splits";
  const total = entries.reduce((sum, entry) => sum + entry[measure], 0);
  const parties = [...new Set(entries.map((entry) => entry.party))];
  const bar = (entry) => ({
    name: entry.column ?? `all of ${entry.party}’s columns`,
    value: entry[measure],
    text: percent(entry[measure] / (total || 1)),
    hint: count(entry.splits, "split"),
    colour: colour(parties.indexOf(entry.party)),
  });
  const key = (party, at) => h("span", swatch(colour(at)), party);
  const cards = card(
    "Feature importance",
    `Share of the ${measure}`,
    barChart(entries.map(bar).sort((a, b) => b.value - a.value)),
    parties.length > 1 && h("div.legend", parties.map(key)),
  );
  return { keys: ["importance"], cards };
}

export function coefficients({ coefficients: entries }) {
  if (!allMeasure(entries, "coefficient")) return null;
  const bar = (entry) => ({
    name: "class" in entry ? `${entry.column} (class ${entry.class})` : entry.column,
    value: entry.coefficient,
  });
  const bars = entries.map(bar).sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const cards = card("Coefficients", "In each column’s own units", barChart(bars));
  return { keys: ["coefficients"], cards };
}

export function tuning({ cross_validation: found }) {
  if (!allMeasure(found?.results, "mean")) return null;
  const isBest = (result) => JSON.stringify(result.with) === JSON.stringify(found.best);
  const columns = [
    ["Parameters", (result) => [show(result.with), " ", isBest(result) && badge("good", "best")]],
    [`Mean ${title(found.metric)}`, (result) => number(result.mean), "numeric"],
    ["Deviation", (result) => number(result.std), "numeric"],
    ["Folds", (result) => show(result.folds), "minor"],
  ];
  const cards = wideCard("Cross-validation", null, table(columns, found.results));
  return { keys: ["cross_validation"], cards };
}

export function clusters({ centres, sizes }) {
  if (!isListOf(centres, isMap) || sizes?.length !== centres.length) return null;
  const bars = sizes.map((value, at) => ({ name: `cluster ${at}`, value }));
  const column = (centre, at) => [`Cluster ${at}`, (name) => show(centre[name]), "numeric"];
  const columns = [["Column", String], ...centres.map(column)];
  const cards = [
    card("Cluster sizes", "In rows", barChart(bars)),
    card("Centres", "In each column’s own units", table(columns, plainKeys(centres))),
  ];
  return { keys: ["centres", "sizes"], cards };
}
