"""SIGINT and SIGTERM end a run between two steps, where a checkpoint can be taken."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from codas_gpu.runtime.signals import Uninterrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, frame: FrameType | None) -> None:
    for each in _SIGNALS:  # a second signal ends the process at once
        signal.signal(each, signal.SIG_DFL)
    raise Stopped(number)


@contextmanager
def stop_on_signals() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, _stop) for number in _SIGNALS if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class OneStep(Uninterrupted):
    """A signal within this block stops the run at its end. A second one ends the process at once.

    A step may never end, as when it writes to a pipe that nobody reads.
    """

    def __init__(self) -> None:
        super().__init__(_SIGNALS)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        super()._hold(number, frame)
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)
