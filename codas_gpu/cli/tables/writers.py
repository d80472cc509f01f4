"""Tables out: CSV, TSV, Parquet and .npy, written chunk by chunk."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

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
    direct = kind in TEXT_SUFFIXES and not is_pipe(path) and mode
    with open(path, direct) if direct else output_file(path) as file:
        if kind in TEXT_SUFFIXES:
            existing = path if direct and file.tell() else None
            yield _text(file, schema.names, "\t" if kind == ".tsv" else ",", existing)
        else:
            with _npy(file, added) if kind == ".npy" else _parquet(file, schema) as write:
                yield write


def _text(file: IO[bytes], names: list[str], delimiter: str, existing: str | None) -> Write:
    """Writes the header, or checks that of the `existing` file which the rows will follow."""
    cells = _escaped(pa.chunked_array([names], pa.string())).to_pylist()
    header = (delimiter.join(cells) + "\n").encode()
    if existing is None:
        file.write(header)
        file.flush()
    else:
        with open(existing, "rb") as earlier:
            if earlier.read(len(header)) != header:
                raise InputError(f"{existing} has other columns, so rows cannot be added to it.")
            earlier.seek(-1, os.SEEK_END)
            if earlier.read() != b"\n":  # a run was killed in the middle of a line
                file.write(b"\n")

    def write(carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        *first, last = *carried, *(pa.chunked_array([values]) for values in added)
        last = last.combine_chunks().dictionary_encode(null_encoding="encode")  # few labels differ
        ends = pc.binary_join_element_wise(_escaped(pa.chunked_array([last.dictionary])), "", "\n")
        lines = ends.take(last.indices)
        if first:
            lines = pc.binary_join_element_wise(*map(_escaped, first), lines, delimiter)
        for chunk in lines.chunks:  # an array's strings lie end to end in its last buffer
            _, offsets, data = chunk.buffers()
            edges = np.frombuffer(offsets, np.int32)[chunk.offset :]
            file.write(data[edges[0] : edges[len(chunk)]])
        file.flush()

    return write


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


@contextmanager
def _parquet(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    from pyarrow.parquet import ParquetWriter  # slow to import

    waiting, size = list[pa.Table](), 0

    def write(carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        nonlocal waiting, size
        waiting.append(table := pa.Table.from_arrays([*carried, *added], schema=schema))
        size += max(table.nbytes, 2**10 * table.num_columns)  # a pipe's rows come singly
        if size >= _ROW_GROUP_BYTES:
            group, waiting, size = waiting, [], 0
            writer.write_table(pa.concat_tables(group).combine_chunks())

    with ParquetWriter(file, schema) as writer:
        try:
            yield write
        finally:
            if waiting:
                writer.write_table(pa.concat_tables(waiting).combine_chunks())


@contextmanager
def _npy(file: IO[bytes], added: np.dtype) -> Iterator[Write]:
    """One added field makes a plain array, and several make a structured one."""
    dtype, count = added[0] if len(added.descr) == 1 else added, 0
    header = np.lib.format.header_data_from_array_1_0(np.empty(0, dtype))

    def write(carried: Sequence[pa.ChunkedArray], added: Sequence[np.ndarray]) -> None:
        nonlocal count
        rows = added[0] if len(added) == 1 else np.rec.fromarrays(list(added), dtype)
        file.write(np.ascontiguousarray(rows, dtype).data)
        count += len(rows)

    np.lib.format.write_array_header_1_0(file, header)
    try:
        yield write
    finally:
        file.seek(0)  # NumPy leaves room in the header for the first axis to grow
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
