"""One input with its features chosen: blocks in, checked chunks out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from codas_gpu.cli.tables.cells import as_text, is_list
from codas_gpu.cli.tables.columns import Features, choose
from codas_gpu.cli.tables.formats import open_source
from codas_gpu.cli.tables.source import Block, InputError, Kind, Options
from codas_gpu.cli.tables.spelling import Evidence, is_number, why_not_a_number
from codas_gpu.core.parameters import LARGEST_VALUE
from codas_gpu.model.input import as_samples, first_bad


class Table:
    def __init__(self, path: str, options: Options, like: Features | None) -> None:
        self.path, self._skip_invalid = path, options.skip_invalid
        self.source = open_source(path, options)
        self.choice = choose(self.source, options, like)
        self._widths = [self.source.columns[at].width for at in self.choice.features]
        self._watched = {
            at: Evidence()
            for at, why in self.choice.left_out.items()
            if self.choice.guessed and why in (Kind.TEXT.value, Kind.EMPTY.value)
        }
        self._first_row: int | None = None
        self.first_invalid: str | None = None  # of the rows that were skipped

    @property
    def features(self) -> Features:
        named = self.source.named and all(
            self.source.columns[at].kind is not Kind.LISTS for at in self.choice.features
        )
        names = tuple(self.choice.names[at] for at in self.choice.features)
        return Features(sum(self._widths), names if named else None, self.source.name)

    def blocks(self, carry: bool) -> Iterator[tuple[Block, np.ndarray | None, int]]:
        """Each block, which of its rows are valid unless all are, and how many of them to take."""
        others = list(self.choice.left_out) if carry or not self.source.typed else []
        empty = True
        for block in self.source.blocks(self.choice.features, others):
            if not len(block.rows):
                continue
            empty, self._first_row = False, self._first_row or int(block.numbers[0])
            self._watch(block)
            valid = _valid(block)
            row = 0 if valid is None else int(np.argmin(valid))
            if valid is not None and not self._skip_invalid:
                if row and self.source.is_pipe:  # the rows before it will not come again
                    yield block, valid, row
                other = "" if row in block.faults else "--exclude to leave the column out, or "
                raise InputError(
                    f"{self._explain(block, row)}. Mend it, or give {other}"
                    "--skip-invalid to label such rows -1."
                )
            if valid is not None and self.first_invalid is None:
                self.first_invalid = self._explain(block, row)
            yield block, valid, len(block.rows)
        if empty:
            raise InputError(f"{self.source.name} has no rows of data.")

    def _watch(self, block: Block) -> None:
        """A column that the first rows made out to be no feature must not turn into one."""
        for at, evidence in list(self._watched.items()):
            cells = as_text(block.cells(at))
            evidence.add(cell.as_py() for cell in cells.unique())
            if len(evidence.numbers) > len(evidence.texts):
                row = next(i for i, cell in enumerate(cells) if is_number(cell.as_py() or ""))
                name = self.choice.names[at]
                raise InputError(
                    f"{self.source.name}, row {self._first_row}, column {name!r}: the cell is "
                    f"not a number, but the column has numbers further on, as in row "
                    f"{block.numbers[row]}. Leave it out with --exclude, or name it with the "
                    "other features in --columns and add --skip-invalid."
                )
            if evidence.settled:
                del self._watched[at]

    def _explain(self, block: Block, row: int) -> str:
        place = f"{self.source.name}, row {block.numbers[row]}"
        if row in block.faults:
            return f"{place}: {block.faults[row]}"
        feature = int(np.argmin(_within(block.rows[row])))
        which = int(np.searchsorted(np.cumsum(self._widths), feature, "right"))
        at, width = self.choice.features[which], self._widths[which]
        cells = block.cells(at)
        cell, value = cells[row].as_py(), block.rows[row, feature]
        place += f", column {self.choice.names[at]!r}"
        if not is_list(cells.type):
            cause = _why(cell, value)
        elif cell is None or len(cell) != width:
            cause = f"the cell has {len(cell or ())} numbers, and the others have {width}"
        else:
            item = feature - sum(self._widths[:which])
            place, cause = f"{place}, item {item + 1}", _why(cell[item], value)
        no_numbers = not self.source.typed and np.isnan(block.rows[row]).all()
        if no_numbers and block.numbers[row] == self._first_row and not is_number(str(cell)):
            cause += "; this may be a row of units"
        return f"{place}: {cause}"


def _within(rows: np.ndarray) -> np.ndarray:
    return np.abs(rows) <= np.float64(LARGEST_VALUE)


def _valid(block: Block) -> np.ndarray | None:
    if not block.faults and first_bad(as_samples(block.rows)) < 0:
        return None
    valid = np.logical_and.reduce(_within(block.rows), axis=1)
    valid[list(block.faults)] = False
    return valid


def _why(cell: Any, value: float) -> str:
    if not np.isnan(value):
        return f"{cell} is beyond the limit of ±{LARGEST_VALUE:g}"
    return why_not_a_number("" if cell is None else str(cell))
