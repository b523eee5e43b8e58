"""One federation serves all the tests. FATE's own client uploads its tables."""

import os
from pathlib import Path

import pytest
from fate_sites import GUEST, HOST, SECOND_HOST, federation

from harness.binary import Cofit


def _path(variable, example):
    path = Path(os.environ.get(variable, "/nowhere")).resolve()
    if not path.exists():
        pytest.fail(f"set {variable}, for example to {example}", pytrace=False)
    return path


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    cofit = Cofit(_path("COFIT_BINARY", "target/debug/cofit"))
    data = _path("FATE_DATA", "the folder of FATE's example tables")
    with federation(cofit, data, tmp_path_factory.mktemp("sites")) as running:
        for name, label in (("breast", "y"), ("student", "y"), ("vehicle_scale", "y")):
            running.upload(GUEST, name, f"{name}_hetero_guest.csv", label_name=label)
            running.upload(HOST, name, f"{name}_hetero_host.csv")
        running.upload(SECOND_HOST, "breast", "breast_hetero_host.csv")
        running.upload(GUEST, "homo", "breast_homo_guest.csv", label_name="y")
        running.upload(HOST, "homo", "breast_homo_host.csv", label_name="y")
        running.upload(GUEST, "homo_test", "breast_homo_test.csv", label_name="y")
        yield running
