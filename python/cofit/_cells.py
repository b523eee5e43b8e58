"""One column of a DataFrame, spelled so that a party reads just what pandas holds."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

Kind = Literal["number", "boolean", "category"]

# From here on, a double no longer holds every whole number.
_EXACT = 2**53

# What a party takes for a missing value in any file, and the guard that it takes off a formula.
_MISSING_WORDS = frozenset(
    [
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "-nan",
        "nat",
        "null",
        "(null)",
        "?",
        "#n/a",
        "#na",
        "<na>",
        "\\n",
    ]
)
_GUARDED_FORMULA = re.compile(r"'+(?:[\t\r]|\s*[=+\-@])")
_PADDING = re.compile(r"\A[\s\ufeff\u200b]+|[\s\ufeff\u200b]+\Z")

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def text_of(value: object) -> str:
    """A value as a file would have it. `1.0` is `1`, since one NaN turns integers into floats."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def level_of(value: object) -> str:
    """A category or a class as a party keeps it.

    Text that the party would change or take for a missing value, such as `NA`, gets double quotes.
    So does that text with quotes of its own, which keeps the two apart.
    """
    text = unicodedata.normalize("NFC", _PADDING.sub("", text_of(value)))
    bare = text.strip('"')
    return f'"{text}"' if bare.lower() in _MISSING_WORDS or _GUARDED_FORMULA.match(bare) else text


def ids(column: pd.Series) -> pa.Array:
    if types.is_integer_dtype(column.dtype):
        return pa.array(column).cast(pa.string())
    if types.is_float_dtype(column.dtype):
        # Read as the column's own type, since single precision loses digits much sooner.
        values = column.dropna().to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype))
        if not (np.all(np.spacing(np.abs(values)) <= 1) and np.all(values % 1 == 0)):
            raise ValueError(
                f"the id {column.name!r} holds floating-point numbers that have fractions or have "
                "lost digits; read it as text"
            )
    return _spelled(column, text_of)


def kind_of(column: pd.Series) -> Kind:
    present = column.dropna()
    held = types.infer_dtype(present)
    if held in ("categorical", "string"):
        return "category"
    if held == "boolean":
        return "boolean"
    if held in _NUMBERS or (column.dtype == object and all(map(_is_number, present))):
        return "number"
    raise ValueError(
        f"column {column.name!r} holds {held} values; turn it into numbers, or into categories "
        'with .astype("category"), or drop it'
    )


def feature(column: pd.Series, trained_as: Kind | None = None) -> pa.Array:
    """Doubles, or text for categories. Booleans are categories, as they are in a file.

    Rows to score often come in other types than the model was trained on, such as 1 for True.
    """
    kind = "category" if trained_as == "category" else kind_of(column)
    if (kind, trained_as) == ("number", "boolean"):
        if not column.dropna().isin([0, 1]).all():
            raise ValueError(
                f"column {column.name!r} held booleans in training, and has other numbers"
            )
        return _spelled(column, lambda value: text_of(bool(value)))
    if kind == "number" or (kind, trained_as) == ("boolean", "number"):
        return _numbers(column)
    return _spelled(column, level_of)


def label(column: pd.Series) -> pa.Array:
    """Numbers stay numbers, whatever holds them. Any other labels are classes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    present = column.dropna()
    held = types.infer_dtype(present)
    too_long = (
        held == "integer" and len(present) and max(present.max(), -int(present.min())) > _EXACT
    )
    if held in _NUMBERS and not too_long:
        return _numbers(column)
    seen: dict[str, Any] = {}
    for value in present.unique():
        if (other := seen.setdefault(level_of(value), value)) is not value:
            raise ValueError(
                f"the labels have both {other!r} and {value!r}; spell each class one way"
            )
    return _spelled(column, level_of)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal)


def _numbers(column: pd.Series) -> pa.Array:
    values = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"column {column.name!r} holds infinity; replace it, for example by NaN")
    return pa.array(values, from_pandas=True)


def _spelled(column: pd.Series, spell: Callable[[object], str]) -> pa.Array:
    codes, values = pd.factorize(column)
    texts = pa.array([spell(value) for value in values.tolist()], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))
