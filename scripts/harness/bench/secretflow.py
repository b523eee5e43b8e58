"""Runs SecretFlow's two parties, and measures them at the marks that its guest prints."""

import json
import socket
from contextlib import ExitStack
from pathlib import Path

from harness.bench import meter
from harness.bench.meter import Measurement
from harness.binary import ROOT
from harness.process import DEADLINE_SECONDS, running

DRIVER = ROOT / "scripts/peers/secretflow_boost.py"
ROLES = ("guest", "host")
ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}


def boost(
    python: Path, work: Path, files: list[Path], settings: dict[str, float]
) -> tuple[str, Measurement]:
    """SecretFlow's version, and its cost from before key generation to the end of the last tree."""
    job = {
        "files": dict(zip(ROLES, map(str, files), strict=True)),
        "addresses": _free_addresses(),
        "settings": settings,
        "timeout_seconds": DEADLINE_SECONDS,
    }
    with ExitStack() as stack:
        parties = [
            stack.enter_context(
                running(
                    [python, DRIVER, role, json.dumps(job)],
                    work / f"secretflow-{role}.log",
                    ENVIRONMENT,
                )
            )
            for role in ROLES
        ]
        version = parties[0].mark("start")
        start = meter.usage(parties)
        for _ in range(int(settings["num_trees"])):
            parties[0].mark("tree")
        used = meter.usage(parties) - start
        peaks = [meter.peak_bytes(party) for party in parties]
        return version, Measurement(used, peaks, parties[0].mark("auc"))


def _free_addresses() -> dict[str, str]:
    with ExitStack() as stack:
        held = {role: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for role in ROLES}
        return {role: f"127.0.0.1:{server.getsockname()[1]}" for role, server in held.items()}
