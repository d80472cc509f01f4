"""Explains the long pause of a first run."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from codas_gpu.cli.console import say


class _Announcer(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            say("Compiling for this machine. It is done once, and takes some seconds.", "dim")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announce_compiling() -> Iterator[None]:
    with event.install_listener("numba:compile", _Announcer()):
        yield
