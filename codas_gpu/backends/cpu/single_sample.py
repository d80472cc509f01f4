"""Learning and predicting one sample in one compiled call, for callers that have no batches.

The way through the model, the engine and the CPU backend takes some 50 µs of Python. A stepper
runs the same kernels on the same arrays in under 1 µs, while nothing needs looking after.
"""

from collections.abc import Sequence
from functools import partial
from struct import Struct
from typing import Any

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.backend import Loan
from codas_gpu.backends.cpu.commit import commit, predict
from codas_gpu.backends.cpu.micro import ROOM
from codas_gpu.backends.cpu.search import has_room, improvise
from codas_gpu.backends.cpu.watch import JOINS
from codas_gpu.core.clusters import SEEN, Clusters, id_of, label
from codas_gpu.core.parameters import LARGEST_VALUE
from codas_gpu.core.ranges import all_within
from codas_gpu.core.scaling import Scaling, scale
from codas_gpu.runtime.jit import frozen, kernel
from codas_gpu.runtime.packing import Packer

DECLINED = -2
_packers: dict[type, Packer] = {}  # the kind of index decides all the arguments' types


class Stepper:
    def __init__(self, loan: Loan, clusters: Clusters, until: int, scaling: Scaling) -> None:
        row = np.empty((1, loan.micro.centres.shape[1]))
        self._fill = partial(Struct(f"{row.size}d").pack_into, row.data, 0)  # quicker than NumPy
        scratch = np.empty(1, np.int32), np.empty(1, np.bool_), np.empty(1, np.int64), np.empty(1)
        sample = frozen(row), row, 1 if scaling.kind else 0, *scaling.moments(row.shape[1])
        arguments, kind = (loan, clusters, until, sample, scratch), type(loan.finder)
        if kind not in _packers:
            _packers[kind] = Packer(_step, arguments)
        self._step = _packers[kind].bind(arguments)

    def step(self, values: Sequence[float], learn: bool) -> int:
        """The arrival label if `learn`, or else the prediction; or DECLINED, with nothing done."""
        self._fill(*values)
        return self._step(learn)


@kernel
def _step(address: Any, learn: bool) -> int:
    loan, clusters, until, sample, (taker, core, labels, ratio) = address[0]
    micro, most, index, lists, core_index, watch = loan
    row, writable, is_scaled, mean, deviation = sample
    if is_scaled:
        scale(row, mean, deviation, writable)
    if not (has_room(index) and all_within(writable[0], LARGEST_VALUE)):
        return DECLINED
    improvise(index, lists, row)
    if not learn:
        predict(micro, index, lists, row, micro.r_squared * ROOM, taker, ratio)
        return id_of(clusters, taker[0])
    watch.tally[JOINS] = 0
    unweighted, first = labels[:0], int64(0)
    if clusters.tally[SEEN] >= until or not commit(
        micro, most, index, lists, core_index, watch, row, unweighted, first, taker, core, ratio
    ):
        return DECLINED
    label(clusters, taker, core, watch.joins[: watch.tally[JOINS]], labels)
    return labels[0]
