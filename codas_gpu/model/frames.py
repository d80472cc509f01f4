"""The features of a pandas, Polars or Arrow frame, by the rules in `columns`.

A file's unwanted columns are left out, and its summary says so. An estimator has no summary, and
scikit-learn counts every column as a feature, so here such columns are refused by name.
"""

import re
from numbers import Number
from typing import Any

import numpy as np

from codas_gpu.model.columns import JUDGED_ROWS, Kind, judge_numbers, listed, vector_width

# How the names of the three libraries' numeric types begin.
_NUMERIC_TYPE = re.compile(r"u?int\d|float|double|halffloat|bool|decimal", re.I)
_VECTOR_TYPES = (list, tuple, np.ndarray)


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a frame's columns, if all are text, which is when scikit-learn records them."""
    names = _names(X) if is_frame(X) else []
    return tuple(names) if names and all(isinstance(name, str) for name in names) else None


def has_same_names(X: Any, fitted: tuple[str, ...] | None) -> bool:
    """Whether `X` has the `fitted` columns. If it has others, this raises, or scikit-learn will.

    Only pandas' names are seen by every version of scikit-learn.
    """
    names = column_names(X)
    if names and fitted and names != fitted and not hasattr(X, "iloc"):
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"{listed(fitted)}. X has {listed(names)}."
        )
    return bool(names) and names == fitted


def features_of(X: Any, n_features: int | None = None) -> Any:
    """The vectors of a frame that has a column of them, as an array. Otherwise `X` itself.

    `n_features` is that of a model's earlier rows, if it has any.
    """
    if not is_frame(X):
        return X
    types = list(X.dtypes if hasattr(X, "dtypes") else X.schema.types)
    odd = {type for type in set(types) if not _NUMERIC_TYPE.match(str(type))}
    if odd and not len(X) and n_features and len(types) != n_features:
        return np.empty((0, n_features))  # without rows, a column of vectors cannot be told
    head = _head(X) if odd else None
    kinds = {at: _kind(_column(head, at)) for at, type in enumerate(types) if type in odd}
    vectors = [at for at, kind in kinds.items() if kind is Kind.VECTORS]
    if len(vectors) > 1:
        names = listed([str(_names(X)[at]) for at in vectors])
        raise ValueError(f"X has several columns of vectors: {names}. Select one of them.")
    if vectors:
        return _stacked(_column(X, vectors[0]), _names(X)[vectors[0]])
    for at, kind in kinds.items():
        if kind is not Kind.NUMBERS:
            raise ValueError(f"column {_names(X)[at]!r} holds {types[at]}, not numbers. Drop it.")
    return X


def refuse_ids_and_times(X: Any, rows: Any) -> None:
    """Judge the numeric columns of `X`, if it is a frame, by the `rows` that it gave."""
    if not is_frame(X):
        return
    names, head = _names(X), rows[:JUDGED_ROWS]
    values = head.toarray() if hasattr(head, "toarray") else head  # pandas has sparse columns
    for name, kind in zip(names, judge_numbers(list(map(str, names)), values), strict=True):
        if kind is not Kind.NUMBERS:
            raise ValueError(
                f"column {name!r} seems to hold ids or times, which would decide the "
                "clusters. Drop it, or pass an array if it is meant to be a feature."
            )


def _names(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def _head(frame: Any) -> Any:
    return frame.head(JUDGED_ROWS) if hasattr(frame, "head") else frame.slice(0, JUDGED_ROWS)


def _column(frame: Any, at: int) -> np.ndarray:
    """By position, because names may repeat. Polars gives vectors of a fixed length as a matrix."""
    return np.asarray(frame.iloc[:, at] if hasattr(frame, "iloc") else frame[_names(frame)[at]])


def _kind(cells: np.ndarray) -> Kind:
    if cells.dtype.kind in "biuf":
        return Kind.VECTORS if cells.ndim > 1 else Kind.NUMBERS
    if cells.dtype != object or cells.ndim > 1:
        return Kind.OTHER
    if all(cell is None or isinstance(cell, Number) for cell in cells):
        return Kind.NUMBERS
    lengths = _lengths(cells)
    is_numeric = lengths.any() and np.asarray(cells[lengths.argmax()]).dtype.kind in "iuf"
    return Kind.VECTORS if is_numeric and vector_width(lengths) else Kind.OTHER


def _lengths(cells: np.ndarray) -> np.ndarray:
    return np.array([len(cell) if isinstance(cell, _VECTOR_TYPES) else 0 for cell in cells])


def _stacked(cells: np.ndarray, name: Any) -> np.ndarray:
    if cells.ndim > 1:
        return cells
    lengths = _lengths(cells)
    width = vector_width(lengths[:JUDGED_ROWS])
    if (misfits := lengths != width).any():
        row = int(misfits.argmax())
        raise ValueError(
            f"row {row} of column {name!r} has {lengths[row]} numbers, and the others have {width}"
        )
    return np.array(cells.tolist())
