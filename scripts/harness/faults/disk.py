"""Fills the host's disk in the middle of a job. It needs the right to a mount namespace."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from harness.binary import ROOT, Cofit
from harness.failure import Failure
from harness.faults.cluster import launch
from harness.parties import GUEST, HOST
from harness.process import unwind_on_signals

JOB = "secureboost"


def check(cofit: Cofit, work: Path) -> list[str]:
    """Run this module where it can mount a small file system of its own."""
    privilege = [] if os.geteuid() == 0 else ["--map-root-user"]
    inside = [sys.executable, "-m", __name__, str(cofit.path), str(work)]
    command = ["unshare", "--mount", *privilege, *inside]
    done = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(done.stderr)
    return done.stdout.splitlines()


def _fill(file: Path) -> None:
    with suppress(OSError), file.open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 16))


def _run(cofit: Cofit, work: Path) -> None:
    (disk := work / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    with launch(cofit, work, disk) as cluster:
        earlier, host = cluster.submit(JOB), cluster.members[HOST]
        expected, stored = cluster.result(earlier), host.party.call("GET", "/tables")

        job = cluster.submit(JOB)
        while cluster.job(job)["steps"][2]["done"] < 2:
            time.sleep(0.01)
        while cluster.job(job, HOST)["status"] == "running":
            _fill(disk / "ballast")
        reason = cluster.job(job, HOST)["reason"]
        told = cluster.members[GUEST].party.wait(job)["reason"]
        if "No space left" not in str(reason) or "could not use its disk" not in str(told):
            raise Failure(f"the host says {reason!r}, and the guest {told!r}")
        if host.party.call("GET", "/tables") != stored:
            raise Failure("the host's tables changed")

        host.kill()
        (disk / "ballast").unlink()
        host.start()
        cluster.expect(earlier, expected, "the earlier job")
        cluster.members[GUEST].party.call("POST", f"/jobs/{job}/resume")
        cluster.expect(job, expected, "the resumed job")
        print(
            "failed with the cause\nthe same result once resumed", cluster.check_audit(), sep="\n"
        )


if __name__ == "__main__":
    unwind_on_signals()
    _run(Cofit(Path(sys.argv[1])), Path(sys.argv[2]))
