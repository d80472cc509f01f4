"""NumPy's .npy, memory-mapped."""

import os
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables.source import Block, InputError, Source, unnamed_schema
from codas_gpu.model.input import MOST_FEATURES, as_samples

_BLOCK_VALUES = 2**23
_MOST_ROWS = 2**18


class Npy(Source):
    named = False

    def __init__(self, path: str) -> None:
        super().__init__(path)
        array = self._map()
        if array.dtype.kind not in "biuf" or array.ndim != 2:
            raise InputError(
                f"{path} holds {array.dtype} in the shape {array.shape}, and not a table of real "
                "numbers with a row for each sample."
            )
        if extra := os.path.getsize(path) - array.offset - array.nbytes:
            raise InputError(
                f"{path} has {extra:,} bytes after its array, as from a second np.save to the "
                "same file. Save one array in each file."
            )
        self._n_rows, width = array.shape
        if width > 2 * MOST_FEATURES:
            raise InputError(f"{path} has {width:,} features; the limit is {MOST_FEATURES:,}.")
        is_whole = array.dtype.kind in "iu"
        self._dtype = array.dtype.newbyteorder("=") if is_whole else as_samples(array[:0]).dtype
        self.schema = unnamed_schema(width, pa.from_numpy_dtype(self._dtype))

    def head(self) -> pa.Table:
        # All of an array's columns are features, as for `CODAS.fit`, so no value is given to judge.
        nulls = pa.nulls(min(self._n_rows, 1), pa.from_numpy_dtype(self._dtype))
        return pa.table([nulls] * len(self.schema), self.schema)

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        width = len(self.schema)
        step = min(_BLOCK_VALUES // width, _MOST_ROWS)
        chosen = slice(None) if list(features) == list(range(width)) else list(features)
        for start in range(0, self._n_rows, step):
            # Each block has a map of its own, so that its pages leave memory when it is dropped.
            stop = min(start + step, self._n_rows)
            part = np.asarray(self._map()[start:stop])

            def cells(at: int, part: np.ndarray = part) -> pa.ChunkedArray:
                return pa.chunked_array([part[:, at].astype(self._dtype)])

            numbers = range(start + 1, stop + 1)
            yield Block(as_samples(part[:, chosen]), cells, numbers, {}, stop / self._n_rows)

    def _map(self) -> np.memmap:
        try:
            with np.errstate(over="raise"):  # a damaged header may claim any size
                array = np.load(self.name, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, TokenError, ArithmeticError) as error:
            raise InputError(
                f"{self.name} is damaged, or is not an array of plain numbers: {error}"
            ) from None
        return array[:, None] if array.ndim == 1 else array
