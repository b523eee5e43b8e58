"""Runs on Cora and CoDEx-S through `cofit local`, for the acceptance checks and the benchmarks."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.binary import Cofit
from harness.integration import metrics, tables

NODES, LINKS = "graph-nodes", "graph-links"
SEEDS = range(5)


@dataclass(frozen=True)
class Run:
    """A learner on a data set, whole or divided."""

    learner: str
    data: str
    parties: int = 1
    by: str = "random"
    settings: str = ""  # KEY=VALUE for --set.
    alone: bool = False  # Whether each party trains on its own.

    def measure(self, cofit: Cofit, data: Path, seed: int) -> "Result":
        """Divide and train with this seed."""
        with TemporaryDirectory() as work:
            folders = [data / self.data]
            if self.parties > 1:
                how = f"--parties={self.parties}", f"--by={self.by}", f"--seed={seed}"
                made = cofit.run("data", "split-graph", folders[0], *how, f"--out={work}/parts")
                folders = [Path(party["folder"]) for party in made["parties"]]
            teams = [[folder] for folder in folders] if self.alone else [folders]
            trained = [self._train(cofit, team, seed, Path(work, "model")) for team in teams]
        return Result([figure for figure, _ in trained], trained[0][1])

    def _train(self, cofit: Cofit, team: list[Path], seed: int, out: Path) -> tuple[float, Any]:
        options = [f"--guest={team[0]}", *(f"--host={folder}" for folder in team[1:])]
        options += [f"--seed={seed}", *(f"--set={word}" for word in self.settings.split())]
        found = cofit.run("local", "train", self.learner, *options, "--out", out)["metrics"]
        name = "accuracy" if self.learner == NODES else "auc"
        if len(team) > 1:
            # Only the guest's rows are written, so the figure over all parties is cofit's own.
            return found["evaluate"]["test"][name], found[self.learner]
        rows = [row for row in tables.read(out / f"{self.learner}.csv") if row["part"] == "test"]
        if self.learner == LINKS:
            return metrics.auc([(row["label"], row) for row in rows]), found[self.learner]
        labels = {row["id"]: row["label"] for row in tables.read(team[0] / "nodes.csv")}
        return metrics.accuracy([(labels[row["id"]], row) for row in rows]), found[self.learner]


@dataclass(frozen=True)
class Result:
    """Test accuracy or AUC, for all parties together or for each alone."""

    figures: list[float]
    metrics: Any  # The learner's own.


_EXCHANGE = "exchange=true min_contributors=1"

CORA = Run(NODES, "cora")
CORA_CLUSTERS = Run(NODES, "cora", settings="clusters=10 clusters_per_batch=3")
CORA_EXCHANGE = Run(NODES, "cora", 10, settings=_EXCHANGE)
CORA_LINKS = Run(LINKS, "cora")
CORA_COMMUNITIES = Run(LINKS, "cora", 3, "community")
CODEX = Run(LINKS, "codex-s")
CODEX_JOINT = Run(LINKS, "codex-s", 3, "edges")
CODEX_ALONE = Run(LINKS, "codex-s", 3, "edges", alone=True)


def auc_by_degree(folder: Path) -> float:
    """The test AUC of ranking a typed graph's pairs by the product of their ends' degrees."""

    def ends(row: tables.Row) -> list[tuple[str, str]]:
        source, _, target = row["etype"].split(":")
        return [(source, row["src"]), (target, row["dst"])]

    edges = tables.read(folder / "edges.csv")
    degree = Counter(end for row in edges if row["split"] == "train" for end in ends(row))
    test = [(row["label"], ends(row)) for row in edges if row["split"] == "test"]
    return metrics.auc([(label, {"score": str(degree[a] * degree[b])}) for label, (a, b) in test])
