"""Finds the table in the first lines of delimited text, by the rule that docs/files.md states."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from codas_gpu.cli.tables.source import InputError, Options
from codas_gpu.cli.tables.spelling import COMMENT, is_list, is_missing, is_number
from codas_gpu.cli.tables.splitting import split
from codas_gpu.model.input import MOST_FEATURES

ADVICE = (
    "Give --header if the row has the columns' names, --no-header if it is data, --skip-rows if "
    "the table begins further down, or --delimiter if its cells are divided in another way."
)
_DELIMITERS = "\t;|, "  # a tie goes to the earlier
_PUNCTUATION = re.compile("[\t;|,]")


class Layout(NamedTuple):
    delimiter: str
    width: int
    names: list[str] | None
    rows_above: int  # the data; the header is one of them
    lines_above: int  # more than the rows, if a quoted cell spans lines


class _Row(NamedTuple):
    at: int  # its position among all rows, blank ones too
    cells: list[str]
    used: int  # the number of cells up to the last that is not blank
    numbers: dict[int, str]  # the cells that hold a number or a list of numbers, by position


class _Cut:
    """The lines as one delimiter cuts them. The data are rows with numbers, of the usual width."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter, self.rows = delimiter, list[_Row]()
        for position, cells in enumerate(split(text, delimiter)):
            filled = {at: cell for at, cell in enumerate(map(str.strip, cells)) if cell}
            numbers = {at: cell for at, cell in filled.items() if is_number(cell) or is_list(cell)}
            if filled:
                self.rows.append(_Row(position, cells, max(filled) + 1, numbers))
        # Of two widths that are equally common, the greater: a row is more often short than long.
        widths = Counter(len(row.cells) for row in self.rows if row.numbers)
        last = len(self.rows[-1].cells) if self.rows else 0
        self.width = max(widths, key=lambda width: (widths[width], width), default=last)
        self.data = [row for row in self.rows if row.numbers and len(row.cells) == self.width]
        self.used = max((row.used for row in self.data), default=0)


def find_layout(name: str, lines: list[str], options: Options, final: bool) -> Layout | None:
    """None if more lines are needed, unless these are `final`."""
    text = "".join("\n" if COMMENT.match(line) else line for line in lines)
    # Where there are no tabs, they read each line as a single cell.
    tried = options.delimiter or [each for each in _DELIMITERS if each in text or each == "\t"]
    if any(line.count(each) > 2 * MOST_FEATURES for line in lines for each in tried if each != " "):
        raise InputError(f"{name} has far more cells than the limit of {MOST_FEATURES:,} features.")
    cut = max((_Cut(text, each) for each in tried), key=lambda cut: _fit(cut, "\t" in text))
    if not cut.data:
        return _without_rows(name, cut, len(lines)) if final else None
    named = _row_of_names(cut)
    first = named or next(row for row in cut.rows if not _is_title(row, cut))
    if (is_header := options.header) is None:
        is_header = bool(named) or _is_header(first, cut)
    if not final and len(cut.data) == 1 and _needs_next_row(cut, is_header, options):
        return None
    fits = cut.used <= len(first.cells) and first.used <= cut.width
    if is_header is None or (is_header and not fits):
        raise InputError(
            f"{name}, row {options.skip_rows + first.at + 1} can be read two ways: "
            f"{cut.delimiter.join(first.cells)[:60]!r}. {ADVICE}"
        )
    names = [cell.strip() for cell in first.cells + [""] * cut.width][: cut.width]
    names[0] = names[0].removeprefix("#") or names[0]  # as in #x,y
    rows_above = first.at + is_header
    above = "".join(cell for row in cut.rows if row.at < rows_above for cell in row.cells)
    lines_above = rows_above + len(re.findall(r"\r\n?|\n", above))
    return Layout(cut.delimiter, cut.width, names if is_header else None, rows_above, lines_above)


