// A section for each step that has metrics.

import { h, slot } from "../ui/dom.js";
import { bins, correlations, points, stability } from "./columns.js";
import { evaluation } from "./evaluation.js";
import { figures, generic, isBrief } from "./generic.js";
import { clusters, coefficients, importance, losses, tuning } from "./learners.js";
import { isEvaluation, isMap } from "./shape.js";

const VIEWS = [
  losses,
  importance,
  coefficients,
  clusters,
  tuning,
  bins,
  points,
  correlations,
  stability,
];

function body(metrics) {
  if (isEvaluation(metrics)) return { brief: [], cards: evaluation(metrics) };
  const views = VIEWS.map((view) => view(metrics)).filter(Boolean);
  const used = new Set(views.flatMap((view) => view.keys));
  const rest = Object.entries(metrics).filter(
    ([key, value]) => !used.has(key) && value?.length !== 0,
  );
  return {
    brief: rest.filter(([, value]) => isBrief(value)),
    cards: [views.map((view) => view.cards), generic(rest.filter(([, value]) => !isBrief(value)))],
  };
}

function section([name, metrics]) {
  const { brief, cards } = body(metrics);
  return [h("header", h("h2", name), figures(brief)), h("div.grid", cards)];
}

/** Evaluations come first, and then the other steps in their order. */
function stepsWithMetrics(job) {
  const all = new Map(Object.entries(job.metrics));
  return job.steps
    .map(({ name }) => [name, all.get(name)])
    .filter(([, metrics]) => isMap(metrics) && Object.keys(metrics).length > 0)
    .sort(([, a], [, b]) => isEvaluation(b) - isEvaluation(a));
}

function nothing({ status, role }) {
  if (role === "arbiter") return "An arbiter sees no metrics.";
  const isOpen = status === "waiting" || status === "running";
  return isOpen
    ? "Results appear here as the steps finish."
    : "No step left metrics at this party.";
}

/** An element with a method `show(job)`, which leaves the sections that have not changed alone. */
export function results() {
  const [element, sections] = [h("div.results"), new Map()];
  element.show = (job) => {
    const steps = stepsWithMetrics(job).map((step) => {
      if (!sections.has(step[0])) sections.set(step[0], slot(section, "section.step-results"));
      return sections.get(step[0]).show(step);
    });
    const wanted = steps.length > 0 ? steps : [h("p.card.empty.muted", nothing(job))];
    [...element.children].filter((it) => !wanted.includes(it)).forEach((it) => it.remove());
    wanted.forEach((it, at) => {
      if (element.children[at] !== it) element.insertBefore(it, element.children[at] ?? null);
    });
    return element;
  };
  return element;
}
