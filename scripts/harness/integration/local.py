"""Training and scoring through `cofit local`."""

from pathlib import Path
from typing import Any

from harness.binary import Cofit
from harness.integration import expect, tables
from harness.integration.datasets import Files
from harness.integration.metrics import Scored


def train_and_score(
    cofit: Cofit, learner: str, files: Files, settings: str, work: Path
) -> tuple[Any, Scored]:
    """What training printed, and each test row's label and scores.

    Each word of the settings is KEY=VALUE for --set, or a flag.
    """
    model, scores = work / "model", work / "scores.csv"
    hosts = [f"--host={file}" for file in files.hosts]
    options: list[str | Path] = ["--label", files.label, "--out", model]
    for word in settings.split():
        options += [word] if word.startswith("--") else ["--set", word]
    trained = cofit.run("local", "train", learner, "--guest", files.train, *hosts, *options)

    # The scorer never gets the test labels.
    test = tables.read(files.test)
    labels = [row.pop(files.label) for row in test]
    unlabelled = tables.write(work / "unlabelled.csv", test)
    hosts = [] if files.horizontal else hosts
    cofit.run("local", "predict", model, "--guest", unlabelled, *hosts, "--out", scores)
    scored = tables.read(scores)
    expect.same_ids("scored", tables.ids(scored), tables.ids(test))
    return trained, list(zip(labels, scored, strict=True))
