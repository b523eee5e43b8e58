"""The same trees on the embedded back end and on Dask."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import dask
from harness.bench import generate, meter, scale
from harness.bench.part import Report, Setup, markdown, ratio
from harness.bench.trees import SETTINGS
from harness.failure import Failure
from harness.parties import GUEST, GUEST_TABLE, HOST, HOST_TABLE, OUTLINE, introduce, serving

_MEGABYTE = 1e6


def run(setup: Setup, work: Path) -> Report:
    """Both parties share one scheduler with two workers."""
    rows = setup.size(scale.LARGE_ROWS)
    files = generate.columns(work, rows, scale.WIDTH, scale.label)
    (ours, cpu, model), (theirs, cpu_on_dask, model_on_dask) = (
        _train(setup, work / name, files, name == "dask") for name in ("embedded", "dask")
    )
    if model != model_on_dask:
        raise Failure("the model on Dask is not the embedded one")
    header = ["", "Intersection, CPU s", "A tree, CPU s", "A tree, wall s", "Guest's peak MB"]
    header += ["Host's peak MB", "Bridge's peak MB", "Scheduler's peak MB", "Workers' peak MB"]
    about = (
        f"{rows:,} rows, ElGamal, {scale.WIDTH} + {scale.WIDTH} generated columns, "
        f"means over {scale.TREES} trees. The models are equal. A tree on Dask takes "
        f"{ratio(cpu_on_dask, cpu, 2)} times the CPU time, with all of Dask's processes counted."
    )
    return Report(about, [markdown(header, [["Embedded", *ours], ["Dask", *theirs]])])


def _train(
    setup: Setup, work: Path, files: Sequence[Path], on_dask: bool
) -> tuple[list[str], float, Any]:
    work.mkdir()
    with ExitStack() as life:
        options, others = [], []
        if on_dask:
            cluster = life.enter_context(dask.cluster(setup.cofit.path, work / "cluster"))
            options, others = ["--dask", cluster.address], [cluster.scheduler, *cluster.workers]
        guest, host = (
            life.enter_context(
                serving(setup.cofit, work, name, *options, environment=dask.environment())
            )
            for name in (GUEST, HOST)
        )
        introduce(guest, host)
        guest.upload(GUEST_TABLE, files[0])
        host.upload(HOST_TABLE, files[1])
        host.grant(HOST_TABLE)
        processes = [guest.process, host.process, *others]
        marks, bridge = [meter.usage(processes)], 0

        def watch(job: Any) -> None:
            nonlocal bridge
            if len(marks) == 1 and job["steps"][1]["state"] == "running":
                marks.append(meter.usage(processes))
            for party in processes[:2]:
                bridge = max(bridge, meter.peak_bytes(party) - meter.own_peak_bytes(party))

        trees = {**SETTINGS, "num_trees": scale.TREES, "cipher": "elgamal", "guest_only_trees": 0}
        boost = {"use": "secureboost", "with": trees, "baseline": False}
        steps = [{"use": "psi"}, boost, {"use": "evaluate"}]
        job = guest.run(json.dumps({**OUTLINE, "steps": steps}), watch)
        used, psi = meter.usage(processes) - marks[1], marks[1] - marks[0]
        peaks = [meter.own_peak_bytes(party) for party in processes[:2]]
        if on_dask:
            peaks += [bridge, meter.peak_bytes(others[0]), sum(map(meter.peak_bytes, others[1:]))]
        cells = [f"{psi.cpu_seconds:.1f}"]
        cells += [f"{time / scale.TREES:.1f}" for time in (used.cpu_seconds, used.wall_seconds)]
        cells += [f"{peak / _MEGABYTE:.0f}" for peak in peaks] + [""] * (5 - len(peaks))
        model = guest.call("GET", f"/models/{job['id']}/export")["steps"]
        return cells, used.cpu_seconds, model
