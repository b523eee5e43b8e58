"""How training in cluster batches grows with the graph, and how fast negatives are drawn."""

import json
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from harness import planted
from harness.bench import meter
from harness.bench.part import Report, Setup, markdown, ratio
from harness.binary import ROOT
from harness.failure import Failure
from harness.graphs import LINKS, NODES
from harness.parties import GUEST, GUEST_TABLE, serving

LARGE_NODES, EDGES_A_NODE, EPOCHS = 1_000_000, 10, 4
_HEADER = ["Loading, CPU s", "Up to the first epoch, CPU s", "An epoch, CPU s"]
_HEADER += ["An epoch, µs an edge", "Peak MB", "Test accuracy or AUC"]


def run(setup: Setup, work: Path) -> Report:
    """One party, on a graph and on one with ten times its nodes and edges."""
    rows = []
    for nodes in setup.tenfold(LARGE_NODES):
        edges = EDGES_A_NODE * nodes
        folder = planted.write(work / f"graph-{nodes}", nodes, edges)
        with tarfile.open(work / "graph.tar", "w") as archive:
            archive.add(folder, "graph")
        for learner in (NODES, LINKS):
            cells = _train(setup, work, f"{learner}-{nodes}", learner, edges)
            rows.append([f"`{learner}`, {nodes:,} nodes, {edges:,} edges", *cells])
    about = (
        f"Generated graphs with {planted.WIDTH} features, default settings, and means over "
        f"{EPOCHS} epochs. The peak covers loading too. METIS comes before the first epoch."
    )
    tables = [markdown(["One party", *_HEADER], sorted(rows, key=lambda row: LINKS in row[0]))]
    return Report(about, [*tables, _negatives()])


def _train(setup: Setup, work: Path, name: str, learner: str, edges: int) -> list[str]:
    (work / name).mkdir()
    with serving(setup.cofit, work / name, GUEST) as party:
        party.upload(GUEST_TABLE, work / "graph.tar")
        loading, marks = meter.usage([party.process]).cpu_seconds, dict[int, float]()

        def watch(job: Any) -> None:
            if job["steps"][0]["total"]:
                marks.setdefault(job["steps"][0]["done"], meter.usage([party.process]).cpu_seconds)

        steps = [{"use": learner, "with": {"epochs": EPOCHS}}, {"use": "evaluate"}]
        definition = {"guest": GUEST, "data": {GUEST: GUEST_TABLE}, "steps": steps}
        test = party.run(json.dumps(definition), watch)["metrics"]["evaluate"]["test"]
        first, last = min(marks), max(marks)
        spent = marks[last] - marks[first]
        return [
            *(f"{seconds:.1f}" for seconds in (loading, marks[first] - loading)),
            ratio(spent, last - first, 2),
            ratio(1e6 * spent / edges, last - first, 2),
            f"{meter.peak_bytes(party.process) / 1e6:.0f}",
            f"{test['accuracy' if learner == NODES else 'auc']:.3f}",
        ]


def _negatives() -> str:
    command = ["cargo", "run", "--release", "--frozen", "--quiet", "--example", "negatives"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise Failure("the example `negatives` failed")
    names = {"plain": "Uniform", "rejecting": "Rejecting real edges"}
    rows = [
        [names[name], f"{int(drawn) / float(seconds) / 1e6:.0f}"]
        for name, drawn, seconds in map(str.split, done.stdout.splitlines())
    ]
    title = "Five negatives for each of 10,000,000 edges, in shuffled batches of 4,096"
    return markdown([title, "Million pairs a second, on one thread"], rows)
