"""How threads pass screened panels to the one that commits, through a ring of places.

Any thread may *claim* the next panel, once the commit has left the panel that last had its place.
It screens the panel there, and *hands it over*. A panel is too little work to sleep and wake a
thread for, so threads wait by spinning. One that has waited long, as on a busy machine, *ends* the
relay. The committing thread then does the rest of the call alone.
"""

import numpy as np

from codas_gpu.runtime.arrays import LINE_BYTES
from codas_gpu.runtime.jit import inline
from codas_gpu.runtime.shared_counters import publish, read, replace

# A relay is an int64 array, with these counters on separate cache lines: whether it is RUNNING, how
# many panels are CLAIMED, and which the commit has REACHED. A line follows for each place.
_LINE = LINE_BYTES // 8
_RUNNING, _CLAIMED, _REACHED, _PLACES = range(0, 4 * _LINE, _LINE)
# A place holds the number of the panel handed over there, plus 1, and a number that came with it.
_PANEL, _STAMP = range(2)


def new_relay(n_places: int) -> np.ndarray:
    """One that is not running."""
    return np.zeros(_PLACES + n_places * _LINE, np.int64)


def start(relay: np.ndarray) -> None:
    """No thread may be using it."""
    relay.fill(0)
    relay[_RUNNING] = 1


def stop(relay: np.ndarray) -> bool:
    """`end`, for Python. Returns whether it was still running."""
    was_running, relay[_RUNNING] = bool(relay[_RUNNING]), 0
    return was_running


@inline
def end(relay: np.ndarray) -> None:
    publish(relay, _RUNNING, 0)


@inline
def is_running(relay: np.ndarray) -> bool:
    return read(relay, _RUNNING) != 0


@inline
def n_places(relay: np.ndarray) -> int:
    return (len(relay) - _PLACES) // _LINE


@inline
def reach(relay: np.ndarray, panel: int) -> None:
    """The commit is done with all panels before this one."""
    publish(relay, _REACHED, panel)


@inline
def claim(relay: np.ndarray, n_panels: int) -> int:
    """The panel that this thread is to screen, or -1 if there is none for now."""
    panel = read(relay, _CLAIMED)
    is_free = panel < min(n_panels, read(relay, _REACHED) + n_places(relay))
    return panel if is_free and replace(relay, _CLAIMED, panel, panel + 1) else -1


@inline
def hand_over(relay: np.ndarray, panel: int, stamp: int) -> None:
    relay[_line_of(relay, panel) + _STAMP] = stamp
    publish(relay, _line_of(relay, panel) + _PANEL, panel + 1)


@inline
def is_handed_over(relay: np.ndarray, panel: int) -> bool:
    return read(relay, _line_of(relay, panel) + _PANEL) == panel + 1


@inline
def stamp_of(relay: np.ndarray, panel: int) -> int:
    """The number that was handed over with a panel."""
    return relay[_line_of(relay, panel) + _STAMP]


@inline
def _line_of(relay: np.ndarray, panel: int) -> int:
    return _PLACES + panel % n_places(relay) * _LINE
