"""conf/scorecard.yaml on the raw credit files."""

from pathlib import Path

from sklearn.metrics import roc_auc_score

from harness.integration import cards, datasets, expect, samples, tables
from harness.integration.consortium import Consortium
from harness.integration.expect import Bound
from harness.parties import GUEST_TABLE, HOST_TABLE
from harness.workflow import jobs

# The target is for the test file, where pooled training reaches 0.780. The job's own test part is
# smaller, with a standard error of about 0.009, so its bound is two of those under that figure.
AUC = {"scored": Bound(at_least=0.77), "test": Bound(at_least=0.762)}
# Rows of one population. Modellers take an index under 0.1 as no shift.
STABLE = Bound(1e-9, 0.1)


def check(parties: Consortium, data: Path) -> list[str]:
    """Train, score the test file, and return what was seen."""
    guest, files = parties.guest, datasets.credit(data, data)
    guest.upload(GUEST_TABLE, files.train)
    guest.upload(jobs.FRESH_TABLE, files.test)
    parties.host.upload(HOST_TABLE, files.hosts[0])
    trained = guest.run((samples.CONF / "scorecard.yaml").read_text(encoding="utf-8"))
    scoring, scale = (
        jobs.score(guest, trained, jobs.FRESH_TABLE),
        samples.written(trained, "scorecard"),
    )

    seen = []
    for part, job, step, file, count in [
        ("test", trained, "scorecard", files.train, 4_200),
        ("scored", scoring, "predict", files.test, 6_000),
    ]:
        rows = [
            row for row in tables.parse(guest.output(job, step)) if row.get("part", part) == part
        ]
        labels = {row["id"]: row["y"] for row in tables.read(file)}
        auc = roc_auc_score(
            [labels[row["id"]] for row in rows], [float(row["score"]) for row in rows]
        )
        seen += [
            expect.count(f"{part} rows", len(rows), count),
            AUC[part].check(f"auc of {part} rows", auc),
            expect.close("reported auc", [job["metrics"]["evaluate"][part]["auc"]], [auc], 1e-6),
            STABLE.check("stability", job["metrics"]["stability"][part]["score"]),
            *cards.check(parties, trained, scale["with"], [file, *files.hosts], rows),
        ]
    return seen
