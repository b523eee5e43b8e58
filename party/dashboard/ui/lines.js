// Line charts, drawn by uPlot.

import { fill, h } from "./dom.js";
import { fitted } from "./fitted.js";
import { number } from "./format.js";

const HEIGHT = 220;
const COLOURS = 6;

/** The CSS variable that has the colour of a series. */
export const colour = (index) => `--series-${index % COLOURS}`;

export const swatch = (variable, dashed) =>
  h("span.swatch", { class: dashed && "dashed", style: { background: `var(${variable})` } });

/** uPlot takes one list of x for all lines. An x repeats as often as it does in any one line. */
function commonXs(lines) {
  const most = new Map();
  for (const { points } of lines) {
    const seen = new Map();
    points.forEach(([x]) => seen.set(x, (seen.get(x) ?? 0) + 1));
    seen.forEach((times, x) => most.set(x, Math.max(times, most.get(x) ?? 0)));
  }
  return [...most].sort(([a], [b]) => a - b).flatMap(([x, times]) => Array(times).fill(x));
}

/** A line's y at each of `xs`, and the places of its own points among them. */
function resample(points, xs) {
  const own = [];
  const ys = xs.map((x, place) => {
    const [before, next] = [points[own.length - 1], points[own.length]];
    if (next?.[0] === x) {
      own.push(place);
      return next[1];
    }
    if (before?.[0] === x) return before[1];
    if (!before || !next) return null;
    return before[1] + ((next[1] - before[1]) * (x - before[0])) / (next[0] - before[0]);
  });
  return { ys, own };
}

/** Shows the values under the pointer. */
function readout(plot, box, xLabel, lines) {
  const place = plot.cursor.idx;
  box.hidden = place === null || place === undefined;
  if (box.hidden) return;
  const entry = (line, at) => {
    const y = plot.data[at + 1][place];
    return (
      y !== null &&
      !line.guide &&
      h("div", swatch(line.colour, line.dashed), line.name, h("b", number(y)))
    );
  };
  fill(box, h("div.muted", xLabel, h("b", number(plot.data[0][place]))), lines.map(entry));
  box.classList.toggle("left", plot.cursor.left > plot.over.clientWidth / 2);
}

function axis(style, label, more) {
  const value = (name) => style.getPropertyValue(name);
  const font = `11px ${style.fontFamily}`;
  const grid = { stroke: () => value("--faint"), width: 1 };
  const stroke = () => value("--muted");
  return {
    label,
    font,
    labelFont: font,
    labelSize: 16,
    stroke,
    grid,
    ticks: { show: false },
    ...more,
  };
}

const TICK = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/**
 * Each line has a `name` and `points` as `[x, y]` by rising x, and may have a `colour`, `dashed`
 * and `dots`. A `guide` is a thin line to compare with. An axis has a `label`, and may have a
 * `range`, or for x `whole` numbers.
 */
export function lineChart({ x, y, lines: given }) {
  const lines = given.map((line, at) => ({ colour: line.guide ? "--muted" : colour(at), ...line }));
  const xs = commonXs(lines);
  const sampled = lines.map(({ points }) => resample(points, xs));
  const plotArea = fitted((element, width) => {
    const style = getComputedStyle(document.body);
    const box = h("div.readout", { hidden: true });
    const series = (line, at) => {
      const stroke = () => style.getPropertyValue(line.colour);
      const dots = Boolean(line.dots) || line.points.length === 1;
      return {
        stroke,
        width: line.guide ? 1 : 2,
        dash: line.guide || line.dashed ? [5, 4] : [],
        points: {
          show: false,
          filter: () => (dots ? sampled[at].own : null),
          size: 6,
          fill: stroke,
        },
      };
    };
    const values = (_, ticks) => ticks.map((tick) => TICK.format(tick));
    const steps = [1, 10, 100, 1e3, 1e4].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
    const options = {
      width,
      height: HEIGHT,
      padding: [8, 10, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
      scales: { x: { time: false, range: x.range }, y: { range: y.range } },
      axes: [
        axis(style, x.label, { size: 24, space: 44, values, ...(x.whole && { incrs: steps }) }),
        axis(style, y.label, { size: 40, space: 28, values }),
      ],
      series: [{}, ...lines.map(series)],
      hooks: { setCursor: [(plot) => readout(plot, box, x.label, lines)] },
    };
    const plot = new uPlot(options, [xs, ...sampled.map(({ ys }) => ys)], element);
    plot.over.append(box);
    return () => plot.destroy();
  });
  plotArea.style.height = `${HEIGHT}px`;
  plotArea.setAttribute("role", "img");
  plotArea.setAttribute("aria-label", `${y.label} against ${x.label}`);
  const key = (line) => !line.guide && h("span", swatch(line.colour, line.dashed), line.name);
  return h("figure.chart", plotArea, h("figcaption.legend", lines.map(key)));
}
