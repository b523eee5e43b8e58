"""Runs each job in conf/ on the bundled data, and checks what it gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.binary import ROOT, Cofit
from harness.failure import Failure
from harness.integration import expect, metrics, tables
from harness.integration.expect import Bound
from harness.integration.tables import Row
from harness.parties import Party, guest_and_host

CONF = ROOT / "conf"
GUEST_FILE = ROOT / "tests/data/breast_cancer_guest.csv"
HOST_FILE = ROOT / "tests/data/breast_cancer_host.csv"

# What a scoring job has where its user puts the id of a model.
MODEL_ID = "MODEL_ID"


@dataclass(frozen=True)
class Samples:
    """Two parties with the bundled data, and what anyone who held both files would know."""

    guest: Party
    host: Party
    labels: dict[str, str]
    common: list[str]  # In the order of the guest's file.

    def check(self, name: str) -> list[str]:
        """Run the job with this file name, and return what its check saw."""
        if name not in CHECKS:
            raise Failure(f"it has no check: add one to CHECKS in {Path(__file__).name}")
        definition = (CONF / name).read_text(encoding="utf-8")
        if MODEL_ID in definition:
            trained = self.guest.run((CONF / "secureboost.yaml").read_text(encoding="utf-8"))
            definition = definition.replace(MODEL_ID, trained["model"])
        return CHECKS[name](self, self.guest.run(definition))

    def auc(self, rows: list[Row], reported: float) -> float:
        """The AUC of scored rows, which must be the one that the job reported."""
        auc = metrics.auc([(self.labels[row["id"]], row) for row in rows])
        Bound(at_most=1e-9).check("the error of the reported AUC", abs(auc - reported))
        return auc


def _output(party: Party, job: Any, step: str) -> list[Row]:
    with party.open("GET", f"/jobs/{job['id']}/outputs/{step}") as answer:
        return tables.parse(answer.read().decode())


def _psi(samples: Samples, job: Any) -> list[str]:
    expect.count("rows", job["metrics"]["psi"]["rows"], len(samples.common))
    return [
        expect.same_ids(
            f"ids at the {role}", tables.ids(_output(party, job, "psi")), sorted(samples.common)
        )
        for role, party in (("guest", samples.guest), ("host", samples.host))
    ]


def _secureboost(samples: Samples, job: Any) -> list[str]:
    rows, measured = _output(samples.guest, job, "secureboost"), job["metrics"]
    test = [row for row in rows if row["part"] == "test"]
    importance = measured["secureboost"]["importance"]
    hosted = sum(entry["splits"] for entry in importance if entry["party"] != job["guest"])
    return [
        expect.same_ids("rows", tables.ids(rows), samples.common),
        expect.count("test rows", len(test), round(0.2 * len(rows))),
        Bound(at_least=1).check("host splits", hosted),
        Bound(at_least=0.95).check("auc", samples.auc(test, measured["evaluate"]["test"]["auc"])),
    ]


def _early_stopping(samples: Samples, job: Any) -> list[str]:
    asked = next(
        step["with"] for step in job["definition"]["steps"] if step["use"] == "secureboost"
    )
    boosted = job["metrics"]["secureboost"]
    losses = boosted["validation_loss"]
    best = losses.index(min(losses)) + 1
    return [
        expect.count("rounds run", len(losses), best + asked["early_stopping_rounds"]),
        expect.count("trees kept", boosted["trees"], best),
        *_secureboost(samples, job),
    ]


def _score(samples: Samples, job: Any) -> list[str]:
    rows, measured = _output(samples.guest, job, "predict"), job["metrics"]
    unscored = len(samples.labels) - len(samples.common)
    return [
        expect.same_ids("rows scored", tables.ids(rows), samples.common),
        expect.count("unscored", measured["predict"]["unscored"], unscored),
        Bound(at_least=0.98).check("auc", samples.auc(rows, measured["evaluate"]["scored"]["auc"])),
    ]


CHECKS: dict[str, Callable[[Samples, Any], list[str]]] = {
    "early-stopping.yaml": _early_stopping,
    "psi.yaml": _psi,
    "score.yaml": _score,
    "secureboost.yaml": _secureboost,
}


def names() -> list[str]:
    """Every job file and every check, so that one without the other fails."""
    jobs = {path.name for path in CONF.iterdir() if path.suffix in (".yaml", ".yml", ".json")}
    return sorted(jobs | CHECKS.keys())


@contextmanager
def launch(cofit: Cofit, work: Path) -> Iterator[Samples]:
    """Start the parties that the sample jobs name."""
    labels = {row["id"]: row["y"] for row in tables.read(GUEST_FILE)}
    hosted = set(tables.ids(tables.read(HOST_FILE)))
    with guest_and_host(cofit, work, GUEST_FILE, HOST_FILE) as (guest, host):
        yield Samples(guest, host, labels, [key for key in labels if key in hosted])
