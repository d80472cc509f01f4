"""What the reader of every format gives: named columns, and their rows in blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class InputError(ValueError):
    """An input cannot be read as it is. The message names the file, the place and the cause."""


class Options(NamedTuple):
    """How to read the inputs. What is None or empty is worked out from them."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    truth: str | None = None
    time: str | None = None
    keep_features: bool = False
    skip_invalid: bool = False
    skip_rows: int = 0
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Block(NamedTuple):
    """Consecutive rows of one input. Blank rows are not among them."""

    rows: np.ndarray  # the features, with NaN for whatever is not a number
    cells: Callable[[int], pa.ChunkedArray]  # a column, by its position in the input
    numbers: np.ndarray | range  # each row's number as a spreadsheet shows it, from 1
    faults: Mapping[int, str]  # the rows that are wrong as a whole, by number, and why
    share: float  # of the input, read so far
    unterminated: bool = False  # the block is a last line that has no line end


class Source:
    """One input, opened as far as to know the names of its columns."""

    is_pipe = False  # a pipe can be read only once, and may never end
    is_text = False  # text declares no types, so any cell may hold anything
    named = True  # otherwise the columns' names are their positions
    remedy = ""  # what to try if the first row is faulty
    schema: pa.Schema  # the types are those in which columns are carried to the output

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[str] = []  # what was passed over, for the summary

    def head(self) -> pa.Table:
        """The first rows, by which the columns are judged. It has none only if the input has."""
        raise NotImplementedError

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        """All rows. `features` maps positions to the length of their vectors, or to 0 for numbers.

        A block's `cells` are asked for only at these positions and at those in `others`.
        """
        raise NotImplementedError


def unnamed_schema(count: int, type: pa.DataType) -> pa.Schema:
    """Columns that are named by their positions, from 1."""
    return pa.schema([(str(at + 1), type) for at in range(count)])
