"""How people write numbers, lists, missing values and comments."""

import re
from collections import Counter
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


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_list(cell: str) -> bool:
    return _LIST.fullmatch(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def kind_of(cells: Iterable[str | None]) -> Kind:
    """Whether a column of text cells holds numbers, lists of numbers or text.

    It compares how many *different* values there are of each kind. A thousand cells of "offline"
    thus do not hide the readings among them, and one book called "1984" makes no number column.
    """
    counts = Counter(
        Kind.NUMBERS if is_number(cell) else Kind.VECTORS if is_list(cell) else Kind.TEXT
        for cell in set(cells)
        if cell and not is_missing(cell)
    )
    # A tie goes to the earlier.
    return max(Kind.EMPTY, Kind.NUMBERS, Kind.VECTORS, Kind.TEXT, key=counts.__getitem__)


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
