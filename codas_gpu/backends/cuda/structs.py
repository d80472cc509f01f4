"""The host's side of the structs in layout.cu."""

from typing import Any

import numpy as np

from codas_gpu.backends.cuda import source

Array = Any  # a CuPy array


class Struct:
    """A struct to pass to kernels. It checks the types of its arrays, which CuPy does not."""

    def __init__(self, name: str) -> None:
        layout, self.types = source.layout(name)
        self._record = np.zeros(1, layout)
        # CuPy reads the `__array_interface__` of each argument, which is slow if it has fields.
        self.argument = self._record.view(f"V{layout.itemsize}")
        self.arrays: dict[str, Array] = {}  # those that it owns

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def set(self, **numbers: float) -> None:
        for name, number in numbers.items():
            self._record[name] = number

    def point_at(self, name: str, array: Array) -> None:
        """Set a pointer to an array that the caller keeps alive."""
        if not (array.dtype == self.types[name] and array.flags.c_contiguous):
            raise TypeError(f"{name} must be a contiguous array of {self.types[name]}")
        self._record[name] = array.data.ptr

    def own(self, name: str, array: Array) -> None:
        """Set a pointer to an array, and keep the array alive."""
        self.point_at(name, array)
        self.arrays[name] = array

    def capacity(self, name: str) -> int:
        return self.arrays[name].size if name in self.arrays else 0

    def write(self, name: str, values: np.ndarray) -> None:
        """Copy host values to the start of an array, in the array's type."""
        if values.size:
            self[name][: values.size].set(np.ascontiguousarray(values, self.types[name]).ravel())

    def read(self, name: str, size: int) -> np.ndarray:
        """A host copy of the start of an array. It needs no device memory."""
        return self[name][:size].get() if size else np.empty(0, self.types[name])


def with_slack(size: int, least: int) -> int:
    """How many values to allocate for `size`, so that steady growth rarely allocates."""
    return max(size + size // 4 + 1, least)
