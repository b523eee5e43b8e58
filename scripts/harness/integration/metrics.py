"""Metrics from true labels and the rows of scores.csv, so that cofit does not mark its own work."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from harness.integration.tables import Row

Scored = Sequence[tuple[str, Row]]
Metric = Callable[[Scored], float]


def auc(scored: Scored) -> float:
    """The chance that a row of the class that sorts last outscores another. Ties count half."""
    positive = max(label for label, _ in scored)
    highs = [float(row["score"]) for label, row in scored if label == positive]
    lows = sorted(float(row["score"]) for label, row in scored if label != positive)
    beaten = sum(bisect_left(lows, high) + bisect_right(lows, high) for high in highs) / 2
    return beaten / (len(highs) * len(lows))


def accuracy(scored: Scored) -> float:
    """The share of predictions that are the label, as it was written."""
    return fmean(row["prediction"] == label for label, row in scored)


def rmse(scored: Scored) -> float:
    """The root of the mean squared error."""
    return math.sqrt(fmean((float(row["prediction"]) - float(label)) ** 2 for label, row in scored))


def log_loss(scored: Scored) -> float:
    """The mean of minus the logarithm of the true class's probability, for two classes."""
    positive = max(label for label, _ in scored)
    chances = ((float(row["score"]), label == positive) for label, row in scored)
    return -fmean(math.log(score if is_positive else 1 - score) for score, is_positive in chances)


def mean_deviance(scored: Scored) -> float:
    """The mean Poisson deviance."""
    pairs = ((float(label), float(row["prediction"])) for label, row in scored)
    return 2 * fmean(mu - y + (y * math.log(y / mu) if y else 0) for y, mu in pairs)


def smallest_cluster(scored: Scored) -> float:
    """The share of the rows in the smallest of the clusters that have any."""
    return min(Counter(row["prediction"] for _, row in scored).values()) / len(scored)


def clusters(scored: Scored) -> float:
    """How many clusters have rows."""
    return len({row["prediction"] for _, row in scored})
