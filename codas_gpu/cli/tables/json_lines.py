"""JSON Lines: an object on each line.

Arrow takes all the lines that it is given or none, and each key must keep one type in them. A piece
is therefore read as *runs* of such lines, and a clean piece is one run. Arrow also refuses things
that Python writes and users have: half of an emoji, or a list such as ["ORG", 0, 5]. So the few
lines around a refusal are read one by one with Python's `json`, which names those that are faulty.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.json import ParseOptions, ReadOptions, read_json

from codas_gpu.cli.tables.cells import as_text, is_numeric, is_vectors, matrix
from codas_gpu.cli.tables.lines import Lines, Piece
from codas_gpu.cli.tables.source import Block, InputError, Source
from codas_gpu.cli.tables.spelling import COMMENT
from codas_gpu.model.columns import JUDGED_ROWS

_MOST_NOTES = 20
# Lines are halved down to this many: after a refusal, and if they have nested objects, to each of
# which Arrow gives the keys of all that are parsed with it.
_FEW_LINES = 256

Run = dict[str, pa.ChunkedArray]  # numbers and lists of them as they are, and the rest as text
Types = dict[str, pa.DataType]


class JsonLines(Source):
    is_text = True

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines = lines.is_pipe, lines
        runs, faults = self._first_runs()
        self._keys = list(dict.fromkeys(key for run in runs for key in run))
        if not self._keys:
            raise InputError(
                f"{self.name} is not JSON Lines, which has one whole object with named values on "
                f"each line: {next(iter(faults.values()), 'its objects are empty')}."
            )
        self.schema = pa.schema([(key, pa.string()) for key in self._keys])

    def head(self) -> pa.Table:
        runs, _ = self._first_runs()
        return pa.table([self._text(runs, at) for at in range(len(self._keys))], self.schema)

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        types, known = Types(), set(self._keys)
        for piece, rows in self._pieces(peek=False):
            faults: dict[int, str] = {}
            runs = list(self._runs(piece.data, rows, types, faults))
            for key in (key for run in runs for key in run if key not in known):
                note = f"{self.name}: the key {key!r} is not in the first rows, and was passed over"
                if len(self.notes) < _MOST_NOTES and note not in self.notes:
                    self.notes.append(note)
            values = np.concatenate([matrix(partial(self._cells, run), features) for run in runs])
            cells = partial(self._text, runs)
            yield Block(values, cells, rows[:, 0], faults, piece.share, piece.unterminated)

    def _first_runs(self) -> tuple[list[Run], dict[int, str]]:
        (piece, rows), faults = next(self._pieces(peek=True)), dict[int, str]()
        return list(self._runs(piece.data, rows[:JUDGED_ROWS], {}, faults)), faults

    def _cells(self, run: Run, at: int) -> pa.ChunkedArray:
        return run[self._keys[at]]

    def _text(self, runs: list[Run], at: int) -> pa.ChunkedArray:
        chunks = [chunk for run in runs for chunk in _as_json_text(self._cells(run, at)).chunks]
        return pa.chunked_array(chunks, pa.string())

    def _pieces(self, peek: bool) -> Iterator[tuple[Piece, np.ndarray]]:
        """Each piece, with the number, start and stop of its lines, but for blanks and comments."""
        first = self._lines.skipped + 1
        for piece in self._lines.pieces(peek):
            text, end = np.frombuffer(piece.data, np.uint8), "\n" if b"\n" in piece.data else "\r"
            edges = np.r_[0, np.flatnonzero(text[:-1] == ord(end)) + 1, len(text)]
            numbers = np.arange(first, first := first + len(edges) - 1)
            is_row = text[edges[:-1]] == ord("{")
            for at in np.flatnonzero(~is_row):
                line = piece.data[edges[at] : edges[at + 1]].decode("latin-1")
                is_row[at] = not (line.isspace() or COMMENT.match(line))
            if is_row.any():
                yield piece, np.column_stack([numbers, edges[:-1], edges[1:]]).compress(is_row, 0)

    def _runs(
        self, data: bytes, rows: np.ndarray, types: Types, faults: dict[int, str]
    ) -> Iterator[Run]:
        """Halves the rows until each part is a run, and notes the `faults`."""
        start, stop, run = rows[0, 1], rows[-1, 2], None
        if len(rows) <= _FEW_LINES or data.count(b"{", start, stop) <= len(rows):
            with suppress(ValueError):
                run = _read(data, rows, types)
        if run is None and len(rows) > _FEW_LINES:
            for half in np.array_split(rows, 2):
                yield from self._runs(data, half, {}, faults)
            return
        if run is None:
            self._lines.check_text(data[start:stop], rows[0, 0])
            run = _read_singly(data, rows, faults)
        yield defaultdict(lambda: pa.chunked_array([pa.nulls(len(rows), pa.string())]), run)


def _as_json_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """`as_text`, with NaN and Infinity spelled as in the file, whatever else is in their run."""
    text = as_text(cells)
    if pa.types.is_floating(cells.type) or is_vectors(cells.type):
        text = pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    return text


def _read_singly(data: bytes, rows: np.ndarray, faults: dict[int, str]) -> Run:
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for at, (number, start, stop) in enumerate(rows.tolist()):
        try:
            for key, value in json.loads(data[start:stop].decode()).items():
                columns[key][at] = value
        except (ValueError, AttributeError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else "it is another value"
            faults[number] = f"the line cannot be read as an object ({reason})"
    return {key: _column(values) for key, values in columns.items()}


def _column(values: list[Any]) -> pa.ChunkedArray:
    """Fractions and lists of them as they are, and anything else as text."""
    items = chain.from_iterable(values) if set(map(type, values)) == {list} else values
    if set(map(type, items)) == {float}:
        return pa.chunked_array([values])
    texts = (
        each if isinstance(each, str | None) else json.dumps(each, ensure_ascii=False)
        for each in values
    )
    cells = [text and text.encode(errors="backslashreplace") for text in texts]
    return pa.chunked_array([cells], pa.string())


def _read(data: bytes, rows: np.ndarray, types: Types) -> Run:
    """`types` keeps, for further calls, those that Arrow must be told; see `_exact_type`."""
    _, starts, stops = rows.T
    text = pa.py_buffer(data)[starts[0] : stops[-1]]
    # A line must fit into one of Arrow's blocks, and each block has a fixed cost for every key.
    size = max(2**20, 2 * (stops - starts).max(), 2**14 * data.count(b'":', starts[0], stops[0]))
    reading = ReadOptions(use_threads=text.size > size, block_size=min(size, text.size + 1))
    table = read_json(pa.BufferReader(text), reading, ParseOptions(pa.schema(types)))
    table.validate(full=True)
    if len(table) != len(rows):
        raise ValueError("it has several objects")
    run, changed = {}, {}
    for key, cells in zip(table.column_names, table.columns, strict=True):
        run[key] = cells if is_numeric(cells.type) or is_vectors(cells.type) else as_text(cells)
        if (type := _exact_type(cells)) != cells.type:
            changed[key] = types[key] = type
    return run | _read(data, rows, types) if changed else run


def _exact_type(cells: pa.ChunkedArray) -> pa.DataType:
    """Arrow rounds whole numbers beyond 63 bits, such as hashes, and takes some texts for times."""
    if cells.type != pa.float64():
        return _without_times(cells.type)
    sizes = np.abs(cells.drop_null().to_numpy())
    is_long = 2**63 <= sizes.max(initial=0) < 1e38 and not (sizes % 1).any()
    return pa.decimal128(38) if is_long else cells.type


def _without_times(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(_without_times(field.type)) for field in type])
    if pa.types.is_list(type):
        return pa.list_(_without_times(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type
