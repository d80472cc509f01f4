"""Steps 1 to 3 for one batch, by either commit. The model changes only in `keep`."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Commit
from codas_gpu.backends.cuda.device import LANES, Array, Device
from codas_gpu.backends.cuda.pace import Pace, Tuning
from codas_gpu.backends.cuda.screen import Screen
from codas_gpu.backends.cuda.structs import Struct

_WALKERS = 16  # MOST_WALKERS of sequential.cu


class Status(NamedTuple):
    """The `Status` of layout.cu."""

    first_change: int
    first_surplus: int
    founders: int
    chains: int
    placed: int
    largest_drift: int


class Committer:
    def __init__(self, device: Device, screen: Screen, tuning: Tuning, work: Counter[str]) -> None:
        self._device, self._screen, self._tuning, self._work = device, screen, tuning, work
        self._model, self._batch = screen.model, screen.batch
        self._log, self._chains = Struct(device, "Log"), Struct(device, "Chains")
        self._joins = Struct(device, "Joins")
        self._inboxes: dict[str, np.ndarray] = {}  # pinned
        self._rows = self._room = self._join_capacity = 0
        self.pace = Pace(tuning)

    def release(self) -> None:
        for struct in (self._log, self._chains, self._joins):
            struct.release()

    def decide(self, samples: Array, weights: np.ndarray | None, room: int) -> Commit:
        """What becomes of some leading samples: of none only if the first founds, with no room."""
        self._reserve(len(samples), room)
        self._batch.set(weights=None if weights is None else self._device.upload(weights))
        self._screen.show(samples, room)
        self._work["screen"] += 1
        done, status = self._walk() if self.pace.walks else self._settle_chains()
        if not done:
            return Commit(
                np.empty(0, np.int32), np.empty(0, bool), np.empty((0, 3), np.int64), np.empty(0)
            )
        return self._find_joins(done, status)

    def keep(self, commit: Commit) -> None:
        """Change the model as was just decided. This needs no memory, and waits for nothing."""
        model, done = self._model, len(commit.micro)
        self._launch("keep", done * LANES, model, self._batch, self._log, self._chains, done)
        model.set(size=max(model.size, int(commit.micro.max()) + 1))
        if len(commit.joins):
            self._launch("unite", len(commit.joins), model, self._joins)
            self._launch("find_roots", model.size, model)

    def _reserve(self, rows: int, room: int) -> None:
        model, batch, chains, joins = self._model, self._batch, self._chains, self._joins
        self._rows, self._room, columns = rows, room, model.size + room
        model.make_room(room)
        batch.reserve(len(Status._fields), "status")
        batch.reserve(rows, "guesses", "micro", "founded", "distances", "founders")
        self._log.reserve(rows * model.features, "centres")
        self._log.reserve(rows, "counts", "spreads", "core", "joining", "drifts")
        chains.reserve(columns, "lengths", "starts", "numbers", "latest", "drifts")
        chains.reserve(rows, "owners", "places", "unordered", "rows")
        self._join_capacity = columns + self._tuning.joins_per_row * rows
        joins.set(capacity=self._join_capacity)
        joins.reserve(columns, "sides")
        joins.reserve(rows, "watched")
        joins.reserve(3 * self._join_capacity, "triples")
        joins.reserve(1, "count")

    def _walk(self) -> tuple[int, Status]:
        """The sequential commit. Joins and `keep` then find its rows in chains, like any others."""
        model, batch, chains, screen = self._model, self._batch, self._chains, self._screen
        self._work["sequential"] += 1
        self._clear("drifts")
        threads = _WALKERS * LANES
        self._launch("walk", threads, model, batch, self._log, chains, screen, block=threads)
        done = self._rows = self._status().first_surplus
        self.pace.after_walk(done)
        batch.set(rows=done)
        self._group()
        return done, self._status()

    def _settle_chains(self) -> tuple[int, Status]:
        """Commit by chains. Returns how many rows are final."""
        model, batch, chains, screen = self._model, self._batch, self._chains, self._screen
        rows, rounds = self._rows, 0
        self._work["chains"] += 1
        screen.launch("guess", rows * LANES)
        while True:
            rounds += 1
            self._clear("drifts")
            self._group()
            most_chains = min(rows, model.size + self._room)
            self._launch("fold", most_chains * LANES, model, batch, self._log, chains)
            screen.multiply(rows, model.size, model.size + self._room)
            self._launch("verify", rows * LANES, model, batch, self._log, chains, screen)
            status = self._status()
            settled = status.first_change > min(status.first_surplus, rows - 1)
            if settled or rounds == self._tuning.most_rounds:
                break
        self._work["rounds"] += rounds
        done = min(status.first_change, status.first_surplus)
        self.pace.after_chains(rows, done, rounds, status.founders)
        return done, status

    def _group(self) -> None:
        """Put the rows in chains by their guesses, and sketch the founders."""
        model, batch, chains, rows = self._model, self._batch, self._chains, self._rows
        self._clear("lengths")
        threads = min(rows // LANES + 1, LANES) * LANES
        self._launch("number_founders", threads, model, batch, block=threads)
        self._launch("count_members", rows, model, batch, chains)
        for name in ("place_chains", "gather_members", "order_members"):
            self._launch(name, rows, batch, chains)
        self._screen.launch("sketch_founders", self._room * LANES)

    def _find_joins(self, done: int, status: Status) -> Commit:
        """Step 3 for the first `done` rows, or for fewer if their joins are too many to hold."""
        model, batch, chains, screen = self._model, self._batch, self._chains, self._screen
        log, joins, columns = self._log, self._joins, model.size + status.founders
        self._launch("name_sides", columns, model, batch, log, chains, joins)
        self._launch("sketch_chains", status.chains * LANES, model, batch, chains, screen)
        screen.multiply(status.chains, 0, columns)
        self._launch("watch", status.chains * LANES, model, batch, chains, screen, joins)
        micro, core = self._fetch(batch, "micro", done), self._fetch(log, "core", done)
        while True:
            joins["count"].fill(0)
            self._launch("join", done * LANES, model, batch, log, chains, screen, joins, done)
            count = self._fetch(joins, "count", 1)
            self._device.stream.synchronize()
            if count[0] <= self._join_capacity:
                return Commit(
                    micro[:done], core[:done], self._triples(int(count[0])), np.zeros(done)
                )
            self._work["too many joins"] += 1
            done //= 2  # one sample's always fit

    def _triples(self, count: int) -> np.ndarray:
        if not count:
            return np.empty((0, 3), np.int64)
        triples = self._joins["triples"][: 3 * count].get().reshape(count, 3)
        return triples[np.lexsort((triples[:, 2], triples[:, 0]))].astype(np.int64)

    def _status(self) -> Status:
        values = self._fetch(self._batch, "status", len(Status._fields))
        self._device.stream.synchronize()
        return Status(*values.tolist())

    def _fetch(self, struct: Struct, name: str, size: int) -> np.ndarray:
        """Start to copy the head of an array to the host. It is there once the stream is."""
        array = struct[name]
        if len(self._inboxes.get(name, ())) < size:
            self._inboxes[name] = self._device.pinned(len(array), array.dtype)
        return array[:size].get(out=self._inboxes[name][:size], blocking=False)

    def _clear(self, name: str) -> None:
        self._chains[name].fill(0)

    def _launch(self, name: str, threads: int, *arguments: Struct | int, **shape: Any) -> None:
        values = (each.value if isinstance(each, Struct) else np.int32(each) for each in arguments)
        self._device.launch(name, threads, *values, **shape)
