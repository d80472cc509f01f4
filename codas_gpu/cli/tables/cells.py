"""From Arrow's columns to a matrix of features, to times, and to text."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.spelling import PLAIN_NUMBER, WRAPPING
from codas_gpu.model.clock import LARGEST_SECONDS, NO_TIME, times_or_none
from codas_gpu.runtime.threads import over_rows

_ITEMS_PER_THREAD = 2**15  # the fewest numbers in text that are worth another thread
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_numeric(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def is_vectors(type: pa.DataType) -> bool:
    return isinstance(type, _LIST_TYPES) and is_numeric(type.value_type)


def matrix(
    cells: Callable[[int], pa.ChunkedArray], features: dict[int, int], decimal: str = "."
) -> np.ndarray:
    """The `features` (see `Source.blocks`) side by side, with NaN for whatever is not a number."""
    if not any(features.values()):
        return _stacked([as_floats(cells(at), decimal) for at in features])
    parts = [
        _vectors(cells(at), width) if width else matrix(cells, {at: 0}, decimal)
        for at, width in features.items()
    ]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def as_column(rows: np.ndarray, start: int, width: int) -> pa.ChunkedArray:
    """The reverse of `matrix` for one column: numbers or vectors, with null for NaN."""
    values = pa.array(rows[:, start : start + (width or 1)].ravel(), from_pandas=True)
    if width:
        values = pa.ListArray.from_arrays(np.arange(len(rows) + 1) * width, values)
    return pa.chunked_array([values])


def as_floats(cells: pa.ChunkedArray, decimal: str = ".") -> pa.ChunkedArray:
    """Any column as floats, with null for whatever is not a number."""
    if cells.type in (pa.float32(), pa.float64()):
        return cells
    # Decimals go through text, because Arrow's direct conversion does not round correctly.
    if pa.types.is_primitive(cells.type) and (is_numeric(cells.type) or cells.type == pa.bool_()):
        return cells.cast(pa.float64(), safe=False)
    cells = pc.ascii_trim_whitespace(as_text(cells))
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    cells = pc.utf8_trim_whitespace(cells)
    is_plain = pc.match_substring_regex(cells, f"^{PLAIN_NUMBER}$")
    return pc.if_else(is_plain, cells, None).cast(pa.float64())


def loose_numbers(texts: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Columns of text side by side, read with either decimal mark, with NaN for other cells."""
    cells = pa.chunked_array([chunk for column in texts for chunk in column.chunks])
    cells = pa.chunked_array([cells.combine_chunks()])  # one pass, however many columns there are
    return as_floats(pc.replace_substring(cells, ",", ".")).to_numpy().reshape(len(texts), -1).T


def as_lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as lists. Text is cut into items, at commas or at spaces."""
    if isinstance(cells.type, _LIST_TYPES):
        return cells
    cells = as_text(cells)
    if pc.any(pc.match_substring_regex(pc.utf8_slice_codeunits(cells, 0, 16), "[('\"]")).as_py():
        cells = pc.replace_substring_regex(cells, WRAPPING, "")
    cells = pc.ascii_trim(pc.replace_substring(cells, ",", " "), "[]{} \r\n")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(cells, ""), None, cells))


def as_times(cells: pa.ChunkedArray) -> np.ndarray:
    """Any column as microseconds since 1970, with `NO_TIME` for whatever is not a time."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return times_or_none(cells.to_numpy())
    for zone in (None, "UTC") if cells.type == pa.string() else ():
        with suppress(pa.ArrowInvalid):  # Arrow is quick, but takes a column only as a whole
            return times_or_none(cells.cast(pa.timestamp("us", zone)).to_numpy())
    counts = as_floats(cells, ".").to_numpy().astype(np.float64)
    # A count too large to be of seconds is of milliseconds, microseconds or nanoseconds.
    unit = np.searchsorted(LARGEST_SECONDS * 1000.0 ** np.arange(3), np.abs(counts))
    times = times_or_none(counts / 1000.0**unit)
    if (rest := times == NO_TIME).any():
        texts = pc.utf8_trim_whitespace(as_text(cells).filter(rest))
        times[rest] = times_or_none(texts.to_numpy())
    return times


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as strings; nested values as JSON."""
    if is_vectors(cells.type):
        lists = cells.cast(pa.list_(pa.string()))
        if not pc.list_flatten(lists).null_count:
            return pc.binary_join_element_wise("[", pc.binary_join(lists, ", "), "]", "")
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return cells.cast(pa.string())
    return pa.chunked_array([list(map(_value_text, cells.to_pylist()))], pa.string())


def _value_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _stacked(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    table = pa.Table.from_arrays(columns, names=[""] * len(columns))
    # NumPy turns columns into rows several times faster than Arrow, and joins the parts meanwhile.
    batches = filter(len, table.to_batches())
    parts = [batch.to_tensor(null_to_nan=True, row_major=False).to_numpy() for batch in batches]
    rows = np.empty(table.shape, parts[0].dtype if parts else float)
    return np.concatenate(parts, out=rows) if parts else rows


def _vectors(cells: pa.ChunkedArray, width: int) -> np.ndarray:
    least = len(cells) if is_vectors(cells.type) else _ITEMS_PER_THREAD // width
    parts = over_rows(lambda a, b: _unpacked(as_lists(cells[a:b]), width), len(cells), least + 1)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _unpacked(lists: pa.ChunkedArray, width: int) -> np.ndarray:
    fits = pc.list_value_length(lists).fill_null(0).to_numpy() == width
    values = pc.list_flatten(lists if fits.all() else lists.filter(fits))
    found = as_floats(values).to_numpy().reshape(-1, width)
    if fits.all():
        return found
    rows = np.full((len(lists), width), np.nan, found.dtype)
    rows[fits] = found
    return rows
