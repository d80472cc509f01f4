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
from codas_gpu.model.columns import JUDGED_ROWS
from codas_gpu.model.frames import column_names, features_of, is_frame, refuse_ids_and_times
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
        estimator.predict(X._meta)  # checks the columns
        return X.map_partitions(_predict_frame, *model, meta=("cluster", np.int64))
    rows = _as_array(X)
    estimator.predict(np.empty((0, rows.shape[1])))  # checks the columns
    meta = np.empty_like(rows._meta, np.int64, shape=0)  # device blocks get device labels
    return rows.map_blocks(_predict, *model, drop_axis=1, meta=meta)


def _start(estimator: "CODAS", X: Any, sampled: bool) -> tuple[da.Array, Snapshot, Sample]:
    """The rows, the empty model that a local fit of them starts from, and their sample if asked."""
    rows, names = _frame_as_array(X) if _is_frame(X) else (_as_array(X), None)
    if sampled and np.isnan(rows.shape[0]):
        rows = rows.copy().compute_chunk_sizes()
    sample = _sample(rows) if sampled else Sample.none(rows.shape[1])
    snapshot = Model.for_whole(Parameters.of(estimator), sample, "cpu").snapshot()
    return rows, snapshot._replace(feature_names=names), sample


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


def _frame_as_array(frame: Any) -> tuple[da.Array, tuple[str, ...] | None]:
    """The features and their names, which the first rows decide as they do for a local frame."""
    heads = (part.head(JUDGED_ROWS).compute() for part in frame.to_delayed())
    head = next((head for head in heads if len(head)), frame._meta)
    _refuse_none(len(head))
    head = features_of(head)
    refuse_ids_and_times(head, _features(head, head.shape[1]))
    shape = (np.nan, head.shape[1])
    parts = [delayed(_features)(part, shape[1]) for part in frame.to_delayed()]
    blocks = [da.from_delayed(part, shape, np.float64) for part in parts]
    return da.concatenate(blocks, allow_unknown_chunksizes=True), column_names(head)


def _features(part: Any, n_features: int) -> Any:
    """A partition's features as an array, in which a missing value is NaN."""
    part = features_of(part, n_features)
    if not is_frame(part):
        return part
    is_plain = all(dtype in (np.float32, np.float64) for dtype in part.dtypes)
    return (part if is_plain else part.astype(np.float64)).values


def _as_array(X: Any) -> da.Array:
    """`X` as a Dask array in blocks of whole rows, one for each partition."""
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
    rows = _features(part, snapshot.state.centres.shape[1])
    labels = _predict(rows, snapshot, backend, [partition_info["number"]])
    return part[[]].assign(cluster=labels)["cluster"]
