"""CSV, TSV and their kin."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from codas_gpu.cli.tables.cells import matrix
from codas_gpu.cli.tables.layout import MOST_LINES, Layout, find_layout, split
from codas_gpu.cli.tables.lines import HEAD_BYTES, LONGEST_LINE, Lines, Piece, after_last_line
from codas_gpu.cli.tables.source import Block, Column, InputError, Kind, Options, positions
from codas_gpu.cli.tables.spelling import COMMENT, Evidence, decimal_mark
from codas_gpu.model.input import MOST_FEATURES

_TOTAL = re.compile(r"\s*(?:(?:grand |sub)?totals?|sum|average|mean):?\s*", re.I)
_WORD = re.compile(rb'(?:"[^"]*"|\S)+')


class Delimited:
    typed = False

    def __init__(self, lines: Lines, options: Options) -> None:
        self.name, self.is_pipe = lines.name, lines.is_pipe
        self._lines, self._decimal = lines, options.decimal
        self._layout, self._offset, head = self._find_table(options)
        delimiter, width, names, _, rows_above, numeric, titles = self._layout
        self.named = names is not None
        self.notes = [f"{self.name}: {titles} line(s) above the table passed over"] * bool(titles)
        self._keys = positions(width)
        # As in Arrow, a quote opens only at the start of a cell. One that spans lines must also
        # close at a cell's end: otherwise it is a stray one, about to swallow rows.
        edge = re.escape(delimiter.encode()) + rb"\r\n"
        self._closed = re.compile(
            rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"]++|"")*+"(?![^%b])|"(?:[^"\r\n]++|"")*+")*+'
            % (edge, edge)
        )
        self.columns = [Column(name, Kind.NUMBERS, pa.string()) for name in names or self._keys]
        if doubtful := set(range(width)) - numeric:
            head = self._tidied(head[self._offset :])
            table, _ = self._parse_as_text(head[: self._whole_rows(head)], rows_above + 1)
            for at in doubtful:
                kind = Evidence().add(cell.as_py() for cell in table[at].unique()).kind
                self.columns[at] = self.columns[at]._replace(kind=kind)

    def blocks(self, features: list[int], others: list[int]) -> Iterator[Block]:
        first, rest, skip = self._layout.rows_above + 1, b"", self._offset
        for piece in self._lines:
            data = rest + self._tidied(piece.data[skip:])
            end, skip = self._whole_rows(data), max(skip - len(piece.data), 0)
            rest = data[end:]
            if end:
                block, count = self._block(piece._replace(data=data[:end]), features, first)
                first += count
                yield block
            if len(rest) > LONGEST_LINE:
                break
        if rest:
            raise InputError(
                f'{self.name}, row {first}: a cell begins with a quote (") that is never closed.'
            )

    def _find_table(self, options: Options) -> tuple[Layout, int, bytes]:
        """The layout, the offset of the first row of data, and the file's first bytes."""
        head, blocks, final = b"", self._lines.peek(), False
        while not final:
            block = next(blocks, None)
            head += block or b""
            lines, enough = _first_lines(head)
            final = enough or block is None
            if not (final or self.is_pipe):
                continue
            self._lines.text(b"".join(lines), 1)
            self._refuse_too_wide(lines)
            layout = find_layout(self.name, [line.decode() for line in lines], options, final)
            if layout:
                return layout, sum(map(len, lines[: layout.lines_above])), head
        if sum(bool(line.strip(b" \t\r\n,;")) for line in lines) < 2:
            raise InputError(f"{self.name} has no rows of data.")
        raise InputError(
            f"{self.name} has no numeric column in its first {len(lines):,} lines. If its cells "
            "are not separated by commas, semicolons, tabs, bars or spaces, give --delimiter."
        )

    def _refuse_too_wide(self, lines: list[bytes]) -> None:
        for row, line in enumerate(lines, 1):
            if max(map(line.count, b",;\t|")) > 2 * MOST_FEATURES or (
                line.count(b" ") > 2 * MOST_FEATURES and not re.search(rb"[,;\t|]|  ", line)
            ):
                raise InputError(
                    f"{self.name}, row {row} has far more cells than the limit of "
                    f"{MOST_FEATURES:,} features."
                )

    def _tidied(self, data: bytes) -> bytes:
        """Where spaces are the delimiter, a run of them is one."""
        if self._layout.delimiter != " ":
            return data
        loose = (b"  ", b"\t", b"\n ", b"\r ", b" \n", b" \r")
        if not (data.startswith(b" ") or data.endswith(b" ") or any(map(data.__contains__, loose))):
            return data
        words = _WORD.findall if b'"' in data else bytes.split
        return b"".join(b" ".join(words(line)) + b"\n" for line in data.splitlines())

    def _whole_rows(self, data: bytes) -> int:
        """Where the last row ends that is not cut off within quotes."""
        end = len(data)
        if b'"' not in data or _quotes_pair_on_each_line(data):
            return end
        while (closed := self._closed.match(data, 0, end)) and closed.end() < end:
            end = after_last_line(data, closed.end())
        return end

    def _block(self, piece: Piece, features: list[int], first: int) -> tuple[Block, int]:
        """The piece's rows, and their count with the blank ones."""
        table = self._parse_as_numbers(piece.data, features)
        faults: dict[int, str] = {}
        if table is None:
            table, faults = self._parse_as_text(piece.data, first)
            self._decimal = self._decimal or self._find_decimal(table, features, first)
        count = len(table)
        rows = matrix([table[at] for at in features], [1] * len(features), self._decimal or ".")
        numbers = np.arange(first, first + count)
        if (blank := _blank(table, rows)).any():
            table, rows, numbers = table.filter(~blank), rows[~blank], numbers[~blank]
        faults = {int(np.searchsorted(numbers, first + at)): why for at, why in faults.items()}
        if piece.last and _ends_in_totals(table):
            faults[len(table) - 1] = "this is a row of totals, not of data"
        return Block(rows, table.column, numbers, faults, piece.n_bytes, piece.share), count

    def _parse_as_numbers(self, data: bytes, features: list[int]) -> pa.Table | None:
        """The quick way, on all cores, for a block with nothing wrong in it."""
        if self._decimal or self._layout.delimiter != ";":
            with suppress(pa.ArrowInvalid):
                return self._parse(data, features)
        return None

    def _parse_as_text(self, data: bytes, first: int) -> tuple[pa.Table, dict[int, str]]:
        """Every row, cut or padded to the table's width, and the faults of those that were."""
        self._lines.text(data, first)
        delimiter, width = self._layout[:2]
        odd: dict[int, list[str]] = {}
        faults = {}

        def keep(row: csv.InvalidRow) -> str:
            text = "" if COMMENT.match(row.text) else row.text
            cells = next(split([text], delimiter), (0, []))[1]
            if "".join(cells[width:] if len(cells) >= width else cells).strip():
                faults[row.number - 1] = self._why_misshapen(len(cells))
            odd[row.number - 1] = (cells + [""] * width)[:width]
            return "skip"

        table = self._parse(data or b"\n", [], keep)
        if odd:
            mended = pa.table(list(zip(*odd.values(), strict=True)), schema=table.schema)
            is_odd = np.zeros(len(table) + len(odd), bool)
            is_odd[list(odd)] = True
            order = np.argsort(np.argsort(is_odd, kind="stable"))
            table = pa.concat_tables([table, mended]).take(order)
        return table, faults

    def _why_misshapen(self, count: int) -> str:
        width = self._layout.width
        if count < width:
            missing = (self._layout.names or self._keys)[count] or str(count + 1)
            return f"the row is short: it has {count} of {width} cells, and none for {missing!r}"
        return f"the row is too long: it has {count} cells, and the table has {width} columns"

    def _parse(
        self, data: bytes, numeric: list[int], on_odd: Callable[[csv.InvalidRow], str] | None = None
    ) -> pa.Table:
        types = dict.fromkeys(self._keys, pa.string())
        types.update({self._keys[at]: pa.float64() for at in numeric})
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                column_names=self._keys,
                use_threads=on_odd is None,  # Arrow numbers odd rows only on one thread
                block_size=len(data) + 1 if on_odd else max(2**20, 2**11 * len(types)),
            ),
            csv.ParseOptions(
                delimiter=self._layout.delimiter,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,  # they count in the rows' numbers
                invalid_row_handler=on_odd,
            ),
            csv.ConvertOptions(
                column_types=types, null_values=[], decimal_point=self._decimal or "."
            ),
        )

    def _find_decimal(self, table: pa.Table, features: list[int], first: int) -> str | None:
        def marked() -> Iterator[tuple[str, str]]:
            for at in features:
                found = pc.indices_nonzero(pc.match_substring_regex(table[at], "[.,]"))
                for row in found[:MOST_LINES].to_pylist():
                    place = f"{self.name}, row {first + row}, column {self.columns[at].name!r}"
                    yield place, table[at][row].as_py()

        # Semicolons come from countries that write a thousand as 1.000.
        return decimal_mark(marked(), doubtful=",." if self._layout.delimiter == ";" else ",")


