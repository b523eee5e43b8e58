"""`scripts/test-dask` runs these. One cluster and one set of parties serve most of them."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client
from sites import BINARY, Sites

from harness import dask


def pytest_configure():
    os.environ.update(dask.environment(), COFIT_BINARY=str(BINARY))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with dask.cluster(BINARY, tmp_path_factory.mktemp("dask") / "cluster") as running:
        yield running


@pytest.fixture(scope="session")
def watcher(cluster):
    """A client of the cluster, such as an analyst's notebook has."""
    with Client(cluster.address) as client:
        yield client


@pytest.fixture(scope="session")
def storage(tmp_path_factory) -> Path:
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="session")
def sites(cluster, storage, tmp_path_factory):
    """`bank` and `telco` are on Dask, and `bank0` and `telco0` are embedded."""
    with ExitStack() as life:
        sites = Sites(life, tmp_path_factory.mktemp("homes"))
        for name in ("bank", "telco"):
            sites.start(name, storage=storage, scheduler=cluster.address)
        for name in ("bank0", "telco0", "hub"):
            sites.start(name)
        yield sites
