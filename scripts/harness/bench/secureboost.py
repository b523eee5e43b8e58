"""The cost of one encrypted tree, beside SecretFlow's."""

import json
from pathlib import Path

from harness.bench import meter, secretflow
from harness.bench.meter import Measurement
from harness.bench.part import Setup, markdown
from harness.parties import GUEST, GUEST_TABLE, HOST, HOST_TABLE, guest_and_host

# Both platforms are given these.
SETTINGS = {"max_depth": 5, "max_bin": 32, "key_bits": 2048, "learning_rate": 0.3, "l2": 0.1}


def run(setup: Setup, work: Path) -> str:
    """Measure each platform in turn, and return the report."""
    files = [setup.data / f"fate/default_credit_hetero_{role}.csv" for role in ("guest", "host")]
    settings = {**SETTINGS, "num_trees": setup.trees}
    ours = _cofit(setup, work, files, settings)
    results = {"cofit, Paillier": ours}
    if setup.secretflow:
        version, theirs = secretflow.boost(setup.secretflow, work, files, settings)
        results[f"SecretFlow {version}, Paillier"] = theirs

    header = ["", "CPU s a tree", "CPU, times cofit's", "Wall s a tree", "MB sent a tree"]
    header += ["Guest's peak MB", "Host's peak MB", "Training AUC"]
    rows = [
        [
            name,
            f"{result.usage.cpu_seconds / setup.trees:.2f}",
            f"{result.usage.cpu_seconds / ours.usage.cpu_seconds:.1f}",
            f"{result.usage.wall_seconds / setup.trees:.2f}",
            f"{result.usage.bytes_sent / setup.trees / 1e6:.1f}",
            *(f"{peak / 1e6:.0f}" for peak in result.peak_bytes),
            f"{result.auc:.3f}",
        ]
        for name, result in results.items()
    ]
    shown = ", ".join(f"{key}={value}" for key, value in settings.items())
    report = f"fate/default_credit, every tree encrypted; {shown}.\n\n{markdown(header, rows)}"
    if not setup.secretflow:
        report += "\n\nSecretFlow was not measured: give its interpreter with --secretflow."
    return report


def _cofit(setup: Setup, work: Path, files: list[Path], settings: dict[str, float]) -> Measurement:
    """The cost of a whole training job, less that of a job that only intersects."""
    outline = {"guest": GUEST, "hosts": [HOST], "data": {GUEST: GUEST_TABLE, HOST: HOST_TABLE}}
    boost = {"use": "secureboost", "with": {**settings, "guest_only_trees": 0}}
    with guest_and_host(setup.cofit, work, *files) as (guest, host):
        parties = [guest.process, host.process]
        start = meter.usage(parties)
        guest.run(json.dumps({**outline, "steps": [{"use": "psi"}]}))
        middle = meter.usage(parties)
        job = guest.run(
            json.dumps({**outline, "steps": [{"use": "psi"}, boost, {"use": "evaluate"}]})
        )
        used = (meter.usage(parties) - middle) - (middle - start)
        peaks = [meter.peak_bytes(party) for party in parties]
    return Measurement(used, peaks, job["metrics"]["evaluate"]["train"]["auc"])
