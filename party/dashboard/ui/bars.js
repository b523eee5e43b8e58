// Horizontal bar charts. They are plain elements, so that long names wrap and can be copied.

import { h } from "./dom.js";
import { number } from "./format.js";
import { colour } from "./lines.js";
import { limited } from "./table.js";

/** The range that holds zero and all `values`. */
export const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [0, 0]);

/** Each bar has a `name` and a `value`, and may have a `text`, a `hint` and a `colour`. */
export function barChart(bars, { first = 10, range = extent(bars.map((bar) => bar.value)) } = {}) {
  const [low, high] = range;
  const share = (length) => `${(100 * length) / (high - low || 1)}%`;
  const row = ({ name, value, text = number(value), hint, colour: variable }) => {
    const style = {
      left: share(Math.min(value, 0) - low),
      width: share(Math.abs(value)),
      background: `var(${variable ?? colour(value < 0 ? 1 : 0)})`,
    };
    return h(
      "div.bar",
      { role: "listitem", title: hint },
      h("span.name", name),
      h("span.track", { style: { "--zero": share(-low) } }, h("span", { style })),
      h("span.value", text),
    );
  };
  return limited(bars, first, (shown) => h("div.bars", { role: "list" }, shown.map(row)));
}
