import json

import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

from codas_gpu.cli.tables import lines


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """With small blocks, lines, quotes and faults fall on their edges and after the first."""
    if request.param == "many blocks":
        monkeypatch.setattr(lines, "HEAD_BYTES", 301)
        monkeypatch.setattr(lines, "BLOCK_BYTES", 97)


@pytest.fixture(params=["parquet", "feather", "arrow", "orc", "jsonl", "csv"])
def records(request, tmp_path):
    """Saves columns in each format that has names."""

    def write(file="a", **columns):
        table, path = pa.table(columns), str(tmp_path / f"{file}.{request.param}")
        if request.param == "parquet":
            parquet.write_table(table, path, row_group_size=16)
        elif request.param == "feather":
            feather.write_feather(table, path, chunksize=16)
        elif request.param == "arrow":
            with pa.ipc.new_stream(path, table.schema) as writer:
                writer.write_table(table, max_chunksize=16)
        elif request.param == "orc":
            orc.write_table(table, path)
        elif request.param == "jsonl":
            with open(path, "w") as out:
                out.writelines(json.dumps(row) + "\n" for row in table.to_pylist())
        else:
            import pandas as pd

            pd.DataFrame(table.to_pydict()).to_csv(path, index=False)
        return path

    return write
