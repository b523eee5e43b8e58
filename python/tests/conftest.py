"""One federation serves all tests that can share it."""

import os

import numpy as np
import pandas as pd
import pytest

import cofit


def pytest_configure():
    if not os.environ.get("COFIT_BINARY"):
        raise pytest.UsageError("set COFIT_BINARY, for example to target/debug/cofit")
    os.environ["COFIT_BINARY"] = os.path.realpath(os.environ["COFIT_BINARY"])
    for name in ("COFIT_HOME", "COFIT_SERVER", "COFIT_TOKEN"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def parties():
    with cofit.LocalFederation("bank", "telco", "hub") as clients:
        yield clients


@pytest.fixture(scope="session")
def bank(parties):
    return parties[0]


@pytest.fixture(scope="session")
def telco(parties):
    return parties[1]


@pytest.fixture(scope="session")
def people(telco):
    """The bank knows `own`. The label follows `theirs`, which telco grants as the table `usage`."""
    random = np.random.default_rng(0)
    ids = pd.Index(random.permutation(120) * 7, name="customer")
    frame = pd.DataFrame(random.normal(size=(120, 2)), ids, ["own", "theirs"])
    telco.upload("usage", frame[["theirs"]].sort_index())
    telco.grant("usage", to="bank", allow=["partial-scores"])
    return frame.assign(y=(frame["theirs"] > 0).astype(int))
