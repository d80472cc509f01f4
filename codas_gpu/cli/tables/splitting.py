"""Cuts delimited text into rows and cells, with Arrow."""

import codecs
import re
from collections.abc import Callable

import pyarrow as pa
from pyarrow import csv

from codas_gpu.cli.tables.lines import after_last_line

_END = "\uffff"  # not a character, so in no text
_WORD = re.compile(rb'(?:"[^"]*"|\S)+')


def parse(
    data: bytes,
    delimiter: str,
    types: list[pa.DataType],
    decimal: str = ".",
    on_misshapen: Callable[[csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Rows that have one cell for each of `types`. A blank line is a row, to keep the count."""
    names = list(map(str, range(len(types))))
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(
            column_names=names,
            use_threads=not on_misshapen,  # Arrow numbers misshapen rows only on one thread
            block_size=len(data) + 1 if on_misshapen else max(2**20, 2**11 * len(types)),
        ),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=on_misshapen,
        ),
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=[], decimal_point=decimal
        ),
    )


def parse_as_text(data: bytes, delimiter: str, width: int) -> tuple[pa.Table, dict[int, str]]:
    """The rows that have `width` cells, and the text of each other row, by its position."""
    others: dict[int, str] = {}

    def keep(row: csv.InvalidRow) -> str:
        others[row.number - 1] = row.text
        return "skip"

    data = data.removeprefix(codecs.BOM_UTF8) or b"\n"  # Arrow refuses to parse nothing
    table = parse(data, delimiter, [pa.string()] * width, on_misshapen=keep)
    return table, others


def split(text: str, delimiter: str) -> list[list[str]]:
    """Each row's cells, however many it has.

    Arrow wants rows of one width, so it gets each cell on a line, and a mark after each row.
    """
    lines = tidied(text.encode(), delimiter).splitlines()
    column = f"\n{_END}\n".encode().join(lines).replace(delimiter.encode(), b"\n") + b"\n"
    rows: list[list[str]] = [[]]
    for cell in parse_as_text(column, delimiter, 1)[0][0].to_pylist():
        if cell == _END:
            rows.append([])
        else:  # within quotes, delimiters and line ends are text
            rows[-1].append(cell.replace("\n", delimiter).replace(_END.center(3, delimiter), "\n"))
    return rows


def tidied(data: bytes, delimiter: str) -> bytes:
    """Where spaces are the delimiter, a run of spaces and tabs is one."""
    loose = (b"  ", b"\t", b"\n ", b"\r ", b" \n", b" \r")
    if delimiter != " " or not (data.strip(b" ") != data or any(map(data.__contains__, loose))):
        return data
    words = _WORD.findall if b'"' in data else bytes.split
    return b"".join(b" ".join(words(line)) + b"\n" for line in data.splitlines())


def after_last_row(data: bytes, delimiter: str) -> int:
    """Where the last row of whole lines ends that is not cut off within quotes."""
    if b'"' not in data:
        return len(data)
    # As in Arrow, a quote opens only at the start of a cell. One that spans lines must also close
    # at a cell's end: otherwise it is a stray one, about to swallow rows.
    edge = re.escape(delimiter.encode()) + rb"\r\n"
    closed = re.compile(
        rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"]++|"")*+"(?![^%b])|"(?:[^"\r\n]++|"")*+")*+' % (edge, edge)
    )
    end = len(data)
    while (match := closed.match(data, 0, end)) and match.end() < end:
        end = after_last_line(data, match.end())
    return end
