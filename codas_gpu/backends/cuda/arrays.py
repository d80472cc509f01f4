"""Taking, checking and scaling the caller's arrays, where those are in device memory.

All of it runs on the array's device, and on the caller's stream.
"""

from typing import Any

import numpy as np

from codas_gpu.backends.cuda.device import LANES, Device, cupy, device_numbered
from codas_gpu.backends.cuda.structs import Array
from codas_gpu.core.parameters import LARGEST_VALUE

_VALUES_PER_THREAD = 16


def adopt(X: Any) -> Array:
    """`X` as a CuPy array on the same memory, once its owner's stream has written it."""
    if isinstance(X, cupy.ndarray):
        return X
    if hasattr(X, "detach"):  # torch exports no tensor that records gradients
        X = X.detach()
        if str(X.dtype) == "torch.bfloat16":  # NumPy has no such type, and float32 holds it
            X = X.float()
    with device_numbered(X.__dlpack_device__()[1]).selected():
        return cupy.from_dlpack(X)


def contiguous(rows: Array, dtype: type) -> Array:
    with _device(rows).selected():
        return cupy.ascontiguousarray(rows, dtype)


def taken(rows: Array, chosen: np.ndarray) -> Array:
    device = _device(rows)
    with device.selected():
        return device.take(rows, chosen)


def to_host(rows: Array) -> np.ndarray:
    with _device(rows).selected():
        return rows.get()


def to_device(values: np.ndarray, like: Array) -> Array:
    device = _device(like)
    with device.selected():
        return device.upload(values)


def first_bad(samples: Array) -> int:
    """The flat index of the first NaN, infinity or value out of range, or -1."""
    device, size = _device(samples), samples.size
    with device.selected():
        first = device.upload(np.array([size], np.int64))
        arguments = samples, np.int64(size), np.float64(LARGEST_VALUE), first
        device.launch(f"find_bad_{samples.dtype.name}", _threads(size), *arguments)
        at = int(first.get()[0])
    return at if at < size else -1


def scaled(samples: Array, mean: np.ndarray | None, deviation: np.ndarray | None) -> Array:
    """The rows standardised or, with no `mean` and `deviation`, at length 1; float64."""
    device = _device(samples)
    with device.selected():
        out = device.empty(samples.shape, np.float64)
        if samples.dtype == np.float32:
            widen(device, samples, out)
            samples = out
        threads, shape = len(samples) * LANES, samples.shape
        if mean is None or deviation is None:
            device.launch("scale_unit", threads, samples, *shape, out)
        else:
            moments = device.upload(mean), device.upload(deviation)
            device.launch("scale_standard", threads, samples, *shape, *moments, out)
    return out


def widen(device: Device, values: Array, out: Array) -> None:
    """Write float32 `values` to the float64 `out`. CuPy's own cast would lose subnormals."""
    device.launch("widen", _threads(values.size), values, np.int64(values.size), out)


def _device(array: Array) -> Device:
    return device_numbered(array.device.id)


def _threads(values: int) -> int:
    return (values + _VALUES_PER_THREAD - 1) // _VALUES_PER_THREAD