def _fit(cut: _Cut, has_tabs: bool) -> tuple[bool, bool, int, bool]:
    """Rows of one width count most, then a row of names, then the digits in cells of numbers."""
    digits = 0
    for row in cut.data:
        # Spaces cut numbers out of dates and text too, but leave the real delimiter behind.
        words = "".join(cell for at, cell in enumerate(row.cells) if at not in row.numbers)
        if not (cut.delimiter == " " and words and (has_tabs or _PUNCTUATION.search(words))):
            digits += sum(map("".join(row.numbers.values()).count, "0123456789"))
    if not digits:
        return False, False, 0, cut.width > 1
    widths = [len(row.cells) for row in cut.rows if row.at >= cut.data[0].at]
    is_named = cut.width > 1 and _row_of_names(cut) is not None
    return 2 * widths.count(cut.width) > len(widths), is_named, digits, cut.width > 1


def _row_of_names(cut: _Cut) -> _Row | None:
    """The first above the data. Any further one, such as units, is then faulty, and not lost."""
    counts = sorted(len(row.numbers) for row in cut.data)
    usual = counts[len(counts) // 2]
    data = next(row for row in cut.data if 2 * len(row.numbers) > usual)
    above = cut.rows[: cut.rows.index(data) + 1]
    found = [
        # A title may be set apart, unless the row after it may be data with one bad cell.
        (usual > 1 and (below.at > row.at + 1 or _has_gaps(row) > _has_gaps(below)), row)
        for row, below in pairwise(above)
        if not row.numbers
        and cut.used <= row.used <= cut.width
        and not all(is_missing(row.cells[at]) for at in data.numbers)
    ]
    return min(found)[1] if found else None


def _has_gaps(row: _Row) -> bool:
    """Whether a space follows each delimiter, as in a sentence."""
    return all(cell.startswith(" ") for cell in row.cells[1:])


def _is_title(row: _Row, cut: _Cut) -> bool:
    """Above a table without a row of names, only a single cell of text is surely a title."""
    text = row.cells[0]
    is_text = row.used == 1 and not (row.numbers or is_missing(text) or _PUNCTUATION.search(text))
    # Under a single cell, 1,5 may be one number rather than two.
    return is_text and not is_number(cut.delimiter.join(cut.data[0].cells))


def _is_header(row: _Row, cut: _Cut) -> bool | None:
    """Whether a first row that is no row of names is a header. None if it can be read two ways."""
    if not row.numbers:
        return False if all(map(is_missing, row.cells)) else None
    cells = list(row.numbers.values())
    if not all(map(str.isdecimal, cells)) or any(a >= b for a, b in pairwise(map(float, cells))):
        return False
    # Rising whole numbers may be names. They stand out if few below them have as many digits.
    below = [each.numbers for each in cut.data if each.at > row.at]
    pairs = [
        (each.get(at, "").lstrip("-"), cell) for each in below for at, cell in row.numbers.items()
    ]
    stands_out = 10 * sum(a.isdecimal() and len(a) == len(b) for a, b in pairs) < len(pairs)
    are_positions = cells == list(map(str, range(len(cells))))
    if are_positions and (not row.cells[0] or (stands_out and len(cells) > 2)):
        return True  # pandas names columns by their positions, and gives its index no name
    return None if stands_out or (are_positions and len(cells) > 2) else False


def _needs_next_row(cut: _Cut, is_header: bool | None, options: Options) -> bool:
    """Whether a pipe's only row with numbers may be a header, a title or a faulty row."""
    row = cut.data[0]
    may_be_title = not is_header and cut.delimiter == " " and len(row.numbers) < cut.width
    may_be_faulty = options.skip_invalid and any(map(is_missing, row.cells))
    return is_header is None or may_be_title or may_be_faulty


def _without_rows(name: str, cut: _Cut, n_lines: int) -> Layout:
    """Lines without numbers are a table only if they end with its header."""
    if any(len(row.cells) >= cut.width for row in cut.rows[:-1]):
        raise InputError(
            f"{name} has no numeric column in its first {n_lines:,} lines. If the table begins "
            "further down, give --skip-rows; if it has an unusual delimiter, give --delimiter."
        )
    names = [cell.strip() for row in cut.rows[-1:] for cell in row.cells]
    return Layout(cut.delimiter, cut.width, names, 0, n_lines)
