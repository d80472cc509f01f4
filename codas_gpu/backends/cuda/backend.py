"""The CUDA backend: cuts a call into batches that fit the device's memory."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from codas_gpu.backends.contract import Commit, Nearest, Neighbours, Samples
from codas_gpu.backends.cpu.components import components
from codas_gpu.backends.cpu.neighbours import Queries
from codas_gpu.backends.cuda import pace
from codas_gpu.backends.cuda.commit import Committer
from codas_gpu.backends.cuda.device import LANES, Array, Device
from codas_gpu.backends.cuda.feed import Feed
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.screen import Screen
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership, State

T = TypeVar("T")

_LEAST_WORKSPACE = 2**16
# A commit cannot be interrupted, so it returns after this many batches.
_MOST_BATCHES = 64


class CudaBackend:
    name = "cuda"
    reads_device_memory = True
    batch_rows = 2**20  # many batches, so that one is copied while another runs

    def __init__(self, device: Device) -> None:
        self.work: Counter[str] = Counter()
        self._device, self._tuning = device, pace.TUNING
        self._model = MicroClusters(device)
        self._screen = Screen(device, self._model)
        self._committer = Committer(device, self._screen, self._tuning, self.work)
        self._feed = Feed(device)
        self._workspace = 0  # bytes for one batch; 0 until the free memory is measured
        self._lock = threading.Lock()  # threads that predict at once would share the screen

    def __len__(self) -> int:
        return self._model.size

    def load(self, state: State, rules: Rules) -> None:
        self._within_memory(lambda: self._model.load(state, rules))
        if not len(self):
            self._committer.pace.start_empty()

    def export(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with self._lock, self._device.working():
            return self._model.export()

    def centres(self) -> np.ndarray:
        return self.export()[0]

    def counts(self) -> np.ndarray:
        return self.export()[1]

    def spreads(self) -> np.ndarray:
        return self.export()[2]

    def rearrange(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> None:
        self.load(State(self.centres()[kept], counts, self.spreads()[kept], membership, 0), rules)

    def components(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        return components(self.centres()[members], together, rules)

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
    ) -> Neighbours:
        return Neighbours(*Queries(queries).nearest(points, count, cutoff))

    def single_samples(self, clusters: Any, scaling: Any, most: int, limit: int) -> None:
        return None

    def release(self) -> None:
        pass

    def nearest_core(self, samples: Samples, anywhere: bool) -> Nearest:
        micro = self.predict(samples)
        return Nearest(micro, np.where(micro >= 0, 0.0, np.inf))

    def commit(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Commit:
        return self._within_memory(lambda: self._commit(samples, weights, limit))

    def predict(self, samples: Samples) -> np.ndarray:
        return self._within_memory(lambda: self._ask("predict", samples, np.int32))

    def score(self, samples: Samples) -> np.ndarray:
        return self._within_memory(lambda: self._ask("score", samples, np.float64))

    def _within_memory(self, job: Callable[[], T]) -> T:
        """Run a job that changes nothing if it fails, in ever smaller batches until it fits."""
        with self._lock, self._device.working():
            if not self._workspace:
                share = max(self._device.free_bytes() // 4, _LEAST_WORKSPACE)
                self._workspace = min(share, self._tuning.workspace_bytes)
            while True:
                try:
                    return job()
                except MemoryError:
                    for holder in (self._screen, self._committer, self._feed):
                        holder.release()
                    if self._workspace <= _LEAST_WORKSPACE:
                        self._workspace = 0
                        raise
                    self._workspace //= 4
                finally:
                    self._screen.batch.set(samples=None)  # they may be the caller's

    def _fitting_rows(self, room: int) -> int:
        # A row has its products, a float64 copy, a logged centre, a direction, and small change.
        row_bytes = 4 * (len(self) + room) + 18 * self._model.features + 200
        return max(1, min(self._workspace // row_bytes, self._tuning.most_rows))

    def _pages(self, samples: Samples) -> closing:
        page_bytes = min(self._tuning.page_bytes, self._workspace // 4)
        return closing(self._feed.pages(samples, page_bytes))

    def _commit(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Commit:
        micro, core = np.empty(len(samples), np.int32), np.empty(len(samples), bool)
        joins, done, batches = np.empty((0, 3), np.int64), 0, 0
        try:
            with self._pages(samples) as pages:
                page = next(pages)
                while page is not None and batches < _MOST_BATCHES:
                    batch = self._decide(page, None if weights is None else weights[done:], limit)
                    stop = done + len(batch.micro)
                    if stop == done:
                        break
                    micro[done:stop], core[done:stop] = batch.micro, batch.core
                    batch.joins[:, 0] += done
                    more = np.concatenate([joins, batch.joins]) if len(batch.joins) else joins
                    self._committer.keep(batch)
                    joins, done, batches = more, stop, batches + 1
                    page = page[len(batch.micro) :]
                    if not len(page):
                        page = next(pages, None)
        except MemoryError:
            if not done:  # otherwise these stand, and the next call meets the lack first
                raise
        return Commit(micro[:done], core[:done], joins, np.zeros(done))

    def _decide(self, page: Array, weights: np.ndarray | None, limit: int) -> Commit:
        pace = self._committer.pace
        rows = min(len(page), pace.rows, self._fitting_rows(pace.room))
        room = max(0, min(pace.room, rows, limit - len(self)))
        return self._committer.decide(
            page[:rows], None if weights is None else weights[:rows], room
        )

    def _ask(self, kernel: str, samples: Samples, dtype: type) -> np.ndarray:
        answers = self._device.empty(len(samples), dtype)
        done, rows = 0, self._fitting_rows(room=0)
        with self._pages(samples) as pages:
            for page in pages:
                for start in range(0, len(page), rows):
                    batch = page[start : start + rows]
                    self._screen.show(batch)
                    self._screen.launch(kernel, len(batch) * LANES, answers[done:])
                    self.work[kernel] += 1
                    done += len(batch)
        return answers.get()
