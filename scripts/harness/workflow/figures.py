"""Holds the figures that steps report to those of the pooled rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.failure import Failure
from harness.integration import expect
from harness.integration.consortium import Consortium
from harness.parties import OUTLINE
from harness.workflow import census, jobs, pooled
from harness.workflow.jobs import step

WITHIN = 1e-6
METHODS = ["quantile", "equal-width", "monotonic"]
COLUMNS = census.OWN + census.HOSTED


def check(parties: Consortium, data: Path) -> list[str]:
    """Describe, train and score, and return what was seen."""
    guest, (known, fresh) = parties.guest, census.share_columns(parties, data)
    binnings = [{**step("binning", method=it, output="unchanged"), "name": it} for it in METHODS]
    steps = [step("psi"), step("split"), step("statistics"), *binnings, step("correlation")]
    job = jobs.train(
        guest, jobs.WITH_ARBITER, *steps, *map(step, ("logistic", "evaluate", "stability"))
    )
    scoring = jobs.score(guest, job, jobs.FRESH_TABLE)
    rows = known.join(jobs.output(guest, job, "logistic"))
    train, test = (rows[rows["part"] == part] for part in ("train", "test"))
    fresh = fresh.join(jobs.output(guest, scoring))
    own, hosted = job["metrics"], parties.host.metrics(job)

    # Small trees give many rows one score, which a linear model does not.
    trees = step("secureboost", num_trees=3, max_depth=3, cipher="elgamal")
    boosted = jobs.train(guest, OUTLINE, step("psi"), trees, step("evaluate"))
    tied = known.join(jobs.output(guest, boosted, "secureboost"))

    described, cuts = (_entries(own, hosted, name) for name in ("statistics", "quantile"))
    return [
        _agree("statistics", described, {it: pooled.statistics(train[it]) for it in COLUMNS}),
        *(_evidence(own, hosted, method, train) for method in METHODS),
        *_correlation(own, hosted, train),
        *_evaluation(
            [
                (job, "train", train),
                (job, "test", test),
                (scoring, "scored", fresh),
                (boosted, "train", tied),
            ]
        ),
        _stability(parties, job, "test", cuts, train, test),
        _stability(parties, scoring, "scored", cuts, train, fresh),
    ]


def _pairs(path: str, found: Any, expected: Any) -> Iterator[tuple[str, float, float]]:
    """Each expected number, after its place and the reported one. All else must be equal."""
    if isinstance(expected, list):
        expect.count(f"entries in {path}", len(found), len(expected))
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(expected, dict):
        for key, value in expected.items():
            if found.get(key) is None:
                raise Failure(f"{path} lacks {key}")
            yield from _pairs(f"{path}/{key}", found[key], value)
    elif isinstance(expected, str):
        expect.equal(path, found, expected)
    else:
        yield path, found, expected


def _agree(name: str, found: Any, expected: Any) -> str:
    pairs = list(_pairs(name, found, expected))
    for path, ours, theirs in pairs:
        expect.close(path, [ours], [theirs], WITHIN)
    return expect.close(name, (it[1] for it in pairs), (it[2] for it in pairs), WITHIN)


def _entries(own: Any, hosted: Any, name: str) -> dict[str, Any]:
    """The guest's and the host's entries for a step, by the column's true name."""
    return {entry["column"]: entry for entry in own[name]["columns"] + hosted[name]["columns"]}


def _evidence(own: Any, hosted: Any, method: str, train: pd.DataFrame) -> str:
    """Each party has the edges of its own bins, and the guest the figures of all."""
    entries, events = _entries(own, hosted, method), train["y"] == census.POSITIVE
    found = {it: entries[entries[it].get("alias", it)] for it in COLUMNS}
    expected = {
        it: pooled.evidence(pooled.binned(train[it], entries[it]), events) for it in COLUMNS
    }
    return _agree(f"{method} WOE and IV", found, expected)


def _correlation(own: Any, hosted: Any, train: pd.DataFrame) -> list[str]:
    numbers, reported = train[COLUMNS].select_dtypes("number"), own["correlation"]
    numbers = numbers.fillna(numbers.mean())
    expected = [
        {
            "vif": pooled.inflation(numbers, name),
            "vif_within_party": pooled.inflation(numbers.filter(side), name),
        }
        for side in (census.OWN, census.HOSTED)
        for name in numbers.filter(side)
    ]
    at_host = numbers.filter(census.HOSTED).corr().to_numpy().tolist()
    return [
        _agree("Pearson", reported["pearson"], numbers.corr().to_numpy().tolist()),
        _agree("Pearson at the host", hosted["correlation"]["pearson"], at_host),
        _agree("VIF", reported["columns"], expected),
    ]


def _evaluation(parts: list[tuple[Any, str, pd.DataFrame]]) -> list[str]:
    reported = [job["metrics"]["evaluate"][part] for job, part, _ in parts]
    cases = [(rows["y"] == census.POSITIVE, rows["score"]) for _, _, rows in parts]
    return [
        _agree("metrics", reported, [pooled.evaluation(*case) for case in cases]),
        _agree("tables", reported, [{"tables": pooled.tables(*case)} for case in cases]),
    ]


def _stability(
    parties: Consortium, job: Any, part: str, cuts: Any, train: pd.DataFrame, other: pd.DataFrame
) -> str:
    """A column has the bins of quantile `binning`, and the score has its deciles."""
    deciles = np.quantile(train["score"], np.arange(1, 10) / 10 - 1e-9, method="inverted_cdf")
    cuts = cuts | {"score": {"edges": deciles}}
    own, hosted = (it.metrics(job)["stability"][part] for it in (parties.guest, parties.host))
    expected = {it: pooled.stability(train[it], other[it], cuts[it]) for it in [*COLUMNS, "score"]}
    return _agree(f"stability of {part} rows", own | own["columns"] | hosted["columns"], expected)
