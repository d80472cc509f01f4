"""CSV, TSV and their kin."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.cells import matrix
from codas_gpu.cli.tables.layout import ADVICE, Layout, find_layout
from codas_gpu.cli.tables.lines import LONGEST_LINE, Lines, Piece
from codas_gpu.cli.tables.source import Block, InputError, Options, Source, unnamed_schema
from codas_gpu.cli.tables.spelling import COMMENT, ONE_MARK
from codas_gpu.cli.tables.splitting import after_last_row, parse, parse_as_text, split, tidied
from codas_gpu.model.columns import JUDGED_ROWS

# The table is looked for in this many lines, comments aside, or in fewer long ones.
_MOST_LINES, _FEWEST_LINES, _ENOUGH_BYTES = 1012, 3, 2**17
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Delimited(Source):
    is_text = True

    def __init__(self, lines: Lines, options: Options) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines, self._decimal = lines.is_pipe, lines, options.decimal
        layout, self._offset = self._find_table(options)
        self._delimiter, self._first_row = layout.delimiter, lines.skipped + layout.rows_above + 1
        self.named = layout.names is not None
        if layout.names:
            self.schema = pa.schema([(name, pa.string()) for name in layout.names])
        else:
            self.schema = unnamed_schema(layout.width, pa.string())
        self.remedy = "If the header is further down, give --skip-rows." if self.named else ADVICE
        if (titles := layout.rows_above - self.named) > 0:
            self.notes.append(f"{self.name}: {titles} line(s) above the table passed over")

    def head(self) -> pa.Table:
        tables = (table for table, *_ in self._tables([], peek=True) if len(table))
        table = next(tables, None) or self.schema.empty_table()
        return table.slice(0, JUDGED_ROWS) if len(table) > JUDGED_ROWS else table

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        scalars = [at for at, width in features.items() if not width]
        for table, numbers, faults, piece in self._tables(scalars, peek=False):
            rows = matrix(table.column, features, self._decimal or ".")
            yield Block(rows, table.column, numbers, faults, piece.share, piece.unterminated)

    def _find_table(self, options: Options) -> tuple[Layout, int]:
        """The layout, and the number of bytes above the first row of data."""
        lines, count, size, longest = list[bytes](), 0, 0, 0
        for piece in chain(self._lines.pieces(peek=True), [None]):
            final = piece is None
            for line in piece.data.splitlines(keepends=True) if piece else ():
                lines.append(line)
                if line.strip() and not line.startswith(b"#"):
                    count, size, longest = count + 1, size + len(line), max(longest, len(line))
                if final := count >= _MOST_LINES or size > _ENOUGH_BYTES + _FEWEST_LINES * longest:
                    break
            if final or self.is_pipe:
                self._lines.check_text(b"".join(lines), self._lines.skipped + 1)
                if found := find_layout(self.name, list(map(bytes.decode, lines)), options, final):
                    return found, sum(map(len, lines[: found.lines_above]))
        raise AssertionError("the final lines give a layout or an error")

    def _tables(
        self, scalars: list[int], peek: bool
    ) -> Iterator[tuple[pa.Table, np.ndarray, dict[int, str], Piece]]:
        """The rows of each piece that are not blank, with their numbers and their faults."""
        rest, skip, first = b"", self._offset, self._first_row
        for piece in self._lines.pieces(peek):
            data = rest + tidied(piece.data[skip:], self._delimiter)
            end, skip = after_last_row(data, self._delimiter), max(skip - len(piece.data), 0)
            if end:
                table, faults = self._parse(data[:end], scalars, first)
                numbers = np.arange(first, first := first + len(table))
                if (blank := _blank(table)).any():
                    table, numbers = table.filter(~blank), numbers[~blank]
                yield table, numbers, faults, piece
            if len(rest := data[end:]) > LONGEST_LINE:
                break
        if rest:
            raise InputError(
                f"{self.name}, row {first}: a cell begins with a quote that is never closed."
            )

    def _parse(
        self, data: bytes, scalars: list[int], first: int
    ) -> tuple[pa.Table, dict[int, str]]:
        """The `scalars` go straight to floats. Only a piece with a fault is read as text."""
        types = [pa.string()] * len(self.schema)
        for at in scalars:
            types[at] = pa.float64()
        # Semicolons come from countries that write a thousand as 1.000, so no mark is assumed.
        if self._decimal or self._delimiter != ";":
            with suppress(pa.ArrowInvalid):
                return parse(data, self._delimiter, types, self._decimal or "."), {}
        self._lines.check_text(data, first)
        table, misshapen = parse_as_text(data, self._delimiter, len(types))
        table, faults = self._mended(table, misshapen, first) if misshapen else (table, {})
        self._decimal = self._decimal or self._find_decimal(table, scalars, first)
        return table, faults

    def _mended(
        self, table: pa.Table, misshapen: dict[int, str], first: int
    ) -> tuple[pa.Table, dict[int, str]]:
        """The table with the misshapen rows in their places, cut or padded, and their faults."""
        text = "".join("\n" if COMMENT.match(row) else f"{row}\n" for row in misshapen.values())
        faults, mended, width = {}, [], len(self.schema)
        for at, cells in zip(misshapen, split(text, self._delimiter), strict=True):
            if len(cells) < width:
                missing = self.schema[len(cells)].name or str(len(cells) + 1)
                has = f"{len(cells)} of {width} cells, and none for {missing!r}"
                faults[first + at] = f"the row is short: it has {has}"
            elif "".join(cells[width:]).strip():
                has = f"{len(cells)} cells, and the table has {width} columns"
                faults[first + at] = f"the row is too long: it has {has}"
            mended.append((cells + [""] * width)[:width])
        both = pa.concat_tables([table, pa.table(list(zip(*mended, strict=True)), table.schema)])
        is_mended = np.isin(np.arange(len(both)), list(misshapen))
        return both.take(np.argsort(np.argsort(is_mended, kind="stable"))), faults

    def _find_decimal(self, table: pa.Table, features: list[int], first: int) -> str | None:
        """The decimal mark of the first cell that can be read only one way, if any has a mark."""
        doubt = None
        for at in features:
            marked = pc.indices_nonzero(pc.match_substring_regex(table[at], "[.,]"))
            for row in marked[:JUDGED_ROWS].to_pylist():
                if found := ONE_MARK.fullmatch(cell := table[at][row].as_py().strip()):
                    is_usual = found[1] == "." and self._delimiter != ";"
                    if is_usual or not _TWO_WAYS.fullmatch(cell):
                        return found[1]
                    doubt = doubt or (
                        f"{self.name}, row {first + row}, column {self.schema[at].name!r}: "
                        f"{cell!r} can be read two ways, as {cell.replace(',', '.')} or as "
                        f"{cell.replace(found[1], '')}. If the mark is a decimal one, give "
                        f"--decimal {'comma' if ',' in cell else 'point'}; otherwise remove it."
                    )
        if doubt:
            raise InputError(doubt)
        return None


def _blank(table: pa.Table) -> np.ndarray:
    """Which rows have nothing but spaces in their cells."""
    blank = np.ones(len(table), bool)
    for cells in table.itercolumns():
        # A column that was parsed as numbers has no empty cell.
        if cells.type != pa.string() or not blank.any():
            return np.zeros_like(blank)
        blank &= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
    return blank
