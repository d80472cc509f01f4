"""Which columns of a table are features. Files and data frames follow these same rules."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum

import numpy as np

# Columns are judged by this many first rows, at most.
JUDGED_ROWS = 1000
# Fewer rows than this may show a pattern, such as rising, by chance.
_FEWEST_ROWS = 20
# Times from 2000 to 2039: as seconds, ms, µs or ns since 1970, and as dates such as 20240131.
_TIME_SPANS = [*((9.46e8 * 1000**power, 2.2e9 * 1000**power) for power in range(4)), (2e7, 2.04e7)]
_SPREADSHEET_DAYS = 36_526, 51_136  # the same years, as a spreadsheet counts days
# Random ids have many different values, and each is about as far up their range as its rank says.
_FEWEST_RANDOM_IDS, _UNEVENNESS = 100, 0.08
# A column decides the clusters if its standard deviation is this many times every other's.
_DOMINANCE = 5

# The patterns apply to folded names. The empty name is what pandas and R give to row numbers.
_ID_NAME = re.compile(
    r"(.*[ _.-])?id|index|#|unnamed: [\d.]+|__index_level_\d+__|(input_)*cluster|"
)
# Any other name that ends in id, such as userid, is an id's too, unless it is an ordinary word.
_WORD_ENDING_IN_ID = re.compile(
    r".*(acid|lipid|humid|valid|grid|paid|solid|liquid|fluid|rapid|hybrid)|(.*[ _.-])?[abm]id"
)
_KEY_NAME = re.compile(r"row([ _.-]?(no|nr|num|number))?|key|idx|seq|serial|no\.?|nr\.?")
_DATE_NAME = re.compile(r"(.*[ _.-])?(date|datetime|timestamp)")
_TIME_NAME = re.compile(r"(.*[ _.-])?(time|ts|at|epoch)")


class Kind(Enum):
    """What a column holds. The values are for messages."""

    NUMBERS = "numbers"
    VECTORS = "lists of numbers"
    IDS = "an identifier"
    TIMES = "a time"
    # Whole numbers that may be ids or measurements, and would decide the clusters either way.
    DOUBTFUL = "possibly an identifier"
    TEXT = "text"
    EMPTY = "empty"
    OTHER = "not numbers"


def folded(name: str) -> str:
    """What all spellings of one column's name share, whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Sequence[str], most: int = 12) -> str:
    if len(names) > most:
        names = [*names[: most - 2], f"... {len(names) - most + 1:,} more ...", names[-1]]
    return ", ".join(names)


def vector_width(lengths: np.ndarray) -> int:
    """The length that at least half of a column's lists share, or 0 if they are not vectors."""
    found, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return int(found[counts.argmax()]) if len(found) and 2 * counts.max() >= counts.sum() else 0


def judge_numbers(names: Sequence[str], values: np.ndarray) -> list[Kind]:
    """Whether each numeric column measures its rows, or holds their ids or times.

    `values` has the first rows of these columns, with NaN for a missing number.
    """
    columns = [
        column[np.isfinite(column)] for column in values[:JUDGED_ROWS].T.astype(np.float64, "C")
    ]
    by_name = [_by_name(folded(name), column) for name, column in zip(names, columns, strict=True)]
    kinds = [kind or _by_values(column) for kind, column in zip(by_name, columns, strict=True)]
    if Kind.NUMBERS not in kinds:  # values alone never rule out all the columns
        return [kind or Kind.NUMBERS for kind in by_name]
    if Kind.DOUBTFUL in kinds:
        spreads = [float(column.std()) if len(column) else 0.0 for column in columns]
        widest = max(s for s, kind in zip(spreads, kinds, strict=True) if kind is Kind.NUMBERS)
        for at, spread in enumerate(spreads):
            if kinds[at] is Kind.DOUBTFUL and spread <= _DOMINANCE * widest:
                kinds[at] = Kind.NUMBERS
    return kinds


def _by_name(name: str, values: np.ndarray) -> Kind | None:
    """What the name suggests, if the values agree."""
    if _DATE_NAME.fullmatch(name):
        return Kind.TIMES
    if _TIME_NAME.fullmatch(name) and len(values):
        is_sorted = len(values) >= _FEWEST_ROWS and (np.diff(values) >= 0).all()
        return Kind.TIMES if (is_sorted and values[0] < values[-1]) or _are_times(values) else None
    named_id = bool(_ID_NAME.fullmatch(name))
    if name.endswith("id") and not (named_id or _WORD_ENDING_IN_ID.fullmatch(name)):
        named_id = not _are_flags_or_counts(values)  # as under "android" or "covid"
    named_key = _KEY_NAME.fullmatch(name) and len(np.unique(values)) == len(values)
    return Kind.IDS if (named_id or named_key) and _are_whole(values) else None


def _by_values(values: np.ndarray) -> Kind:
    if len(values) and _are_times(values):
        return Kind.TIMES
    if len(values) < _FEWEST_ROWS or not _are_whole(values):
        return Kind.NUMBERS
    ordered, steps = np.sort(values), np.diff(values)
    if (np.diff(ordered) == 1).all():  # row numbers, in any order
        return Kind.IDS
    are_days = _SPREADSHEET_DAYS[0] <= ordered[0] and ordered[-1] < _SPREADSHEET_DAYS[1]
    if are_days or (steps > 0).all() or (steps < 0).all():
        return Kind.DOUBTFUL
    if np.count_nonzero(np.diff(ordered)) + 1 < _FEWEST_RANDOM_IDS:
        return Kind.NUMBERS
    heights = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    is_even = np.abs(heights - np.linspace(0, 1, len(ordered))).max() < _UNEVENNESS
    return Kind.DOUBTFUL if is_even else Kind.NUMBERS


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def _are_flags_or_counts(values: np.ndarray) -> bool:
    """Whether the values are 0 and 1, or are mostly 0."""
    zeros = np.count_nonzero(values == 0)
    is_enough = len(values) >= _FEWEST_ROWS and zeros > 0
    return bool(is_enough and (values.max() == 1 or 2 * zeros > len(values)))


def _are_times(values: np.ndarray) -> bool:
    least, most = values.min(), values.max()
    return any(start <= least and most < end for start, end in _TIME_SPANS)
