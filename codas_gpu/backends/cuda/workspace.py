"""The working memory of a device, which all the models on it share, and its limit."""

import threading
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cuda import batch_sizing
from codas_gpu.backends.cuda.device import Device
from codas_gpu.backends.cuda.structs import Struct, with_slack
from codas_gpu.backends.cuda.upload import Uploader

# The budget is this share of the free memory, within `Limits.workspace_bytes`. The arrays that grow
# with a batch's rows get half of it before their slack, and each of two pages gets an eighth.
_SHARE_OF_FREE_MEMORY = 1 / 4
_SHARE_FOR_ROWS, _SHARE_FOR_A_PAGE = 1 / 2, 1 / 8
_LEAST_BUDGET_BYTES = 2**16
_LEAST_VALUES_PER_BYTE = 2**-14  # of the budget, of which all the small arrays then take about 2%
_JOBS_PER_MEASUREMENT = 64  # of the free memory

_workspaces: WeakValueDictionary[Device, "Workspace"] = WeakValueDictionary()
_workspaces_lock = threading.Lock()


class Need(NamedTuple):
    """Some arrays of a struct, which must each hold `size` values."""

    struct: Struct
    size: int
    names: str  # separated by spaces


def workspace_of(device: Device) -> "Workspace":
    """The device's workspace, which lives as long as any backend holds it."""
    with _workspaces_lock:
        return _workspaces.get(device) or _workspaces.setdefault(device, Workspace(device))


class Workspace:
    """Its arrays and methods may be used only inside `run`, and keep no values between jobs."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.screen, self.batch, self.widened = Struct("Screen"), Struct("Batch"), Struct("Points")
        self.log, self.chains, self.joins = Struct("Log"), Struct("Chains"), Struct("Joins")
        self.answers, self.graph = Struct("Answers"), Struct("Graph")
        self.ranking = Struct("Ranking")
        self._structs = [each for each in vars(self).values() if isinstance(each, Struct)]
        self._uploader = Uploader(device)
        self._inboxes: dict[str, np.ndarray] = {}  # pinned
        self._lock = threading.Lock()
        self._budget = self._jobs_until_measurement = 0

    @property
    def nbytes(self) -> int:
        held = (array.nbytes for struct in self._structs for array in struct.arrays.values())
        return sum(held) + self._uploader.nbytes

    def run[T](self, job: Callable[[], T]) -> T:
        """Run a job that changes nothing if it fails, on ever smaller budgets until it fits."""
        with self._lock:
            while True:
                try:
                    with self.device.working():
                        self._update_budget()
                        return job()
                except MemoryError:
                    if self._budget <= _LEAST_BUDGET_BYTES:
                        self._jobs_until_measurement = 0
                        raise
                self._release()  # outside the handler, whose traceback holds the job's arrays
                self._budget //= 4
                self._jobs_until_measurement = _JOBS_PER_MEASUREMENT

    def release(self) -> None:
        """Give all of the working memory back to the driver. Call it outside `run`."""
        with self._lock:
            self._release()
            self._jobs_until_measurement = 0

    def _release(self) -> None:
        with self.device.working():
            self._uploader.release()
            self.device.stream.synchronize()  # a failed job may have left a copy to an inbox
            self._inboxes.clear()
            for struct in self._structs:
                struct.arrays.clear()
            self.device.return_unused_memory()
            self.device.return_unused_pinned_memory()

    def _update_budget(self) -> None:
        if not self._jobs_until_measurement:
            share = int((self.device.free_bytes() + self.nbytes) * _SHARE_OF_FREE_MEMORY)
            self._budget = max(share, _LEAST_BUDGET_BYTES)
            self._jobs_until_measurement = _JOBS_PER_MEASUREMENT
        self._jobs_until_measurement -= 1
        self._budget = min(self._budget, batch_sizing.LIMITS.workspace_bytes)

    def rows_that_fit(self, row_bytes: int) -> int:
        """The most rows for one batch, if each needs so much memory."""
        rows = int(self._budget * _SHARE_FOR_ROWS) // row_bytes
        return max(1, min(rows, batch_sizing.LIMITS.most_rows))

    def pages(self, samples: Samples) -> closing:
        """A context that gives an iterator over the samples, on this device, page by page."""
        page_bytes = min(batch_sizing.LIMITS.page_bytes, int(self._budget * _SHARE_FOR_A_PAGE))
        return closing(self._uploader.pages(samples, page_bytes))

    def reserve(self, *needs: Need) -> None:
        """Make all the arrays that a batch needs large enough. Any other array may be dropped.

        Arrays that were sized for different batches could add up to more than the budget. Where
        they would, all are dropped and only the needed ones are made again.
        """
        wanted = [(struct, name, size) for struct, size, names in needs for name in names.split()]
        if all(struct.capacity(name) >= size for struct, name, size in wanted):
            return
        least = min(batch_sizing.LIMITS.least_values, int(self._budget * _LEAST_VALUES_PER_BYTE))
        growth = 0
        for struct, name, size in wanted:
            if struct.capacity(name) < size:
                struct.arrays.pop(name, None)
                growth += with_slack(size, least) * struct.types[name].itemsize
        pages = 2 * self._budget * _SHARE_FOR_A_PAGE
        if self.nbytes - self._uploader.nbytes + growth > self._budget - pages:
            for struct in self._structs:
                struct.arrays.clear()
        self.device.return_unused_memory()
        for struct, name, size in wanted:
            if struct.capacity(name) < size:
                struct.own(name, self.device.empty(with_slack(size, least), struct.types[name]))

    def fetch(self, struct: Struct, name: str, size: int) -> np.ndarray:
        """Start to copy the start of an array to the host. It is there once the stream is idle."""
        array = struct[name]
        if len(self._inboxes.get(name, ())) < size:
            self._inboxes[name] = self.device.pinned(len(array), array.dtype)
        return array[:size].get(out=self._inboxes[name][:size], blocking=False)
