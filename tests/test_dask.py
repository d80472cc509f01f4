"""The Dask front. Tests that take `client` run on worker processes; the rest run in this one."""

import os
import signal
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import adjusted_rand_score

from codas_gpu import CODAS, datasets
from codas_gpu.dask import fit, fit_sharded, predict
from tests.models import assert_same_model
from tests.shared_data import PAPER_SETS, data_file

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

X = datasets.mixed()[0]
FRAME = pd.DataFrame(X, columns=["x", "y"])


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def cluster():
    CODAS(0.5).fit(X)  # compiles once, for the workers too
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster:
        yield cluster


@pytest.fixture
def client(cluster, in_this_process):
    with Client(cluster) as client:
        yield client


@pytest.mark.parametrize("parameters", [{}, {"radius": 0.1, "scale": "standard", "half_life": 700}])
def test_an_ordered_fit_and_its_predictions_are_the_local_ones(client, parameters):
    rows = da.from_array(X, chunks=((1, 0, 99, *[220] * 10), 1))
    model, local = fit(CODAS(**parameters), rows), CODAS(**parameters).fit(X)
    assert_same_model(model, local)
    assert np.array_equal(predict(model, rows).compute(), local.labels_)


def test_a_data_frame_of_unknown_length_is_sampled_as_a_local_one_is(client):
    frame = pd.DataFrame(datasets.gaussian(60_000)[0], columns=["x", "y"])
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy, frame = lazy[lazy.x > -6], frame[frame.x > -6]
    model, local = fit(CODAS(0.2, scale="standard"), lazy), CODAS(0.2, scale="standard").fit(frame)
    assert_same_model(model, local)
    assert model.feature_names_in_.tolist() == ["x", "y"]
    expected = pd.Series(local.labels_, frame.index, name="cluster")
    pd.testing.assert_series_equal(predict(model, lazy).compute(), expected)


def test_a_sharded_fit_does_not_depend_on_the_workers_and_keeps_the_count(client):
    rows = da.from_array(X, chunks=(200, 2))
    model = fit_sharded(CODAS(0.5), rows)
    with dask.config.set(scheduler="sync"):
        assert_same_model(model, fit_sharded(CODAS(0.5), rows))
    assert model.micro_counts_.sum() == model.n_samples_seen_ == len(X)


@pytest.mark.parametrize("method", [fit, fit_sharded])
def test_a_killed_worker_loses_nothing(client, method, tmp_path):
    mark, own_process = tmp_path / "killed", os.getpid()

    def die_once(block, block_id=None):
        if block_id == (9, 0) and not mark.exists() and os.getpid() != own_process:
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    rows = da.from_array(X, chunks=(200, 2))
    model = method(CODAS(0.5), rows.map_blocks(die_once, meta=X[:0]))
    assert mark.exists()
    assert_same_model(model, method(CODAS(0.5), rows))


def test_an_ordered_fit_holds_few_partitions_at_once():
    alive, counts = weakref.WeakValueDictionary(), []

    def read(block, block_id=None):
        alive[block_id] = block = block.copy()
        counts.append(len(alive))
        return block

    with dask.config.set(scheduler="threads", num_workers=4):
        fit(CODAS(0.5), da.from_array(X, chunks=(46, 2)).map_blocks(read, meta=X[:0]))
    assert len(counts) == 50 and max(counts) <= 16


def shortfall(rows, classes, model, shuffles):
    """The sequential fit's mean adjusted Rand index, less that of fits in 2, 4 and 8 shards.

    It is a mean over orders, because on the paper's sets the order alone moves the index by 0.1.
    """
    sequential, sharded = [], []
    for seed in range(shuffles):
        order = np.random.default_rng(seed).permutation(len(rows))
        sequential.append(adjusted_rand_score(classes[order], model.fit_predict(rows[order])))
        for shards in 2, 4, 8:
            fit_sharded(model, da.from_array(rows[order], chunks=(len(rows) // shards, -1)))
            sharded.append(adjusted_rand_score(classes, model.predict(rows)))
    return np.mean(sequential) - np.mean(sharded)


@pytest.mark.parametrize("name", PAPER_SETS)
def test_a_sharded_fit_is_about_as_good_on_the_papers_sets(name):
    data = np.load(data_file(f"paper/{name}.npz"))
    model = CODAS(float(data["radius"]), int(data["min_samples"]))
    assert shortfall(data["X"], data["y"], model, shuffles=8) < 0.03


def test_a_sharded_fit_is_about_as_good_on_blobs():
    model = CODAS(datasets.blob_radius(32))
    assert shortfall(*datasets.blobs(4000, 32, 200), model, shuffles=1) < 0.03


def test_predictions_are_those_of_the_model_at_the_call():
    model = CODAS(0.5).fit(X)
    labels, expected = predict(model, da.from_array(X, chunks=900)), model.labels_
    model.recluster(link=9)
    assert np.array_equal(labels.compute(), expected)


def test_some_columns_of_parquet_files(tmp_path):
    """Dask may join small files into fewer partitions, and differently for each set of columns."""
    wide = FRAME.assign(**{f"other {at}": X[:, 0] + at for at in range(6)})
    dd.from_pandas(wide.set_axis(wide.index * 3), npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)[["x", "y"]]
    model, local = fit(CODAS(), lazy), CODAS().fit(FRAME)
    assert_same_model(model, local)
    expected = pd.Series(local.labels_, wide.index * 3, name="cluster")
    pd.testing.assert_series_equal(predict(model, lazy).compute(), expected)
    labelled = lazy.assign(cluster=predict(model, lazy)).compute()
    pd.testing.assert_series_equal(labelled.cluster, expected)


def test_nullable_columns_are_numbers():
    frame = FRAME.round().astype({"x": "Int64", "y": "float32"})
    lazy, local = dd.from_pandas(frame, npartitions=2), CODAS(1.5).fit(frame)
    assert_same_model(fit(CODAS(1.5), lazy), local)
    assert np.array_equal(predict(local, lazy).compute(), local.labels_)
    with pytest.raises(ValueError, match=r"partition \d, row \d+, column 0 is NaN"):
        predict(local, lazy.mask(lazy > 9)).compute()


@pytest.mark.parametrize("radius", [None, 0.5])
@pytest.mark.parametrize("method", [fit, fit_sharded])
@pytest.mark.parametrize(
    "rows, message",
    [
        (
            da.from_array(np.insert(X, 1003, [0, np.nan], axis=0), chunks=(100, 2)),
            "partition 10, row 3, column 1 is NaN",
        ),
        (dd.from_pandas(FRAME.assign(code="7")), "column 'code' holds str"),
        (dd.from_pandas(FRAME[:0]), "no rows"),
        (da.from_array(X[:, 0]), "2-D"),
        (X, "must be a Dask array"),
    ],
    ids=["NaN", "text", "empty", "1-D", "NumPy"],
)
def test_bad_input_is_named_and_fits_nothing(method, radius, rows, message):
    model = CODAS(radius)
    with pytest.raises((ValueError, TypeError), match=message):
        method(model, rows)
    assert not hasattr(model, "n_clusters_")


def test_predicting_checks_the_columns_at_once():
    with pytest.raises(ValueError, match="same order"):
        predict(CODAS(0.5).fit(FRAME), dd.from_pandas(FRAME[["y", "x"]]))
    with pytest.raises(ValueError, match="1 features"):
        predict(CODAS(0.5).fit(X), da.from_array(X[:, :1]))


def test_shards_cannot_forget():
    with pytest.raises(ValueError, match="half_life needs the samples in order"):
        fit_sharded(CODAS(0.5, half_life=100), da.from_array(X))
