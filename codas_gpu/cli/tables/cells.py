"""From Arrow's columns to a matrix of features, and to text."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.spelling import PLAIN


def is_numeric(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def matrix(columns: Sequence[pa.ChunkedArray], widths: Sequence[int], decimal: str) -> np.ndarray:
    """The columns side by side, with NaN for whatever is not a number."""
    if not any(is_list(column.type) for column in columns):
        return _stacked([_floats(column, decimal) for column in columns])
    parts = [
        _unpacked(column, width) if is_list(column.type) else _stacked([_floats(column, decimal)])
        for column, width in zip(columns, widths, strict=True)
    ]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as strings; nested values as JSON."""
    try:
        return cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.chunked_array([[value_text(value) for value in cells.to_pylist()]], pa.string())


def value_text(value: object) -> str | None:
    if value is None:
        return None
    nested = isinstance(value, bool | list | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if nested else str(value)
    return text.encode(errors="backslashreplace").decode()  # JSON allows half a surrogate pair


def _floats(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    if cells.type in (pa.float32(), pa.float64()):
        return cells
    # Decimals go through text, because Arrow's direct conversion does not round correctly.
    if pa.types.is_primitive(cells.type) and (is_numeric(cells.type) or cells.type == pa.bool_()):
        return cells.cast(pa.float64(), safe=False)
    cells = pc.utf8_trim_whitespace(as_text(cells))
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.match_substring_regex(cells, f"^{PLAIN}$")
        return pc.if_else(plain, cells, None).cast(pa.float64())


def _stacked(columns: list[pa.ChunkedArray]) -> np.ndarray:
    batches = pa.Table.from_arrays(columns, names=[""] * len(columns)).to_batches()
    parts = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches if len(batch)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, len(columns)))])


def _unpacked(lists: pa.ChunkedArray, width: int) -> np.ndarray:
    whole = pc.list_value_length(lists).fill_null(0).to_numpy() == width
    values = pc.list_flatten(lists if whole.all() else lists.filter(whole))
    found = _floats(values, ".").to_numpy().reshape(-1, width)
    if whole.all():
        return found
    rows = np.full((len(lists), width), np.nan, found.dtype)
    rows[whole] = found
    return rows
