"""The CUDA backend: the contract's methods, each run as one job in the device's workspace."""

from collections import Counter

import numpy as np

from codas_gpu.backends.contract import Commit, Nearest, Neighbours, Samples
from codas_gpu.backends.cuda import batch_sizing, search
from codas_gpu.backends.cuda.batch_sizing import BatchSizer
from codas_gpu.backends.cuda.commit import PendingBatch, row_bytes
from codas_gpu.backends.cuda.device import Device
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.structs import Array
from codas_gpu.backends.cuda.workspace import workspace_of
from codas_gpu.core.clusters import Clusters
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State

_BATCHES_PER_CALL = 64  # at most, as Ctrl-C has to wait until `commit` returns


class CudaBackend:
    name = "cuda"
    reads_device_memory = True
    batch_rows = 2**20  # many batches, so that one page is copied while another runs

    def __init__(self, device: Device) -> None:
        self.work: Counter[str] = Counter()
        self._device, self._workspace = device, workspace_of(device)

    def another(self) -> "CudaBackend":
        """A new backend on the same device."""
        return CudaBackend(self._device)

    def __len__(self) -> int:
        return self._model.size

    def load(self, state: State, rules: Rules) -> None:
        self._model = self._workspace.run(lambda: MicroClusters.loaded(self._device, state, rules))
        self._sizer = BatchSizer(batch_sizing.LIMITS, empty_model=not len(self))

    def centres(self) -> np.ndarray:
        features = self._model.features
        return self._read("centres", len(self) * features).reshape(-1, features)

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        return self._workspace.run(lambda: self._model.chosen_centres(chosen))

    def counts(self) -> np.ndarray:
        return self._read("counts", len(self))

    def spreads(self) -> np.ndarray:
        return self._read("spreads", len(self))

    def _read(self, name: str, size: int) -> np.ndarray:
        with self._device.working():
            return self._model.read(name, size)

    def commit(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Commit:
        total, done, joins = len(samples), 0, np.empty((0, 3), np.int64)
        micro, core, distances = np.empty(total, np.int32), np.empty(total, bool), np.empty(total)

        def commit_batches() -> None:
            nonlocal done, joins
            if done:  # this is a retry for lack of memory, which the next call can make
                return
            with self._workspace.pages(samples) as pages:
                page = next(pages)
                for _ in range(_BATCHES_PER_CALL):
                    rest = None if weights is None else weights[done:]
                    batch = self._next_batch(page, rest, limit)
                    if not (decided := batch.decide(self._sizer)):
                        return
                    stop = done + len(decided.micro)
                    micro[done:stop], core[done:stop] = decided.micro, decided.core
                    distances[done:stop] = decided.distances
                    decided.joins[:, 0] += done
                    all_joins = np.concatenate([joins, decided.joins])
                    batch.apply(decided)
                    done, joins = stop, all_joins
                    if done == total:
                        return
                    page = page[len(decided.micro) :]
                    if not len(page):
                        page = next(pages)

        try:
            self._workspace.run(commit_batches)
        except Exception:  # CuPy, cuBLAS and the driver share no narrower class
            # Applied batches are in the model, and must be reported. If the fault lasts, the next
            # call raises it.
            if not done:
                raise
        return Commit(micro[:done], core[:done], joins, distances[:done])

    def _next_batch(self, page: Array, weights: np.ndarray | None, limit: int) -> PendingBatch:
        model, sizer = self._model, self._sizer
        fitting = self._workspace.rows_that_fit(row_bytes(model, sizer.room))
        rows = min(len(page), sizer.rows, fitting)
        room = max(0, min(sizer.room, rows, limit - model.size))
        return PendingBatch(self._workspace, model, page[:rows], weights, room, self.work)

    def rearrange(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> None:
        old = self._model
        self._model = self._workspace.run(lambda: old.rearranged(kept, counts, membership, rules))

    def nearest_core(self, samples: Samples, anywhere: bool) -> Nearest:
        self.work["score" if anywhere else "predict"] += 1
        space, model = self._workspace, self._model
        return space.run(lambda: search.nearest_core(space, model, samples, anywhere))

    def components(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        self.work["components"] += 1
        space, model = self._workspace, self._model
        return space.run(lambda: search.components(space, model, members, together, rules))

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
    ) -> Neighbours:
        self.work["neighbours"] += 1
        space = self._workspace
        return space.run(lambda: search.neighbours(space, queries, points, count, cutoff))

    def single_samples(self, clusters: Clusters, scaling: Scaling, most: int, limit: int) -> None:
        """There is no quicker way on a GPU than a batch of one."""

    def release(self) -> None:
        self._workspace.release()
