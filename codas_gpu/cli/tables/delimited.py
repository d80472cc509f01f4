"""CSV, TSV and their kin."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.cells import matrix
from codas_gpu.cli.tables.layout import Layout, find_layout
from codas_gpu.cli.tables.lines import LONGEST_LINE, Lines, Piece
from codas_gpu.cli.tables.source import Block, InputError, Options, Source, unnamed_schema
from codas_gpu.cli.tables.spelling import COMMENT, ONE_MARK
from codas_gpu.cli.tables.splitting import after_last_row, parse, parse_as_text, tidied
from codas_gpu.model.columns import JUDGED_ROWS

# The table is looked for in this many lines, comments aside, or in fewer long ones.
_MOST_LINES, _FEWEST_LINES, _ENOUGH_BYTES = 1012, 12, 2**17
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Delimited(Source):
    is_text = True

    def __init__(self, lines: Lines, options: Options) -> None:
        super().__init__(lines.name)
        self.is_pipe, self._lines, self._decimal = lines.is_pipe, lines, options.decimal
        layout, self._offset = self._find_table(options)
        self._delimiter, self._width = layout.delimiter, layout.width
        self._first_row = lines.skipped + layout.rows_above + 1
        self.named = layout.names is not None
        self.schema = unnamed_schema(layout.width, pa.string())
        if layout.names:
            self.schema = pa.schema([(name, pa.string()) for name in layout.names])
        if (titles := layout.rows_above - self.named) > 0:
            self.notes.append(f"{self.name}: {titles} line(s) above the table passed over")
        self.remedy = " If the header or the data begins further down, give --skip-rows."
        if not self.named:
            self.remedy += " If this row has the columns' names, give --header."

    def head(self) -> pa.Table:
        for piece in self._whole_rows(lambda: self._first_row, peek=True):
            table = self._as_text(piece.data, self._first_row)[0]
            if not (blank := _blank(table, np.ones(len(table), bool))).all():
                return table.filter(~blank).slice(0, JUDGED_ROWS)
        return self.schema.empty_table()

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        first, scalars = self._first_row, [at for at, width in features.items() if not width]
        types = [pa.string()] * self._width
        for at in scalars:
            types[at] = pa.float64()
        totals = _Totals()
        for piece in self._whole_rows(lambda: first, peek=False):  # noqa: B023
            table, faults = None, dict[int, str]()
            # Semicolons come from countries that write a thousand as 1.000, so no mark is assumed.
            if self._decimal or self._delimiter != ";":
                with suppress(pa.ArrowInvalid):  # on all cores, if nothing is wrong in the piece
                    table = parse(piece.data, self._delimiter, types, self._decimal or ".")
            if table is None:
                table, faults = self._as_text(piece.data, first)
                self._decimal = self._decimal or self._find_decimal(table, scalars, first)
            rows = matrix(table.column, features, self._decimal or ".")
            numbers = np.arange(first, first + len(table))
            first += len(table)
            if (blank := _blank(table, np.isnan(rows[:, 0]))).any():
                positions = np.cumsum(~blank) - 1
                faults = {int(positions[at]): why for at, why in faults.items() if not blank[at]}
                table, rows, numbers = table.filter(~blank), rows[~blank], numbers[~blank]
            if len(rows) and not self.is_pipe and totals.are_in_last_row(rows):
                faults.setdefault(len(rows) - 1, "the row is the sum of those above it")
            yield Block(rows, table.column, numbers, faults, piece.share, piece.unterminated)

    def _find_table(self, options: Options) -> tuple[Layout, int]:
        """The layout, and the number of bytes above the first row of data."""
        lines, count, size = list[bytes](), 0, 0
        for piece in chain(self._lines.pieces(peek=True), [None]):
            final = piece is None
            for line in piece.data.splitlines(keepends=True) if piece else ():
                lines.append(line)
                if line.strip() and not line.startswith(b"#"):
                    count, size = count + 1, size + len(line)
                if final := count >= (_FEWEST_LINES if size > _ENOUGH_BYTES else _MOST_LINES):
                    break
            if final or self.is_pipe:
                self._lines.check_text(b"".join(lines), self._lines.skipped + 1)
                if found := find_layout(self.name, list(map(bytes.decode, lines)), options, final):
                    return found, sum(map(len, lines[: found.lines_above]))
        raise AssertionError("the final lines give a layout or an error")

    def _whole_rows(self, next_row: Callable[[], int], peek: bool) -> Iterator[Piece]:
        """The pieces below the header, cut between rows even where a quoted cell spans lines."""
        rest, skip = b"", self._offset
        for piece in self._lines.pieces(peek):
            data = rest + tidied(piece.data[skip:], self._delimiter)
            end, skip = after_last_row(data, self._delimiter), max(skip - len(piece.data), 0)
            if end:
                yield piece._replace(data=data[:end])
            if len(rest := data[end:]) > LONGEST_LINE:
                break
        if rest:
            raise InputError(
                f"{self.name}, row {next_row()}: a cell begins with a quote that is never closed."
            )

    def _as_text(self, data: bytes, first: int) -> tuple[pa.Table, dict[int, str]]:
        """Every row, cut or padded to the table's width, and the faults of those that were."""
        self._lines.check_text(data, first)
        table, misshapen = parse_as_text(data, self._delimiter, self._width)
        faults, mended, width = {}, [], self._width
        for at, cells in misshapen.items():
            if COMMENT.match(self._delimiter.join(cells)):
                cells = []
            elif len(cells) < width:
                missing = self.schema[len(cells)].name or str(len(cells) + 1)
                has = f"{len(cells)} of {width} cells, and none for {missing!r}"
                faults[at] = f"the row is short: it has {has}"
            elif "".join(cells[width:]).strip():
                has = f"{len(cells)} cells, and the table has {width} columns"
                faults[at] = f"the row is too long: it has {has}"
            mended.append((cells + [""] * width)[:width])
        if mended:
            is_mended = np.zeros(len(table) + len(mended), bool)
            is_mended[list(misshapen)] = True
            both = [table, pa.table(list(zip(*mended, strict=True)), schema=table.schema)]
            table = pa.concat_tables(both).take(np.argsort(np.argsort(is_mended, kind="stable")))
        return table, faults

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


class _Totals:
    """A spreadsheet's last row may add up the others. It would be learned as a far outlier."""

    def __init__(self) -> None:
        self._sums, self._largest = np.zeros(1), 0.0

    def are_in_last_row(self, rows: np.ndarray) -> bool:
        """Whether the last of these next rows is the sum of all before it, and far beyond them."""
        with np.errstate(all="ignore"):  # the values are not checked yet
            above, last = self._sums + np.einsum("ij->j", rows[:-1]), rows[-1]
            largest = max(self._largest, np.abs(rows[:-1][:JUDGED_ROWS]).max(initial=0))
            self._sums, self._largest = above + last, max(largest, np.abs(last).max())
            return self._largest > 2 * largest and np.allclose(above, last, rtol=1e-4, atol=0)


def _blank(table: pa.Table, suspects: np.ndarray) -> np.ndarray:
    """Which of the `suspects` among the rows have nothing but spaces in their cells."""
    for cells in table.itercolumns():
        # A column that was parsed as numbers has no empty cell.
        if cells.type != pa.string() or not suspects.any():
            return np.zeros_like(suspects)
        lengths = pc.binary_length(pc.utf8_trim_whitespace(cells.filter(suspects)))
        suspects[suspects] = lengths.to_numpy() == 0
    return suspects
