// A square table whose cells are shaded by their values.

import { h } from "./dom.js";
import { colour } from "./lines.js";

/** `cell(row, column)` gives a `strength` from -1 to 1, a `hint`, and perhaps a `text`. */
export function matrix({ rows, columns, cell, dense = false }) {
  const shaded = (row, column) => {
    const { strength, text, hint } = cell(row, column);
    const [hue, share] = [colour(strength < 0 ? 1 : 0), Math.abs(strength) * (dense ? 100 : 45)];
    const background = `color-mix(in srgb, var(${hue}) ${share}%, var(--page))`;
    return h("td", { style: { background }, title: hint }, text);
  };
  const line = (name, row) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      columns.map((_, column) => shaded(row, column)),
    );
  const head = columns.map((name) => h("th", { scope: "col" }, name));
  return h(
    "div.scroll",
    h(
      "table.matrix",
      { class: dense && "dense" },
      h("thead", h("tr", h("td"), head)),
      h("tbody", rows.map(line)),
    ),
  );
}
