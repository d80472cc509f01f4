"""Parquet, Feather, Arrow's streams and ORC: the formats that declare their columns' types."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from codas_gpu.cli.tables.cells import matrix
from codas_gpu.cli.tables.source import Block, InputError, Source
from codas_gpu.model.columns import JUDGED_ROWS

_BLOCK_BYTES = 2**25
_MOST_ROWS = 2**17


class Columnar(Source):
    def __init__(self, path: str, format: str) -> None:
        super().__init__(path)
        self._format = format
        with self._opened() as file:
            stored, _, _ = _batches(file, format, [], 1)
        if len(set(stored.names)) < len(stored.names):
            raise InputError(f"{path} has two columns of the same name.")
        # A partitioned data set keeps some columns in its folders' names, as in day=2024-01-31.
        pairs = (
            map(unquote, name.split("=", 1)) for name in Path(path).parent.parts if "=" in name
        )
        self._partition = {key: value for key, value in pairs if key not in stored.names}
        fields = [*stored, *(pa.field(key, pa.string()) for key in self._partition)]
        self.schema, self._names = pa.schema(fields, stored.metadata), [f.name for f in fields]

    def head(self) -> pa.Table:
        tables = [self.schema.empty_table()]
        for table, _ in self._tables(self._names, JUDGED_ROWS):
            tables.append(table)
            if sum(map(len, tables)) >= JUDGED_ROWS or table.get_total_buffer_size() > _BLOCK_BYTES:
                break
        return pa.concat_tables(tables, promote_options="default").slice(0, JUDGED_ROWS)

    def blocks(self, features: dict[int, int], others: list[int]) -> Iterator[Block]:
        names, done = [self._names[at] for at in sorted({*features, *others})], 0
        row_bytes = 4 * sum(width or 1 for width in features.values())
        for table, share in self._tables(names, min(_BLOCK_BYTES // row_bytes, _MOST_ROWS)):

            def cells(at: int, table: pa.Table = table) -> pa.ChunkedArray:
                return table[self._names[at]]

            numbers = range(done + 1, done + len(table) + 1)
            done += len(table)
            yield Block(matrix(cells, features), cells, numbers, {}, share)

    def _tables(self, names: list[str], most_rows: int) -> Iterator[tuple[pa.Table, float]]:
        """The named columns, a part at a time, each with the share of the file read so far."""
        stored = [name for name in names if name not in self._partition]
        with self._opened() as file:
            _, batches, count = _batches(file, self._format, stored, most_rows)
            for done, batch in enumerate(batches, 1):
                table = pa.table(batch).select(stored)
                table.validate(full=True)
                for key, value in self._partition.items():
                    table = table.append_column(key, pa.repeat(value, len(table)))
                share = min(done / count, 1) if count else file.tell() / file.size()
                for start in range(0, len(table), most_rows):
                    yield table.slice(start, most_rows), share

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.OSFile(self.name) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is a damaged {self._format} file: {error}") from None


def _batches(
    file: pa.NativeFile, format: str, names: list[str], most_rows: int
) -> tuple[pa.Schema, Iterable[pa.RecordBatch], float | None]:
    """The schema, the batches, and how many there are if that is known.

    `pyarrow.dataset` does this in one call, but reads a whole file ahead of a slow consumer.
    """
    if format == "Parquet":
        from pyarrow.parquet import ParquetFile  # slow to import

        # With a buffer, Arrow reads page by page instead of a row group at a time.
        reader = ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        meta = reader.metadata
        size = sum(meta.row_group(at).total_byte_size for at in range(meta.num_row_groups))
        step = min(most_rows, _BLOCK_BYTES * meta.num_rows // max(size, 1) + 1)
        return reader.schema_arrow, reader.iter_batches(step, columns=names), meta.num_rows / step
    if format == "ORC":
        from pyarrow.orc import ORCFile  # slow to import

        reader = ORCFile(file)
        return reader.schema, map(reader.read_stripe, range(reader.nstripes)), reader.nstripes
    if format == "Feather":
        count = (reader := pa.ipc.open_file(file)).num_record_batches
        return reader.schema, map(reader.get_batch, range(count)), count
    reader = pa.ipc.open_stream(file)
    return reader.schema, reader, None
