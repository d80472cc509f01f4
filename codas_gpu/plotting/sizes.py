"""The sizes of the largest clusters over time, from a model's timeline."""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.clock import NO_TIME
from codas_gpu.model.history.ledger import NONE
from codas_gpu.model.model import Model

_MOST_CURVES = 16
_LOWEST_PEAK = 0.01  # as a share of the highest; a lower curve could not be told from the axis


class Sizes(NamedTuple):
    moments: np.ndarray  # rows or times
    unit: str
    curves: dict[int, np.ndarray]  # by cluster id; NaN where too many others were larger
    is_estimated: bool


def over_time(model: Model, ids: np.ndarray, sizes: np.ndarray) -> Sizes:
    """The curves of the clusters that have been largest. `ids` and `sizes` are today's.

    A cluster's curve includes the clusters that were later merged into it.
    """
    stream = model.settle()
    frames, clock = stream.history.frames(), stream.clock
    frames = frames[frames["row"] < clock.rows - 1]
    rows, times = np.append(frames["row"], clock.rows - 1), np.append(frames["time"], clock.latest)
    resolved, held = model.resolve(frames["ids"]), frames["ids"] != NONE
    named = np.concatenate([np.where(resolved >= 0, resolved, frames["ids"])[held], ids])
    clusters, columns = np.unique(named, return_inverse=True)
    table = np.zeros((len(clusters), len(rows)))
    moments = np.concatenate([np.nonzero(held)[0], np.full(len(ids), len(frames))])
    np.add.at(table, (columns, moments), np.concatenate([frames["sizes"][held], sizes]))

    peaks = table.max(axis=1, initial=0)
    largest = np.argsort(-peaks, kind="stable")[:_MOST_CURVES]
    largest = largest[peaks[largest] >= _LOWEST_PEAK * peaks.max(initial=0)]
    clusters, table = clusters[largest], table[largest]
    table[(table == 0) & np.append(held.all(axis=1), False)] = np.nan

    # A `fit` that tunes itself has no clusters until its end. Its kept rows say how they grew.
    first = int(np.argmax(np.append(held.any(axis=1), True)))
    is_estimated = bool(stream.tuner and first > len(rows) // 8 and len(clusters))
    if stream.tuner and is_estimated:
        kept = stream.tuner.rows.kept()
        labels = np.where(kept.positions <= rows[first], model.predict(kept.rows), NONE)
        for id_, curve in zip(clusters, table, strict=True):
            if len(members := kept.positions[labels == id_]):
                shares = np.searchsorted(members, rows[:first], "right") / len(members)
                curve[:first] = np.rint(curve[first] * shares)

    curves = dict(zip(clusters.tolist(), table, strict=True))
    if NO_TIME in times or times[0] == times[-1]:
        return Sizes(rows, "row", curves, is_estimated)
    return Sizes(times.astype("datetime64[us]"), "time (UTC)", curves, is_estimated)
