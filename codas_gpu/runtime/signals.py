"""Keeps Ctrl-C from landing between two changes that belong together."""

import signal
import threading
from types import FrameType


class Uninterrupted:
    """A context that holds back SIGINT, and delivers it on the way out."""

    def __enter__(self) -> None:
        self._arrived = False
        # Python runs signal handlers in the main thread alone.
        is_main = threading.current_thread() is threading.main_thread()
        self._handler = signal.getsignal(signal.SIGINT) if is_main else None
        if callable(self._handler):
            signal.signal(signal.SIGINT, self._hold)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._arrived = True

    def __exit__(self, *_: object) -> None:
        if callable(self._handler):
            signal.signal(signal.SIGINT, self._handler)
            if self._arrived:
                self._handler(signal.SIGINT, None)
