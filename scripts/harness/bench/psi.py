"""The cost of an intersection: beside SecretFlow's, and alone at ten times the size."""

from dataclasses import replace
from pathlib import Path

from harness.bench import generate, ours, secretflow
from harness.bench.part import COSTS, Report, Setup, costs, markdown, ratio
from harness.integration import expect

IDS, LARGE_IDS = 1_000_000, 10_000_000


def run(setup: Setup, work: Path) -> Report:
    """Measure each platform in turn."""
    report = _intersect(setup, work, setup.size(IDS))
    peer = "SecretFlow reads its files as it goes." if setup.secretflow else secretflow.ABSENT
    return replace(report, settings=f"{report.settings} {peer}")


def run_large(setup: Setup, work: Path) -> Report:
    """Measure cofit alone."""
    return _intersect(replace(setup, secretflow=None), work, setup.size(LARGE_IDS))


def _intersect(setup: Setup, work: Path, count: int) -> Report:
    files, common = generate.ids(work, count), count // 2
    own, found = ours.intersect(setup.cofit, work, files)
    expect.count("common ids at cofit", found, common)
    header, rows = ["", *COSTS], [["cofit", *costs(own)]]
    if setup.secretflow:
        version, theirs, found = secretflow.intersect(setup.secretflow, work, files)
        expect.count("common ids at SecretFlow", found, common)
        header.append("CPU, times SecretFlow's")
        rows.append([f"SecretFlow {version}, ECDH on Curve25519", *costs(theirs)])
        for row, measured in zip(rows, (own, theirs), strict=True):
            row.append(ratio(measured.usage.cpu_seconds, theirs.usage.cpu_seconds, digits=2))
    about = (
        f"{count:,} generated ids a side, {common:,} in common. "
        "cofit's tables are loaded beforehand, which counts in its peaks alone."
    )
    return Report(about, [markdown(header, rows)])
