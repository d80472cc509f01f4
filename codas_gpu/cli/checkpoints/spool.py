"""Arrival labels and scores of files, kept beside the model until they are in an output.

Unlike final labels they cannot be computed again, so they must outlive a crash as the model does.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from codas_gpu.cli.checkpoints.fingerprint import bytes_digest
from codas_gpu.cli.checkpoints.open_outputs import sync
from codas_gpu.cli.checkpoints.progress import LearnedFile, Progress
from codas_gpu.cli.tables import InputError
from codas_gpu.cli.tables.writers import suffix

# The suffix of the spool, and the type of its values, for each column of the output.
_KINDS = {"cluster": ("arrivals", np.dtype("<i8")), "score": ("scores", np.dtype("<f8"))}
_PAGE_ROWS = 2**18


class Spools:
    """For each learned file, the `columns` of its last `unwritten` rows."""

    def __init__(self, model: str, progress: Progress, columns: Sequence[str]) -> None:
        self._model, self._progress, self._columns = model, progress, columns
        self._numbers: dict[int, int] = {}  # each file's place in the record, by its identity
        self._unsynced: set[Path] = set()

    def open(self, files: Sequence[LearnedFile], output: str) -> None:
        """Go on from the checkpoint. If `output` is as the last run left it, keep its labels."""
        for file in files:
            for path, dtype in self._spools(file):
                if (path.stat().st_size if path.exists() else 0) < file.unwritten * dtype.itemsize:
                    raise InputError(
                        f"{path} should hold the arrival results of {file.unwritten:,} learned "
                        "rows, but it is missing or cut short. Restore it, give the options of the "
                        "run that was stopped, or give --labels final."
                    )
        written = [file for file in files if file.written]
        if written and self._digest(output) == self._progress.output_digest:
            self._take_back(written, output)

    def append(self, file: LearnedFile, columns: Sequence[np.ndarray]) -> None:
        for (path, dtype), values in zip(self._spools(file), columns, strict=True):
            with path.open("ab") as spool:
                spool.truncate(file.unwritten * dtype.itemsize)  # a killed run left more
                spool.write(np.ascontiguousarray(values, dtype).data)
            self._unsynced.add(path)
        file.unwritten += len(columns[0])

    def sync(self) -> None:
        while self._unsynced:
            sync(self._unsynced.pop())

    def read(self, file: LearnedFile, start: int, count: int) -> list[np.ndarray]:
        """The columns of `count` rows from the file's row `start`."""
        first = start - (file.rows - file.unwritten)
        return [
            np.fromfile(path, dtype, count, offset=first * dtype.itemsize)
            for path, dtype in self._spools(file)
        ]

    def note_written(self, files: Sequence[LearnedFile], output: str) -> None:
        """Record that `output` now holds all that is spooled of these files, in this order."""
        for file in self._progress.files:
            file.written = []
        row = 0
        for file in files:
            if file.unwritten:
                file.written = [row, file.unwritten]
                row += file.unwritten
        self._progress.output_digest = self._digest(output) if row else ""

    def remove(self, file: LearnedFile) -> None:
        for path, _ in self._spools(file, list(_KINDS)):
            path.unlink(missing_ok=True)

    def _take_back(self, files: Sequence[LearnedFile], output: str) -> None:
        done = 0
        for page in _pages(output, self._columns):
            for file in files:
                first, count = file.written
                rows = slice(max(first - done, 0), max(first + count - done, 0))
                if len(page[0][rows]):
                    self.append(file, [values[rows] for values in page])
            done += len(page[0])
        for file in files:
            file.written = []

    def _digest(self, output: str) -> str:
        if not os.path.isfile(output):
            return ""
        return ",".join([bytes_digest(output, os.path.getsize(output)), *self._columns])

    def _spools(
        self, file: LearnedFile, columns: Sequence[str] = ()
    ) -> Iterator[tuple[Path, np.dtype]]:
        files = self._progress.files
        self._numbers |= {id(files[at]): at for at in range(len(self._numbers), len(files))}
        for column in columns or self._columns:
            kind, dtype = _KINDS[column]
            yield Path(f"{self._model}.{self._numbers[id(file)]}.{kind}"), dtype


def _pages(output: str, columns: Sequence[str]) -> Iterator[list[np.ndarray]]:
    """Some columns of an output that this command wrote."""
    from pyarrow import csv, from_numpy_dtype, parquet  # slow to import

    kind = suffix(output)
    if kind == ".npy":
        array = np.load(output, mmap_mode="r")
        for start in range(0, len(array), _PAGE_ROWS):
            page = array[start : start + _PAGE_ROWS]
            yield [page[name] for name in columns] if page.dtype.names else [page]
        return
    if kind == ".parquet":
        batches = parquet.ParquetFile(output).iter_batches(_PAGE_ROWS, columns=columns)
    else:
        types = {name: from_numpy_dtype(_KINDS[name][1]) for name in columns}
        batches = csv.open_csv(
            output,
            csv.ReadOptions(block_size=2**25),  # must hold the longest row
            csv.ParseOptions(delimiter="\t" if kind == ".tsv" else ",", newlines_in_values=True),
            csv.ConvertOptions(include_columns=columns, column_types=types),
        )
    for batch in batches:
        yield [batch[name].to_numpy(zero_copy_only=False) for name in columns]
