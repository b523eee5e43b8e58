// Tables, and long lists that show their first items.

import { fill, h } from "./dom.js";
import { number } from "./format.js";

/** The most items that one click adds. */
const PAGE = 200;

/** Draws the first `first` items, with a button for more. `onMore` is told how many then show. */
export function limited(items, first, draw, onMore = () => {}) {
  const element = h("div.limited");
  const showUpTo = (end) => {
    const rest = items.length - end;
    const label = rest > PAGE ? `Show ${PAGE} more of ${number(rest)}` : `Show ${rest} more`;
    const onclick = () => {
      onMore(end + PAGE);
      showUpTo(end + PAGE);
    };
    const more = h("button.more", { type: "button", onclick }, label);
    return fill(element, draw(items.slice(0, end)), rest > 0 && more);
  };
  return showUpTo(items.length <= first + 2 ? items.length : first);
}

/**
 * A column is `[title, cell(row), kind]`. The kind `numeric` aligns it to the right, and `minor`
 * hides it on a narrow screen. With `records`, a narrow screen shows each row as a block.
 */
export function table(columns, rows, { first = 12, records = false, onMore } = {}) {
  const head = ([title, , kind]) => h("th", { class: kind, scope: "col" }, title);
  const line = (row) =>
    h(
      "tr",
      columns.map(([title, cell, kind]) =>
        h("td", { class: kind, "data-title": title }, cell(row)),
      ),
    );
  const draw = (shown) =>
    h(
      "div.scroll",
      h(
        "table",
        { class: records && "records" },
        h("thead", h("tr", columns.map(head))),
        h("tbody", shown.map(line)),
      ),
    );
  return limited(rows, first, draw, onMore);
}
