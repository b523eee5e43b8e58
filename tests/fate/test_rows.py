"""Uploads, and the components that choose rows."""

import pandas as pd
import pytest
from fate_client.pipeline import FateFlowPipeline
from fate_client.pipeline.components.fate import DataSplit, Sample, Statistics, Union
from fate_sites import GUEST, HOST, NAMESPACE, aligned, fit, metric, model, reader, rows


def test_every_example_file_uploads_whole(sites):
    files = sorted(sites.data.glob("*.csv"))
    assert len(files) >= 15
    for file in files:
        lines = file.read_text().splitlines()
        label = next((name for name in ("y", "doctorco") if name in lines[0].split(",")), None)
        meta = {"label_name": label}
        if is_sparse := "tag_value" in file.name:
            meta = {"input_format": "tag", "tag_with_value": True, "tag_value_delimiter": ":"}
        if "repeated" in file.name:
            meta["sample_id_name"] = "mock_id"
        sites.upload(GUEST, file.stem, file.name, head=not is_sparse, **meta)
        stored = sites.parties[GUEST].call("GET", f"/tables/{NAMESPACE}.{file.stem}")
        assert stored["rows"] == len(lines) - (not is_sparse), file.name


def test_a_guest_may_repeat_ids_and_a_host_may_have_tags(sites):
    file = "breast_hetero_guest_repeated_id.csv"
    sites.upload(GUEST, "repeated", file, label_name="y", sample_id_name="mock_id")
    tags = {"input_format": "tag", "tag_with_value": True}
    sites.upload(HOST, "tags", "breast_hetero_host_tag_value.csv", head=False, **tags)
    pipeline, common = aligned("repeated", "tags")
    fit(pipeline, Statistics("statistics_0", input_data=common))

    ours = sites.read(file)
    assert metric(pipeline, "psi_0", "intersect_id_count") == {"intersect_count": len(ours)}
    assert sorted(rows(pipeline, "psi_0").index) == sorted(ours.index)
    job = pipeline.model_info.job_id
    at_host = sites.parties[HOST].metrics({"id": job})["statistics_0"]["columns"]
    expected = sites.read("breast_hetero_host.csv").loc[ours.index].mean().to_dict()
    assert {it["column"]: it["mean"] for it in at_host} == pytest.approx(expected)
    assert set(model(pipeline, "statistics_0")["data"]["metrics_summary"]) == {
        f"x{at}" for at in range(10)
    }


def test_splits_samples_and_unions_give_the_rows_that_were_asked_for(sites):
    pipeline, common = aligned("breast")
    sizes = {"train_size": 0.6, "validate_size": 0.1, "test_size": 0.3}
    shares = DataSplit("shares", input_data=common, stratified=True, random_state=3, **sizes)
    counts = DataSplit("counts", input_data=common, train_size=400, test_size=100)
    few = Sample("few", input_data=common, n=50)
    classes = Sample("classes", input_data=common, frac={0: 0.5, 1: 0.1})
    both = Union("both", input_datas=[it.outputs["output_data"] for it in (few, classes)])
    aside = [shares.outputs[f"{part}_output_data"] for part in ("validate", "test")]
    fit(pipeline, shares, counts, few, classes, both, Union("aside", input_datas=aside))

    whole = sites.read("breast_hetero_guest.csv").astype(float).sort_index()
    pd.testing.assert_frame_equal(rows(pipeline, "psi_0").sort_index(), whole)
    keys = [f"{part}_output_data" for part in ("train", "validate", "test")]
    parts = [rows(pipeline, "shares", key) for key in keys]
    pd.testing.assert_frame_equal(pd.concat(parts).sort_index(), whole)
    for part, share in zip(parts, sizes.values(), strict=True):
        assert len(part) == pytest.approx(share * len(whole), abs=1.5)
        assert part["y"].sum() == pytest.approx(share * whole["y"].sum(), abs=1)
    assert metric(pipeline, "shares", "summary")["test_count"] == len(parts[2])
    assert [len(rows(pipeline, "counts", key)) for key in keys] == [400, 69, 100]
    assert set(rows(pipeline, "aside").index) == {*parts[1].index, *parts[2].index}

    few, classes = rows(pipeline, "few"), rows(pipeline, "classes")
    assert len(few) == 50
    assert classes["y"].value_counts().to_dict() == {0: 106, 1: 36}
    assert sorted(rows(pipeline, "both").index) == sorted({*few.index, *classes.index})


def test_a_union_of_tables_can_be_read(sites):
    pipeline = FateFlowPipeline().set_parties(guest=GUEST)
    sources = [reader(name, name, hosts=0) for name in ("homo", "homo_test")]
    union = Union("union_0", input_datas=[it.outputs["output_data"] for it in sources])
    fit(pipeline, *sources, union)
    expected = pd.concat(map(sites.read, ["breast_homo_guest.csv", "breast_homo_test.csv"]))
    found = rows(pipeline, "union_0")
    pd.testing.assert_frame_equal(found.sort_index(), expected.astype(float).sort_index())
    assert metric(pipeline, "union_0", "summary") == {"count": len(expected)}
