// A job's steps as a graph. It runs from left to right where that fits, and otherwise downwards.

import { fill, h, svg } from "../ui/dom.js";
import { fitted } from "../ui/fitted.js";
import { number } from "../ui/format.js";
import { progress } from "../ui/parts.js";

/** In pixels. */
const NODE = { narrowest: 96, widest: 240, height: 52, flat: 34 };
const GAP = 20;

/** Gives each step its `sources`, a `depth` after theirs, and a `lane` that its edges can run in. */
function arrange(steps, written = []) {
  const [nodes, taken] = [[], new Set()];
  for (const [position, step] of steps.entries()) {
    const from = [written[position]?.from ?? steps[position - 1]?.name].flat();
    const sources = from.flatMap((name) => nodes.filter((node) => node.name === name));
    const depths = sources.map((source) => source.depth + 1);
    const depth = Math.max(0, ...depths);
    const start = Math.min(depth, ...depths);
    const cells = (lane) =>
      Array.from({ length: depth - start + 1 }, (_, at) => `${start + at} ${lane}`);
    let lane = sources[0]?.lane ?? 0;
    while (cells(lane).some((cell) => taken.has(cell))) lane += 1;
    cells(lane).forEach((cell) => taken.add(cell));
    nodes.push({ ...step, sources, depth, lane });
  }
  return nodes;
}

function box({ name, state, done, total, sources }, style) {
  const isCounted = total > 0 && state !== "done";
  const after = sources.length > 0 ? `, after ${sources.map((it) => it.name).join(" and ")}` : "";
  return h(
    "li.node",
    { class: state, style, title: `${name}: ${state}${after}` },
    h("strong", name),
    h("span.state", isCounted ? `${number(done)} of ${number(total)}` : state),
    state === "running" && progress(done, total, name),
  );
}

function draw(nodes, element, available) {
  const [depths, lanes] = ["depth", "lane"].map(
    (key) => 1 + Math.max(...nodes.map((it) => it[key])),
  );
  const room = (across) => Math.floor((available + GAP) / across) - GAP;
  const downwards = room(depths) < NODE.narrowest;
  const [columns, rows] = downwards ? [lanes, depths] : [depths, lanes];
  const widest = downwards ? 2 * NODE.widest : NODE.widest;
  const width = Math.max(NODE.narrowest, Math.min(widest, room(columns)));
  // Where there is room for a name and a state on one line, a long graph stays short.
  const isFlat = downwards && width >= NODE.widest;
  const height = isFlat ? NODE.flat : NODE.height;

  // Places are worked out along the flow and across it, and then turned into x and y.
  const turned = (along, across) => (downwards ? [across, along] : [along, across]);
  const [length, breadth] = turned(width, height);
  const corner = (node) => [node.depth * (length + GAP), node.lane * (breadth + GAP)];
  const edge = (source, target) => {
    const [[start, from], [end, to]] = [corner(source), corner(target)];
    const at = (along, across) => turned(along, across + breadth / 2).join(" ");
    const [leave, bend] = [start + length, start + length + GAP / 2];
    const curve = `M${at(leave, from)}C${at(bend, from)} ${at(leave, to)} ${at(leave + GAP - 5, to)}`;
    const arrow = `M${at(end - 5, to - 4)}L${at(end - 1, to)}L${at(end - 5, to + 4)}`;
    return svg("path", { d: `${curve}L${at(end - 1, to)}${arrow}` });
  };
  const place = (node) => {
    const [left, top] = turned(...corner(node)).map((pixels) => `${pixels}px`);
    return box(node, { left, top, width: `${width}px`, height: `${height}px` });
  };
  const size = { width: columns * (width + GAP) - GAP, height: rows * (height + GAP) - GAP };
  const edges = nodes.map((node) => node.sources.map((source) => edge(source, node)));
  const list = h("ol", { "aria-label": "Steps" }, nodes.map(place));
  fill(
    element,
    h(
      "div.graph",
      { class: isFlat && "flat" },
      svg("svg", { ...size, "aria-hidden": "true" }, edges),
      list,
    ),
  );
}

/** `written` is the job file's list of steps, which a scoring job does not have. */
export function stepGraph(steps, written) {
  const nodes = arrange(steps, written);
  return nodes.length > 0 && fitted((element, width) => draw(nodes, element, width));
}
