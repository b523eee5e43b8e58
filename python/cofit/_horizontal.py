"""Estimators whose hosts are other sites, with the same columns about other people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from typing_extensions import Self

from cofit._estimator import Estimator, Rows
from cofit._parameters import Network, PrivateDescent, Sites, Trees
from cofit._supervised import Classifier, Regressor


@dataclass(repr=False, eq=False, kw_only=True)
class _SiteClassifier(Classifier, Sites):
    """The other sites may have more classes, so only the user can always tell the objective."""

    objective: Literal["binary", "multiclass"] | None = None

    def _objective(self, classes: int) -> dict[str, str]:
        return {"objective": "multiclass"} if self.objective is None and classes > 2 else {}


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalBoostClassifier(_SiteClassifier, Trees):
    """Boosted trees on the rows of all sites, for two classes or more: `horizontal-boost`.

    `party` holds `X` and `y`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-boost"


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalBoostRegressor(Regressor, Sites, Trees):
    """Boosted trees on the rows of all sites, for amounts: the step `horizontal-boost`.

    `party` holds `X` and `y`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-boost"
    _settings: ClassVar[Mapping[str, str]] = {"objective": "regression"}


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalLogisticRegression(Classifier, Sites, PrivateDescent):
    """Logistic regression on the rows of all sites: the step `horizontal-logistic`.

    `party` holds `X` and `y`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-logistic"


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalMLPClassifier(_SiteClassifier, Network):
    """A neural network on the rows of all sites, for two classes or more: `horizontal-mlp`.

    `party` holds `X` and `y`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-mlp"


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalMLPRegressor(Regressor, Sites, Network):
    """A neural network on the rows of all sites, for amounts: the step `horizontal-mlp`.

    `party` holds `X` and `y`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-mlp"
    _settings: ClassVar[Mapping[str, str]] = {"objective": "regression"}


@dataclass(repr=False, eq=False, kw_only=True)
class HorizontalKMeans(ClusterMixin, Estimator, Sites):
    """Clusters of the rows of all sites: the step `horizontal-kmeans`.

    `party` holds `X`, `hosts` names each other site's table, and `arbiter` adds up.
    """

    _learner = "horizontal-kmeans"

    k: int | None = None
    centres: Sequence[Mapping[str, float]] | None = None
    max_iter: int = 100
    tol: float = 0.0
    scale: bool = True
    min_cluster_rows: int = 10

    def fit(self, X: Rows, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster with the other sites. `labels_` then has the cluster of each row of `X`."""
        self._fit(X, None, sample_weight, None)
        self.labels_: NDArray[np.int64] = np.array(self.job_.output()["prediction"], np.int64)
        return self

    def predict(self, X: Rows) -> NDArray[np.int64]:
        """The nearest cluster of each row, from 0."""
        return np.array(self._scores(X)["prediction"], np.int64)
