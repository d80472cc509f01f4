"""SIGINT and SIGTERM end a run between two steps, where a checkpoint can be taken."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class _Request:
    """Signal handlers are global, so this is too."""

    number: int | None = None
    held = False


def _handle(number: int, frame: FrameType | None) -> None:
    _Request.number = number
    for each in _SIGNALS:  # a second signal ends the process at once
        signal.signal(each, signal.SIG_DFL)
    if not _Request.held:
        raise Stopped(number)


@contextmanager
def stop_on_signals() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, _handle) for number in _SIGNALS if is_main}
    try:
        yield
    finally:
        _Request.number = None
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def one_step() -> Iterator[None]:
    """A signal that arrives within this block stops the run at its end."""
    _Request.held = True
    try:
        yield
    finally:
        _Request.held = False
    if _Request.number is not None:
        raise Stopped(_Request.number)
