"""A lock that many readers or one writer may hold."""

from collections.abc import Callable
from threading import Lock


class ReadWriteLock:
    """Runs functions as readers or as writers. A waiting writer keeps new readers out.

    It is made of plain locks in `with` statements, so Ctrl-C at any moment leaves none held. A
    counter of readers, or a context manager written in Python, could be left half changed.
    """

    def __init__(self) -> None:
        self._entrance = Lock()  # held throughout by a writer, and briefly by a reader
        self._readers: list[Lock] = []  # each reader holds a lock of its own while it works

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ReadWriteLock, ()

    def read[T](self, work: Callable[[], T], prepare: Callable[[], object]) -> T:
        """Call `work` beside other readers, after calling `prepare` while no thread can enter."""
        with (reading := Lock()):
            with self._entrance:
                prepare()
                self._readers = [*filter(_is_held, self._readers), reading]
            return work()

    def write[T](self, work: Callable[[], T]) -> T:
        """Call `work` once all readers have left."""
        with self._entrance:
            for reading in self._readers:
                with reading:
                    pass
            return work()


_is_held = type(Lock()).locked
