"""Learning and predicting one sample in one compiled call, for callers that have no batches.

The way through the model, the engine and the CPU backend takes some 50 µs of Python. A stepper
runs the same kernels on the same arrays in about 1 µs, for as long as nothing needs looking after.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import int64, typeof

from codas_gpu.backends.cpu.backend import Loan
from codas_gpu.backends.cpu.commit import commit, predict
from codas_gpu.backends.cpu.micro import ROOM
from codas_gpu.backends.cpu.search import has_room, improvise
from codas_gpu.backends.cpu.watch import JOINS
from codas_gpu.clusters import SEEN, Clusters, id_of, label
from codas_gpu.jit import frozen, kernel

DECLINED = -2
_compiled: dict[type, Callable[..., int]] = {}


class Stepper:
    def __init__(self, loan: Loan, clusters: Clusters, until: int) -> None:
        row = np.empty((1, loan.micro.centres.shape[1]))
        self._row = row[0]
        scratch = np.empty(1, np.int32), np.empty(1, np.bool_), np.empty(1, np.int64), np.empty(1)
        self._arguments = loan, clusters, until, frozen(row), *scratch
        # Working out the arguments' types is most of the cost of a call, so it is done once.
        kind = type(loan.finder)
        if kind not in _compiled:
            _compiled[kind] = _step.compile(tuple(map(typeof, (*self._arguments, True))))
        self._step = _compiled[kind]

    def learn(self, values: Sequence[float]) -> int:
        """The arrival label, or DECLINED, with nothing learned."""
        self._row[:] = values
        return self._step(*self._arguments, True)

    def predict(self, values: Sequence[float]) -> int:
        """The label, or DECLINED."""
        self._row[:] = values
        return self._step(*self._arguments, False)


@kernel
def _step(
    loan: Loan,
    clusters: Clusters,
    until: int,
    row: np.ndarray,
    taker: np.ndarray,
    core: np.ndarray,
    labels: np.ndarray,
    ratio: np.ndarray,
    learn: bool,
) -> int:
    micro, most, index, lists, core_index, watch = loan
    if not has_room(index):
        return DECLINED
    improvise(index, lists, row)
    if not learn:
        predict(micro, index, lists, row, micro.r_squared * ROOM, taker, ratio)
        return id_of(clusters, taker[0])
    watch.tally[JOINS] = 0
    unweighted, first = labels[:0], int64(0)
    if clusters.tally[SEEN] >= until or not commit(
        micro, most, index, lists, core_index, watch, row, unweighted, first, taker, core
    ):
        return DECLINED
    label(clusters, taker, core, watch.joins[: watch.tally[JOINS]], labels)
    return labels[0]
