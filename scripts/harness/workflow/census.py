"""A few thousand rows of UCI Adult, with gaps in both numbers and categories at each party."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.integration.consortium import Consortium
from harness.parties import GUEST_TABLE, HOST_TABLE
from harness.workflow import jobs

HOSTED = ["workclass", "occupation", "relationship", "hours_per_day", "capital_loss"]
OWN = ["age", "education_num", "marital_status", "race", "sex", "capital_gain", "native_country"]
POSITIVE = ">50K"
KNOWN_ROWS, FRESH_ROWS = 3_000, 1_000


def read(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to train and test on, and fresh ones, some with categories that the first lack."""
    file, draw = data / "adult/site_test.csv", np.random.default_rng(1)
    rows = pd.read_csv(file, index_col="id", na_values="?", nrows=KNOWN_ROWS + FRESH_ROWS)
    # Fractions, which single precision rounds, and which keep a linear model's scores apart.
    rows["age"] += draw.random(len(rows)).round(3)
    rows["hours_per_day"] = rows["hours_per_week"] / 7
    for column in ("education_num", "marital_status", "hours_per_day"):
        rows[column] = rows[column].mask(draw.random(len(rows)) < 0.05)
    for column in ("marital_status", "occupation"):
        rows.loc[draw.choice(rows.index[KNOWN_ROWS:], 30), column] = "Unheard-of"
    rows = rows[OWN + HOSTED].assign(y=rows["income"])
    return rows[:KNOWN_ROWS], rows[KNOWN_ROWS:]


def share_columns(parties: Consortium, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the guest and the host their columns of what `read` returns, in different orders."""
    known, fresh = read(data)
    jobs.upload(parties.guest, GUEST_TABLE, known.drop(columns=HOSTED))
    jobs.upload(parties.guest, jobs.FRESH_TABLE, fresh.drop(columns=HOSTED))
    jobs.upload(parties.host, HOST_TABLE, pd.concat([known, fresh])[HOSTED].sort_index())
    return known, fresh
