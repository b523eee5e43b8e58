"""Submitting, consenting, waiting, results and online scoring."""

import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cofit
from support import QUICK_TREES


@pytest.fixture
def unconsented(bank, telco, people, request):
    """An intersection with a table of this test's own, which has no grant."""
    table = request.node.name
    bank.upload("customers", people[["own", "y"]])
    telco.upload(table, people[["theirs"]].head(100))
    data = {"bank": "customers", "telco": table}
    return {"guest": "bank", "hosts": ["telco"], "data": data, "steps": [{"use": "psi"}]}


@pytest.fixture(scope="module")
def trained(bank, people):
    bank.upload("labelled", people[["own", "y"]])
    steps = [{"use": "psi"}, {"use": "split"}, {"use": "secureboost", "with": QUICK_TREES}]
    steps.append({"use": "evaluate", "name": "quality"})
    data = {"bank": "labelled", "telco": "usage"}
    return bank.submit({"guest": "bank", "hosts": ["telco"], "data": data, "steps": steps}).wait()


def test_the_bar_says_whose_consent_is_missing_until_it_is_given(bank, telco, unconsented, capsys):
    job = bank.submit(unconsented)
    with pytest.raises(TimeoutError, match="consent of telco"):
        job.wait(0.05, progress=True)
    assert "waiting for the consent of telco" in capsys.readouterr().err
    with pytest.raises(cofit.JobError, match="no results yet"):
        job.output()

    assert telco.jobs().loc[job.id, "status"] == job.status == "waiting"
    asked = telco.job(job.id)
    assert "bank asks telco" in asked.consent()
    asked.approve()
    assert len(job.wait().output()) == len(asked.wait().output()) == 100
    assert "100 of 120 rows" in job.logs()
    with pytest.raises(ValueError, match=r"no `evaluate` step.*psi"):
        job.metrics()


def test_a_rejection_or_a_cancellation_raises_with_its_reason(bank, telco, unconsented):
    rejected, cancelled = bank.submit(unconsented), bank.submit(unconsented)
    telco.job(rejected.id).reject("R&D only #1")
    with pytest.raises(cofit.JobError, match="R&D only #1") as error:
        rejected.wait()
    assert error.value.job_id == rejected.id
    cancelled.cancel("a mistake")
    with pytest.raises(cofit.JobError, match=r"was cancelled.*a mistake"):
        cancelled.wait()


def test_a_grant_runs_jobs_given_as_text_or_path(bank, telco, unconsented, tmp_path):
    table, path = unconsented["data"]["telco"], tmp_path / "job.yaml"
    telco.grant(table, bank, steps=["psi"], expires=datetime.now() + timedelta(days=1))
    text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in unconsented.items())
    path.write_text(text)
    jobs = [bank.submit(job) for job in (text, json.dumps(unconsented), path, str(path))]
    assert [job.wait().metrics("psi").loc["psi", "rows"] for job in jobs] == [100] * 4
    with pytest.raises(FileNotFoundError):
        bank.submit(str(tmp_path / "absent.yaml"))
    with pytest.raises(cofit.RequestError, match="stepz"):
        telco.grant(table, bank, stepz=["psi"])


def test_a_refused_job_lists_its_faults_by_party(bank, unconsented):
    with pytest.raises(cofit.RequestError, match='no table "absent"') as error:
        bank.submit({**unconsented, "data": {"bank": "customers", "telco": "absent"}})
    assert [party for party, _ in error.value.problems] == ["telco"]
    assert bank.job(error.value.job_id).status == "failed"


def test_metrics_are_frames_that_agree_with_the_output(trained, people):
    test = trained.output().query("part == 'test'")
    auc = roc_auc_score(people.loc[test.index, "y"], test["score"])
    assert trained.metrics().loc["test", ["rows", "auc"]].tolist() == pytest.approx([24, auc])
    assert trained.metrics("secureboost", "importance").loc[0, "party"] == "telco"
    assert trained.metrics("secureboost", "train_loss").shape == (2, 1)
    assert trained.metrics("quality", "test", "tables", "roc")["tpr"].iloc[-1] == 1
    with pytest.raises(KeyError, match="quality"):
        trained.metrics("evaluate")


def test_online_scores_equal_the_jobs_and_no_row_is_dropped(bank, telco, trained, people):
    rows = people[["own"]].sample(1200, replace=True, random_state=0)
    with pytest.raises(cofit.UnscoredError, match="bound no table"):
        bank.score(trained.id, rows.head(1))
    telco.bind(trained.id, "usage")
    expected = trained.output().loc[rows.index, ["prediction", "score"]]
    pd.testing.assert_frame_equal(bank.score(trained.id, rows), expected, check_exact=True)

    rows = pd.DataFrame({"id": [7, 8, 14], "own": 0.0}, index=list("abc"))
    with pytest.raises(cofit.UnscoredError, match="telco has no row") as error:
        bank.score(trained.id, rows)
    assert error.value.ids == [8]
    scores = bank.score(trained.id, rows, unscored="nan", reasons=True)
    assert scores["prediction"].isna().to_dict() == {"a": False, "b": True, "c": False}
    assert scores.loc["b", "code"] == "unknown_id"
    parts = scores[["reasons.base", "reasons.columns.own", "reasons.hosts.telco"]]
    np.testing.assert_allclose(parts.sum(axis=1, skipna=False), scores["reasons.margin"])
    with pytest.raises(ValueError, match="no ids"):
        bank.score(trained.id, pd.DataFrame({"own": [0.0]}), unscored="nan")
