"""Runs a job on a fresh guest and host of cofit, and measures it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from harness.bench import meter
from harness.bench.meter import Measurement, Usage
from harness.bench.network import LOOPBACK, Network
from harness.binary import Cofit
from harness.failure import Failure
from harness.parties import OUTLINE, guest_and_host


def intersect(cofit: Cofit, work: Path, files: Sequence[Path]) -> tuple[Measurement, int]:
    """The cost of a job that only intersects, and how many ids it found."""
    measured, job = _measure(cofit, work, files, [], LOOPBACK, None)
    return measured, job["rows"]


def boost(
    cofit: Cofit,
    work: Path,
    files: Sequence[Path],
    settings: Mapping[str, object],
    network: Network = LOOPBACK,
    environment: Mapping[str, str] | None = None,
) -> tuple[Measurement, float]:
    """The cost of all that follows the intersection, and the training AUC."""
    steps = [
        {"use": "secureboost", "with": {**settings, "guest_only_trees": 0}, "baseline": False},
        {"use": "evaluate"},
    ]
    measured, job = _measure(cofit, work, files, steps, network, environment)
    return measured, job["metrics"]["evaluate"]["train"]["auc"]


def _measure(
    cofit: Cofit,
    work: Path,
    files: Sequence[Path],
    after_psi: Sequence[object],
    network: Network,
    environment: Mapping[str, str] | None,
) -> tuple[Measurement, Any]:
    """Measure the steps after the intersection, or the whole job if there are none."""
    with (
        TemporaryDirectory(dir=work) as homes,
        guest_and_host(cofit, Path(homes), files[0], files[1], environment) as (guest, host),
    ):
        for role, party, caller in (("guest", guest, host), ("host", host, guest)):
            card = party.call("GET", "/card")
            card["url"] = f"https://127.0.0.1:{network.route(role, urlsplit(card['url']).port)}"
            caller.call("POST", "/peers", json.dumps(card).encode())
        parties = [guest.process, host.process]
        start: Usage | None = None if after_psi else meter.usage(parties, network.bytes_sent)

        def watch(job: Any) -> None:
            nonlocal start
            if start is None and job["steps"][1]["state"] == "running":
                start = meter.usage(parties, network.bytes_sent)

        job = guest.run(json.dumps({**OUTLINE, "steps": [{"use": "psi"}, *after_psi]}), watch)
        if start is None:
            raise Failure("the job's events did not show the start of training")
        return meter.since(start, parties, network.bytes_sent), job
