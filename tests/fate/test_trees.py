"""`hetero_secureboost` and `evaluation`."""

import numpy as np
import pandas as pd
import pytest
from fate_client.pipeline.components.fate import (
    DataSplit,
    Evaluation,
    FeatureScale,
    HeteroSecureBoost,
)
from fate_sites import (
    GUEST,
    HOST,
    SECOND_HOST,
    aligned,
    evaluated,
    fit,
    metric,
    model,
    numeric,
    predict,
    reader,
    rows,
)
from sklearn import metrics


def test_a_deployed_pipeline_with_two_hosts_scores_as_in_training(sites):
    pipeline, common = aligned("breast", hosts=(HOST, SECOND_HOST))
    scale = FeatureScale("scale_0", train_data=common, method="min_max")
    split = DataSplit("split_0", input_data=scale.outputs["train_output_data"])
    trees = HeteroSecureBoost(
        "sbt_0",
        train_data=split.outputs["train_output_data"],
        validate_data=split.outputs["validate_output_data"],
        num_trees=3,
        he_param={"kind": "paillier", "key_length": 1024},
    )
    judge = Evaluation(
        "evaluation_0",
        runtime_parties={"guest": GUEST},
        input_datas=[trees.outputs["train_output_data"]],
    )
    fit(pipeline, scale, split, trees, judge)

    scores = rows(pipeline, "sbt_0")
    assert scores["type"].value_counts().to_dict() == {"train_set": 455, "validate_set": 114}
    assert scores["label"].to_dict() == sites.read("breast_hetero_guest.csv")["y"].to_dict()
    assert [it["1"] for it in scores["predict_detail"]] == scores["predict_score"].tolist()
    for name, part in scores.groupby("type"):
        found = evaluated(pipeline, "evaluation_0", "sbt_0", name)
        fpr, tpr, _ = metrics.roc_curve(part["label"], part["predict_score"])
        assert (found["auc"], found["ks"]) == pytest.approx((metrics.auc(fpr, tpr), max(tpr - fpr)))
        assert found["auc"] > 0.95
        table = pd.DataFrame(found["confusion_matrix"])
        events = part.loc[part["label"] == 1, "predict_score"]
        assert table["tp"].tolist() == [(events > cut).sum() for cut in table["threshold"]]
    training = scores[scores["type"] == "train_set"]
    loss = metrics.log_loss(training["label"], training["predict_score"])
    assert metric(pipeline, "sbt_0", "sbt_loss")[-1]["metric"] == pytest.approx(loss)
    grown = model(pipeline, "sbt_0")["trees"]
    assert len(grown) == 3
    assert f"host_{HOST}" in {node["sitename"] for tree in grown for node in tree["nodes"]}
    for words in ("from 1024 to 2048 bits", "`min_leaf_node` is raised", "`complete_secure`"):
        assert words in sites.notices(pipeline)

    scoring = predict(pipeline, ["psi_0", "scale_0", "sbt_0"], reader("new", "breast", hosts=2))
    again = rows(scoring, "sbt_0")
    assert again["predict_score"].to_dict() == scores["predict_score"].to_dict()
    assert set(again["type"]) == {"test_set"}
    with pytest.raises(ValueError, match="which is not in the DAG"):
        predict(pipeline, ["psi_0", "sbt_0"], reader("new", "breast", hosts=2))


def test_several_classes(sites):
    pipeline, common = aligned("vehicle_scale")
    settings = {"objective": "multi:ce", "num_class": 4, "num_trees": 2}
    trees = HeteroSecureBoost("sbt_0", train_data=common, **settings)
    outputs = [trees.outputs["train_output_data"]]
    fit(pipeline, trees, Evaluation("judge", default_eval_setting="multi", input_datas=outputs))
    scores = rows(pipeline, "sbt_0")
    truth, said = scores["label"], scores["predict_result"]
    assert said.tolist() == [float(max(it, key=it.get)) for it in scores["predict_detail"]]
    expected = {
        "multi_accuracy": metrics.accuracy_score(truth, said),
        "multi_precision": metrics.precision_score(truth, said, average="macro"),
        "multi_recall": metrics.recall_score(truth, said, average="macro"),
    }
    assert evaluated(pipeline, "judge", "sbt_0", "train_set") == pytest.approx(expected)
    assert expected["multi_accuracy"] > 0.65


def test_regression_warm_start_and_cross_validation(sites):
    pipeline, common = aligned("student")
    settings = {"objective": "regression:l2", "max_depth": 2}
    first = HeteroSecureBoost("first", train_data=common, num_trees=2, **settings)
    start = {"warm_start_model": first.outputs["output_model"]}
    more = HeteroSecureBoost("more", train_data=common, num_trees=1, **start, **settings)
    whole = HeteroSecureBoost("whole", train_data=common, num_trees=3, **settings)
    folds = {"n_splits": 3, "shuffle": True, "random_state": 1}
    folded = HeteroSecureBoost("folded", cv_data=common, cv_param=folds, num_trees=2, **settings)
    outputs = [whole.outputs["train_output_data"]]
    judge = Evaluation("judge", default_eval_setting="regression", input_datas=outputs)
    fit(pipeline, first, more, whole, folded, judge)

    scores = rows(pipeline, "whole")
    truth, said = scores["label"], scores["predict_score"]
    assert rows(pipeline, "more")["predict_score"].to_dict() == pytest.approx(said.to_dict())
    mse = metrics.mean_squared_error(truth, said)
    expected = {"mse": mse, "rmse": np.sqrt(mse), "r2_score": metrics.r2_score(truth, said)}
    expected["mae"] = metrics.mean_absolute_error(truth, said)
    assert evaluated(pipeline, "judge", "whole", "train_set") == pytest.approx(expected)
    assert expected["r2_score"] > 0.1

    files = pipeline.get_task_info("folded").get_output_data()["cv_output_datas"]
    assert [len(file) for file in files.values()] == [len(scores)] * 3
    held_out = numeric(pd.concat(files.values())).query("type == 'validate_set'")
    assert sorted(held_out.index) == sorted(scores.index)
