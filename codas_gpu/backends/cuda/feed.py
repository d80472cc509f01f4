"""Brings samples to the device, copying the next page while the device works on this one."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cuda import arrays
from codas_gpu.backends.cuda.device import Array, Device
from codas_gpu.runtime.threads import over_rows

_BYTES_PER_THREAD = 2**20


class _Buffer(NamedTuple):
    pinned: np.ndarray
    on_device: Array


class Feed:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: dict[int, _Buffer] = {}

    def release(self) -> None:
        self._buffers.clear()

    def pages(self, samples: Samples, page_bytes: int) -> Generator[Array, None, None]:
        """The samples on the device, in order. A page is valid until the next is asked for.

        Close it when done. No copy outlives it, so the caller may then change the samples.
        """
        if not isinstance(samples, np.ndarray):
            if samples.device.id == self._device.number:
                yield samples
                return
            samples = arrays.to_host(samples)
        rows = max(1, page_bytes // samples[0].nbytes)
        copies: list[Any] = []  # an event for each page sent
        try:
            page = self._send(samples[:rows], copies)
            for start in range(rows, len(samples) + rows, rows):
                self._device.stream.wait_event(copies[-1])
                current = page
                if start < len(samples):
                    page = self._send(samples[start : start + rows], copies)
                yield current
        finally:
            self._device.upload_stream.synchronize()

    def _send(self, rows: np.ndarray, copies: list[Any]) -> Array:
        """Start a copy through the buffer that the last one did not use."""
        device = self._device
        if len(copies) >= 2:
            copies[-2].synchronize()  # it has read the pinned memory
        buffer = self._buffer(len(copies) % 2, rows)
        pinned = buffer.pinned[: rows.size].reshape(rows.shape)
        page = buffer.on_device[: rows.size].reshape(rows.shape)
        least = max(1, _BYTES_PER_THREAD // rows[0].nbytes)
        over_rows(lambda a, b: np.copyto(pinned[a:b], rows[a:b]), len(rows), least)
        device.upload_stream.wait_event(device.stream.record())  # the kernels have read the page
        page.set(pinned, device.upload_stream)
        copies.append(device.upload_stream.record())
        return page

    def _buffer(self, which: int, rows: np.ndarray) -> _Buffer:
        old = self._buffers.get(which)
        if old is None or old.pinned.dtype != rows.dtype or old.pinned.size < rows.size:
            self._buffers[which] = _Buffer(
                self._device.pinned(rows.size, rows.dtype),
                self._device.empty(rows.size, rows.dtype),
            )
        return self._buffers[which]
