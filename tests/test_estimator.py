"""The scikit-learn front: conformance, kinds of input, pickling and changed parameters."""

import copy
import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from codas_gpu import CODAS, CapacityError, datasets
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

# Small whole numbers, which every dtype holds exactly.
X = np.round(5 * datasets.gaussian(600)[0]) + 60
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}


def fitted(rows=X, **parameters):
    return CODAS(**{"radius": 5} | parameters).fit(rows)


ORDER_MATTERS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "it shuffles the rows, whose order matters"
    for kind in ("dense", "sparse")
}


@estimator_checks.parametrize_with_checks([CODAS()], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scikit_learns_column_name_check():
    estimator_checks.check_dataframe_column_names_consistency("CODAS", CODAS())


def test_in_a_pipeline():
    labels = make_pipeline(StandardScaler(), CODAS(radius=0.2)).fit_predict(X)
    assert np.array_equal(labels, fitted(StandardScaler().fit_transform(X), radius=0.2).labels_)


def test_a_clone_has_the_parameters_and_no_model():
    model = fitted(link=1.2, half_life=400)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "n_clusters_")


def test_a_grid_search_finds_the_radius():
    search = GridSearchCV(CODAS(), {"radius": [0.01, 1.2, 50]}, scoring="adjusted_rand_score", cv=2)
    assert search.fit(*datasets.gaussian(1000)).best_params_ == {"radius": 1.2}


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def unaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), offset=1).reshape(rows.shape)


INPUTS = {
    **{
        dtype: partial(X.astype, dtype) for dtype in ("u1", "i2", "i8", "f2", "f4", ">f8", "g", "O")
    },
    "list": X.tolist,
    "read-only": lambda: read_only(X),
    "unaligned": lambda: unaligned(X),
    "strided": lambda: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda: X[::-1].copy()[::-1],
    "fortran": lambda: np.asfortranarray(X),
    "masked, with nothing hidden": lambda: np.ma.array(X),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas, unnamed": lambda: pd.DataFrame(X),
    "pandas, nullable": lambda: pd.DataFrame(COLUMNS).astype({"a": "Int64", "b": "Float32"}),
    "pandas, Arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda: pl.DataFrame(COLUMNS).cast({"a": pl.Int32}),
    "arrow table": lambda: pa.table(COLUMNS),
    "arrow batch": lambda: pa.record_batch(COLUMNS),
    "torch": lambda: pytest.importorskip("torch").from_numpy(X).float(),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input_gives_the_same_model(kind):
    rows, expected = INPUTS[kind](), fitted()
    model = fitted(rows)
    assert np.array_equal(model.labels_, expected.labels_)
    assert np.array_equal(model.partial_fit_predict(rows), expected.partial_fit_predict(X))
    assert np.array_equal(model.score_samples(rows), expected.score_samples(X))
    assert_same_model(model, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order_are_refused(frame):
    model = fitted(frame(COLUMNS))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(COLUMNS.items()))))


@pytest.mark.parametrize(
    "rows",
    [
        np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [0, 1]]),
        pd.DataFrame({"a": [1, 3], "b": [2, None]}, dtype="Int64"),
        pl.DataFrame({"a": [1, 3], "b": [2, None]}),
        pa.table({"a": [1, 3], "b": [2, None]}),
        [[1, 2], [3, None]],
    ],
    ids=["masked", "pandas", "polars", "arrow", "list"],
)
def test_a_missing_value_is_named(rows):
    with pytest.raises(ValueError, match="row 1, column 1 is NaN"):
        fitted(rows)


@pytest.mark.parametrize("rows", [X[:, 0], X[:0], X + 1j, [["a", "b"]], [[1, 2, np.nan]]], ids=type)
def test_a_refused_fit_leaves_the_old_model(rows):
    model = fitted(pd.DataFrame(COLUMNS))
    with pytest.raises((ValueError, TypeError)):
        model.fit(rows)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert np.array_equal(model.labels_, fitted().labels_)
    assert_same_model(model, fitted())


def test_a_running_stream_takes_an_empty_batch():
    model = fitted()
    assert model.partial_fit(X[:0]).labels_.shape == model.predict(X[:0]).shape == (0,)
    assert_same_model(model, fitted())


@pytest.mark.parametrize(
    "method, arguments",
    [("predict", [X]), ("resolve", [[0]]), ("recluster", []), ("save", ["unused"])],
)
def test_an_unfitted_model_says_so(method, arguments):
    with pytest.raises(NotFittedError, match="call fit or partial_fit"):
        getattr(CODAS(), method)(*arguments)


@pytest.mark.parametrize("parameters", [{"radius": 5, "half_life": 250}, {"scale": "standard"}])
def test_a_pickle_or_a_copy_goes_on_as_the_original_does(parameters, tmp_path):
    model = CODAS(**parameters).partial_fit(X[:300])
    joblib.dump(model, tmp_path / "model")
    twins = [
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ]
    labels = model.partial_fit_predict(X[300:])
    for twin in twins:
        assert np.array_equal(twin.partial_fit_predict(X[300:]), labels)
        assert_same_model(twin, model)


@pytest.mark.parametrize("change", [{"radius": 6}, {"link": 1.0}, {"half_life": 100}])
def test_a_stream_refuses_changed_rules_and_a_fit_takes_them(change):
    model = fitted().set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} was .* when this stream began"):
        model.partial_fit(X)
    assert_same_model(model, fitted())
    assert_same_model(model.fit(X), fitted(**change))


def test_a_stream_goes_on_under_a_raised_limit():
    model = CODAS(radius=5, max_micro_clusters=10)
    with pytest.raises(CapacityError):
        model.partial_fit(X)
    model.set_params(max_micro_clusters=1000).partial_fit(X[model.n_samples_seen_ :])
    assert_same_model(model, CODAS(radius=5).partial_fit(X))


def test_a_stream_moves_to_another_backend():
    model = CODAS(radius=5, backend="reference").partial_fit(X[:100])
    assert model.set_params(backend="cpu").partial_fit(X[100:]).backend_ == "cpu"
    assert_same_model(model, CODAS(radius=5).partial_fit(X))


def test_labels_are_never_stale():
    assert not hasattr(fitted().recluster(link=0.5), "labels_")
    assert not hasattr(fitted().set_params(compute_labels=False).partial_fit(X[:9]), "labels_")
    assert np.array_equal(CODAS(radius=5, compute_labels=False).fit_predict(X), fitted().labels_)


def test_device_labels_are_resolved_on_the_device(cupy):
    model = CODAS(radius=5, backend="cpu")
    arrival = model.partial_fit_predict(X)
    current = model.resolve(cupy.asarray(arrival))
    assert isinstance(current, cupy.ndarray)
    assert np.array_equal(current.get(), model.resolve(arrival))
