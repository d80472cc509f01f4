"""Several inputs as one stream of rows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables.ahead import ahead
from codas_gpu.cli.tables.cells import as_text
from codas_gpu.cli.tables.columns import Features, folded
from codas_gpu.cli.tables.source import Block, InputError, Kind, Options
from codas_gpu.cli.tables.table import Table
from codas_gpu.core.parameters import LARGEST_VALUE
from codas_gpu.model.input import BadValueError


class Chunk(NamedTuple):
    """Consecutive rows of one input."""

    input: int  # its position in the stream
    start: int  # the number of that input's rows before these
    rows: np.ndarray  # the features of all of them
    numbers: np.ndarray | range  # as a spreadsheet shows them
    valid: np.ndarray | None  # which can be used, unless all can
    carried: list[pa.ChunkedArray]  # as in `Stream.carried`, if they were asked for
    truth: pa.ChunkedArray | None
    n_bytes: int  # this many of the input's first bytes determine its rows so far
    share: float  # of the whole stream, read so far

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def samples(self) -> np.ndarray:
        """The valid rows."""
        return self.rows if self.valid is None else self.rows[self.valid]

    def part(self, start: int, stop: int | None = None) -> "Chunk":
        rows = slice(start, stop)
        return self._replace(
            start=self.start + start,
            rows=self.rows[rows],
            numbers=self.numbers[rows],
            valid=None if self.valid is None else self.valid[rows],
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


class Stream:
    """Reads in bounded memory. Unless it `is_pipe`, it can be read any number of times.

    The inputs must have the features that `like` has, or else those of the first one.
    """

    def __init__(self, paths: Sequence[str], options: Options, like: Features | None = None):
        if list(paths).count("-") > 1:
            raise InputError("standard input (-) can be read only once.")
        first = Table(paths[0], options, like)
        self.features = like or first.features
        options = _by_name(options, first)
        further = self.features if self.features.names else first.features
        self.tables = [first, *(Table(path, options, further) for path in paths[1:])]
        self.is_pipe = any(table.source.is_pipe for table in self.tables)
        self._places, self.carried = _carried(self.tables)

    def chunks(self, starts: Sequence[int | None] = (), carry: bool = False) -> Iterator[Chunk]:
        """Each input from its row in `starts`, if given, and not at all where that is None."""
        chunks = self._read(starts or [0] * len(self.tables), carry)
        if self.is_pipe:
            yield from chunks
            return
        with closing(ahead(chunks, 1, may_hang=False)) as ready:
            for (chunk,) in ready:
                yield chunk

    @contextmanager
    def naming(self, chunk: Chunk) -> Iterator[None]:
        """A model can refuse a valid value once it is scaled. Say where that is in the input."""
        try:
            yield
        except BadValueError as error:
            row = error.row if chunk.valid is None else np.flatnonzero(chunk.valid)[error.row]
            raise InputError(
                f"{self.tables[chunk.input].source.name}, row {chunk.numbers[row]}, feature "
                f"{error.column + 1}: scaled, the value is beyond the limit of ±{LARGEST_VALUE:g}."
            ) from None

    def _read(self, starts: Sequence[int | None], carry: bool) -> Generator[Chunk, None, None]:
        for input, (table, start) in enumerate(zip(self.tables, starts, strict=True)):
            if start is None:
                continue
            done, truth = 0, table.choice.truth if carry else None
            for block, valid, count in table.blocks(carry):
                if done + count > start:
                    yield Chunk(
                        input,
                        done,
                        block.rows,
                        block.numbers,
                        valid,
                        self._carry(input, block) if carry else [],
                        None if truth is None else block.cells(truth),
                        block.n_bytes,
                        (input + block.share) / len(self.tables),
                    ).part(max(start - done, 0), count)
                done += count

    def _carry(self, input: int, block: Block) -> list[pa.ChunkedArray]:
        columns = []
        for field, places in zip(self.carried, self._places, strict=True):
            if input in places:
                cells = block.cells(places[input])
                columns.append(cells if cells.type == field.type else as_text(cells))
            else:
                columns.append(pa.chunked_array([pa.nulls(len(block.rows), field.type)]))
        return columns


def feature_rows(paths: Sequence[str], options: Options | None = None) -> Iterator[np.ndarray]:
    """The features of the inputs' valid rows, in order, as float32 or float64 arrays."""
    return (chunk.samples for chunk in Stream(paths, options or Options()).chunks())


def _by_name(options: Options, first: Table) -> Options:
    """The options for further inputs, in which the same columns may have other positions."""
    if not first.features.names:
        return options
    truth = first.choice.truth
    if options.truth is not None and truth is not None:
        options = options._replace(truth=first.choice.names[truth])
    return options._replace(columns=(), exclude=())


def _carried(tables: list[Table]) -> tuple[list[dict[int, int]], pa.Schema]:
    """The columns that are not features in any input, and each one's position by input."""
    fields: dict[str, pa.Field] = {}
    places: dict[str, dict[int, int]] = {}
    for input, table in enumerate(tables):
        for at in table.choice.left_out:
            name, column = table.choice.names[at], table.source.columns[at]
            if column.kind is Kind.EMPTY and not column.name:  # each line ends in a delimiter
                continue
            key = folded(name)
            if input in places.get(key, ()):
                key = f"{key}\n{at}"
            field = fields.setdefault(key, pa.field(name, column.type))
            if field.type != column.type:
                fields[key] = field.with_type(pa.string())
            places.setdefault(key, {})[input] = at
    return list(places.values()), pa.schema(fields.values())
