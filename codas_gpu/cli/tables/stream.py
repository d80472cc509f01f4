"""Several inputs as one stream of rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables.cells import as_column, as_text
from codas_gpu.cli.tables.columns import Features
from codas_gpu.cli.tables.formats import input_files
from codas_gpu.cli.tables.source import Block, InputError, Options
from codas_gpu.cli.tables.table import Chunk, Table
from codas_gpu.core.parameters import VALUE_RULE
from codas_gpu.model.columns import Kind, folded
from codas_gpu.model.input import BadValueError


class Stream:
    """Reads in bounded memory. Unless it `is_pipe`, it can be read any number of times.

    The inputs must have the features that `like` has, or else those of the first one with rows.
    """

    def __init__(self, paths: Sequence[str], options: Options, like: Features | None = None):
        if list(paths).count("-") > 1:
            raise InputError("standard input (-) can be read only once.")
        self.tables: list[Table] = []
        first, further = None, like
        for path in input_files(paths):
            self.tables.append(table := Table(path, options, further))
            if first is None and not table.is_empty:
                first, options = table, _by_name(options, table)
                further = like if like and like.names else table.features
        if further is None:
            raise InputError(f"{self.tables[0].source.name} has no rows of data.")
        self.features = like or further
        self.first = first or self.tables[0]  # the first input that has rows, if any has
        self.is_pipe = any(table.source.is_pipe for table in self.tables)
        self._keeps_features = options.keep_features
        self._places, self.carried = _carried(self.tables, options.keep_features)

    def chunks(self, starts: Sequence[int | None] = (), carry: bool = False) -> Iterator[Chunk]:
        """Each input from its row in `starts`, if given, and not at all where that is None."""
        chunks = self._read(starts or [0] * len(self.tables), carry)
        return chunks if self.is_pipe else _prefetched(chunks)

    @contextmanager
    def naming(self, chunk: Chunk) -> Iterator[None]:
        """A model can refuse a valid value once it is scaled. Say where that is in the input."""
        try:
            yield
        except BadValueError as error:
            row = error.row if chunk.valid is None else np.flatnonzero(chunk.valid)[error.row]
            raise InputError(
                f"{self.tables[chunk.input].source.name}, row {chunk.numbers[row]}, feature "
                f"{error.column + 1}: scaled, the value is beyond the limit; {VALUE_RULE}."
            ) from None

    def _read(self, starts: Sequence[int | None], carry: bool) -> Iterator[Chunk]:
        for input, (table, start) in enumerate(zip(self.tables, starts, strict=True)):
            if start is None:
                continue
            for chunk, block in table.chunks(input, carry):
                if chunk.start + chunk.size > start:
                    yield chunk._replace(
                        carried=list(self._carry(input, block)) if carry else [],
                        share=(input + chunk.share) / len(self.tables),
                    ).part(max(start - chunk.start, 0), chunk.size)

    def _carry(self, input: int, block: Block) -> Iterator[pa.ChunkedArray]:
        table, starts = self.tables[input], {}
        if self._keeps_features and table.source.is_text:
            widths = [width or 1 for width in table.choice.features.values()]
            starts = dict(zip(table.choice.features, accumulate(widths, initial=0), strict=False))
        for field, places in zip(self.carried, self._places, strict=True):
            if (at := places.get(input)) is None:
                cells = pa.chunked_array([pa.nulls(len(block.rows), field.type)])
            elif at in starts:  # features that were text are carried as the numbers they gave
                cells = as_column(block.rows, starts[at], table.choice.features[at])
            else:
                cells = block.cells(at)
            yield cells if cells.type == field.type else as_text(cells)


def feature_rows(paths: Sequence[str], options: Options | None = None) -> Iterator[np.ndarray]:
    """The features of the inputs' valid rows, in order, as float32 or float64 arrays."""
    return (chunk.samples for chunk in Stream(paths, options or Options()).chunks())


def _prefetched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Parses the next chunk in a thread, while the caller learns this one."""
    with ThreadPoolExecutor(1, "codas-gpu-reader") as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


def _by_name(options: Options, first: Table) -> Options:
    """The options for further inputs, in which the same columns may have other positions."""
    choice = first.choice
    if not first.features.names:
        return options
    truth, time = (None if at is None else choice.names[at] for at in (choice.truth, choice.time))
    return options._replace(columns=(), exclude=(), truth=truth, time=time)


def _carried(tables: list[Table], keep_features: bool) -> tuple[list[dict[int, int]], pa.Schema]:
    """The columns that go to the output, and the position of each in every input that has it."""
    fields: dict[str, pa.Field] = {}
    places: dict[str, dict[int, int]] = {}
    has_rows = not all(table.is_empty for table in tables)
    for input, table in enumerate(tables):
        source, choice = table.source, table.choice
        if table.is_empty and has_rows:
            continue
        for at in range(len(choice.names)) if keep_features else choice.left_out:
            name, type = choice.names[at], source.schema[at].type
            if choice.kinds.get(at) is Kind.EMPTY and not source.schema[at].name:
                continue  # each line ends in a delimiter
            if at in choice.features and source.is_text:
                type = pa.list_(pa.float64()) if choice.features[at] else pa.float64()
            key = folded(name)
            if input in places.get(key, ()):
                key = f"{key}\n{at}"
            field = fields.setdefault(key, pa.field(name, type))
            if field.type != type or type == pa.string_view():  # few functions take a view
                fields[key] = field.with_type(pa.string())
            places.setdefault(key, {})[input] = at
    return list(places.values()), pa.schema(fields.values())
