"""A row has one score, to the last bit, in training, in a scoring job and online."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.failure import Failure
from harness.integration import expect
from harness.integration.consortium import Consortium
from harness.integration.expect import Bound
from harness.parties import GUEST_TABLE, HOST, HOST_TABLE, OUTLINE, Party
from harness.workflow import census, jobs
from harness.workflow.jobs import step

PREPARING = [step(use) for use in ("psi", "split", "impute", "scale", "one-hot")]
MOST_ROWS = 1_000


def check(parties: Consortium, data: Path) -> list[str]:
    """Score with trees and with a linear model, and return what was seen."""
    guest, (known, fresh), seen = parties.guest, census.share_columns(parties, data), []
    for name, outline, settings in [
        ("secureboost", OUTLINE, {"num_trees": 8, "cipher": "elgamal"}),
        ("logistic", jobs.WITH_ARBITER, {}),
    ]:
        job = jobs.train(guest, outline, *PREPARING, step(name, **settings))
        parties.host.bind(job, HOST_TABLE)
        trained = jobs.output(guest, job, name)
        tables = (GUEST_TABLE, jobs.FRESH_TABLE)
        batch = pd.concat(jobs.output(guest, jobs.score(guest, job, it)) for it in tables)
        rows = pd.concat([known, fresh])
        explained = _online(guest, job, rows, MOST_ROWS, reasons=True)
        singly = _online(guest, job, fresh[:50], 1, reasons=False)
        seen += [
            _identical(f"{name} rows in training", trained, batch.loc[known.index]),
            _identical("online", explained, batch.loc[rows.index]),
            _identical("one at a time", singly, batch.loc[fresh.index[:50]]),
            *_reasons(explained),
        ]
    return seen


def _online(
    guest: Party, job: Any, rows: pd.DataFrame, size: int, *, reasons: bool
) -> pd.DataFrame:
    """The answers to requests of this many rows each."""
    cells = rows[census.OWN].reset_index().astype(object)
    records = cells.where(cells.notna(), None).to_dict("records")
    route, answers = f"/models/{job['model']}/predict", []
    for first in range(0, len(records), size):
        answers += guest.post(route, rows=records[first : first + size], reasons=reasons)["rows"]
    for answer in answers:
        if "error" in answer:
            raise Failure(f"a row has no score: {answer}")
    return pd.json_normalize(answers).set_index("id")


def _identical(name: str, found: pd.DataFrame, batch: pd.DataFrame) -> str:
    expect.same_ids(name, list(found.index), list(batch.index))
    expect.close(name, found["score"], batch["score"], 0)
    expect.count(f"other classes, {name}", (found["prediction"] != batch["prediction"]).sum(), 0)
    return f"{len(found):,} {name} as in a scoring job"


def _reasons(rows: pd.DataFrame) -> Iterator[str]:
    own, hosted = (
        rows[[f"reasons.columns.{it}" for it in census.OWN]],
        rows[f"reasons.hosts.{HOST}"],
    )
    margins = rows["reasons.margin"]
    yield Bound(at_least=0.1).check("spread of the host's reason", hosted.std())
    yield expect.close(
        "sums of reasons", rows["reasons.base"] + own.sum(axis=1) + hosted, margins, 1e-9
    )
    yield expect.close("scores from margins", 1 / (1 + np.exp(-margins)), rows["score"], 1e-12)
