"""Process-wide settings for the `codas-gpu` command. The library never applies them.

Each figure is the processor time that `codas-gpu cluster` on a CSV of 2,300 rows takes without that
setting, beyond the 0.69 s that it takes with all three.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 200_000  # Python's own threshold is 700 or 2,000


@contextmanager
def short_lived() -> Iterator[None]:
    """Cut the time that the process takes to start and to exit."""
    # Importing makes many objects and no garbage: 0.03 s.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _keep_pandas_from_arrow()
    try:
        yield
    finally:
        gc.freeze()  # spares Python a search for garbage as it exits: 0.10 s


def _keep_pandas_from_arrow() -> None:
    """Arrow imports pandas, where installed, for its first array, and never tries again: 0.05 s."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
