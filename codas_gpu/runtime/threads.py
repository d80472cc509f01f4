"""Spreading compiled work, which releases the GIL, over the cores."""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many as BLAS may use, so that threadpoolctl, joblib and Dask limit this package too."""
    limits = [library.num_threads for library in _blas().lib_controllers]
    return min([numba.config.NUMBA_NUM_THREADS, *limits])


@cache
def _blas_lock() -> "threading.RLock":
    return threading.RLock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """For small products. After a threaded one, BLAS's workers spin on the cores that we need."""
    with _blas_lock(), _blas().limit(limits=1):  # the limit is global, so threads take turns
        yield


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="codas-gpu")


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_lock.cache_clear)


def over_rows(work: Callable[[int, int], T], rows: int, least: int) -> list[T]:
    """`work(start, stop)` on consecutive shares of the rows, one a thread, of `least` or more."""
    shares = min(thread_count(), rows // least) if rows >= 2 * least else 1
    edges = [rows * share // shares for share in range(shares + 1)]
    others = [pool().submit(work, edges[at], edges[at + 1]) for at in range(1, shares)]
    return [work(0, edges[1]), *(other.result() for other in others)]


def ahead(work: Callable[[int], T], items: Sequence[int], threads: int) -> Generator[T, None, None]:
    """Yield `work(item)` in order, while other threads work on the later items.

    The caller's thread joins in whenever it would have to wait. Closing the generator abandons
    the items not yet begun, and returns once no thread is at work.
    """
    if threads == 1 or len(items) == 1:
        yield from map(work, items)
        return
    results: list[Future[T]] = [Future() for _ in items]
    waiting = iter(list(zip(items, results, strict=True)))

    def work_on_next() -> bool:
        for item, result in waiting:
            try:
                result.set_result(work(item))
            except Exception as error:
                result.set_exception(error)
            return True
        return False

    others = [pool().submit(list, iter(work_on_next, False)) for _ in range(threads - 1)]
    try:
        while results:
            while not results[0].done() and work_on_next():
                pass
            yield results.pop(0).result()
    finally:
        for _ in waiting:
            pass
        wait([other for other in others if not other.cancel()])
