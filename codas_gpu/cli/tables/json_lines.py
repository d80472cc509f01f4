"""JSON Lines: an object on each line, or a bare list of numbers."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from codas_gpu.cli.tables.cells import as_text, matrix, value_text
from codas_gpu.cli.tables.lines import Lines
from codas_gpu.cli.tables.source import Block, Column, InputError, Kind
from codas_gpu.cli.tables.spelling import COMMENT, Evidence

_HEAD_ROWS = 2000
_MOST_NOTES = 20
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_LISTS = pa.list_(pa.float64())

Record = dict[str, Any]


class JsonLines:
    named, typed = True, False

    def __init__(self, lines: Lines) -> None:
        self.name, self.is_pipe = lines.name, lines.is_pipe
        self.notes: list[str] = []
        self._lines = lines
        heads = (self._records(block.splitlines()[:_HEAD_ROWS], 1) for block in lines.peek())
        records, _, faults = next((head for head in heads if head[0]), ([], None, {}))
        keys = dict.fromkeys(key for record in records for key in record)
        if not keys:
            raise InputError(
                f"{self.name} is not JSON Lines, which has one whole object with named values on "
                f"each line: {faults.get(0, 'its objects are empty')}."
            )
        values = {key: [r[key] for r in records if r.get(key) is not None] for key in keys}
        self._keys = list(keys)
        self.columns = [_column(key, values[key]) for key in keys]
        self._types = [_arrow_type(values[key]) for key in keys]

    def blocks(self, features: list[int], others: list[int]) -> Iterator[Block]:
        first, widths = 1, [self.columns[at].width for at in features]
        for piece in self._lines:
            count = piece.data.count(b"\n") + (not piece.data.endswith((b"\n", b"\r")))
            numbers, faults = np.arange(first, first + count), dict[int, str]()
            columns = self._parse_with_arrow(piece.data, features, count)
            if columns is None:
                lines = piece.data.splitlines()
                records, numbers, faults = self._records(lines, first)
                columns, count = self._columns(records, features), len(lines)
            first += count
            rows = matrix([columns[at] for at in features], widths, ".")
            for at in others:
                columns[at] = as_text(columns[at])
            yield Block(rows, columns.__getitem__, numbers, faults, piece.n_bytes, piece.share)

    def _parse_with_arrow(
        self, data: bytes, features: list[int], count: int
    ) -> list[pa.ChunkedArray] | None:
        """The quick way, for `count` lines that are each like the first ones."""
        types = list(self._types)
        for at in features:
            types[at] = pa.float64() if types[at] == pa.int64() else types[at]
        if any(type is None for type in types):
            return None
        with suppress(pa.ArrowInvalid, UnicodeError):
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                parse_options=pyarrow.json.ParseOptions(
                    pa.schema(zip(self._keys, types, strict=True)),
                    unexpected_field_behavior="error",
                ),
            )
            table.validate(full=True)
            if len(table) == count:
                return table.columns
        return None

    def _records(
        self, lines: list[bytes], first: int
    ) -> tuple[list[Record], np.ndarray, dict[int, str]]:
        """The objects of the lines that have any, the lines' numbers, and their faults."""
        records: list[Record] = []
        numbers, faults = [], {}
        for number, line in enumerate(lines, first):
            text = self._lines.text(line, number).strip()
            if text and not COMMENT.match(text):
                try:
                    record = json.loads(text)
                    if _is_list_of_numbers(record):
                        record = {"list": record}
                    if not isinstance(record, dict):
                        raise ValueError("it is another kind of value")
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    record, faults[len(records)] = {}, f"the line is not a JSON object ({reason})"
                records.append(record)
                numbers.append(number)
        return records, np.array(numbers, np.int64), faults

    def _columns(self, records: list[Record], features: list[int]) -> list[pa.ChunkedArray]:
        for key in sorted({key for record in records for key in record}.difference(self._keys)):
            note = f"{self.name}: the key {key!r} is not in the first rows, and was passed over"
            if note not in self.notes and len(self.notes) < _MOST_NOTES:
                self.notes.append(note)
        columns = []
        for at, key in enumerate(self._keys):
            values = [record.get(key) for record in records]
            if at in features and self.columns[at].kind is Kind.LISTS:
                columns.append(_lists(values))
            else:
                columns.append(pa.chunked_array([list(map(value_text, values))], pa.string()))
        return columns


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and any(type(item) in (int, float) for item in value[:8])


def _column(key: str, values: list[Any]) -> Column:
    name = value_text(key) or ""
    lengths = [len(value) for value in values if _is_list_of_numbers(value)]
    if lengths and 2 * len(lengths) >= len(values):
        return Column(name, Kind.LISTS, pa.string(), int(np.bincount(lengths).argmax()))
    return Column(name, Evidence().add(map(value_text, values)).kind, pa.string())


def _arrow_type(values: list[Any]) -> pa.DataType | None:
    """The type in which Arrow can read values like these, if it can."""
    if values and _is_list_of_numbers(values[0]):
        return _LISTS
    types = {type(value) for value in values} or {str}
    return _SCALARS.get(float if float in types else type(values[0]) if values else str)


def _lists(values: list[Any]) -> pa.ChunkedArray:
    lists = [value if isinstance(value, list) else None for value in values]
    if all(type(item) is float for value in lists for item in value or ()):
        return pa.chunked_array([lists], _LISTS)
    texts = [value and list(map(value_text, value)) for value in lists]
    return pa.chunked_array([texts], pa.list_(pa.string()))
