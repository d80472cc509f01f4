"""Stops the run where later rows show that the first ones gave a column the wrong role."""

import numpy as np

from codas_gpu.cli.tables.cells import as_text, loose_numbers
from codas_gpu.cli.tables.columns import Choice
from codas_gpu.cli.tables.source import Block, InputError, Source
from codas_gpu.cli.tables.spelling import kind_of
from codas_gpu.model.columns import JUDGED_ROWS, Kind, judge_numbers

_ENOUGH_VALUES = 400  # a column with so many different ones, mostly text, stays text


class SecondLook:
    def __init__(self, source: Source, choice: Choice, n_judged: int) -> None:
        self._source, self._choice, self._n_judged = source, choice, n_judged
        is_open = choice.is_guessed and source.is_text and not any(choice.features.values())
        unsure = (Kind.TEXT, Kind.EMPTY) if is_open else ()
        self._texts = {at: set[str]() for at, kind in choice.kinds.items() if kind in unsure}
        self._values: list[np.ndarray] = []
        self._n_rows = self._first_row = 0

    def take(self, block: Block) -> None:
        self._first_row = self._first_row or int(block.numbers[0])
        for at, seen in self._texts.items():
            if len(seen) >= _ENOUGH_VALUES:
                continue
            new = set(as_text(block.cells(at)).unique()[:_ENOUGH_VALUES].to_pylist()) - seen
            seen |= new
            if new and (kind := kind_of(seen)) in (Kind.NUMBERS, Kind.VECTORS):
                raise InputError(
                    f"{self._source.name}, row {self._first_row}, column "
                    f"{self._choice.names[at]!r}: the cell is not a number, but by row "
                    f"{block.numbers[-1]} the column has {kind.value}. Leave it out with "
                    "--exclude, or name it among the --columns and add --skip-invalid."
                )
        # A file was judged by enough of its rows, but a pipe perhaps by its first row alone.
        if self._source.is_pipe and self._choice.judged and self._n_rows < JUDGED_ROWS:
            self._judge_again(block)

    def _judge_again(self, block: Block) -> None:
        """Judge the columns of numbers each time that the rows have doubled."""
        choice, rows = self._choice, block.rows[:JUDGED_ROWS]
        others = [at for at in choice.judged if at not in choice.features]
        cells = [as_text(block.cells(at)[: len(rows)]) for at in others]
        self._values.append(np.hstack([rows, loose_numbers(cells)]) if others else rows)
        self._n_rows += len(rows)
        if self._n_rows >= 2 * self._n_judged:
            self._n_judged, columns = self._n_rows, [*choice.features, *others]
            names = [self._source.schema[at].name for at in columns]
            kinds = judge_numbers(names, np.vstack(self._values))
            for at, kind in zip(columns, kinds, strict=True):
                if (kind is Kind.NUMBERS) != (at in choice.features):
                    change = f"began as {choice.kinds[at].value}, but by row {block.numbers[-1]}"
                    raise choice.doubt(at, f"{change} it looks like {kind.value}")