def _first_lines(head: bytes) -> tuple[list[bytes], bool]:
    """The lines in which to look for the table, and whether more would be of no use."""
    lines, count, size = [], 0, 0
    for line in islice(head.splitlines(keepends=True), 100 * MOST_LINES):
        lines.append(line)
        if line.strip() and not line.startswith(b"#"):
            count, size = count + 1, size + len(line)
        if count == MOST_LINES or (count >= 12 and size > HEAD_BYTES // 16):
            return lines, True
    return lines, len(head) > 2 * LONGEST_LINE


def _quotes_pair_on_each_line(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    ends = np.flatnonzero(codes == ord("\n" if b"\n" in data else "\r"))
    return len(quotes) % 2 == 0 and not (np.searchsorted(quotes, ends) & 1).any()


def _blank(table: pa.Table, rows: np.ndarray) -> np.ndarray:
    blank = np.isnan(rows[:, 0])
    for cells in table.itercolumns() if blank.any() else ():
        if cells.type != pa.string():  # it was parsed as numbers, so none of its cells is empty
            return np.zeros_like(blank)
        lengths = pc.binary_length(pc.utf8_trim_whitespace(cells.filter(blank)))
        blank[blank] = lengths.to_numpy() == 0
        if not blank.any():
            break
    return blank


def _ends_in_totals(table: pa.Table) -> bool:
    texts = (cells for cells in table.itercolumns() if cells.type == pa.string())
    return len(table) > 2 and any(
        _TOTAL.fullmatch(cells[-1].as_py()) and pc.index(cells, cells[-1]).as_py() == len(cells) - 1
        for cells in texts
    )
