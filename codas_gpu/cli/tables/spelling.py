"""How people write numbers, lists, missing values and comments."""

import re
from collections.abc import Iterable

from codas_gpu.model.columns import Kind

COMMENT = re.compile(r"\s*(?:#(?:\s|#|$)|// |```)")
# Arrow reads exactly these, and NaN and infinity.
PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
ONE_MARK = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
# What Python may print around numbers: '0.1', np.float32(0.1), array([0.1], dtype=float32).
WRAPPING = r"np\.\w+\(|array\(|tensor\(|\bdtype=[\w.]+|[)'\"]"

_GROUPED = r"(?!0)\d{1,3}(?P<group>[,.'’\s])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
_SIMPLE = r"(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eEdD][+-]\d+|[eE]\d+)?"
# Whatever was meant as a number. If only plain ones counted, "1,234.5" would silently be text.
_NUMBER = re.compile(rf"\(?[+−-]?[$€£¥₹]?\s?-?(?:{_SIMPLE}|{_GROUPED})\s?[%$€£-]?\)?")
_LIST = re.compile(
    rf"(?:array\(|tensor\()?[\[{{]+\s*(?:np\.\w+\(|['\"])?{PLAIN_NUMBER}[)'\"]?[,\s]"
    r"[^\]}]*[\]}]+(?:[^)]*\))?"
)
_MISSING = re.compile(
    r"|[-–—?.]+|[+-]?(?:nan|inf|infinity)|n/?a|n\.a\.|null|none|\\n|#n/a|#[a-z/0]+[!?]|#{2,}", re.I
)
_ENOUGH_VALUES = 200


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_list(cell: str) -> bool:
    return _LIST.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


class Evidence:
    """Whether a column of text cells holds numbers, lists of numbers or text.

    It compares how many *different* values there are of each kind. A thousand cells of "offline"
    thus do not hide the readings among them, and one book called "1984" makes no number column.
    """

    def __init__(self, cells: Iterable[str | None] = ()) -> None:
        self._seen: dict[Kind, set[int]] = {Kind.NUMBERS: set(), Kind.VECTORS: set()}
        self._seen[Kind.TEXT] = set()  # last, so that it loses a tie
        self.kind, self.is_settled = Kind.EMPTY, False
        self.add(cells)

    def add(self, cells: Iterable[str | None]) -> None:
        for cell in cells:
            if self.is_settled:
                return
            if cell is not None and not is_missing(cell):
                other = Kind.VECTORS if is_list(cell) else Kind.TEXT
                self._seen[Kind.NUMBERS if is_number(cell) else other].add(hash(cell))
                self.kind = max(self._seen, key=lambda kind: len(self._seen[kind]))
                self.is_settled = len(self._seen[self.kind]) >= _ENOUGH_VALUES


def why_not_a_number(cell: str) -> str:
    cell = cell.strip()
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if not cell:
        return "the cell is empty"
    if cell == "...":
        return "'...' stands for numbers that NumPy left out; save each array's .tolist() instead"
    if ONE_MARK.fullmatch(cell):
        return (
            f"{shown} can be read two ways, because the file's other numbers do not have this "
            "decimal mark (--decimal sets it)"
        )
    if is_number(cell):
        return f"{shown} is not a plain number, without thousands separators, units or other signs"
    return f"{shown} is not a number"
