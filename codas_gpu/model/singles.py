"""Rows that come one at a time, learned by the backend's quick way and accounted for later."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from codas_gpu.backends.contract import DECLINED, SingleSamples
from codas_gpu.model.clock import NO_TIME
from codas_gpu.model.input import Batch
from codas_gpu.model.stream import RunningStream

# A run keeps each sample with a record of what became of it, in at most this many values.
_MOST_VALUES, _RECORD_VALUES = 2**19, 32


class RunOfSingles:
    """Declines any sample before or after which something is due, so that it comes as a batch."""

    def __init__(self, stream: RunningStream, quick_way: SingleSamples) -> None:
        self._stream, self._quick_way = stream, quick_way
        self.learn, self.predict = quick_way.learn, quick_way.predict
        self._times: list[int] = []
        half_life, self._until = stream.learner.rules.half_life, float("inf")
        if stream.clock.start == NO_TIME:
            self._until = NO_TIME  # the first time sets the clock
        elif isinstance(half_life, timedelta):
            self._until = stream.clock.next_halving_time(half_life)

    @classmethod
    def opened(cls, stream: RunningStream, n_features: int, most: int) -> "RunOfSingles | None":
        """A run of at `most` so many samples, or None if the backend has no quick way."""
        most = min(
            most, _MOST_VALUES // (n_features + _RECORD_VALUES), stream.samples_until_due() - 1
        )
        quick_way = stream.learner.single_samples(stream.scaling, most, stream.size_limit)
        return cls(stream, quick_way) if quick_way else None

    def learn_at(self, values: Sequence[float], time: int) -> int:
        """`learn` for a sample with a timestamp."""
        if time >= self._until:
            return DECLINED
        # Noted first, so that Ctrl-C cannot leave a sample that was learned without its time.
        self._times.append(time)
        label = self.learn(values)
        if label == DECLINED:
            self._times.pop()
        return label

    def close(self) -> Batch:
        """Tell the stream of the rows that were learned, and return them."""
        stream, (rows, arrivals) = self._stream, self._quick_way.journal()
        learned = Batch(rows)
        if len(rows):
            if self._times:
                times = stream.clock.learning_times(np.array(self._times[: len(rows)]))
                learned = learned._replace(times=times)
            positions = stream.clock.rows + np.arange(len(rows))
            stream.record(
                learned, slice(None), arrivals, positions, stream.learner.seen - len(rows)
            )
        return learned
