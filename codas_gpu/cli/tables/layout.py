"""Finds the table in the first lines of a text file: its delimiter, its header and its start."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from codas_gpu.cli.tables.lines import LONGEST_LINE
from codas_gpu.cli.tables.source import InputError, Options
from codas_gpu.cli.tables.spelling import COMMENT, is_missing, is_number

MOST_LINES = 1000  # the table begins within these, comments aside
_DELIMITERS = "\t;|, "  # a tie goes to the earlier: "1,5;2,5" has two numbers either way
_UNIT = re.compile(r"[(\[].*[)\]]|.*[/°%µ].*|[kcmn]?(?:m|g|s|l|v|w|pa|hz)|deg|rad|ppm|units?", re.I)
_HALVES = re.compile(r"\d+(?:[eE][+-]?\d+)?(?:[\t;| ]+[+-]?[\d.]+)+")

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))


class Layout(NamedTuple):
    delimiter: str
    width: int
    names: list[str] | None
    lines_above: int  # the first row of data, counting the header
    rows_above: int  # fewer, if a quoted cell there spans lines
    numeric: set[int]  # the columns that have a number in every row so far
    titles: int  # those rows that are neither blank nor the header


class _Row(NamedTuple):
    line: int
    cells: list[str]  # none for a comment
    numbers: set[int]  # the positions of the cells that are numbers
    text: str  # of its first line

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, counted from 0, and its cells."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    with suppress(csv.Error):  # an unclosed quote, which is reported when the rows are read
        for cells in reader:
            yield line, cells
            line = reader.line_num


def find_layout(name: str, lines: list[str], options: Options, final: bool) -> Layout | None:
    """None if no row has a number, or if more lines may come and would settle a doubt."""
    delimiters = options.delimiter or [d for d in _DELIMITERS if d == "\t" or d in "".join(lines)]
    readings = [_Reading(lines, delimiter) for delimiter in delimiters]
    readings = [r for r in readings if r.data and (options.delimiter or not r.cuts_up_text())]
    if not readings:
        return None
    best = max(readings, key=lambda reading: reading.merit())
    premature = not final and best.is_premature(options.skip_invalid)
    return None if premature else best.layout(name, options)


class _Reading:
    """The lines as one delimiter cuts them."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.delimiter = delimiter
        self.rows = []
        for line, cells in split(("" if COMMENT.match(x) else x for x in lines), delimiter):
            cells = [cell.strip() for cell in cells]
            numbers = {at for at, cell in enumerate(cells) if is_number(cell)}
            self.rows.append(_Row(line, cells, numbers, lines[line]))
        # Of two widths that are equally common, the greater: a row is more often short than long.
        widths = Counter(len(row.cells) for row in self.rows if row.numbers)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.data = [row for row in self.rows if row.numbers and len(row.cells) == self.width]
        if not self.data:
            return
        counts = Counter(at for row in self.data for at in row.numbers)
        most = max(counts.values())
        self.numeric = {at for at in counts if 2 * counts[at] >= most}
        self.used = max(_used(row.cells) for row in self.data)
        clean = next((row for row in self.data if row.numbers >= self.numeric), self.data[0])
        self.first = self.rows.index(clean)
        self.header = self._find_header()

    def cuts_up_text(self) -> bool:
        """Spaces within dates and text cut out numbers too, and leave the real delimiter behind."""

        def has_other(row: _Row) -> bool:
            words = "".join(cell for at, cell in enumerate(row.cells) if at not in row.numbers)
            return bool(words) and ("\t" in row.text or re.search("[,;|]", words) is not None)

        return self.delimiter == " " and 2 * sum(map(has_other, self.data)) > len(self.data)

    def cuts_up_numbers(self) -> bool:
        """Decimal commas taken for delimiters leave the real one between two halves of numbers."""
        halves = (any(map(_HALVES.fullmatch, row.cells[1:-1])) for row in self.data)
        return self.delimiter == "," and all(halves)

    def merit(self) -> tuple[bool, bool, bool, int]:
        regular = 2 * len(self.data) >= sum(bool(row.filled) for row in self.rows[self.first :])
        fits = self.header is not None and 1 < len(self.rows[self.header].cells) == self.width
        return regular, fits, not self.cuts_up_numbers(), sum(len(row.numbers) for row in self.data)

    def is_premature(self, may_be_invalid: bool) -> bool:
        """Whether the only row with numbers could be invalid, a title, or a header of positions."""
        row, *more = self.data
        if not more and may_be_invalid and any(map(is_missing, row.cells)):
            return True
        if more or self.header is not None:
            return False
        return (self.delimiter == " " and len(row.numbers) < self.width) or _counts_up(row)

    def layout(self, name: str, options: Options) -> Layout:
        header = None if options.header is False else self.header
        start = self._start() if header is None else header + 1
        if header is None and options.header is not False:
            if options.header or self._is_header_of_numbers(name, start):
                header, start = start, start + 1
            elif not options.delimiter:
                self._refuse_lone_decimal_commas(name, start)
        names = None if header is None else self._names(self.rows[header].cells)
        above = self.rows[: start if header is None else header]
        titles = sum(bool(row.filled or COMMENT.match(row.text)) for row in above)
        if names is None and options.header is None and (names := self._commented_names(start)):
            titles -= 1
        line = self.rows[start].line if start < len(self.rows) else self.rows[-1].line + 1
        numeric = set.intersection(*(row.numbers for row in self.data))
        width = len(names or self.data[0].cells)
        return Layout(self.delimiter, width, names, line, start, numeric, titles)

    def _find_header(self) -> int | None:
        """The nearest row of names above the data, unless it is one of units below the names."""
        above = [at for at in range(self.first) if self.rows[at].filled][::-1]
        header = None
        for at in above:
            row = self.rows[at]
            if header is None:
                if self._could_be_names(row, adjacent=at == above[0]):
                    header = at
            elif at == header - 1 and self._outranks(row, self.rows[header]):
                header = at
            else:
                break
        return header

    def _could_be_names(self, row: _Row, adjacent: bool) -> bool:
        if row.numbers or all(map(is_missing, row.cells)):
            return False
        if _used(row.cells) == 1 and self.used > 1:
            return False  # a title, which a spreadsheet pads to the table's width
        if self.used <= len(row.cells) and _used(row.cells) <= self.width:
            return True
        # A header that does not fit its rows must not pass for a title.
        return adjacent and (self._lacks_row_names(row.cells) or not self._is_prose(row))

    def _outranks(self, upper: _Row, lower: _Row) -> bool:
        if upper.numbers or len(upper.cells) != len(lower.cells) or upper.filled < lower.filled:
            return False
        cells = [cell for at, cell in enumerate(lower.cells) if at in self.numeric]
        units = all(is_missing(cell) or _UNIT.fullmatch(cell) for cell in cells)
        return units or not self._is_prose(upper)

    def _is_prose(self, row: _Row) -> bool:
        spaced = self.delimiter + " "
        loose = spaced in row.text and spaced not in self.data[0].text
        return self.delimiter == " " or self.width == 1 or loose

    def _lacks_row_names(self, names: list[str]) -> bool:
        """R writes no name above the rows' names, which are 1, 2, 3 ... by default."""
        counting = all(row.cells[0] == str(at + 1) for at, row in enumerate(self.data[:5]))
        return len(names) == self.used - 1 and (counting or 0 not in self.numeric)

    def _names(self, cells: list[str]) -> list[str]:
        names = [cells[0].removeprefix("#") or cells[0], *cells[1:]]
        if self._lacks_row_names(names):
            names.insert(0, "")
        if self.used <= len(names) and _used(names) <= self.width:
            return (names + [""] * self.width)[: self.width]
        return names

    def _start(self) -> int:
        """Without a header: the first clean row, or the faulty rows of data just above it."""
        start = self.first
        for at in reversed(range(self.first)):
            row = self.rows[at]
            if row.filled:
                if not self._is_faulty_data(row):
                    break
                start = at
        return start

    def _is_faulty_data(self, row: _Row) -> bool:
        if is_missing(row.cells[0]) and len(row.cells) == self.width:
            return True
        title = self._is_prose(row) and 0 in self.numeric - row.numbers  # such as "Run 5"
        return bool(row.numbers & self.numeric) and not title

    def _commented_names(self, start: int) -> list[str] | None:
        """`numpy.savetxt` writes the header as a comment."""
        text = self.rows[start - 1].text if start else ""
        if text.startswith("#"):
            for _, cells in split([text.lstrip("# ")], self.delimiter):
                if len(cells) == self.width and not any(map(is_number, cells)):
                    return [cell.strip() for cell in cells]
        return None

    def _is_header_of_numbers(self, name: str, start: int) -> bool:
        """pandas names columns 0, 1, 2 ...; people name them by year or by wavelength."""
        row = self.rows[start]
        below = [other for other in self.data if other.line > row.line]
        values = [row.cells[at] for at in sorted(row.numbers)]
        if not below or len(row.cells) != self.width or not all(map(str.isdecimal, values)):
            return False
        cells = [other.cells[at].lstrip("-") for other in below for at in row.numbers]
        fractions = 10 * sum(map(str.isdecimal, cells)) < len(cells)
        if _counts_up(row) and (fractions or not row.cells[0] or len(values) >= 8):
            return True
        rising = len(values) > 1 and all(float(a) < float(b) for a, b in pairwise(values))
        years = rising and all(map(_is_year, values)) and not any(map(_is_year, cells[:2]))
        words = any(not is_missing(row.cells[at]) for at in self.numeric - row.numbers)
        if (rising and fractions and len(below) >= 3) or years or words:
            raise InputError(
                f"{name}, row {start + 1} can be read two ways, as the columns' names or as "
                f"data: {row.text.strip()[:60]!r}. Give --header or --no-header."
            )
        return False

    def _refuse_lone_decimal_commas(self, name: str, start: int) -> None:
        named = start and len(self.rows[start - 1].cells) == 1
        if named and all(re.fullmatch(r"-?\d+,\d+\s*", row.text) for row in self.data):
            raise InputError(
                f"{name}, row {start + 1}: {self.data[0].text.strip()!r} can be read two ways. "
                "Give --delimiter ';' if it is one number, or --delimiter , if it is two."
            )


def _used(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((at + 1 for at in reversed(range(len(cells))) if cells[at]), 0)


def _counts_up(row: _Row) -> bool:
    values = [row.cells[at] for at in sorted(row.numbers)]
    enough = len(values) >= 3 or not row.cells[0]
    return enough and values == [str(at) for at in range(len(values))]


def _is_year(cell: str) -> bool:
    return re.fullmatch(r"(19|20)\d\d", cell) is not None
