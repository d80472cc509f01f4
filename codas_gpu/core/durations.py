"""Durations, as users write them: "7d", "1.5h", "1h30min", or a timedelta."""

import re
from datetime import timedelta
from typing import Any

MICROSECOND = timedelta(microseconds=1)
_LONGEST = timedelta(days=365_000)
# Each unit with its spellings, longest unit first. `duration_text` writes the first spelling.
_UNITS = {
    timedelta(days=1): ("d", "day", "days"),
    timedelta(hours=1): ("h", "hour", "hours"),
    timedelta(minutes=1): ("min", "m", "minute", "minutes"),
    timedelta(seconds=1): ("s", "sec", "second", "seconds"),
    timedelta(milliseconds=1): ("ms",),
    MICROSECOND: ("us",),
}
_BY_SPELLING = {name: unit for unit, names in _UNITS.items() for name in names}
_BY_SPELLING |= dict.fromkeys(("w", "week", "weeks"), timedelta(weeks=1))
_TERM = r"(\d+(?:\.\d+)?) ?([A-Za-z]+) ?"


def as_duration(value: Any, name: str) -> timedelta | None:
    """`value` as a timedelta if it is text or any library's duration, and otherwise None."""
    if isinstance(value, str):
        duration = _parsed(value)
    elif type(value).__name__ == "timedelta64":  # NumPy's; NaT gives None
        duration = value.astype("timedelta64[us]").item()
    elif isinstance(value, timedelta):
        duration = timedelta(value.days, value.seconds, value.microseconds)
    else:
        return None
    if not (isinstance(duration, timedelta) and MICROSECOND <= duration <= _LONGEST):
        raise ValueError(
            f"{name} must be a number of samples, or a duration of 1 microsecond to 1,000 years "
            f"such as '30s', '15min', '12h', '7d' or '2w', not {value!r}"
        )
    return duration


def duration_text(duration: timedelta) -> str:
    """The duration as a whole number of the longest unit that allows one, such as "36h"."""
    unit = next(unit for unit in _UNITS if not duration % unit)
    return f"{duration // unit}{_UNITS[unit][0]}"


def _parsed(text: str) -> timedelta | None:
    if not re.fullmatch(f"(?:{_TERM})+", text) or re.search(r"\d ?M\b", text):  # "M" may be months
        return None
    try:
        terms = [
            (int(count) if count.isdecimal() else float(count)) * _BY_SPELLING[unit.lower()]
            for count, unit in re.findall(_TERM, text)
        ]
        return sum(terms, timedelta())
    except (KeyError, OverflowError):
        return None
