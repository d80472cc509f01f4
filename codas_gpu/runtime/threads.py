"""Spreading compiled work, which releases the GIL, over the cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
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
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="codas-gpu")


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=pool.cache_clear)


def over_rows(work: Callable[[int, int], T], rows: int, least: int) -> list[T]:
    """`work(start, stop)` on consecutive shares of the rows, one a thread, of `least` or more."""
    shares = min(thread_count(), rows // least) if rows >= 2 * least else 1
    edges = [rows * share // shares for share in range(shares + 1)]
    others = [pool().submit(work, edges[at], edges[at + 1]) for at in range(1, shares)]
    return [work(0, edges[1]), *(other.result() for other in others)]


def ahead(work: Callable[[int], T], items: Sequence[int], threads: int) -> Generator[T, None, None]:
    """Yield `work(item)` in order, while other threads work on up to `threads` later items.

    Rather than wait, the caller's thread takes an item that no other has begun. Closing the
    generator abandons the items not yet begun, and returns once no thread is at work.
    """
    results: deque[Future[T]] = deque()
    unclaimed: deque[tuple[int, Future[T]]] = deque()
    helpers: list[Future[None]] = []

    def work_on_next() -> bool:
        try:
            item, result = unclaimed.popleft()
        except IndexError:
            return False
        try:
            result.set_result(work(item))
        except Exception as error:
            result.set_exception(error)
        return True

    def help_out() -> None:
        while work_on_next():
            pass

    try:
        for at in range(len(items)):
            for item in items[at + len(results) : at + threads + 1]:
                results.append(Future())
                unclaimed.append((item, results[-1]))
            helpers = [helper for helper in helpers if not helper.done()]
            wanted = min(threads - 1, len(results) - 1) - len(helpers)
            helpers.extend(pool().submit(help_out) for _ in range(wanted))
            while not results[0].done() and work_on_next():
                pass
            yield results.popleft().result()
    finally:
        unclaimed.clear()
        wait([helper for helper in helpers if not helper.cancel()])
