"""The components that describe, change and choose columns, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from fate_client.pipeline.components.fate import (
    FeatureCorrelation,
    FeatureScale,
    HeteroFeatureBinning,
    HeteroFeatureSelection,
    Statistics,
)
from fate_sites import HOST, aligned, fit, model, rows
from scipy import stats


def same(found, expected, within=1e-9):
    expected = expected.astype(float)
    found = pd.DataFrame(found).astype(float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=within)


def information_value(bins, labels):
    counts = pd.crosstab(bins, labels)
    shares = counts.add(counts.min(axis=1).eq(0) / 2, axis=0) / counts.sum()
    return ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()


def test_statistics_correlations_and_scaling(sites):
    pipeline, common = aligned("student")
    names = ["mean", "std", "median", "25%", "max", "sum", "skewness", "kurtosis", "missing_count"]
    ranged = FeatureScale("ranged", train_data=common, method="min_max", feature_range=[-1, 3])
    ranged.guest.task_parameters(scale_col=["x0", "x2"])
    fit(
        pipeline,
        Statistics("statistics_0", input_data=common, metrics=names, bias=False),
        FeatureCorrelation("correlation_0", input_data=common),
        FeatureScale("standard", train_data=common, method="standard"),
        ranged,
    )
    pooled = sites.pooled("student").drop(columns="y")
    own = pooled.filter(regex="^x")

    figures = [own.mean(), own.std(), own.median(), own.quantile(0.25), own.max(), own.sum()]
    figures += [own.apply(it, bias=False) for it in (stats.skew, stats.kurtosis)]
    expected = pd.DataFrame([*figures, own.isna().sum()], names)
    same(model(pipeline, "statistics_0")["data"]["metrics_summary"], expected)

    found, pearson = model(pipeline, "correlation_0")["data"], pooled.corr().loc[own.columns]
    same({**found["local_corr"], **found["remote_corr"]}, pearson, 1e-6)
    vif = pd.DataFrame([np.diag(np.linalg.inv(own.corr()))], ["vif"], own.columns)
    same(found["vif"], vif, 1e-6)

    info = model(pipeline, "standard")["data"]["scaler_info"]
    assert info["mean"] == pytest.approx(own.mean().to_dict())
    same(rows(pipeline, "standard").drop(columns="y"), (own - own.mean()) / own.std(ddof=0))
    spread = (4 * (own - own.min()) / (own.max() - own.min()) - 1)[["x0", "x2"]]
    same(rows(pipeline, "ranged").drop(columns="y"), own.assign(**spread))


def test_binning_and_selection(sites):
    pipeline, common = aligned("breast")
    buckets = HeteroFeatureBinning("buckets", train_data=common, method="bucket", n_bins=4)
    woe = HeteroFeatureBinning(
        "woe", train_data=common, method="quantile", n_bins=5, transform_method="woe"
    )
    manual = HeteroFeatureBinning(
        "manual", train_data=common, method="manual", transform_method="bin_idx"
    )
    manual.guest.task_parameters(split_pt_dict={"x1": [-0.5, 0.5, 9]})
    manual.hosts[0].task_parameters(split_pt_dict={"x3": [0, 9]})
    figures = Statistics("figures", input_data=common, metrics=["max"])
    selection = HeteroFeatureSelection(
        "selection",
        train_data=common,
        input_models=[it.outputs["output_model"] for it in (buckets, figures)],
        method=["iv", "statistics", "manual"],
        iv_param={"metrics": "iv", "filter_type": "top_k", "threshold": 6},
        statistic_param={"metrics": "max", "threshold": 5, "take_high": False},
    )
    selection.guest.task_parameters(manual_param={"keep_col": ["x9"], "filter_out_col": ["x7"]})
    fit(pipeline, buckets, woe, manual, figures, selection)
    pooled = sites.pooled("breast")
    labels = pooled.pop("y")

    ivs = pooled.apply(lambda column: information_value(pd.cut(column, 4), labels))
    found = model(pipeline, "buckets")["data"]
    theirs = found["host_metrics_summary"][f"host_{HOST}"]["iv"]
    assert {**found["metrics_summary"]["iv"], **theirs} == pytest.approx(ivs.to_dict())

    found, changed = model(pipeline, "woe")["data"], rows(pipeline, "woe").loc[pooled.index]
    bins = np.searchsorted(list(found["split_pt_dict"]["x1"].values()), pooled["x1"])
    assert np.bincount(bins) == pytest.approx([569 / 5] * 5, abs=2)
    shares = pd.crosstab(bins, labels.to_numpy(), normalize="columns")
    assert changed["x1"].tolist() == pytest.approx(np.log(shares[1] / shares[0])[bins].tolist())
    assert "the hosts' columns stay as they are" in sites.notices(pipeline)

    changed = rows(pipeline, "manual").loc[pooled.index]
    assert changed["x1"].tolist() == np.searchsorted([-0.5, 0.5], pooled["x1"]).tolist()
    theirs = model(pipeline, "manual")["data"]["host_metrics_summary"][f"host_{HOST}"]["iv"]
    name = f"{HOST}.x3"
    assert theirs == pytest.approx({name: information_value(pooled[name] > 0, labels)})

    rank = ivs.groupby(ivs.index.str.startswith(HOST)).rank(ascending=False)
    kept = {**((rank <= 6) & (pooled.max() <= 5)).to_dict(), "x9": True, "x7": False}
    (masks,) = model(pipeline, "selection", "train_output_model")["data"]["selection_obj_list"]
    assert {**masks["selected_mask"], **masks["host_selected_mask"][f"host_{HOST}"]} == kept
    own = [name for name in masks["selected_mask"] if kept[name]]
    assert rows(pipeline, "selection").columns.tolist() == ["y", *own]
