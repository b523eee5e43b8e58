"""Clusters that cannot be used, and one behind TLS."""

import shutil
import socket
import subprocess
from contextlib import ExitStack

import pytest
from sites import BINARY, Sites, eventually, people

from harness import dask

PSI = [{"use": "psi"}]


@pytest.fixture
def pair(tmp_path):
    """Starts an embedded guest and a host with these settings, and submits a job."""
    with ExitStack() as life:
        sites = Sites(life, tmp_path)
        sites.start("guest").upload("t", people(50)[["a", "y"]])

        def submit(host, steps=PSI, **settings):
            sites.start(host, **settings).upload("t", people(50)[["c"]])
            return sites.submit("guest", host, ["t", "t"], steps).id

        yield sites, submit


def reason(sites, host, job):
    """The host's reason. The guest learns nothing of a cluster."""
    told = sites.servers["guest"].wait(job)
    assert told["status"] == "failed"
    assert "its part of the job failed" in told["reason"]
    assert "dask" not in told["reason"].lower()
    return sites.servers[host].wait(job)["reason"]


def test_an_unreachable_scheduler_or_a_missing_python_fails_the_job(pair):
    sites, submit = pair
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        job = submit("a", scheduler=address, timeout_seconds=1)
        assert f"cannot reach the scheduler at {address}" in reason(sites, "a", job)
        job = submit("b", scheduler=address, python="no-such-python")
        assert "cannot start no-such-python" in reason(sites, "b", job)


def test_a_scheduler_without_workers_fails_the_job(pair, tmp_path):
    sites, submit = pair
    with dask.cluster(BINARY, tmp_path / "cluster", workers=0) as cluster:
        job = submit("a", scheduler=cluster.address, timeout_seconds=2)
        assert "has had no worker for 2 s" in reason(sites, "a", job)


def test_another_build_is_refused(pair, tmp_path):
    sites, submit = pair
    shutil.copy(BINARY, other := tmp_path / "cofit")
    with other.open("ab") as file:
        file.write(b"another build")
    with dask.cluster(other, tmp_path / "cluster", workers=1) as cluster:
        assert "Give both the same binary" in reason(
            sites, "a", submit("a", scheduler=cluster.address)
        )


def certificates(folder):
    """An authority, and one certificate from it."""
    folder.mkdir()
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    own = ["-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem"]
    signed = ["-subj", "/CN=member", "-keyout", "key.pem", "-out", "cert.pem"]
    signed += ["-CA", "ca.pem", "-CAkey", "ca.key"]
    for options in ([*own, "-addext", "keyUsage=keyCertSign"], signed):
        subprocess.run([*new, *options], cwd=folder, check=True, capture_output=True)
    names = {"tls_ca_file": "ca.pem", "tls_cert": "cert.pem", "tls_key": "key.pem"}
    return {key: str(folder / name) for key, name in names.items()}


def test_tls_works_a_stranger_is_refused_and_a_lost_scheduler_fails_the_job(pair, tmp_path):
    sites, submit = pair
    files, others = certificates(tmp_path / "ours"), certificates(tmp_path / "theirs")
    options = [f"--{key.replace('_', '-')}={path}" for key, path in files.items()]
    with dask.cluster(BINARY, tmp_path / "cluster", workers=1, tls=options) as cluster:
        assert cluster.address.startswith("tls://")
        job = submit("a", scheduler=cluster.address, **files)
        assert sites.servers["guest"].wait(job)["rows"] == 50
        job = submit("b", scheduler=cluster.address, timeout_seconds=2, **others)
        assert "cannot reach the scheduler" in reason(sites, "b", job)

        steps = [*PSI, {"use": "secureboost", "with": {"num_trees": 1000}}]
        job = submit("c", steps, scheduler=cluster.address, timeout_seconds=2, **files)
        eventually(lambda: sites["c"].job(job).info()["steps"][1]["state"] == "running")
        cluster.scheduler.kill()
        assert f"the scheduler at {cluster.address} was lost" in reason(sites, "c", job)
