"""How the cost of an ElGamal tree grows with the rows."""

import random
from dataclasses import astuple
from pathlib import Path

from harness.bench import generate, ours
from harness.bench.part import COSTS, Report, Setup, costs, markdown, ratio
from harness.bench.trees import SETTINGS

LARGE_ROWS, WIDTH, TREES = 1_000_000, 50, 3


def run(setup: Setup, work: Path) -> Report:
    """Train on a table, and on one with ten times its rows."""
    settings = {**SETTINGS, "num_trees": TREES, "cipher": "elgamal"}
    rows, figures = [], []
    for count in setup.tenfold(LARGE_ROWS):
        files = generate.columns(work, count, WIDTH, label)
        measured, auc = ours.boost(setup.cofit, work, files, settings)
        rows.append([f"{count:,} rows", *costs(measured, TREES), f"{auc:.3f}"])
        figures.append([*astuple(measured.usage), *measured.peak_bytes])
    cpu, wall, *others = (ratio(large, small) for small, large in zip(*figures, strict=True))
    rows.append(["Growth factor", cpu, wall, "", *others, ""])
    about = (
        f"ElGamal, {WIDTH} + {WIDTH} generated columns, depth {SETTINGS['max_depth']}, "
        f"{SETTINGS['max_bin']} bins. Time and bytes are means over {TREES} encrypted trees, keys "
        "and tables included. The peaks also cover loading and the intersection."
    )
    return Report(about, [markdown(["For one tree", *COSTS, "Training AUC"], rows)])


def label(signal: float, draw: random.Random) -> int:
    """Two classes, with some noise."""
    return int(signal > draw.gauss(0, 0.5))
