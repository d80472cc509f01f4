"""NumPy's .npy, memory-mapped."""

import os
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables.source import Block, Column, InputError, Kind, positions
from codas_gpu.model.input import MOST_FEATURES, as_samples

_BLOCK_VALUES = 2**23
_MOST_ROWS = 2**18


class Npy:
    is_pipe, named, typed = False, False, True

    def __init__(self, path: str) -> None:
        self.name = path
        self.notes: list[str] = []
        array = self._map()
        if array.dtype.kind not in "biuf" or array.ndim != 2:
            raise InputError(
                f"{path} holds {array.dtype} in the shape {array.shape}, and not a table of real "
                "numbers with a row for each sample."
            )
        self._n_rows, width = array.shape
        if width > 2 * MOST_FEATURES:
            raise InputError(f"{path} has {width:,} features; the limit is {MOST_FEATURES:,}.")
        is_whole = array.dtype.kind in "iu"  # of the floats, Arrow lacks the longest
        self._carried = np.dtype(np.int64) if is_whole else as_samples(array[:0]).dtype
        type = pa.from_numpy_dtype(self._carried)
        self.columns = [Column(name, Kind.NUMBERS, type) for name in positions(width)]

    def blocks(self, features: list[int], others: list[int]) -> Iterator[Block]:
        width, size = len(self.columns), os.path.getsize(self.name)
        step = min(_BLOCK_VALUES // width, _MOST_ROWS)
        chosen = slice(None) if features == list(range(width)) else features
        for start in range(0, self._n_rows, step):
            # Each block has a map of its own, so that its pages leave memory when it is dropped.
            array, stop = self._map(), min(start + step, self._n_rows)
            part = np.asarray(array[start:stop])

            def cells(at: int, part: np.ndarray = part) -> pa.ChunkedArray:
                return pa.chunked_array([part[:, at].astype(self._carried)])

            rows = as_samples(part[:, chosen])
            unread = (self._n_rows - stop) * array.strides[0] if array.flags.c_contiguous else 0
            numbers = range(start + 1, stop + 1)
            yield Block(rows, cells, numbers, {}, size - unread, stop / self._n_rows)

    def _map(self) -> np.ndarray:
        try:
            array = np.load(self.name, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            raise InputError(
                f"{self.name} is damaged, or is not an array of plain numbers: {error}"
            ) from None
        return array[:, None] if array.ndim == 1 else array
