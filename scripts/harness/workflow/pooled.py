"""What pandas and scikit-learn make of the pooled rows, in the shape of the steps' metrics."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LinearRegression

GROUPS, ROC_POINTS = 10, 100
LEAST_SHARE = 1e-4


def statistics(column: pd.Series) -> dict[str, Any]:
    """A column's entry in `statistics`."""
    entry = {
        "count": column.count(),
        "missing_share": column.isna().mean(),
        "distinct": column.nunique(),
    }
    if not pd.api.types.is_numeric_dtype(column):
        return entry | {"most_frequent": column.mode()[0]}
    return entry | dict(column.describe().rename({"25%": "q1", "50%": "median", "75%": "q3"}))


def binned(column: pd.Series, cuts: Any) -> pd.Series:
    """Each row's bin, by a column's entry in `binning`. Missing values have the last."""
    if "edges" in cuts:
        bins = pd.cut(column, [-np.inf, *cuts["edges"], np.inf])
    else:
        named = [line["bin"] for line in cuts["bins"][:-2]]
        others = column.notna() & ~column.isin(named)
        bins = column.mask(others, "(other)").astype(pd.CategoricalDtype([*named, "(other)"]))
    return bins.cat.add_categories("(missing)").fillna("(missing)")


def evidence(bins: pd.Series, events: pd.Series) -> dict[str, Any]:
    """A column's IV and WOE. A bin that lacks a class gets half a row more of both."""
    table = events.groupby(bins, observed=False).agg(rows="size", events="sum")
    counts = pd.DataFrame({"events": table["events"], "others": table["rows"] - table["events"]})
    shares = counts.add(0.5 * (counts == 0).any(axis=1), axis=0) / counts.sum()
    table["woe"] = np.log(shares["events"] / shares["others"]).where(table["rows"] > 0, 0)
    iv = ((shares["events"] - shares["others"]) * table["woe"]).sum()
    return {"iv": iv, "bins": table.to_dict("records")}


def inflation(columns: pd.DataFrame, name: str) -> float:
    """A column's variance inflation factor."""
    others, own = columns.drop(columns=name), columns[name]
    return float(1 / (1 - LinearRegression().fit(others, own).score(others, own)))


def stability(expected: pd.Series, actual: pd.Series, cuts: Any) -> float:
    """The population stability index."""
    before, after = (
        binned(column, cuts).value_counts(normalize=True, sort=False).clip(lower=LEAST_SHARE)
        for column in (expected, actual)
    )
    return float(((after - before) * np.log(after / before)).sum())


def evaluation(events: pd.Series, scores: pd.Series) -> dict[str, Any]:
    """The metrics of `evaluate` for two classes."""
    guesses, (fpr, tpr, _) = scores > 0.5, metrics.roc_curve(events, scores)
    return {
        "rows": len(events),
        "auc": metrics.roc_auc_score(events, scores),
        "ks": abs(tpr - fpr).max(),
        "log_loss": metrics.log_loss(events, scores),
        "accuracy": metrics.accuracy_score(events, guesses),
        "precision": metrics.precision_score(events, guesses),
        "recall": metrics.recall_score(events, guesses),
        "f1": metrics.f1_score(events, guesses),
        "confusion": {"counts": metrics.confusion_matrix(events, guesses).tolist()},
    }


def tables(events: pd.Series, scores: pd.Series) -> dict[str, Any]:
    """The ROC, gains and calibration tables of `evaluate`."""
    fpr, tpr, thresholds = metrics.roc_curve(events, scores, drop_intermediate=False)
    curve = pd.DataFrame(
        {"threshold": thresholds, "fpr": fpr, "tpr": tpr, "gain": tpr, "ks": tpr - fpr}
    )
    curve["share"] = [(scores >= threshold).mean() for threshold in thresholds]
    curve["lift"] = curve["gain"] / curve["share"]

    def lines(count: int, *columns: str) -> Any:
        reached = np.unique(curve["share"].searchsorted(np.arange(1, count + 1) / count))
        return curve.loc[reached, ["threshold", *columns]].to_dict("records")

    rates, means = calibration_curve(events, scores, n_bins=GROUPS)
    sizes = pd.cut(scores, np.linspace(0, 1, GROUPS + 1)).value_counts(sort=False)
    return {
        "roc": [{"fpr": fpr[0], "tpr": tpr[0]}, *lines(ROC_POINTS, "fpr", "tpr")],
        "gains": lines(GROUPS, "share", "gain", "lift", "ks"),
        "calibration": [
            {"up_to": span.right, "rows": rows, "mean_score": mean, "event_rate": rate}
            for (span, rows), mean, rate in zip(sizes[sizes > 0].items(), means, rates, strict=True)
        ],
    }
