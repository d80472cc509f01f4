"""Parquet."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from codas_gpu.cli.tables.cells import is_list, is_numeric, matrix
from codas_gpu.cli.tables.source import Block, Column, InputError, Kind

_BLOCK_BYTES = 2**25
_MOST_ROWS = 2**17
_HEAD_ROWS = 64


class Parquet:
    is_pipe, named, typed = False, True, True

    def __init__(self, path: str) -> None:
        self.name = path
        self.notes: list[str] = []
        with self._opened() as file:
            schema = file.schema_arrow
            if len(set(schema.names)) < len(schema.names):
                raise InputError(f"{path} has two columns of the same name.")
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            self._fields = schema.names
            self.columns = [_column(file, field, field.name in index) for field in schema]

    def blocks(self, features: list[int], others: list[int]) -> Iterator[Block]:
        widths, size = [self.columns[at].width for at in features], os.path.getsize(self.name)
        wanted = [self._fields[at] for at in sorted({*features, *others})]
        with self._opened() as file:
            meta, done = file.metadata, 0
            stored = sum(meta.row_group(at).total_byte_size for at in range(meta.num_row_groups))
            row_bytes = max(4 * sum(widths), stored // max(meta.num_rows, 1))
            for batch in file.iter_batches(
                min(_BLOCK_BYTES // row_bytes + 1, _MOST_ROWS), columns=wanted
            ):

                def cells(at: int, batch: pa.RecordBatch = batch) -> pa.ChunkedArray:
                    return pa.chunked_array([batch.column(self._fields[at])])

                numbers = range(done + 1, done + len(batch) + 1)
                done += len(batch)
                rows = matrix([cells(at) for at in features], widths, ".")
                yield Block(rows, cells, numbers, {}, size, done / meta.num_rows)

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            # With a buffer, Arrow reads page by page instead of a whole row group at a time.
            with pq.ParquetFile(self.name, buffer_size=2**16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise InputError(f"{self.name} is a damaged Parquet file: {error}") from None


def _column(file: pq.ParquetFile, field: pa.Field, is_index: bool) -> Column:
    type = field.type
    if is_list(type) and is_numeric(type.value_type):
        for batch in file.iter_batches(_HEAD_ROWS, columns=[field.name]):
            lengths = pc.list_value_length(batch.column(0)).fill_null(0).to_numpy()
            if lengths.any():
                width = int(np.bincount(lengths[lengths > 0]).argmax())
                return Column(field.name, Kind.LISTS, type, width)
    if is_numeric(type):
        return Column(field.name, Kind.INDEX if is_index else Kind.NUMBERS, type)
    is_text = type in (pa.string(), pa.large_string(), pa.string_view())
    return Column(field.name, Kind.TEXT if is_text else Kind.OTHER, type)
