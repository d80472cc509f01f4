"""Reading ahead in a thread, so that parsing and learning overlap."""

import threading
from collections.abc import Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from typing import Any, TypeVar

T = TypeVar("T")


class _End:
    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


def ahead(items: Iterable[T], most: int, *, may_hang: bool) -> Generator[list[T], None, None]:
    """The items in order. Each list holds those that were ready: at least one, at most `most`.

    A caller that stops early waits for the item in progress, unless that `may_hang`, as a read
    from a pipe does. Arrow aborts a process that ends while a thread is inside it.
    """
    queue: Queue[Any] = Queue(most)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                queue.put(item)
                if abandoned.is_set():
                    return
            queue.put(_End())
        except BaseException as error:
            queue.put(_End(error))

    thread = threading.Thread(target=produce, name="codas-gpu-reader", daemon=True)
    thread.start()
    try:
        while True:
            ready = [queue.get()]
            while len(ready) < most and not queue.empty():
                ready.append(queue.get())
            end = ready.pop() if isinstance(ready[-1], _End) else None
            if ready:
                yield ready
            if end and end.error:
                raise end.error
            if end:
                return
    finally:
        abandoned.set()
        with suppress(Empty):
            queue.get_nowait()  # makes room for the one `put` that may still come
        if not may_hang:
            thread.join()
