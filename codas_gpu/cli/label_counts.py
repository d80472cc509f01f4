"""Counts of the labels that were handed out, and of their true classes, in bounded memory."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables import Chunk, InputError
from codas_gpu.cli.tables.cells import as_text

MOST_CLASSES = 100_000


class LabelCounts:
    def __init__(self) -> None:
        self.skipped = 0
        self.sizes: Counter[int] = Counter()  # of the valid rows, by label
        self._classes: dict[str | float, int] = {}
        self._pairs: Counter[tuple[int, int]] = Counter()

    def add(self, chunk: Chunk, labels: np.ndarray) -> None:
        """Count a chunk, given the labels of its samples."""
        self.skipped += chunk.size - len(labels)
        if not len(labels):
            return
        self.sizes.update(_counted(labels))
        if chunk.truth is not None:
            codes = self._codes(chunk.truth)
            codes = codes if chunk.valid is None else codes[chunk.valid]
            keys = (labels + 1) * MOST_CLASSES + codes
            for key, count in _counted(keys[codes >= 0]).items():
                self._pairs[key % MOST_CLASSES, key // MOST_CLASSES - 1] += count

    def measures(self) -> dict[str, float] | None:
        """Over the rows that have a true class, if any has."""
        if not self._pairs:
            return None
        from codas_gpu.measures import measures  # SciPy is slow to import

        classes, labels = np.array(list(self._pairs)).T
        return measures(classes, labels, list(self._pairs.values()))

    def _codes(self, truth: pa.ChunkedArray) -> np.ndarray:
        """A number for each cell's class; -1 where the cell is empty."""
        encoded = as_text(truth).fill_null("").combine_chunks().dictionary_encode()
        codes = np.array([self._code(cell.strip()) for cell in encoded.dictionary.to_pylist()])
        if len(self._classes) > MOST_CLASSES:
            raise InputError(f"--truth has over {MOST_CLASSES:,} values, so they are not classes.")
        return codes[encoded.indices.to_numpy()]

    def _code(self, cell: str) -> int:
        key: str | float = cell
        with suppress(ValueError):  # 1 and 1.0 are one class
            key = float(cell) if abs(float(cell)) < 2**53 else cell
        return self._classes.setdefault(key, len(self._classes)) if cell else -1


def _counted(values: np.ndarray) -> dict[int, int]:
    if len(values) and values.max() < len(values):  # several times faster than sorting
        counts = np.bincount(values + 1)
        found = np.flatnonzero(counts)
        found, counts = found - 1, counts[found]
    else:
        found, counts = np.unique(values, return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))
