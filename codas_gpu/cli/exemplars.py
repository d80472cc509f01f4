"""Finds the rows of the inputs that a model names by their positions in its stream."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from codas_gpu.cli.tables import Chunk, InputError, Stream
from codas_gpu.cli.tables.cells import as_text
from codas_gpu.model.columns import folded

Spans = Sequence[list[int]]  # as in `LearnedFile.spans`


class Row(NamedTuple):
    place: str  # the file, and the row's number as a spreadsheet shows it
    cells: list[str]  # of the columns that are not features
    features: np.ndarray


class Finder:
    """Picks the wanted rows from the chunks of some inputs whose valid rows have these `spans`."""

    def __init__(self, stream: Stream, spans: Spans, positions: np.ndarray) -> None:
        self._stream, self.n_samples = stream, 0
        self.rows: dict[int, Row] = {}
        starts, firsts, counts = np.array(sorted(spans), np.int64).reshape(-1, 3).T
        positions = np.unique(positions[positions >= starts.min(initial=np.iinfo(np.int64).max)])
        span = np.searchsorted(starts, positions, "right") - 1
        is_within = positions < starts[span] + counts[span]
        self._positions = positions[is_within]
        self._samples = (positions - starts[span] + firsts[span])[is_within]

    def add(self, chunk: Chunk) -> None:
        valid = np.arange(chunk.size) if chunk.valid is None else np.flatnonzero(chunk.valid)
        samples = self._samples - self.n_samples
        is_here = (samples >= 0) & (samples < len(valid))
        self.n_samples += len(valid)
        rows = valid[samples[is_here]]
        columns = [as_text(cells.take(rows)).fill_null("").to_pylist() for cells in chunk.carried]
        name = self._stream.tables[chunk.input].source.name
        for at, (position, row) in enumerate(zip(self._positions[is_here], rows, strict=True)):
            cells = [column[at] for column in columns]
            place = f"{name}, row {chunk.numbers[row]}"
            self.rows[int(position)] = Row(place, cells, chunk.rows[row].copy())


def positions_and_clusters(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Each exemplar in a table of clusters, and its cluster."""
    lists = table["exemplars"].combine_chunks()
    return lists.flatten().to_numpy(), table["cluster"].take(
        lists.value_parent_indices()
    ).to_numpy()


def searched(stream: Stream, finders: Mapping[int, Finder]) -> Iterator[Chunk]:
    """The chunks of the inputs that have a finder, each after it has been searched."""
    starts = [0 if input in finders else None for input in range(len(stream.tables))]
    for chunk in stream.chunks(starts, carry=True):
        finders[chunk.input].add(chunk)
        yield chunk


def text_column(stream: Stream, name: str | None) -> int | None:
    """The position among the carried columns of the one that `--text` names."""
    if name is None:
        return None
    names = [folded(each) for each in stream.carried.names]
    if folded(name) not in names:
        others = ", ".join(stream.carried.names) or "none"
        raise InputError(f"--text {name} is not a column beside the features; those are: {others}.")
    return names.index(folded(name))


def found_rows(finders: Iterable[Finder]) -> dict[int, Row]:
    return {position: row for finder in finders for position, row in finder.rows.items()}


def texts(rows: Mapping[int, Row], column: int | None = None) -> dict[int, str]:
    """Each row's cell in `column`, by default the column with the most letters."""
    if column is None:
        columns = zip(*(row.cells for row in rows.values()), strict=True)
        letters = [sum(map(str.isalpha, "".join(cells))) for cells in columns]
        if not letters:
            return {}
        column = int(np.argmax(letters))
    return {position: row.cells[column] for position, row in rows.items()}
