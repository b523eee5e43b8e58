"""What the graph learners reach on Cora and CoDEx-S, together and alone."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harness import graphs
from harness.bench.part import Report, Setup, markdown
from harness.graphs import SEEDS, Run

_TEN, _THREE = graphs.CORA_EXCHANGE, graphs.CORA_COMMUNITIES
_TABLES = {
    "Cora's nodes, test accuracy": {
        "One party, the whole graph": graphs.CORA,
        "One party, 10 clusters in batches of 3": graphs.CORA_CLUSTERS,
        "Ten random parties, exchange with `min_contributors: 1`": _TEN,
        "Ten random parties, exchange with the default of 3": replace(
            _TEN, settings="exchange=true"
        ),
        "Ten random parties, edges between them dropped": replace(_TEN, settings=""),
        "Each of those alone": replace(_TEN, settings="", alone=True),
    },
    "Cora's links, 85/5/10 split, test AUC": {
        "One party": graphs.CORA_LINKS,
        "Three parties by community, exchange with the default of 3": replace(
            _THREE, settings="exchange=true"
        ),
        "Three parties by community, edges between them dropped": _THREE,
        "Each of those alone": replace(_THREE, alone=True),
    },
    "CoDEx-S, test AUC against its verified negatives": {
        "One party, all training edges": graphs.CODEX,
        "Three parties, a third of the edges each": graphs.CODEX_JOINT,
        "Each of those alone": graphs.CODEX_ALONE,
    },
}


def run(setup: Setup, _: Path) -> Report:
    """Each seed divides the graph anew."""
    rows = {
        title: [[name, *_cells(setup, run)] for name, run in runs.items()]
        for title, runs in _TABLES.items()
    }
    floor = graphs.auc_by_degree(setup.data / graphs.CODEX.data)
    [*rows.values()][-1].append(
        ["The product of the two ends' degrees", f"{floor:.3f}", "", "", ""]
    )
    header = ["Mean", "Lowest", "Highest", "Sums withheld"]
    about = (
        f"Default settings, over {len(SEEDS)} seeds, each of which divides the graph anew. "
        "For parties alone, the figures are over all parties and seeds."
    )
    return Report(about, [markdown([title, *header], table) for title, table in rows.items()])


def _cells(setup: Setup, run: Run) -> list[str]:
    results = [run.measure(setup.cofit, setup.data, seed) for seed in SEEDS]
    figures = [figure for result in results for figure in result.figures]
    withheld, shared = (
        sum(result.metrics.get(name, 0) for result in results)
        for name in ("withheld_sums", "shared_sums")
    )
    share = f"{withheld / (withheld + shared):.0%}" if withheld + shared else ""
    return [*(f"{summary(figures):.3f}" for summary in (fmean, min, max)), share]
