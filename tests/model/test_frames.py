"""Data frames follow the rules for the columns of files."""

from datetime import datetime

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import codas_gpu.dask
from codas_gpu import CODAS, calibrate, datasets

X = datasets.blobs(300, n_features=4, n_blobs=3)[0].astype(np.float64)
COLUMNS = dict(zip("abcd", X.T, strict=True))
each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def model():
    return CODAS(0.5, 3, 1.5, backend="cpu")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"text": "a", "stars": 4, "e": X.tolist()}),
        pd.DataFrame({"e": list(X)}, index=np.arange(300) / 2),
        pa.table({"e": X.tolist()}).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"id": range(300), "e": X.tolist()}),
        pl.DataFrame({"e": X}),
        pa.table({"text": ["a"] * 300, "e": X.tolist()}),
    ],
    ids=["lists", "arrays", "pandas in Arrow", "Polars", "Polars' arrays", "Arrow"],
)
def test_a_column_of_vectors_is_the_features(frame):
    fitted, expected = model().fit(frame), model().fit(X)
    assert np.array_equal(fitted.micro_centers_, expected.micro_centers_)
    assert np.array_equal(fitted.predict(frame), expected.labels_)
    assert fitted.n_features_in_ == 4 and not hasattr(fitted, "feature_names_in_")
    none = frame.slice(0, 0) if isinstance(frame, pa.Table) else frame.head(0)
    assert len(fitted.partial_fit_predict(none)) == 0


@each_library
def test_bad_vectors_are_named(frame):
    for cell in (None, [1.0]):
        with pytest.raises(ValueError, match=r"row 7 of column 'e' has \d numbers"):
            model().fit(frame({"e": [*X[:7].tolist(), cell, *X[7:].tolist()]}))
    with pytest.raises(ValueError, match="several columns of vectors: e, f"):
        model().fit(frame({"e": X.tolist(), "f": X.tolist()}))


@each_library
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("when", [datetime(2024, 1, 1)] * 300),
        ("note", ["7"] * 300),
        ("USERID", np.arange(300) % 7),
        ("n", np.arange(300)),
        ("ts", 1.7e9 + np.arange(300) / 3),
    ],
)
def test_a_column_that_measures_nothing_is_refused_by_name(frame, name, cells):
    for call in (model().fit, model().partial_fit, calibrate):
        with pytest.raises(ValueError, match=f"column '{name}'"):
            call(frame(COLUMNS | {name: cells}))


@pytest.mark.filterwarnings("error")
@each_library
def test_names_are_recorded_and_held_to(frame):
    columns = dict(zip(["index", "Id", "c", "d"], X.T, strict=True))
    fitted = model().fit(frame(columns))
    assert list(fitted.feature_names_in_) == list(columns)
    assert np.array_equal(fitted.predict(frame(columns)), model().fit_predict(X))
    with pytest.raises(ValueError, match="same order"):
        fitted.partial_fit(frame(dict(reversed(columns.items()))))


def test_dask_frames_follow_the_same_rules():
    with dask.config.set({"dataframe.convert-string": False}):
        frame = pd.DataFrame({"row": range(300), "e": list(X)})
        lazy = dd.from_pandas(frame, npartitions=3).query("row >= 120")  # the first is now empty
    fitted, expected = codas_gpu.dask.fit(model(), lazy), model().fit(X[120:])
    assert np.array_equal(fitted.micro_centers_, expected.micro_centers_)
    assert np.array_equal(codas_gpu.dask.predict(fitted, lazy).compute(), expected.labels_)
    with pytest.raises(ValueError, match="column 'userid'"):
        codas_gpu.dask.fit(model(), dd.from_pandas(pd.DataFrame(COLUMNS).assign(userid=7)))


def test_sparse_and_categorical_columns_of_numbers_are_features():
    whole = X.round()
    for dtype in (pd.SparseDtype(float, 0), "category", object):
        fitted = model().fit(pd.DataFrame(whole).astype(dtype))
        assert np.array_equal(fitted.micro_centers_, model().fit(whole).micro_centers_)
