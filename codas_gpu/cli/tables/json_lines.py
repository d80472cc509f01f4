"""JSON Lines: an object on each line.

Arrow wants one type for each key and for each list, rounds long whole numbers, and takes some texts
for times. So every value is put in quotes before Arrow parses it. The cells are then text as it was
written, and are read as those of a CSV are.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numba import uint64
from pyarrow.json import ParseOptions, ReadOptions, read_json

from codas_gpu.cli.tables.cells import matrix
from codas_gpu.cli.tables.lines import Lines, Piece
from codas_gpu.cli.tables.source import Block, InputError, Source
from codas_gpu.cli.tables.spelling import COMMENT
from codas_gpu.model.columns import JUDGED_ROWS
from codas_gpu.runtime.jit import kernel
from codas_gpu.runtime.threads import over_rows

_MOST_NOTES = 20
_BYTES_PER_THREAD = 2**19  # the least that is worth another thread
_FAULT = "the line cannot be read as an object: it is cut short, is not JSON, or has a key twice"
_QUOTE, _BACKSLASH, _SPACE, _COLON, _COMMA, _NULL, _VALUE = b'"\\ :,n\0'
_TOKENS = _COMMA, _QUOTE, _COLON, _VALUE  # repeat in an object, with { for the first comma
_OPENING, _CLOSING = tuple(b"{["), tuple(b"}]")
# An escaped backslash or a whole surrogate pair, or else the backslash of half a pair.
_HALF_PAIR = re.compile(rb"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F])|(?=u[dD][89a-fA-F]))")


class JsonLines(Source):
    is_text = True

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines, self.schema = lines.is_pipe, lines, pa.schema([])
        self._late_keys: dict[str, None] = {}  # found after the first rows
        first, _, faults, _ = next(self._tables(JUDGED_ROWS))
        if not first.num_columns:
            raise InputError(
                f"{self.name} is not JSON Lines, which has one whole object with named values on "
                f"each line: {next(iter(faults.values()), 'its objects are empty')}."
            )
        self.schema = pa.schema([(key, pa.string()) for key in first.column_names])

    def head(self) -> pa.Table:
        return next(self._tables(JUDGED_ROWS))[0]

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        for table, numbers, faults, piece in self._tables():
            self.notes = [
                f"{self.name}: the key {key!r} is not in the first rows, and was passed over"
                for key in list(self._late_keys)[:_MOST_NOTES]
            ]
            rows = matrix(table.column, features)
            yield Block(rows, table.column, numbers, faults, piece.share, piece.unterminated)

    def _tables(
        self, peek: int | None = None
    ) -> Iterator[tuple[pa.Table, np.ndarray, dict[int, str], Piece]]:
        """The rows of each piece, or `peek` of them, with their numbers and their faults."""
        first = self._lines.skipped + 1
        for piece in self._lines.pieces(bool(peek)):
            self._lines.check_text(piece.data, first)
            text, end = np.frombuffer(piece.data, np.uint8), "\n" if b"\n" in piece.data else "\r"
            edges = np.r_[0, np.flatnonzero(text[:-1] == ord(end)) + 1, len(text)]
            is_row = text[edges[:-1]] == ord("{")
            for at in np.flatnonzero(~is_row):
                line = piece.data[edges[at] : edges[at + 1]].decode()
                is_row[at] = not (line.isspace() or COMMENT.match(line))
            if len(rows := np.flatnonzero(is_row)[:peek]):
                lines, faults = np.c_[first + rows, edges[rows], edges[rows + 1]], dict[int, str]()
                least = 1 + len(is_row) * _BYTES_PER_THREAD // len(text)
                parts = over_rows(partial(self._parse, text, lines, faults), len(rows), least)
                yield _joined(parts), first + rows, faults, piece
            first += len(is_row)

    def _parse(
        self, text: np.ndarray, lines: np.ndarray, faults: dict[int, str], start: int, stop: int
    ) -> pa.Table:
        """Some of the `lines`, each a number, a start and a stop. A faulty one has empty cells."""
        some = lines[start:stop]
        out = np.empty(2 * (some[-1, 2] - some[0, 1]) + 3 * len(some), np.uint8)
        is_object = np.empty(len(some), bool)
        quoted = out[: _quote_values(text, some, out, is_object)].data
        faults.update(dict.fromkeys(some[~is_object, 0].tolist(), _FAULT))
        data = _HALF_PAIR.sub(lambda found: found[0] if found[1] else rb"\\", quoted)
        # Arrow would give each further key a cell in every row, so it must refuse or ignore them.
        others = "error" if len(self._late_keys) < _MOST_NOTES else "ignore"
        with suppress(pa.ArrowInvalid):
            return self._read(data, others if self.schema else "infer")
        if len(some) > 1:  # Arrow takes all the lines or none, so the cause is found by halving
            halves = pairwise([start, (start + stop) // 2, stop])
            return _joined([self._parse(text, lines, faults, *half) for half in halves])
        try:
            keys = self._read(data, "infer").column_names[len(self.schema) :]
        except pa.ArrowInvalid:
            faults[some[0, 0]] = _FAULT
            return self._read(b"{}", "ignore")
        self._late_keys |= dict.fromkeys(keys[:_MOST_NOTES])
        return self._read(data, "ignore")

    def _read(self, data: bytes, other_keys: str) -> pa.Table:
        late = [(key, pa.string()) for key in list(self._late_keys)]
        schema = pa.schema([*self.schema, *late]) if late else self.schema
        options = ParseOptions(schema, unexpected_field_behavior=other_keys)
        return read_json(pa.BufferReader(data), ReadOptions(False, len(data) + 1), options)


def _joined(parts: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(parts, promote_options="default")


@kernel
def _quote_values(text: np.ndarray, lines: np.ndarray, out: np.ndarray, good: np.ndarray) -> int:
    """Copy lines, with quotes around each value that is no string or null, and return the size.

    A line that is not one object of keys and values is not `good`, and is written as {}.
    """
    size, one = uint64(0), uint64(1)  # unsigned indexes spare Numba's test for negative ones
    for row in range(len(lines)):
        line_start, tokens, depth, is_valid = size, 0, 0, True
        in_string = is_escaped = in_value = is_quoting = is_closed = False
        for byte in text[lines[row, 1] : lines[row, 2]]:
            if in_string:
                is_valid &= byte >= _SPACE
                in_string = is_escaped or byte != _QUOTE
                is_escaped = not is_escaped and byte == _BACKSLASH
            elif not (in_value and _COMMA < byte < _COLON):  # most bytes are those of numbers
                if in_value and not depth and (byte <= _SPACE or byte in (_COMMA, _CLOSING[0])):
                    out[size], size = _QUOTE, size + uint64(is_quoting)
                    in_value = is_quoting = False
                if byte > _SPACE and not in_value:
                    due = _TOKENS[tokens % len(_TOKENS)] if tokens else _OPENING[0]
                    closes = byte == _CLOSING[0] and (due == _COMMA or tokens == 1)
                    is_value = due == _VALUE and byte not in (_COMMA, _COLON, _CLOSING[0])
                    is_valid &= (byte == due or closes or is_value) and not is_closed
                    is_closed, tokens, in_value = closes, tokens + 1, is_value and byte != _QUOTE
                    is_quoting = in_value and byte != _NULL
                    out[size], size = _QUOTE, size + uint64(is_quoting)
                depth += in_value * ((byte in _OPENING) - (byte in _CLOSING))
                in_string, byte = byte == _QUOTE, max(byte, _SPACE)
            if is_quoting and byte in (_QUOTE, _BACKSLASH):
                out[size], size = _BACKSLASH, size + one
            out[size], size = byte, size + one
        good[row] = is_valid and is_closed
        if not good[row]:
            out[line_start], out[line_start + one] = _OPENING[0], _CLOSING[0]
            size = line_start + one + one
        out[size], size = ord("\n"), size + one
    return size
