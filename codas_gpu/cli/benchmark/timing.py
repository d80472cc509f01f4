"""Timing jobs side by side, and their peak memory."""

import time
import tracemalloc
from collections.abc import Callable, Mapping
from statistics import median
from typing import NamedTuple


class Job(NamedTuple):
    run: Callable[[], object]  # returns only once all work is done, on a device too
    rows: int


def rates[Name](
    jobs: Mapping[Name, Job], repeats: int = 5, seconds: float = 20
) -> dict[Name, float]:
    """Each job's median samples per second, after a warm-up.

    The jobs take turns, so that a slow spell of the machine hits them all. No further round starts
    once `seconds` have gone into timed ones.
    """
    for job in jobs.values():
        job.run()
    times: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job.run()
            times[name].append(time.perf_counter() - start)
        if sum(map(sum, times.values())) > seconds:
            break
    return {name: job.rows / median(times[name]) for name, job in jobs.items()}


def with_peak[T](call: Callable[[], T]) -> tuple[T, int]:
    """A call's result, and the most bytes of new host memory that it held."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
