"""Brings host samples to the device in pages.

Three pages are under way at once: the kernels read one, the bus carries the next, and a thread
copies the one after that to pinned memory.
"""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cuda import arrays
from codas_gpu.backends.cuda.device import Device
from codas_gpu.backends.cuda.structs import Array
from codas_gpu.runtime.threads import over_rows

_BYTES_PER_THREAD = 2**20  # the least that is worth another thread


class _Buffer(NamedTuple):
    pinned: np.ndarray
    on_device: Array


class Uploader:
    """Owns two buffers, which the pages use in turn."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: dict[int, _Buffer] = {}

    @property
    def nbytes(self) -> int:
        return sum(buffer.pinned.nbytes for buffer in self._buffers.values())

    def release(self) -> None:
        self._device.upload_stream.synchronize()  # an abandoned page may still be on its way
        self._buffers.clear()

    def pages(self, samples: Samples, page_bytes: int) -> Generator[Array, None, None]:
        """The samples on the device, in order. A page is valid until the next is asked for.

        Once the generator is closed, nothing reads host samples any more.
        """
        device = self._device
        if not isinstance(samples, np.ndarray):
            if samples.device.id == device.number:
                yield samples
                return
            samples = arrays.to_host(samples)
        rows = max(1, page_bytes // samples[0].nbytes)
        pages = [samples[start : start + rows] for start in range(0, len(samples), rows)]
        self._reserve(pages[:2])
        with ThreadPoolExecutor(1) as helper:  # it starts no thread unless it is given work
            staging = [helper.submit(self._stage, 1, page) for page in pages[1:2]]
            current, arrival = self._send(0, self._stage(0, pages[0]))
            for number in range(1, len(pages)):
                following, next_arrival = self._send(number, staging.pop().result())
                arrival.synchronize()  # so the current page's pinned memory is free again
                if number + 1 < len(pages):
                    staging.append(helper.submit(self._stage, number + 1, pages[number + 1]))
                yield current
                current, arrival = following, next_arrival
            device.stream.wait_event(arrival)
            yield current

    def _reserve(self, pages: list[np.ndarray]) -> None:
        device = self._device
        if all(self._fits(number, page) for number, page in enumerate(pages)):
            return
        self.release()
        device.return_unused_memory()
        device.return_unused_pinned_memory()
        for number, page in enumerate(pages):
            self._buffers[number] = _Buffer(
                device.pinned(page.size, page.dtype), device.empty(page.size, page.dtype)
            )

    def _fits(self, number: int, page: np.ndarray) -> bool:
        old = self._buffers.get(number)
        return old is not None and old.pinned.dtype == page.dtype and old.pinned.size >= page.size

    def _stage(self, number: int, page: np.ndarray) -> np.ndarray:
        """Copy a page to pinned memory. This makes no call to CUDA, so any thread can do it."""
        pinned = self._buffers[number % 2].pinned[: page.size].reshape(page.shape)
        least = max(1, _BYTES_PER_THREAD // page[0].nbytes)
        over_rows(lambda a, b: np.copyto(pinned[a:b], page[a:b]), len(page), least)
        return pinned

    def _send(self, number: int, pinned: np.ndarray) -> tuple[Array, Any]:
        """Start to copy a staged page to the device. Returns it, and the event of its arrival."""
        device = self._device
        page = self._buffers[number % 2].on_device[: pinned.size].reshape(pinned.shape)
        device.upload_stream.wait_event(device.stream.record())  # kernels read the page before it
        page.set(pinned, device.upload_stream)
        return page, device.upload_stream.record()
