"""Reads the parties' scorecards as a person would, and adds up each row's points."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.failure import Failure
from harness.integration import expect, tables
from harness.integration.consortium import Consortium
from harness.integration.tables import Row


def check(
    parties: Consortium, job: Any, scale: Any, files: Sequence[Path], scored: Sequence[Row]
) -> list[str]:
    """Hold the points of scored rows to the cards of a job, and to the odds that `scale` sets.

    The files are the guest's and the host's. They hold only numbers, and none is missing.
    """
    sums = [0.0] * len(scored)
    for party, file in zip((parties.guest, parties.host), files, strict=True):
        card, raw = party.metrics(job)["scorecard"], {row["id"]: row for row in tables.read(file)}
        bins = [
            (line["column"], *_ends(line["bin"]), line["points"])
            for line in card["card"]
            if line["bin"] != "(missing)"
        ]
        if not bins:
            raise Failure(f"no column of {file.name} is on a card")
        for at, row in enumerate(raw[key] for key in tables.ids(scored)):
            earned = (points for name, low, high, points in bins if low < float(row[name]) <= high)
            sums[at] += card["base_points"] + sum(earned)
    given = [float(row["points"]) for row in scored]
    odds = (scale["base_odds"] * 2 ** ((it - scale["base_score"]) / scale["pdo"]) for it in given)
    scores = (float(row["score"]) for row in scored)
    return [
        expect.close("sums of the cards", sums, given, 1e-6),
        expect.close("scores from points", (1 / (1 + it) for it in odds), scores, 1e-9),
    ]


def _ends(label: str) -> tuple[float, float]:
    """The ends of a bin such as `(25, 30]`."""
    low, high = label[1:-1].split(", ")
    return float(low), float(high)
