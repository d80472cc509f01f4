"""JSON Lines: an object on each line."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from codas_gpu.cli.tables.cells import as_text, matrix
from codas_gpu.cli.tables.lines import Lines
from codas_gpu.cli.tables.source import Block, InputError, Source
from codas_gpu.cli.tables.spelling import COMMENT
from codas_gpu.model.columns import JUDGED_ROWS

_MOST_NOTES = 20
# Arrow gives an object the keys of all that are parsed with it, so nested ones go a few at a time.
_MOST_NESTED_LINES = 256
# Arrow wants one type for each key, and knows neither NaN nor whole numbers beyond 64 bits. For
# such lines each bare value is put in quotes, behind a mark by which it is later made bare again.
_STRING_OR_BARE = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?\d[\d.eE+-]*|true|false|NaN|-?Infinity)')
_MARKED = r'^\x00|"\\u0000([^"]*)"'
# Half of a surrogate pair, as in a text that was cut within an emoji, is not UTF-8.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.I)
_NUMERIC_TYPE = re.compile(r"null|(list<item: )?(int64|double)>?")


class JsonLines(Source):
    is_text = True

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines, self._keys = lines.is_pipe, lines, pa.table({})
        table, _, faults = self._first_rows()
        if not table.num_columns:
            raise InputError(
                f"{self.name} is not JSON Lines, which has one whole object with named values on "
                f"each line: {faults.get(0, 'its objects are empty')}."
            )
        self._keys = pa.table({key: pa.nulls(0) for key in table.column_names})
        self.schema = pa.schema([(key, pa.string()) for key in table.column_names])

    def head(self) -> pa.Table:
        return pa.table(list(map(as_text, self._first_rows()[0].columns)), self.schema)

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        first = self._lines.skipped + 1
        for piece in self._lines.pieces():
            lines = piece.data.splitlines()
            table, numbers, faults = self._parse(lines, first)
            first += len(lines)
            for key in table.column_names[len(self.schema) :]:
                note = f"{self.name}: the key {key!r} is not in the first rows, and was passed over"
                if len(self.notes) < _MOST_NOTES and note not in self.notes:
                    self.notes.append(note)
            rows = matrix(table.column, features)
            yield Block(rows, table.column, numbers, faults, piece.share, piece.unterminated)

    def _first_rows(self) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
        heads = (piece.data.splitlines()[:JUDGED_ROWS] for piece in self._lines.pieces(peek=True))
        lines = next((lines for lines in heads if any(map(_has_content, lines))), [])
        return self._parse(lines, self._lines.skipped + 1)

    def _parse(self, lines: list[bytes], first: int) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
        """The lines that are neither blank nor comments, their numbers, and their faults."""
        kept = [at for at, line in enumerate(lines) if line[:1] == b"{" or _has_content(line)]
        rows, faults = [lines[at] for at in kept], dict[int, str]()
        is_nested = any(row.count(b"{") > 1 for row in rows[:JUDGED_ROWS])
        step = _MOST_NESTED_LINES if is_nested else len(rows) + 1
        runs = [(start, rows[start : start + step]) for start in range(0, len(rows), step)]
        with suppress(ValueError, pa.ArrowTypeError):
            tables = [_read(run) for _, run in runs]
            table = pa.concat_tables([self._keys, *tables], promote_options="permissive")
            return table, first + np.array(kept), faults
        self._lines.check_text(b"\n".join(lines), first)
        tables = [self._keys]
        for start, run in runs:
            tables += _bisected([_STRING_OR_BARE.sub(_quoted, row) for row in run], start, faults)
        return pa.concat_tables(tables, promote_options="default"), first + np.array(kept), faults


def _has_content(line: bytes) -> bool:
    return bool(line.strip()) and not COMMENT.match(line.decode("latin-1"))


def _quoted(token: re.Match[bytes]) -> bytes:
    return b'"\\u0000%b"' % token[1] if token[1] else _ESCAPE.sub(_spelled_out, token[0])


def _spelled_out(escape: re.Match[bytes]) -> bytes:
    return escape[1] or b"\\" + escape[0]


def _bisected(lines: list[bytes], start: int, faults: dict[int, str]) -> list[pa.Table]:
    """Halve the lines until each half can be read. A faulty line gives an empty row."""
    try:
        return [_read(lines)]
    except ValueError as error:
        if half := len(lines) // 2:
            earlier = _bisected(lines[:half], start, faults)
            return earlier + _bisected(lines[half:], start + half, faults)
        reason = str(error).removesuffix(" in row 0").rpartition(": ")[2]
        faults[start] = f"the line is not a JSON object ({reason})"
        return [_read([b"{}"])]


def _read(lines: list[bytes]) -> pa.Table:
    """A row for each line, with numbers and lists of them as they are, and the rest as text."""
    data = pa.py_buffer(b"\n".join(lines))
    # A line must fit into one of Arrow's blocks, and each block has a fixed cost for every key.
    size = min(data.size + 1, max(2**20, 2 * max(map(len, lines)), 2**14 * lines[0].count(b'":')))
    options = json.ReadOptions(use_threads=data.size > size, block_size=size)
    table = json.read_json(pa.BufferReader(data), options)
    if (types := _without_times(found := pa.struct(table.schema))) != found:
        as_written = json.ParseOptions(explicit_schema=pa.schema(types))
        table = json.read_json(pa.BufferReader(data), options, as_written)
    table.validate(full=True)
    if len(table) != len(lines):
        raise ValueError("it has several")
    columns = table.columns
    for at, cells in enumerate(columns):
        if not _NUMERIC_TYPE.fullmatch(str(cells.type)):
            columns[at] = pc.replace_substring_regex(as_text(cells), _MARKED, r"\1")
        elif cells.type == pa.float64() and not abs(cells.drop_null().to_numpy()).max() < 2**53:
            raise ValueError("a number may have changed its spelling")
    return pa.table(columns, table.column_names) if columns else table


def _without_times(type: pa.DataType) -> pa.DataType:
    """Arrow takes some texts for times, which would change their spelling."""
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(_without_times(field.type)) for field in type])
    if pa.types.is_list(type):
        return pa.list_(_without_times(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type
