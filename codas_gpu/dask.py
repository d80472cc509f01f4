"""Fitting and predicting over Dask arrays and data frames, on any of Dask's schedulers.

Every task takes a model's snapshot and changes nothing, so Dask may run it again at will.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from codas_gpu.core.parameters import Parameters
from codas_gpu.model.input import BadValueError, checked
from codas_gpu.model.merging import keeping, merged
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.model.tuning.sampling import Sample, sample_positions, sample_size

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

# An ordered fit reads this many partitions at a time. Given them all, idle workers would read
# ahead of the one that learns, without bound.
_WINDOW = 8


def fit(estimator: "CODAS", X: Any) -> "CODAS":
    """Learn the partitions in order: the model of `estimator.fit` on all the rows, to the bit.

    `X` may be larger than memory. Returns `estimator`, fitted, without `labels_`.
    """
    rows, snapshot, _ = _start(estimator, X, Parameters.of(estimator).needs_sample)
    for start in range(0, rows.numblocks[0], _WINDOW):
        step = _constant(snapshot)
        for index, part in enumerate(_parts(rows.blocks[start : start + _WINDOW]), start):
            step = delayed(_learn)(step, part, index, estimator.backend)
        snapshot = step.compute()
    return _finish(estimator, snapshot)


def fit_sharded(estimator: "CODAS", X: Any) -> "CODAS":
    """Learn the partitions in parallel, and merge their models in order.

    The result approximates that of `fit`. It depends on the partitions, but not on the workers.
    Returns `estimator`, fitted, without `labels_`.
    """
    if estimator.half_life is not None:
        raise ValueError("half_life needs the samples in order: use fit, not fit_sharded")
    parameters = Parameters.of(estimator)
    rows, snapshot, sample = _start(
        estimator, X, parameters.needs_sample or not parameters.all_given
    )
    empty = _constant(snapshot._replace(tuning=None))  # the sample serves as the kept rows
    whole, *shards = (
        delayed(_learn)(empty, part, index, estimator.backend)
        for index, part in enumerate(_parts(rows))
    )
    for shard in shards:
        whole = delayed(merged)(whole, shard, estimator.backend)
    return _finish(estimator, keeping(whole.compute(), snapshot.tuning, sample))


def predict(estimator: "CODAS", X: Any) -> Any:
    """Lazy labels, by the model as it is now: a Dask array, or a series for a data frame."""
    model = _constant(estimator.snapshot()), estimator.backend
    if _is_frame(X):
        estimator.predict(_numeric(X)._meta)  # checks the columns
        return _numeric(X).map_partitions(_predict_frame, *model, meta=("cluster", np.int64))
    rows = _as_array(X)
    estimator.predict(np.empty((0, rows.shape[1])))  # checks the columns
    meta = np.empty_like(rows._meta, np.int64, shape=0)  # device blocks get device labels
    return rows.map_blocks(_predict, *model, drop_axis=1, meta=meta)


def _start(estimator: "CODAS", X: Any, sampled: bool) -> tuple[da.Array, Snapshot, Sample]:
    """The rows, the empty model that a local fit of them starts from, and their sample if asked."""
    rows = _as_array(X)
    if sampled and np.isnan(rows.shape[0]):
        rows = rows.copy().compute_chunk_sizes()
    sample = _sample(rows) if sampled else Sample.none(rows.shape[1])
    snapshot = Model.for_whole(Parameters.of(estimator), sample, "cpu").snapshot()
    if _is_frame(X) and all(isinstance(name, str) for name in X.columns):
        snapshot = snapshot._replace(feature_names=tuple(X.columns))
    return rows, snapshot, sample


def _sample(rows: da.Array) -> Sample:
    _refuse_none(rows.shape[0])
    starts = np.cumsum([0, *rows.chunks[0]])
    chosen = sample_positions(rows.shape[0], sample_size(rows.shape[1]))
    shares = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    pieces = [
        delayed(_pick)(part, shares[index] - starts[index], index)
        for index, part in enumerate(_parts(rows))
    ]
    return Sample(np.concatenate(compute(*pieces), dtype=np.float64), chosen)


def _finish(estimator: "CODAS", snapshot: Snapshot) -> "CODAS":
    _refuse_none(snapshot.clock.rows)
    model = Model.anywhere(snapshot, estimator.backend)  # the workers' GPUs are not the client's
    model.finish()
    return estimator.restore(model.snapshot())


def _refuse_none(n_rows: int) -> None:
    if not n_rows:
        raise ValueError("X has no rows")


def _is_frame(X: Any) -> bool:
    return hasattr(X, "to_dask_array") and X.ndim == 2


def _numeric(frame: Any) -> Any:
    """The frame in floats, in which a missing one is NaN."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} holds {dtype}, not numbers")
    plain = all(dtype in (np.float32, np.float64) for dtype in frame.dtypes)
    return frame if plain else frame.astype(np.float64)


def _as_array(X: Any) -> da.Array:
    """`X` as a Dask array in blocks of whole rows, one for each partition."""
    if _is_frame(X):
        X = _numeric(X).to_dask_array()
    if not isinstance(X, da.Array):
        raise TypeError(f"X must be a Dask array or data frame, not {type(X).__name__}")
    if X.ndim != 2:
        raise ValueError(f"X must be a 2-D array of rows by features, not of shape {X.shape}")
    return X.rechunk({1: -1})


def _parts(rows: da.Array) -> list[Delayed]:
    return list(rows.to_delayed().ravel())


def _constant(snapshot: Snapshot) -> Delayed:
    """One key in the graph, however many tasks use it."""
    return delayed(snapshot, traverse=False)


@contextmanager
def _naming(index: int) -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        raise ValueError(f"partition {index}, {error}") from None


def _pick(part: Any, chosen: np.ndarray, index: int) -> np.ndarray:
    with _naming(index):
        return checked(part).on_host(chosen)


def _learn(snapshot: Snapshot, part: Any, index: int, backend: str) -> Snapshot:
    model = Model(snapshot, backend, part)
    with _naming(index):
        model.learn(part)
    return model.snapshot()


def _predict(part: Any, snapshot: Snapshot, backend: str, block_id: Any = None) -> Any:
    with _naming(block_id[0]):
        return Model(snapshot, backend, part).predict(part)


def _predict_frame(part: Any, snapshot: Snapshot, backend: str, partition_info: Any = None) -> Any:
    labels = _predict(part.values, snapshot, backend, [partition_info["number"]])
    return part[[]].assign(cluster=labels)["cluster"]
