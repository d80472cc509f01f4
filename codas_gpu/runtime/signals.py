"""Keeps Ctrl-C from landing between two changes that belong together.

It calls `_signal`, the C module behind `signal`. The wrappers convert to and from enumerations,
which took 10 µs for each use of this context: a quarter of the time of a small batch.
"""

import _signal
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


class Uninterrupted:
    """A context that holds back signals, and calls their Python handlers on the way out."""

    def __init__(self, signals: tuple[int, ...] = (signal.SIGINT,)) -> None:
        # Python runs signal handlers in the main thread alone.
        is_main = threading.current_thread() is threading.main_thread()
        self._signals = signals if is_main else ()
        self._handlers: dict[int, Callable[..., Any]] = {}
        self._arrived: list[int] = []

    def __enter__(self) -> None:
        for number in self._signals:
            if callable(handler := _signal.getsignal(number)):
                self._handlers[number] = handler
                _signal.signal(number, self._hold)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._arrived.append(number)

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        if self._arrived:
            self._handlers[self._arrived[0]](self._arrived[0], None)
