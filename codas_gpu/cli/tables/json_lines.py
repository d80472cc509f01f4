"""JSON Lines: an object on each line.

Arrow wants one type for each key and for each list, rounds long whole numbers, and takes some texts
for times. So every value is put in quotes before Arrow parses it. The cells are then text as it was
written, and are read as those of a CSV are.
"""

import re
from collections.abc import Iterator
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
_FAULT = "the line cannot be read as an object ({})"
_QUOTE, _BACKSLASH, _SPACE, _COLON, _COMMA, _NULL = b'"\\ :,n'
_OPENING, _CLOSING = tuple(b"{["), tuple(b"}]")
# An escaped backslash or a whole surrogate pair, or else the backslash of half a pair.
_HALF_PAIR = re.compile(rb"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F])|(?=u[dD][89a-fA-F]))")


class JsonLines(Source):
    is_text = True

    def __init__(self, lines: Lines) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines, self.schema = lines.is_pipe, lines, pa.schema([])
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
            for key in table.column_names[len(self.schema) :]:
                note = f"{self.name}: the key {key!r} is not in the first rows, and was passed over"
                if len(self.notes) < _MOST_NOTES and note not in self.notes:
                    self.notes.append(note)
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
        some, options = lines[start:stop], ParseOptions(self.schema)
        out = np.empty(2 * (some[-1, 2] - some[0, 1]) + 3 * len(some), np.uint8)
        is_whole = np.empty(len(some), bool)
        quoted = out[: _quote_values(text, some, out, is_whole)].data
        for number in some[~is_whole, 0].tolist():
            faults[number] = _FAULT.format("it is cut short, or is not just one object")
        data = _HALF_PAIR.sub(lambda found: found[0] if found[1] else rb"\\", quoted)
        try:
            return read_json(pa.BufferReader(data), ReadOptions(False, len(data) + 1), options)
        except pa.ArrowInvalid:
            if len(some) == 1:
                faults[some[0, 0]] = _FAULT.format("it is not valid JSON, or has a key twice")
                return read_json(pa.BufferReader(b"{}"), parse_options=options)
        # Arrow takes all the lines or none, so the fault is found by halving them.
        halves = pairwise([start, (start + stop) // 2, stop])
        return _joined([self._parse(text, lines, faults, *half) for half in halves])


def _joined(parts: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(parts, promote_options="default")


@kernel
def _quote_values(text: np.ndarray, lines: np.ndarray, out: np.ndarray, whole: np.ndarray) -> int:
    """Copy lines, with quotes around each value that is no string or null, and return the size.

    A line whose brackets do not make just one object is not `whole`, and is written as {}.
    """
    size = uint64(0)
    for row in range(len(lines)):
        line_start, depth, objects, is_stray = size, 0, 0, False
        in_string = is_escaped = is_quoting = follows_colon = False
        for byte in text[lines[row, 1] : lines[row, 2]]:
            if in_string:
                in_string = is_escaped or byte != _QUOTE
                is_escaped = not is_escaped and byte == _BACKSLASH
            elif not (is_quoting and _COMMA < byte < _COLON):  # most bytes are those of numbers
                ends_value = depth == 1 and (byte <= _SPACE or byte == _COMMA or byte in _CLOSING)
                begins_value = follows_colon and not ends_value and byte not in (_QUOTE, _NULL)
                if begins_value or (is_quoting and ends_value):
                    out[size], size, is_quoting = _QUOTE, size + uint64(1), begins_value
                if byte > _SPACE:
                    objects += depth <= 0
                    is_stray |= depth <= 0 and byte != _OPENING[0]
                    depth += (byte in _OPENING) - (byte in _CLOSING)
                    follows_colon = depth == 1 and byte == _COLON and not is_quoting
                in_string, byte = byte == _QUOTE, max(byte, _SPACE)
            if is_quoting and byte in (_QUOTE, _BACKSLASH):
                out[size], size = _BACKSLASH, size + uint64(1)
            out[size], size = byte, size + uint64(1)
        whole[row] = depth == 0 and objects == 1 and not is_stray
        if not whole[row]:
            out[line_start], out[line_start + uint64(1)] = _OPENING[0], _CLOSING[0]
            size = line_start + uint64(2)
        out[size], size = ord("\n"), size + uint64(1)
    return size
