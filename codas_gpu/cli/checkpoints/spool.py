"""Arrival labels, kept beside the model until they are in an output.

Unlike final labels they cannot be computed again, so they must outlive a crash as the model does.
"""

import os
from pathlib import Path

import numpy as np

from codas_gpu.cli.tables import InputError

_LABEL = np.dtype("<i8")


class Spool:
    """The labels of one input, of which the last checkpoint vouches for `count`."""

    def __init__(self, model: str, index: int, count: int) -> None:
        self._path = Path(f"{model}.{index}.arrivals")
        if count and not (self._path.exists() and self._size() >= count * _LABEL.itemsize):
            raise InputError(
                f"{self._path} held the arrival labels of {count:,} rows that the model has "
                "learned, but it is missing or cut short. Restore it, or give --labels final."
            )
        if self._path.exists():
            os.truncate(self._path, count * _LABEL.itemsize)
        self._synced = True

    def append(self, labels: np.ndarray) -> None:
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(labels, _LABEL).data)
        self._synced = False

    def sync(self) -> None:
        if not self._synced:
            with self._path.open("ab") as file:
                os.fsync(file.fileno())
            self._synced = True

    def read(self, start: int, count: int) -> np.ndarray:
        return np.fromfile(self._path, _LABEL, count, offset=start * _LABEL.itemsize)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _size(self) -> int:
        return self._path.stat().st_size
