"""Jobs and tables, as data frames indexed by id."""

import json
from collections.abc import Mapping
from io import StringIO
from typing import Any

import pandas as pd

from harness.parties import ARBITER, OUTLINE, Party

# The guest's table of rows that training never saw.
FRESH_TABLE = "applicants"
WITH_ARBITER = {**OUTLINE, "arbiter": ARBITER}


def step(use: str, **settings: object) -> dict[str, object]:
    """A step of a job."""
    return {"use": use, "with": settings}


def train(guest: Party, outline: Mapping[str, object], *steps: object) -> Any:
    """Run these steps."""
    return guest.run(json.dumps({**outline, "seed": 7, "steps": steps}))


def score(guest: Party, trained: Any, table: str, outline: Mapping[str, Any] = OUTLINE) -> Any:
    """Score one of the guest's tables with the model of a job."""
    data = {**outline["data"], outline["guest"]: table}
    return guest.run(json.dumps({**outline, "data": data, "model": trained["model"]}))


def upload(party: Party, table: str, rows: pd.DataFrame) -> None:
    """Add a table, or a new version of it."""
    party.call("PUT", f"/tables/{table}", rows.to_csv().encode())


def output(party: Party, job: Any, name: str = "predict") -> pd.DataFrame:
    """A step's output, with every number exactly as it was written."""
    text = StringIO(party.output(job, name))
    return pd.read_csv(text, index_col="id", float_precision="round_trip")
