"""What all estimators share: `fit` is a training job, and `predict` a scoring job."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cofit import _cells, _frames, _running
from cofit._client import Client, name_of
from cofit._parameters import OF_THE_JOB, WithArbiter

Rows: TypeAlias = pd.DataFrame | ArrayLike
Step = dict[str, Any]


@dataclass(repr=False, eq=False)
class Estimator(BaseEstimator):
    """As it stands, it scores alone, as a horizontal model does."""

    _learner: ClassVar[str]

    party: Client
    hosts: Mapping[str, str] | None = None
    _: KW_ONLY
    id: _frames.IdColumns = None
    random_state: int = 0
    progress: bool | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _fit(
        self,
        X: Rows,
        labels: pd.Series | None,
        sample_weight: ArrayLike | None,
        classes: _frames.Classes | None,
        **settings: object,
    ) -> None:
        party, hosts = self._parties()
        ids, frame = self._split(X)
        label = weight = None
        if labels is not None:
            label = ("y", _cells.label(_of_length(labels, len(ids))))
        if sample_weight is not None:
            weights = as_column(sample_weight, "sample_weight").astype(np.float64)
            weight = ("sample_weight", _cells.feature(_of_length(weights, len(ids))))
        columns = _frames.features(frame)
        arbiter = self.arbiter if isinstance(self, WithArbiter) else None
        keys = {
            "name": type(self).__name__,
            "arbiter": None if arbiter is None else name_of(arbiter),
            "seed": self.random_state,
            "steps": self._steps({**self._changed_parameters(), **settings}),
        }
        table = _frames.encode(ids, columns, label, weight)
        self.job_ = _running.run(party, hosts, keys, table, ids, classes, self.progress)
        self.feature_names_in_ = np.array(list(columns), dtype=object)
        self.n_features_in_ = len(columns)
        self._kinds = {str(name): _cells.kind_of(column) for name, column in frame.items()}

    def _parties(self) -> tuple[Client, dict[str, str]]:
        if not isinstance(self.party, Client):
            raise TypeError(f"`party` must be a cofit.Client, not {type(self.party).__name__}")
        hosts = {} if self.hosts is None else self.hosts
        if not (isinstance(hosts, Mapping) and all(isinstance(it, str) for it in hosts.values())):
            raise TypeError('`hosts` must name the table of each host, as in {"telco": "usage"}')
        return self.party, {name_of(host): table for host, table in hosts.items()}

    def _split(self, X: Rows) -> tuple[pd.Index, pd.DataFrame]:
        """The ids and the columns. Rows that are matched with no others can go by numbers."""
        if not isinstance(X, pd.DataFrame):
            if sparse.issparse(X) or np.ndim(X) != 2:
                raise TypeError("X must be a pandas DataFrame, or a dense array of rows")
            X = pd.DataFrame(X)
        ids, frame = _frames.split_ids(X, self.id)
        is_sound = ids.is_unique and not ids.to_flat_index().hasnans and ids.dtype.kind != "f"
        return (ids if is_sound else pd.RangeIndex(len(ids))), frame

    def _changed_parameters(self) -> dict[str, object]:
        """A step refuses some parameters beside others, even at their defaults."""
        given = [(it, getattr(self, it.name)) for it in fields(self) if it.name not in OF_THE_JOB]
        return {it.name: value for it, value in given if not _is_default(value, it.default)}

    def _steps(self, parameters: dict[str, object]) -> list[Step]:
        return [{"use": self._learner, "with": parameters}]

    def _scores(self, X: Rows) -> pd.DataFrame:
        """A scoring job's output, with a row for each of X and the classes as text."""
        check_is_fitted(self, "job_")
        _, frame = self._split(X)
        return self._run_scoring(X, pd.RangeIndex(len(frame)), frame, {})

    def _run_scoring(
        self, X: Rows, ids: pd.Index, frame: pd.DataFrame, hosts: dict[str, str]
    ) -> pd.DataFrame:
        names = list(self.feature_names_in_)
        if isinstance(X, pd.DataFrame):
            frame = frame.set_axis(list(map(str, frame.columns)), axis="columns")
        elif frame.shape[1] == len(names):
            frame = frame.set_axis(names, axis="columns")
        else:
            raise ValueError(f"X has {frame.shape[1]} columns, and the model has {len(names)}")
        if absent := [name for name in names if name not in frame.columns]:
            raise ValueError(f"X lacks the columns {absent[:20]}, which the model was fitted on")
        table = _frames.encode(ids, _frames.features(frame[names], self._kinds))
        keys = {"name": type(self).__name__, "model": self.job_.id}
        job = _running.run(self._parties()[0], hosts, keys, table, ids, None, self.progress)
        return _frames.decode(job._download(None), None, None)


def as_column(values: ArrayLike, name: str) -> pd.Series:
    """One value for each row, with none missing."""
    if isinstance(values, pd.DataFrame | np.ndarray) and values.shape[1:] == (1,):
        values = pd.DataFrame(values).iloc[:, 0]
    if len(getattr(values, "shape", [0])) != 1 or not pd.api.types.is_list_like(values):
        raise ValueError(f"{name} must have one value for each row")
    column = pd.Series(values, name=name)
    if missing := int(column.isna().sum()):
        raise ValueError(f"{name} is missing in {missing} rows; fill them in, or drop them")
    return column


def _of_length(column: pd.Series, rows: int) -> pd.Series:
    if len(column) != rows:
        raise ValueError(f"X has {rows} rows, and {column.name} has {len(column)}")
    return column


def _is_default(value: object, default: object) -> bool:
    return value is None or (isinstance(value, type(default)) and value == default)
