"""Acceptance runs of the graph learners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harness import graphs
from harness.binary import Cofit
from harness.graphs import SEEDS, Run
from harness.integration.expect import Bound

# A run's mean figure over the seeds. Of parties that train alone, it is the best one's.
Mean = Callable[[Run], float]


@dataclass(frozen=True)
class Case:
    """Holds the means of some runs to bounds."""

    name: str
    seeds: Sequence[int]
    judge: Callable[[Mean], list[str]]

    def check(self, cofit: Cofit, data: Path, _: Path) -> list[str]:
        """Make the runs, and return what was seen."""
        return self.judge(
            lambda run: fmean(max(run.measure(cofit, data, seed).figures) for seed in self.seeds)
        )


def _nodes(mean: Mean) -> list[str]:
    whole = mean(graphs.CORA)
    return [
        Bound(0.80).check("accuracy", whole),
        Bound(0.78).check("in cluster batches", mean(graphs.CORA_CLUSTERS)),
        Bound(whole - 0.025).check("ten parties", mean(graphs.CORA_EXCHANGE)),
    ]


def _communities(mean: Mean) -> list[str]:
    return [Bound(0.87).check("auc of three parties", mean(graphs.CORA_COMMUNITIES))]


def _links(mean: Mean) -> list[str]:
    return [Bound(0.90).check("auc", mean(graphs.CORA_LINKS)), *_communities(mean)]


def _relations(mean: Mean) -> list[str]:
    joint = mean(graphs.CODEX_JOINT)
    return [
        Bound(mean(graphs.CODEX) - 0.03).check("auc of three parties", joint),
        Bound(at_most=joint - 0.001).check("of the best alone", mean(graphs.CODEX_ALONE)),
    ]


CASES = [
    Case(
        "graph-nodes on cora", [0], lambda mean: [Bound(0.80).check("accuracy", mean(graphs.CORA))]
    ),
    Case("graph-links on cora", [0], _communities),
]

LONG_CASES = [
    Case("graph-nodes on cora, five seeds", SEEDS, _nodes),
    Case("graph-links on cora, five seeds", SEEDS, _links),
    Case("graph-links on codex-s, five seeds", SEEDS, _relations),
]
