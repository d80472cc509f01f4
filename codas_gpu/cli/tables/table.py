"""One input with its features chosen: blocks in, checked chunks out."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables.cells import as_lists, as_text, as_times
from codas_gpu.cli.tables.columns import Choice, Features
from codas_gpu.cli.tables.formats import open_source
from codas_gpu.cli.tables.second_look import SecondLook
from codas_gpu.cli.tables.source import Block, InputError, Options
from codas_gpu.cli.tables.spelling import why_not_a_number
from codas_gpu.core.parameters import LARGEST_VALUE, VALUE_RULE
from codas_gpu.model.clock import NO_TIME
from codas_gpu.model.input import as_samples, first_bad

_DATE_AS_NUMBER = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")


class Chunk(NamedTuple):
    """Consecutive rows of one input."""

    input: int  # its position in the stream
    start: int  # the number of that input's rows before these
    rows: np.ndarray  # the features of all of them
    numbers: np.ndarray | range  # as a spreadsheet shows them
    valid: np.ndarray | None  # which can be used, unless all can
    times: np.ndarray | None  # in microseconds since 1970, if there is a column of times
    carried: list[pa.ChunkedArray]  # as in `Stream.carried`, if they were asked for
    truth: pa.ChunkedArray | None
    share: float  # of the whole stream, read so far
    unterminated: bool  # the chunk is a last line that has no line end, and may yet grow

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def samples(self) -> np.ndarray:
        """The valid rows."""
        return self.rows if self.valid is None else self.rows[self.valid]

    @property
    def sample_times(self) -> np.ndarray | None:
        return self.times if self.times is None or self.valid is None else self.times[self.valid]

    def part(self, start: int, stop: int | None = None) -> "Chunk":
        rows = slice(start, stop)
        return self._replace(
            start=self.start + start,
            rows=self.rows[rows],
            numbers=self.numbers[rows],
            valid=None if self.valid is None else self.valid[rows],
            times=None if self.times is None else self.times[rows],
            carried=[cells[rows] for cells in self.carried],
            truth=None if self.truth is None else self.truth[rows],
        )

    def spread(self, values: np.ndarray, fill: float = -1) -> np.ndarray:
        """A value for each row, from one for each of the `samples`."""
        if self.valid is None:
            return values
        result = np.full(self.size, fill, values.dtype)
        result[self.valid] = values
        return result


class Table:
    def __init__(self, path: str, options: Options, like: Features | None) -> None:
        self.path, self._skip_invalid = path, options.skip_invalid
        self.source = source = open_source(path, options)
        head = source.head()
        self.choice = choice = Choice(source, head, options, like)
        self.is_empty, self._n_judged = not len(head), len(head)
        if self.is_empty:
            source.notes.append(f"{source.name} has no rows of data")
        elif choice.time is not None:
            cells = as_text(head[choice.time]).to_pylist()
            if all(_DATE_AS_NUMBER.fullmatch(cell or "") for cell in cells):
                raise InputError(
                    f"{source.name}, column {choice.names[choice.time]!r}: {cells[0]!r} can be "
                    "read two ways, as a date or as a count since 1970. Write dates as 2024-01-31."
                )
        names = tuple(choice.names[at] for at in choice.features)
        is_named = source.named and not any(choice.features.values())
        self.features = Features(choice.width, names if is_named else None, source.name)
        self.first_invalid: str | None = None  # of the rows that were skipped

    def chunks(self, input: int, carry: bool) -> Iterator[tuple[Chunk, Block]]:
        """All rows, with the block from which the stream can add the carried columns."""
        source, choice, done = self.source, self.choice, 0
        others = [at for at in choice.left_out if carry or at == choice.time or at in choice.judged]
        second_look = SecondLook(source, choice, self._n_judged)
        for block in () if self.is_empty else source.blocks(choice.features, others):
            if not len(block.rows):
                continue
            second_look.take(block)
            times = None if choice.time is None else as_times(block.cells(choice.time))
            truth = block.cells(choice.truth) if carry and choice.truth is not None else None
            valid = _valid(block, times)
            rows, _, numbers, _, share, unterminated = block
            chunk = Chunk(input, done, rows, numbers, valid, times, [], truth, share, unterminated)
            if valid is not None:
                row = int(np.argmin(valid))
                fault = self._explain(block, row)
                if not self._skip_invalid:
                    if row and source.is_pipe:  # the rows before it will not come again
                        yield chunk.part(0, row), block
                    is_cell = numbers[row] not in block.faults
                    other = "--exclude to leave the column out, or " if is_cell else ""
                    raise InputError(
                        f"{fault}. Mend it, or give {other}--skip-invalid to label such rows -1."
                        + ("" if done + row else f" {source.remedy}".rstrip())
                    )
                self.first_invalid = self.first_invalid or fault
            yield chunk, block
            done += chunk.size

    def _explain(self, block: Block, row: int) -> str:
        place, choice = f"{self.source.name}, row {block.numbers[row]}", self.choice
        if fault := block.faults.get(block.numbers[row]):
            return f"{place}: {fault}"
        is_good = _within(block.rows[row])
        if is_good.all() and choice.time is not None:
            cell = as_text(block.cells(choice.time)[row : row + 1])[0].as_py() or ""
            return (
                f"{place}, column {choice.names[choice.time]!r}: {cell[:40]!r} is not a time such "
                "as 2024-01-31T12:00:00, or a number of seconds since 1970"
            )
        item = feature = int(np.argmin(is_good))
        for at, width in choice.features.items():
            if item < (width or 1):
                cells, value = block.cells(at)[row : row + 1], block.rows[row, feature]
                return f"{place}, column {choice.names[at]!r}{_why(cells, width, item, value)}"
            item -= width or 1
        raise AssertionError("the row has no fault")


def _within(rows: np.ndarray) -> np.ndarray:
    return np.abs(rows) <= np.float64(LARGEST_VALUE)


def _valid(block: Block, times: np.ndarray | None) -> np.ndarray | None:
    has_times = True if times is None else times != NO_TIME
    if not block.faults and np.all(has_times) and first_bad(as_samples(block.rows)) < 0:
        return None
    is_whole = ~np.isin(block.numbers, list(block.faults))
    valid = _within(block.rows).all(axis=1) & has_times & is_whole
    return None if valid.all() else valid


def _why(cells: pa.ChunkedArray, width: int, item: int, value: float) -> str:
    """What is wrong with a single cell, in which `item` was read as `value`."""
    cell: Any = (as_lists(cells) if width else cells)[0].as_py()
    if width and len(cell or ()) != width:
        return f": the cell has {len(cell or ())} numbers, and the others have {width}"
    cell, place = (cell[item], f", item {item + 1}") if width else (cell, "")
    if np.isnan(value):
        return f"{place}: {why_not_a_number('' if cell is None else str(cell))}"
    return f"{place}: {cell} is beyond the limit; {VALUE_RULE}"
