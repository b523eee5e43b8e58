"""The cost of vertical logistic regression, beside FATE's."""

import json
from itertools import islice
from pathlib import Path

from harness.bench import meter
from harness.bench.meter import Usage
from harness.bench.part import Report, Setup, markdown
from harness.binary import ROOT
from harness.parties import ARBITER, OUTLINE, guest_host_and_arbiter
from harness.process import running

DRIVER = ROOT / "scripts/peers/fate_logistic.py"
FEW_ROWS, ALL_ROWS = 5_000, 30_000
EPOCHS, SHARED_EPOCHS, FATE_EPOCHS = 20, 100, 2


def run(setup: Setup, work: Path) -> Report:
    """Measure each in turn, and return the report."""
    few, every = (_files(setup, work / str(rows), rows) for rows in (FEW_ROWS, ALL_ROWS))
    results = [
        ("cofit, with an arbiter", FEW_ROWS, EPOCHS, _cofit(setup, few, EPOCHS, ARBITER)),
        ("cofit, without", ALL_ROWS, SHARED_EPOCHS, _cofit(setup, every, SHARED_EPOCHS, None)),
    ]
    if setup.fate:
        results.insert(1, ("FATE, with an arbiter", FEW_ROWS, EPOCHS, _fate(setup.fate, few)))
    rows = [
        [name, f"{count:,}", str(epochs), f"{used.cpu_seconds:.1f}", f"{used.wall_seconds:.1f}"]
        for name, count, epochs, used in results
    ]
    table = markdown(["", "Rows", "Epochs", "CPU s", "Wall s"], rows)
    about = (
        f"FATE ran {FATE_EPOCHS} epochs, whose cost is scaled to {EPOCHS}."
        if setup.fate
        else "FATE was not measured: give its interpreter with --fate."
    )
    return Report(f"fate/default_credit, full batch, 2048 bits, without psi. {about}", [table])


def _files(setup: Setup, folder: Path, rows: int) -> list[Path]:
    """The guest's and the host's first rows."""
    folder.mkdir()
    files = [folder / f"{role}.csv" for role in ("guest", "host")]
    for file in files:
        with (setup.data / f"fate/default_credit_hetero_{file.name}").open() as source:
            file.write_text("".join(islice(source, rows + 1)))
    return files


def _cofit(setup: Setup, files: list[Path], epochs: int, arbiter: str | None) -> Usage:
    """The cost of a whole training job, less that of a job that only intersects."""
    settings = {"epochs": epochs, "optimizer": "sgd"} | ({"tol": 0} if arbiter else {})
    steps = [{"use": "psi"}, {"use": "logistic", "with": settings}]
    with guest_host_and_arbiter(setup.cofit, files[0].parent, *files) as parties:
        processes = [party.process for party in parties]
        start = meter.usage(processes)
        parties[0].run(json.dumps({**OUTLINE, "steps": steps[:1]}))
        middle = meter.usage(processes)
        parties[0].run(json.dumps({**OUTLINE, "arbiter": arbiter, "steps": steps}))
        return (meter.usage(processes) - middle) - (middle - start)


def _fate(python: Path, files: list[Path]) -> Usage:
    job = {"guest": str(files[0]), "host": str(files[1]), "epochs": FATE_EPOCHS, "key_bits": 2048}
    command: list[str | Path] = [python, DRIVER, "--parties", "guest:1", "host:2", "arbiter:3"]
    command += ["--log_level", "WARNING", "--data_dir", "store"]
    environment = {"PEER_JOB": json.dumps(job), "OTEL_SDK_DISABLED": "true", "HF_HUB_OFFLINE": "1"}
    with running(command, files[0].with_name("fate.log"), environment) as fate:
        marks = []
        for name in ("start", "epoch", "end"):
            fate.mark(name)
            marks.append(meter.usage([fate]))
    setting_up, epochs, times = marks[1] - marks[0], marks[2] - marks[1], EPOCHS / FATE_EPOCHS
    return Usage(
        setting_up.cpu_seconds + times * epochs.cpu_seconds,
        setting_up.wall_seconds + times * epochs.wall_seconds,
        0,
    )
