"""Parquet, Feather, Arrow's streams and ORC: the formats that declare their columns' types."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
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
        with self._opened() as (reader, _):
            stored = reader.schema_arrow if format == "Parquet" else reader.schema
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
        tables, count = [self.schema.empty_table()], 0
        for table, _ in self._tables(self._names, JUDGED_ROWS):
            tables.append(table)
            if (
                count := count + len(table)
            ) >= JUDGED_ROWS or table.get_total_buffer_size() > _BLOCK_BYTES:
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
        with self._opened() as (reader, file):
            for batch, share in self._batches(reader, file, stored, most_rows):
                table = pa.table(batch).select(stored)
                table.validate(full=True)
                for key, value in self._partition.items():
                    table = table.append_column(key, pa.repeat(value, len(table)))
                for start in range(0, len(table), most_rows):
                    yield table.slice(start, most_rows), share

    def _batches(
        self, reader: Any, file: pa.NativeFile, names: list[str], most_rows: int
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        if self._format == "Parquet":
            meta, done = reader.metadata, 0
            size = sum(meta.row_group(at).total_byte_size for at in range(meta.num_row_groups))
            fitting = _BLOCK_BYTES * meta.num_rows // max(size, 1) + 1
            for batch in reader.iter_batches(min(most_rows, fitting), columns=names):
                yield batch, (done := done + len(batch)) / meta.num_rows
        elif self._format == "ORC":
            for at in range(reader.nstripes):
                yield reader.read_stripe(at), (at + 1) / reader.nstripes
        elif self._format == "Feather":
            for at in range(reader.num_record_batches):
                yield reader.get_batch(at), (at + 1) / reader.num_record_batches
        else:
            yield from ((batch, file.tell() / file.size()) for batch in reader)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, pa.NativeFile]]:
        try:
            with pa.OSFile(self.name) as file:
                if self._format == "Parquet":
                    from pyarrow.parquet import ParquetFile  # slow to import

                    # With a buffer, Arrow reads page by page instead of a row group at a time.
                    yield ParquetFile(file, buffer_size=2**16, pre_buffer=False), file
                elif self._format == "ORC":
                    from pyarrow.orc import ORCFile  # slow to import

                    yield ORCFile(file), file
                else:
                    is_feather = self._format == "Feather"
                    yield (pa.ipc.open_file if is_feather else pa.ipc.open_stream)(file), file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} is a damaged {self._format} file: {error}") from None
