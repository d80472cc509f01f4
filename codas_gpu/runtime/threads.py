"""Spreading compiled work, which releases the GIL, over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many as BLAS may use, so that threadpoolctl, joblib and Dask limit this package too."""
    limits = [library.num_threads for library in _blas().lib_controllers]
    return min([numba.config.NUMBA_NUM_THREADS, *limits])


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="codas-gpu")


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=pool.cache_clear)


def over_rows[T](work: Callable[[int, int], T], rows: int, least: int) -> list[T]:
    """`work(start, stop)` on consecutive shares of the rows, one a thread, of `least` or more."""
    if rows < 2 * least:
        return [work(0, rows)]
    shares = min(thread_count(), rows // least)
    edges = [rows * share // shares for share in range(shares + 1)]
    others = [pool().submit(work, edges[at], edges[at + 1]) for at in range(1, shares)]
    return [work(0, edges[1]), *(other.result() for other in others)]
