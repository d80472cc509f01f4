"""Tables out: CSV, TSV, Parquet and .npy, written chunk by chunk."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.cells import as_text, is_numeric
from codas_gpu.cli.tables.escaping import CONTROL, FORMULA, visible
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.cli.tables.source import InputError
from codas_gpu.model.columns import folded
from codas_gpu.runtime.atomic import replacing

TEXT_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".npy")
_NUMBER = r"^ *[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)? *$"
_QUOTED = r'[",;\t\r\n]'  # a spreadsheet may take any of these for the delimiter
_ROW_GROUP_BYTES = 2**24

Write = Callable[[Sequence[pa.ChunkedArray], Sequence[np.ndarray]], None]


class _Format(Protocol):
    def write(self, carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None: ...

    def close(self) -> None: ...


def suffix(path: str) -> str:
    """The format of an output. Standard output and other pipes get CSV."""
    found = ".csv" if is_pipe(path) else Path(path).suffix.lower()
    if found not in SUFFIXES:
        raise InputError(f"{path}: the name of an output must end in {', '.join(SUFFIXES)}.")
    return found


@contextmanager
def output_file(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, or else the pipe of that name."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with open(path, "wb") if is_pipe(path) else replacing(path) as file:
            yield file


@contextmanager
def open_table(
    path: str, carried: pa.Schema, added: np.dtype, mode: str | None = None
) -> Iterator[Write]:
    """A function that writes rows: the `carried` columns, and then the fields of `added`.

    With a `mode`, "wb" or "ab", text goes straight to `path`, to be read while it grows.
    """
    kind, names = suffix(path), added.names or ()
    taken = {*names, *carried.names}
    fields = []
    for field in carried:
        name = field.name
        while folded(field.name) in names and name in taken:
            name = f"input_{name}"
        taken.add(name)
        fields.append(field.with_name(name))
    schema = pa.schema([*fields, *((name, pa.from_numpy_dtype(added[name])) for name in names)])
    with ExitStack() as stack:
        direct = kind in TEXT_SUFFIXES and not is_pipe(path) and mode
        file: IO[bytes]
        if direct:
            file = stack.enter_context(open(path, direct))
        else:
            file = stack.enter_context(output_file(path))
        table: _Format
        if kind == ".npy":
            table = _Npy(file, added)
        elif kind == ".parquet":
            table = _Parquet(file, schema)
        else:
            table = _Text(file, schema.names, "\t" if kind == ".tsv" else ",")
            table.begin(path if direct and file.tell() else None)
        stack.callback(table.close)
        yield table.write


class _Text:
    def __init__(self, file: IO[bytes], names: list[str], delimiter: str) -> None:
        self._file, self._delimiter = file, delimiter
        cells = _escaped(pa.chunked_array([names], pa.string())).to_pylist()
        self._header = (delimiter.join(cells) + "\n").encode()

    def begin(self, existing: str | None) -> None:
        """Write the header, or check that of the `existing` file which the rows will follow."""
        if existing is None:
            self._file.write(self._header)
            self._file.flush()
            return
        with open(existing, "rb") as file:
            if file.read(len(self._header)) != self._header:
                raise InputError(f"{existing} has other columns, so rows cannot be added to it.")
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":  # a run was killed in the middle of a line
                self._file.write(b"\n")

    def write(self, carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        *first, last = *carried, *(pa.chunked_array([values]) for values in added)
        last = last.combine_chunks().dictionary_encode(null_encoding="encode")  # few labels differ
        ends = pc.binary_join_element_wise(_escaped(pa.chunked_array([last.dictionary])), "", "\n")
        lines = ends.take(last.indices)
        if first:
            lines = pc.binary_join_element_wise(*map(_escaped, first), lines, self._delimiter)
        for chunk in lines.chunks:  # an array's strings lie end to end in its last buffer
            _, offsets, data = chunk.buffers()
            edges = np.frombuffer(offsets, np.int32)[chunk.offset :]
            self._file.write(data[edges[0] : edges[len(chunk)]])
        self._file.flush()

    def close(self) -> None:
        pass


def _escaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as CSV has them, with nothing left that a spreadsheet or a terminal would run."""
    numeric, cells = is_numeric(cells.type), as_text(cells).fill_null("")
    if numeric or not _any(cells, f"{CONTROL}|{FORMULA}|{_QUOTED}"):
        return cells
    if _any(cells, CONTROL):
        cells = pa.chunked_array([[visible(cell) for cell in cells.to_pylist()]], pa.string())
    formula = pc.and_not(
        pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, _QUOTED), quoted, cells)


def _any(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


class _Parquet:
    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        from pyarrow.parquet import ParquetWriter  # slow to import

        self._writer, self._schema = ParquetWriter(file, schema), schema
        self._waiting: list[pa.Table] = []
        self._bytes = 0

    def write(self, carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        table = pa.Table.from_arrays([*carried, *added], schema=self._schema)
        self._waiting.append(table)
        self._bytes += max(table.nbytes, 2**10 * table.num_columns)  # a pipe's rows come singly
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if waiting:
            self._writer.write_table(pa.concat_tables(waiting).combine_chunks())

    def close(self) -> None:
        with self._writer:
            self._flush()


class _Npy:
    """One added field makes a plain array, and several make a structured one."""

    def __init__(self, file: IO[bytes], added: np.dtype) -> None:
        self._file, self._count = file, 0
        self._dtype = added[0] if len(added.descr) == 1 else added
        self._write_header()

    def write(self, carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        rows = added[0] if len(added) == 1 else np.rec.fromarrays(list(added), self._dtype)
        self._file.write(np.ascontiguousarray(rows, self._dtype).data)
        self._count += len(rows)

    def close(self) -> None:
        self._file.seek(0)
        self._write_header()  # NumPy leaves room in it for the first axis to grow

    def _write_header(self) -> None:
        descr = np.lib.format.dtype_to_descr(self._dtype)
        np.lib.format.write_array_header_1_0(
            self._file, {"descr": descr, "fortran_order": False, "shape": (self._count,)}
        )
