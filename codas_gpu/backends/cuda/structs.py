"""The host's side of the structs in layout.cu."""

from typing import Any

import numpy as np

from codas_gpu.backends.cuda import source
from codas_gpu.backends.cuda.device import Array, Device


class Struct:
    """Holds the arrays that a struct points to, and checks their types, which CuPy does not."""

    def __init__(self, device: Device, name: str) -> None:
        self._device = device
        layout, self._targets = source.layout(name)
        self.value = np.zeros(1, layout)  # what a kernel is given
        self._arrays: dict[str, Array | None] = {}

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def set(self, **members: Any) -> None:
        for name, member in members.items():
            if name not in self._targets:
                self.value[name] = member
                continue
            target = self._targets[name]
            if member is not None and not (member.dtype == target and member.flags.c_contiguous):
                raise TypeError(f"{name} must be a contiguous array of {target}")
            # In this order an interrupt leaves an array missing, which `reserve` makes good.
            self.value[name] = 0 if member is None else member.data.ptr
            self._arrays[name] = member

    def reserve(self, size: int, *names: str, keep: int = 0) -> None:
        """Make each array hold at least `size` values, of which the first `keep` stay."""
        for name in names:
            old = self._arrays.get(name)
            if old is not None and len(old) >= size:
                continue
            if not keep:
                old = self._arrays[name] = None  # so that both are never held at once
            new = self._device.empty(size + size // 4 + 1, self._targets[name])
            if old is not None:
                self._device.copy(new[:keep], old[:keep])
            self.set(**{name: new})

    def release(self) -> None:
        self._arrays.clear()
