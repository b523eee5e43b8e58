// Draws the metrics that no other view knows.

import { h } from "../ui/dom.js";
import { show, title } from "../ui/format.js";
import { card, facts, wideCard } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { isListOf, isMap, isNumber, isPlain } from "./shape.js";

/** Whether a value reads well on one line. */
export const isBrief = (value) =>
  isPlain(value) || (Array.isArray(value) && value.length <= 12 && value.every(isPlain));

/** A list of maps in a cell is told by the first value of each, such as the names of bins. */
function cell(value) {
  if (!isListOf(value, isMap)) return show(value);
  return value.map((entry) => show(Object.values(entry)[0])).join("; ");
}

function listing(name, entries) {
  const keys = [...new Set(entries.flatMap((entry) => Object.keys(entry)))];
  const column = (key) => {
    const isNumeric = entries.every((entry) => isNumber(entry[key] ?? 0));
    return [title(key), (entry) => cell(entry[key]), isNumeric && "numeric"];
  };
  return wideCard(title(name), null, table(keys.map(column), entries, { first: 8 }));
}

export const figures = (entries) => facts(entries.map(([key, value]) => [title(key), show(value)]));

/** A card for each pair of a key and a list or a map. */
export const generic = (entries) =>
  entries.map(([name, value]) => {
    if (isListOf(value, isMap)) return listing(name, value);
    return card(
      title(name),
      null,
      isMap(value) ? figures(Object.entries(value)) : h("p", show(value)),
    );
  });
