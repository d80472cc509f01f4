"""Steps 1 to 3 for one batch, by either commit. The model changes only in `apply`."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.contract import Commit
from codas_gpu.backends.cuda import batch_sizing, screen
from codas_gpu.backends.cuda.batch_sizing import BatchSizer
from codas_gpu.backends.cuda.device import BLOCK, LANES
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.structs import Array
from codas_gpu.backends.cuda.workspace import Need, Workspace

_WALKING_WARPS = 16  # of sequential.cu
_FOLD_WIDTHS = (64, 128, 384, 1024)  # the features that each kernel of fold.cu holds in registers
_BOOKKEEPING_BYTES = 160  # more than a row's entries in all the one-dimensional arrays


class Status(NamedTuple):
    """The `Status` of layout.cu."""

    first_change: int
    first_surplus: int
    founders: int
    chains: int
    placed: int
    longest_fold: int
    largest_drift: int


def row_bytes(model: MicroClusters, room: int) -> int:
    """The memory that a batch needs for each row, with a float64 copy and a logged centre."""
    screened = screen.row_bytes(model.features, model.size + room)
    return screened + 2 * 8 * model.features + _BOOKKEEPING_BYTES


class PendingBatch:
    """Samples on the device that are not yet in the model. They may found `room` micro-clusters."""

    def __init__(
        self,
        workspace: Workspace,
        model: MicroClusters,
        samples: Array,
        weights: np.ndarray | None,
        room: int,
        work: Counter[str],
    ) -> None:
        self._workspace, self._model, self._work = workspace, model, work
        self._rows, self._room = len(samples), room
        rows, columns = len(samples), model.size + room
        batch, log, chains, joins = (
            workspace.batch,
            workspace.log,
            workspace.chains,
            workspace.joins,
        )
        self._screen = screen.Screen(workspace, model.features, model.radius, rows, columns)
        self._join_capacity = columns + batch_sizing.LIMITS.joins_per_row * rows
        model.make_room(room)
        workspace.reserve(
            *self._screen.needs,
            Need(workspace.widened, samples.size * (samples.dtype == np.float32), "values"),
            Need(batch, len(Status._fields), "status"),
            Need(batch, rows, "weights guesses micro founded founders"),
            Need(log, rows, "names distances counts spreads core joining centre_rows drifts"),
            Need(log, rows * model.features, "centres"),
            Need(chains, model.size + rows, "lengths pieces drifts first_changes"),
            Need(chains, columns, "starts numbers latest"),
            Need(chains, rows, "owners masks places leaders rows"),
            Need(joins, columns, "sides"),
            Need(joins, rows, "watched"),
            Need(joins, 3 * self._join_capacity, "triples"),
            Need(joins, 1, "count"),
        )
        joins.set(capacity=self._join_capacity)
        batch.set(room=room, round=0, weighted=weights is not None)
        if weights is not None:
            batch.write("weights", weights[:rows])
        self._screen.show_batch(model, samples)
        work["screen"] += 1

    def decide(self, sizer: BatchSizer) -> Commit | None:
        """What becomes of some leading samples, in the workspace's buffers.

        None means that the first sample needs a new micro-cluster, and the batch has no room.
        """
        done, status = self._walk(sizer) if sizer.walks else self._commit_by_chains(sizer)
        return self._find_joins(done, status) if done else None

    def apply(self, commit: Commit) -> None:
        """Change the model as was just decided, by one launch that needs no memory."""
        space, model, done = self._workspace, self._model, len(commit.micro)
        size = max(model.size, int(commit.micro.max()) + 1)
        threads = max(done * LANES, len(commit.joins))
        self._launch("apply_batch", threads, space.log, space.chains, space.joins, done)
        model.resize(size)

    def _walk(self, sizer: BatchSizer) -> tuple[int, Status]:
        """The sequential commit. Its rows are then put in chains, as the later stages expect."""
        space, threads = self._workspace, _WALKING_WARPS * LANES
        self._launch("walk", threads, space.log, space.chains, space.screen, block=threads)
        done = self._rows = self._status().first_surplus
        self._work.update({"sequential": 1, "serial steps": done})
        sizer.after_walk(done)
        space.batch.set(rows=done)
        self._group()
        self._launch("measure_drifts", done * LANES, space.log, space.chains)
        return done, self._status()

    def _commit_by_chains(self, sizer: BatchSizer) -> tuple[int, Status]:
        """Returns how many rows are final, and the last round's status."""
        space, model, rows = self._workspace, self._model, self._rows
        log, chains, columns = space.log, space.chains, model.size + self._room
        fold = next((f"fold_{most}" for most in _FOLD_WIDTHS if model.features <= most), "fold_any")
        self._work["chains"] += 1
        self._launch("guess", rows * LANES, space.screen)
        offered, done = rows, 0
        for rounds in range(1, batch_sizing.LIMITS.most_rounds + 1):
            self._rows = rows
            space.batch.set(rows=rows, round=rounds - 1)
            self._group()
            self._launch(fold, min(rows, columns) * LANES, log, chains)
            self._launch("measure_drifts", rows * LANES, log, chains)
            self._screen.multiply(rows, model.size, columns)
            self._launch("verify", (rows - done) * LANES, log, chains, space.screen, done)
            status = self._status()
            self._work.update({"rounds": 1, "serial steps": status.longest_fold})
            done = min(status.first_change, status.first_surplus)
            if status.first_change > min(status.first_surplus, rows - 1):
                break
            rows = sizer.rows_for_next_round(rows, done, status.longest_fold)
        sizer.after_chains(offered, done, rounds, status.founders)
        return done, status

    def _group(self) -> None:
        """Put the rows in chains by their guesses, and sketch the founders."""
        space, rows = self._workspace, self._rows
        self._launch("clear_chains", self._model.size + rows, space.chains)
        threads = min(rows // LANES + 1, LANES) * LANES
        self._launch("number_founders", threads, block=threads)
        self._launch("sketch_founders", self._room * LANES, space.screen)
        self._launch("count_members", rows, space.log, space.chains)
        for name in ("place_chains", "gather_pieces", "order_members"):
            space.device.launch(name, rows, space.batch, space.chains)

    def _find_joins(self, done: int, status: Status) -> Commit:
        """Step 3 for the first `done` rows, or for fewer if their joins are too many to hold."""
        space, columns = self._workspace, self._model.size + status.founders
        log, chains, joins = space.log, space.chains, space.joins
        self._launch("name_sides", columns, log, chains, joins)
        self._launch("sketch_chains", status.chains * LANES, chains, space.screen)
        self._screen.multiply(status.chains, 0, columns)
        self._launch("watch", status.chains * LANES, chains, space.screen, joins)
        micro, core = space.fetch(space.batch, "micro", done), space.fetch(log, "core", done)
        distances = space.fetch(log, "distances", done)
        while True:
            joins["count"].fill(0)
            self._launch("join", done * LANES, log, chains, space.screen, joins, done)
            count = space.fetch(joins, "count", 1)
            space.device.stream.synchronize()
            if count[0] <= self._join_capacity:
                break
            self._work["too many joins"] += 1
            done //= 2  # the joins of a single sample always fit
        triples = joins.read("triples", 3 * int(count[0])).reshape(-1, 3).astype(np.int64)
        triples = triples[np.lexsort((triples[:, 2], triples[:, 0]))]
        return Commit(micro[:done], core[:done], triples, distances[:done])

    def _status(self) -> Status:
        values = self._workspace.fetch(self._workspace.batch, "status", len(Status._fields))
        self._workspace.device.stream.synchronize()
        return Status(*values.tolist())

    def _launch(self, name: str, threads: int, *arguments: object, block: int = BLOCK) -> None:
        """Run a kernel whose first two parameters are the model and the batch."""
        space = self._workspace
        space.device.launch(name, threads, self._model, space.batch, *arguments, block=block)
