"""Finds the table in the first lines of delimited text, by the rule that docs/files.md states."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from codas_gpu.cli.tables.source import InputError, Options
from codas_gpu.cli.tables.spelling import COMMENT, is_list, is_missing, is_number
from codas_gpu.cli.tables.splitting import split
from codas_gpu.model.input import MOST_FEATURES

_DELIMITERS = "\t;|, "  # a tie goes to the earlier
_PUNCTUATION = re.compile("[\t;|,]")


class Layout(NamedTuple):
    delimiter: str
    width: int
    names: list[str] | None
    rows_above: int  # the data; the header is one of them
    lines_above: int  # more than the rows, if a quoted cell spans lines


class _Row(NamedTuple):
    cells: list[str]
    filled: list[int]  # the positions of the cells that are not blank
    numbers: set[int]  # and of those that hold a number or a list of numbers


def find_layout(name: str, lines: list[str], options: Options, final: bool) -> Layout | None:
    """None if more lines are needed, unless these are `final`."""
    text = "".join("\n" if COMMENT.match(line) else line for line in lines)
    widest = {each: max(line.count(each) for line in ["", *lines]) for each in _DELIMITERS}
    present = options.delimiter or [each for each in _DELIMITERS if each in text] or "\t"
    if widest.get(present[0], 0) > 2 * MOST_FEATURES:
        raise InputError(f"{name} has far more cells than the limit of {MOST_FEATURES:,} features.")
    # Tabs are always tried: where there are none, that reads each line as a single cell.
    tried = options.delimiter or dict.fromkeys(["\t", *present])
    readings = [_Reading(text, each) for each in tried if widest.get(each, 0) <= 2 * MOST_FEATURES]
    readings = [r for r in readings if r.data and (options.delimiter or not r.cuts_up_text(text))]
    if best := max(readings, key=_Reading.merit, default=None):
        return best.layout(name, lines, options) if final or best.is_sure(options) else None
    if not final:
        return None
    *titles, header = [line for line in text.splitlines() if line.strip(" \t,;")] or [""]
    if titles and (_PUNCTUATION.search("".join(titles)) or not _PUNCTUATION.search(header)):
        raise InputError(
            f"{name} has no numeric column in its first {len(lines):,} lines. If the table begins "
            "further down, give --skip-rows; if it has an unusual delimiter, give --delimiter."
        )
    delimiter = next((each for each in present if each in header), "\t")
    names = [cell.strip() for cell in split(header, delimiter)[0]] if header else []
    return Layout(delimiter, len(names), names, 0, len(lines))  # a table without rows


class _Reading:
    """The lines as one delimiter cuts them."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter, self.rows = delimiter, []
        for cells in split(text, delimiter):
            filled = [at for at, cell in enumerate(cells) if cell.strip()]
            numbers = {at for at in filled if is_number(cells[at]) or is_list(cells[at])}
            self.rows.append(_Row(cells, filled, numbers))
        # Of two widths that are equally common, the greater: a row is more often short than long.
        widths = Counter(len(row.cells) for row in self.rows if row.numbers)
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.data = [row for row in self.rows if row.numbers and len(row.cells) == self.width]
        if self.data:
            counts = Counter(at for row in self.data for at in row.numbers)
            most = max(counts.values())
            self.numeric = {at for at, count in counts.items() if 2 * count >= most}
            self.used = max(row.filled[-1] + 1 for row in self.data)  # a row may end in delimiters
            clean = next((row for row in self.data if row.numbers >= self.numeric), self.data[0])
            self.first = self.rows.index(clean)
            self.header = self._find_header()

    def cuts_up_text(self, text: str) -> bool:
        """Spaces cut numbers out of dates and text too, but leave the real delimiter behind."""
        words = ("".join(r.cells[at] for at in r.filled if at not in r.numbers) for r in self.data)
        cut = (bool(each and ("\t" in text or _PUNCTUATION.search(each))) for each in words)
        return self.delimiter == " " and 2 * sum(cut) > len(self.data)

    def merit(self) -> tuple[bool, bool, int]:
        """Regular rows count most, then a header that fits, then the text made into numbers."""
        regular = 2 * len(self.data) >= sum(bool(row.filled) for row in self.rows[self.first :])
        fits = self.header is not None and 1 < len(self.rows[self.header].cells) == self.width
        numbers = [row.cells[at].strip() for row in self.data for at in row.numbers]
        # Undivided lines count only if they are lists: "10,20" is two numbers rather than one.
        return regular, fits, sum(map(len, numbers if self.width > 1 else filter(is_list, numbers)))

    def is_sure(self, options: Options) -> bool:
        """Whether a pipe can start. A lone row with numbers may be faulty, a title or a header."""
        row, *more = self.data
        is_faulty = options.skip_invalid and any(map(is_missing, row.cells))
        is_title = self.delimiter == " " and len(row.numbers) < self.width
        is_header = len(row.cells) > 2 and _counts_up(row) and options.header is None
        return bool(more) or not (is_faulty or (self.header is None and (is_title or is_header)))

    def layout(self, name: str, lines: list[str], options: Options) -> Layout:
        header = None if options.header is False else self.header
        start = self._start_without_header() if header is None else header + 1
        if header is None and options.header is not False:
            place = f"{name}, row {options.skip_rows + start + 1}"
            if options.header or self._numbers_are_names(place, start):
                header, start = start, start + 1
            elif start and not options.delimiter and self._may_be_one_column(start):
                raise InputError(
                    f"{place}: {lines[start].strip()!r} can be read two ways. Give "
                    "--delimiter ';' if it is one number, or --delimiter , if it is two."
                )
        cells = "".join(cell for row in self.rows[:start] for cell in row.cells)
        n_lines = start + len(re.findall(r"\r\n?|\n", cells))
        names = None if header is None else self.rows[header].cells
        if not names and options.header is None and start and lines[n_lines - 1].startswith("#"):
            comment = split(lines[n_lines - 1].lstrip("# "), self.delimiter)[0]  # numpy.savetxt's
            if len(comment) == self.width and not any(map(is_number, comment)):
                names = comment
        if names:
            names = [cell.strip() for cell in [names[0].removeprefix("#") or names[0], *names[1:]]]
            if self.used <= len(names) and not any(names[self.width :]):
                names = (names + [""] * self.width)[: self.width]
        return Layout(self.delimiter, len(names or self.data[0].cells), names, start, n_lines)

    def _find_header(self) -> int | None:
        """The nearest row of names above the data, or the first of several on top of each other.

        The rows below it, such as units, are then faulty data and are never lost silently. Nor does
        a header that does not fit its rows pass for a title.
        """
        named = {
            at: row
            for at, row in enumerate(self.rows[: self.first])
            if not (row.numbers or all(map(is_missing, row.cells)))
            and (row.filled != [0] or self.used == 1)  # a spreadsheet pads a title with delimiters
        }
        fitting = {at for at, row in named.items() if row.filled[-1] < self.width}
        fitting = {at for at in fitting if self.used <= len(named[at].cells)}
        tabular = {at for at, row in named.items() if not self._is_sentence(row)}
        header = max(fitting or tabular, default=None)
        while header and header - 1 in fitting & tabular:
            if len(named[header - 1].filled) < len(named[header].filled):
                break
            header -= 1
        return header

    def _is_sentence(self, row: _Row) -> bool:
        text, data = self.delimiter.join(row.cells), self.delimiter.join(self.data[0].cells)
        spaced = self.delimiter + " "
        is_words = re.fullmatch(r"[A-Z][a-z]+( [a-z]+)+", text) and self.delimiter == " "
        return bool(is_words) or (spaced in text and spaced not in data)

    def _start_without_header(self) -> int:
        """The first clean row, or the faulty rows of data just above it."""
        start = self.first
        for at in reversed([at for at in range(self.first) if self.rows[at].filled]):
            row = self.rows[at]
            if not (row.numbers & self.numeric or is_missing(row.cells[0])):
                break
            start = at
        return start

    def _numbers_are_names(self, place: str, start: int) -> bool:
        """Names may be rising whole numbers, as pandas' 0, 1, 2 are. Ask, if they could be data."""
        row = self.rows[start]
        cells = {at: row.cells[at].strip() for at in sorted(row.numbers)}
        below = [each.cells for each in self.rows[start + 1 :] if each.numbers >= row.numbers]
        if not (below and cells and all(map(str.isdecimal, cells.values()))):
            return False
        pairs = [(each[at].strip(" -"), cell) for each in below for at, cell in cells.items()]
        unlike = 10 * sum(a.isdecimal() and len(a) == len(b) for a, b in pairs) < len(pairs)
        rising = len(cells) > 1 and all(a < b for a, b in pairwise(map(float, cells.values())))
        counts_up = _counts_up(row)
        if counts_up and (not row.cells[0] or len(cells) >= (3 if unlike else 8)):
            return True
        signs = counts_up + rising + unlike  # each may be chance, and two too among a few rows
        if (counts_up and len(cells) >= 3) or (signs >= 2 and len(below) >= 3):
            raise InputError(
                f"{place} can be read two ways, as the columns' names or as data: "
                f"{self.delimiter.join(row.cells)[:60]!r}. Give --header or --no-header."
            )
        return False

    def _may_be_one_column(self, start: int) -> bool:
        """Lines such as 1,5 may be one column under its name, or two columns under a title."""
        lines = (self.delimiter.join(row.cells) for row in self.data)
        above = self.rows[start - 1]
        is_name = len(above.filled) == len(above.cells) == 1
        return is_name and all(re.fullmatch(r"-?\d+,\d+", line) for line in lines)


def _counts_up(row: _Row) -> bool:
    return all(row.cells[at].strip() == str(count) for count, at in enumerate(sorted(row.numbers)))
