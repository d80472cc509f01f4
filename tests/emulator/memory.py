"""Device arrays, kept strictly apart from the host's: no arithmetic and no hidden copy."""

import weakref
from types import SimpleNamespace

import numpy as np

from tests.emulator import machine
from tests.emulator.machine import Device, counts, current_device, get_current_stream, request

_HISTORY_BYTES = 48  # of checker.cpp
_pinned = weakref.WeakSet()


class Owner:
    """Lives as long as the program holds an array on the allocation."""


class Allocation:
    def __init__(self, size, dtype, owner):
        self.device, self.owner = current_device(), weakref.ref(owner)
        self.values = np.full(size * dtype.itemsize, 0xFF, np.uint8).view(dtype)  # NaN, or -1
        self.written = np.full(size, not machine.settings.checked)
        self._histories = np.zeros(size * _HISTORY_BYTES, np.uint8)
        self.start = self.values.ctypes.data
        self.region = (  # a `Region` of runtime.h
            *(self.start, self.values.nbytes, dtype.itemsize),
            *(self.written.ctypes.data, self._histories.ctypes.data),
        )
        self.size = self.values.nbytes  # or more, if it is given a larger block from the pool
        if size:
            machine.register(self, owner)


class PinnedMemory(bytearray):
    __hash__ = object.__hash__


def pinned_bytes():
    return sum(map(len, _pinned))


def alloc_pinned_memory(size):
    request("pinned allocation")
    if pinned_bytes() + size > machine.settings.pinned_memory:
        raise machine.CUDARuntimeError(2)  # which is no MemoryError
    counts["allocation"] += 1
    memory = PinnedMemory(size)
    _pinned.add(memory)
    return memory


def _is_pinned(array):
    return any(np.may_share_memory(array, np.frombuffer(each, np.uint8)) for each in _pinned)


class ndarray:
    def __init__(self, values, written, allocation, owner):
        self.values, self.written = values, written
        self._allocation, self._owner = allocation, owner
        self.shape, self.dtype, self.size = values.shape, values.dtype, values.size
        self.nbytes = values.nbytes
        self.ndim, self.flags, self.device = values.ndim, values.flags, Device(allocation.device)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data)

    def _view(self, make):
        return ndarray(make(self.values), make(self.written), self._allocation, self._owner)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        assert all(isinstance(each, slice) for each in keys), "only slices are emulated"
        return self._view(lambda array: array[key])

    def reshape(self, *shape, order="C"):
        assert self.flags.c_contiguous and order == "C"
        return self._view(lambda array: array.reshape(*shape))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __reduce__(self):
        raise TypeError("a pickled CuPy array cannot be loaded without a GPU")

    def __bool__(self):
        raise TypeError("a hidden synchronisation")

    def __dlpack_device__(self):
        return 2, self.device.id

    def read(self):
        """For queued work: a function that gives the values as they are when it is called."""
        assert self.device.id == current_device(), "the array is on another device"
        values, written = self.values, self.written

        def now():
            assert written.all(), "read of a value that was never written"
            return values

        return now

    def store(self, make, stream=None):
        assert self.device.id == current_device(), "the array is on another device"
        values, written = self.values, self.written

        def work():
            values[...], written[...] = make(), True

        (stream or get_current_stream()).add(work)

    def fill(self, value):
        request("fill")
        counts["fill"] += 1
        self.store(lambda: value)

    def set(self, arr, stream=None):
        assert isinstance(arr, np.ndarray) and self.flags.c_contiguous
        assert (arr.dtype, arr.shape) == (self.dtype, self.shape)
        request("copy")
        counts["bytes to device"] += arr.nbytes
        source = arr if _is_pinned(arr) else arr.copy()  # only pinned memory is read late
        self.store(lambda: source, stream)

    def get(self, stream=None, order="C", out=None, blocking=True):
        stream, values = stream or get_current_stream(), self.read()
        out = np.empty(self.shape, self.dtype, order) if out is None else out
        assert (out.dtype, out.shape) == (self.dtype, self.shape)
        request("copy")
        counts["bytes to host"] += out.nbytes
        stream.add(lambda: np.copyto(out, values()))
        if blocking or not _is_pinned(out):
            stream.synchronize()
        return out


def empty(shape, dtype=float, order="C"):
    assert order == "C"
    owner = Owner()
    allocation = Allocation(int(np.prod(shape)), np.dtype(dtype), owner)
    return ndarray(allocation.values, allocation.written, allocation, owner).reshape(shape)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    array = empty(a.shape, a.dtype)
    array.set(a)
    return array


def ascontiguousarray(a, dtype=None):
    if a.flags.c_contiguous and a.dtype == dtype:
        return a
    array = empty(a.shape, dtype)
    request("launch")
    array.store(a.read())
    return array


def copyto(dst, src, casting="same_kind", where=None):
    assert (dst.dtype, dst.shape) == (src.dtype, src.shape)
    request("copy")
    dst.store(src.read())


def take(a, indices, axis=None, out=None):
    assert axis == 0 and out is None
    values, chosen = a.read(), indices.read()
    array = empty((len(indices), *a.shape[1:]), a.dtype)
    request("launch")
    array.store(lambda: values()[chosen()])
    return array


def matmul(x1, x2):
    """For the benchmark's yardstick alone, as is `argmin`."""
    left, right, array = x1.read(), x2.read(), empty((len(x1), x2.shape[1]), x1.dtype)
    array.store(lambda: left() @ right())
    return array


def argmin(a, axis=None, dtype=None, out=None, keepdims=False):
    assert axis == 1
    values, array = a.read(), empty(len(a), np.int64)
    array.store(lambda: values().argmin(axis))
    return array


def from_dlpack(array, *, device=None, copy=None):
    """An emulated exporter's capsule is the array itself."""
    assert array.__dlpack_device__() == (2, current_device())
    return array.__dlpack__(stream=get_current_stream())
