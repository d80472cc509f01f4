"""How people write numbers, missing values and comments."""

import re
from collections.abc import Iterable

from codas_gpu.cli.tables.source import InputError, Kind

COMMENT = re.compile(r"\s*(?:#(?:\s|#|$)|// |```)")

# Arrow reads exactly these, and NaN and infinity.
PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_GROUPED = r"(?!0)\d{1,3}(?P<group>[,.'’\s])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
_SIMPLE = r"(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eEdD][+-]\d+|[eE]\d+)?"
# Whatever was meant as a number. If only plain ones counted, "1,234.5" would silently be text.
_NUMBER = re.compile(rf"\(?[+−-]?[$€£¥₹]?\s?-?(?:{_SIMPLE}|{_GROUPED})\s?[%$€£]?\)?")
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_MARK = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
_MISSING = re.compile(
    r"|[-–—?.]+|[+-]?(?:nan|inf|infinity)|n/?a|n\.a\.|null|none|\\n|#n/a|#[a-z/0]+[!?]|#{2,}", re.I
)
_SETTLED = 200  # a column with this many different texts, and fewer numbers, is text for good


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


class Evidence:
    """Whether a column of text cells is one of numbers.

    It compares how many *different* numbers and texts there are. A thousand cells of "offline"
    thus do not hide the readings among them, and one book called "1984" makes no number column.
    """

    def __init__(self) -> None:
        self.numbers: set[str] = set()
        self.texts: set[str] = set()

    def add(self, cells: Iterable[str | None]) -> "Evidence":
        for cell in cells:
            if self.settled:
                break
            if cell is not None and not is_missing(cell):
                (self.numbers if is_number(cell) else self.texts).add(cell)
        return self

    @property
    def settled(self) -> bool:
        return max(len(self.numbers), len(self.texts)) >= _SETTLED

    @property
    def kind(self) -> Kind:
        if len(self.texts) > len(self.numbers):
            return Kind.TEXT
        return Kind.NUMBERS if self.numbers else Kind.EMPTY


def decimal_mark(cells: Iterable[tuple[str, str]], doubtful: str) -> str | None:
    """The decimal mark that (place, cell) pairs use, or None if they have none.

    A `doubtful` mark could also separate thousands, so it needs a cell that rules that out.
    """
    doubt = None
    for place, cell in cells:
        if marked := _ONE_MARK.fullmatch(cell.strip()):
            if marked[1] not in doubtful or not _TWO_WAYS.fullmatch(marked[0]):
                return marked[1]
            doubt = doubt or (place, marked[0])
    if doubt:
        place, cell = doubt
        raise InputError(
            f"{place}: {cell!r} can be read two ways, as {cell.replace(',', '.')} or as "
            f"{re.sub('[.,]', '', cell)}. If the mark is a decimal one, give --decimal "
            f"{'comma' if ',' in cell else 'point'}; otherwise save the file without it."
        )
    return None


def why_not_a_number(cell: str) -> str:
    cell = cell.strip()
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if not cell:
        return "the cell is empty"
    if _ONE_MARK.fullmatch(cell):
        return (
            f"{shown} can be read two ways, because the file's other numbers do not have this "
            "decimal mark (--decimal sets it)"
        )
    if is_number(cell):
        return f"{shown} is not a plain number, without thousands separators, units or other signs"
    return f"{shown} is not a number"
