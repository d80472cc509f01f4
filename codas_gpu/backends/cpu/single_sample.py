"""Learning and predicting one sample in one compiled call, for callers that have no batches.

The way through the model, the engine and the CPU backend takes some 50 µs of Python. This one runs
the same kernels on the same arrays in under 1 µs, for as long as nothing needs maintenance.
"""

from collections.abc import Sequence
from functools import partial
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.contract import DECLINED
from codas_gpu.backends.cpu.commit import Outcomes, commit
from codas_gpu.backends.cpu.index.search import has_room, nearest
from codas_gpu.backends.cpu.micro import ROOM, squared_radius
from codas_gpu.backends.cpu.watch import JOINS
from codas_gpu.core.clusters import Arrivals, Clusters, id_of, label
from codas_gpu.core.distance import distance
from codas_gpu.core.parameters import LARGEST_VALUE
from codas_gpu.core.ranges import all_within
from codas_gpu.core.scaling import Scaling, scale
from codas_gpu.runtime.jit import brief_kernel, frozen
from codas_gpu.runtime.packing import Packer

_packers: dict[type, Packer] = {}  # the kind of index decides all the arguments' types


class _Journal(NamedTuple):
    """Room for a number of samples, and what became of those that were learned."""

    sizes: np.ndarray  # the numbers of samples and of joins
    samples: np.ndarray
    labels: np.ndarray
    micro: np.ndarray
    distances: np.ndarray
    joins: np.ndarray


class CpuSingleSamples:
    def __init__(self, parts: Any, clusters: Clusters, scaling: Scaling, most: int) -> None:
        """`parts` are the backend's micro-clusters, room for them, watch and two indexes."""
        micro, _, watch, _, index = parts
        d = micro.centres.shape[1]
        given = np.empty((1, d))
        scaled = np.empty((1, d)) if scaling.kind else given
        self._fill = partial(Struct(f"{d}d").pack_into, given.data, 0)  # quicker than NumPy
        self._journal = _Journal(
            np.zeros(2, np.int64),
            np.empty((most, d)),
            np.empty(most, np.int64),
            np.empty(most, np.int32),
            np.empty(most),
            np.empty_like(watch.joins),
        )
        sample = frozen(given), frozen(scaled), scaled, int(bool(scaling.kind)), *scaling.moments(d)
        arguments, kind = (parts, clusters, self._journal, sample, Outcomes.empty(1)), type(index)
        if kind not in _packers:
            _packers[kind] = Packer(_step, arguments)
        self._step = _packers[kind].bind(arguments)

    def learn(self, values: Sequence[float]) -> int:
        self._fill(*values)
        return self._step(True)

    def predict(self, values: Sequence[float]) -> int:
        self._fill(*values)
        return self._step(False)

    def journal(self) -> tuple[np.ndarray, Arrivals]:
        sizes, samples, labels, micro, distances, joins = self._journal
        n, n_joins = sizes.tolist()
        return samples[:n], Arrivals(labels[:n], micro[:n], distances[:n], joins[:n_joins])


@brief_kernel
def _step(address: Any, learn: bool) -> int:
    (micro, room, watch, core_index, index), clusters, journal, sample, outcome = address[0]
    given, row, writable, is_scaled, mean, deviation = sample
    if is_scaled:
        is_blank = not len(deviation) and distance(given[0], mean) == 0
        if is_blank or not all_within(given[0], LARGEST_VALUE):
            return DECLINED
        scale(given, mean, deviation, writable)
    if not (has_room(index) and all_within(writable[0], LARGEST_VALUE)):
        return DECLINED
    if not learn:
        i, D = nearest(index, micro, row, int64(0), micro.r_squared * ROOM, np.bool_(True))
        return id_of(clusters, i) if i >= 0 and squared_radius(micro, i) > D else -1
    watch.tally[JOINS] = 0
    at, first_join, unweighted = journal.sizes[0], journal.sizes[1], journal.labels[:0]
    if at == len(journal.labels) or not commit(
        micro, room, watch, core_index, unweighted, outcome, row, index
    ):
        return DECLINED
    joins = watch.joins[: watch.tally[JOINS]]
    n_joins = label(clusters, outcome.micro, outcome.core, joins, journal.labels[at:])
    for n in range(n_joins):
        record = journal.joins[first_join + n]
        record[0], record[1], record[2] = at, joins[n, 1], joins[n, 2]
    for column in range(given.shape[1]):
        journal.samples[at, column] = given[0, column]
    journal.micro[at], journal.distances[at] = outcome.micro[0], outcome.distances[0]
    journal.sizes[0], journal.sizes[1] = at + 1, first_join + n_joins
    return journal.labels[at]
