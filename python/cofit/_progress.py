"""One progress bar for a job. It shows the step that runs, or what the job waits for."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

from tqdm import TqdmWarning

with warnings.catch_warnings():
    # In a notebook without widgets it warns, and then draws a text bar that works well.
    warnings.simplefilter("ignore", TqdmWarning)
    from tqdm.auto import tqdm

_FORMAT = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"


class Progress:
    """With `shown` as None, there is a bar on a terminal and in a notebook.

    Elsewhere it writes only one line, for a wait that has gone on for some seconds.
    """

    def __init__(self, shown: bool | None) -> None:
        interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        hidden = not (interactive if shown is None else shown)
        self._bar = tqdm(total=1, bar_format=_FORMAT, leave=False, disable=hidden)
        self._tells_waits = hidden and shown is None
        self._told = ""

    def show(self, job: Mapping[str, Any], seconds: float) -> None:
        self._bar.n = _share_done(job["steps"])
        self._bar.set_description_str(activity(job))
        is_stuck = job["status"] == "waiting" and seconds > 3
        if self._tells_waits and is_stuck and activity(job) != self._told:
            self._told = activity(job)
            print(self._told, file=sys.stderr)

    def close(self) -> None:
        # A notebook keeps a bar that is closed short of its total.
        self._bar.n = 1
        self._bar.close()


def activity(job: Mapping[str, Any]) -> str:
    """One line. Part of it comes from peers, so it has no characters that a terminal obeys."""
    text = job["status"]
    if text == "waiting" and job["reason"]:
        text = job["reason"].partition("\n")[0]
    for step in job["steps"]:
        if job["status"] == "running" and step["state"] == "running":
            text = step["name"] + (f" {step['done']}/{step['total']}" if step["total"] else "")
    return "".join(filter(str.isprintable, text))


def _share_done(steps: list[dict[str, Any]]) -> float:
    shares = [
        1
        if step["state"] == "done"
        else min(1, step["done"] / step["total"])
        if step["total"]
        else 0
        for step in steps
    ]
    return float(sum(shares) / max(len(shares), 1))
