"""What every reader gives: named columns, and their rows in blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa


class InputError(ValueError):
    """An input cannot be read as it is. The message names the file, the place and the cause."""


class Options(NamedTuple):
    """How to read the inputs. What is None or empty is worked out from them."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    truth: str | None = None
    skip_invalid: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Kind(Enum):
    """What a column holds. The values are for messages."""

    NUMBERS = "numbers"
    LISTS = "lists of numbers"
    TEXT = "text"
    EMPTY = "empty"
    INDEX = "an identifier"
    DATE = "a date"
    OTHER = "not numbers"


class Column(NamedTuple):
    name: str
    kind: Kind
    type: pa.DataType  # of its cells, where it is not a feature
    width: int = 1  # the number of features that it makes


class Block(NamedTuple):
    """Consecutive rows of one input. Blank rows are not among them."""

    rows: np.ndarray  # the features, with NaN for whatever is not a number
    cells: Callable[[int], pa.ChunkedArray]  # a column, by its position in the input
    numbers: np.ndarray | range  # each row's number as a spreadsheet shows it, from 1
    faults: Mapping[int, str]  # the rows that are wrong as a whole, and why
    n_bytes: int  # this many of the input's first bytes determine the rows so far
    share: float  # of the input, read so far


class Source(Protocol):
    """One input, opened as far as to know its columns."""

    name: str
    is_pipe: bool  # it can be read only once, and may never end
    named: bool  # otherwise the columns' names are their positions
    typed: bool  # otherwise the columns' kinds were judged by its first rows
    columns: list[Column]
    notes: list[str]  # what was passed over, for the summary

    def blocks(self, features: list[int], others: list[int]) -> Iterator[Block]:
        """All rows. `cells` is asked only for the columns at these positions."""


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(at + 1) for at in range(count)]
