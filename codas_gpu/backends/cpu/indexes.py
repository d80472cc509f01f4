"""Keeps a grid or a screen fit for use, and feeds it samples piece by piece."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from codas_gpu.backends.cpu import core_screen, grid, screen, tuning
from codas_gpu.backends.cpu.commit import predict
from codas_gpu.backends.cpu.directions import middle
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.backends.cpu.projection import TILE
from codas_gpu.backends.cpu.shortlist import EXACT, SWEPT, Shortlists, blank_shortlists, shortlists
from codas_gpu.runtime.jit import frozen
from codas_gpu.runtime.threads import ahead, over_rows, thread_count

# Commits a piece: (index, shortlists, core index, start, stop) to the samples done.
CommitPiece = Callable[[Any, Any, Any, int, int], int]


class GridIndex:
    margin = 1 / 2  # the watch's, in radii: the widest for which a scan reads 2^d buckets

    def __init__(self, work: Counter[str]) -> None:
        self._work = work
        self._grid: grid.Grid | None = None

    def outdate(self) -> None:
        """The micro-clusters are in new arrays."""
        self._grid = None

    def _ready(self, micro: Micro, samples: np.ndarray) -> grid.Grid:
        if self._grid is None or not grid.has_room(self._grid):
            self._grid = grid.build(micro, middle(micro.present() if micro.size[0] else samples))
        return self._grid

    def learn(self, micro: Micro, samples: np.ndarray, commit: CommitPiece) -> None:
        index = self._ready(micro, samples)
        self._work["grid"] += commit(index, None, index, 0, len(samples))

    def lend(self, micro: Micro, rows: int) -> tuple[Any, Any, Any]:
        index = self._ready(micro, micro.present())
        return index, None, index

    def charge_scans(self, scans: int, exact: int) -> None:
        """A grid has nothing to tune."""

    def predict(self, micro: Micro, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index, cutoff = self._ready(micro, samples), micro.r_squared * ROOM
        holders, ratios = np.empty(len(samples), np.int32), np.empty(len(samples))
        over_rows(
            lambda a, b: predict(
                micro, index, None, samples[a:b], cutoff, holders[a:b], ratios[a:b]
            ),
            len(samples),
            least=8192,
        )
        return holders, ratios


class ScreenIndex:
    """Finds centres with D below `cutoff`. With a `reach` they may move, and scan that far."""

    margin = 1 / 4  # the watch's, in radii

    def __init__(
        self,
        work: Counter[str],
        d: int,
        cutoff: float,
        reach: float = 0,
        plan: tuning.Plan | None = None,
    ) -> None:
        self._d = d
        self._work, self._cutoff, self.reach, self.plan = work, cutoff, reach, plan
        self._budget = tuning.Budget(patience=10 if plan else 1)
        self._screens: tuple[screen.Screen, core_screen.CoreScreen] | None = None
        self._stretch = screen.MOST_FRESH  # samples that may be screened at once

    def outdate(self) -> None:
        """The micro-clusters are in new arrays."""
        self._screens = None

    def _ready(
        self, micro: Micro, samples: np.ndarray
    ) -> tuple[screen.Screen, core_screen.CoreScreen]:
        radius, size = micro.r_squared**0.5, int(micro.size[0])
        if self.plan is None:
            self.plan = tuning.first_plan(micro.present() if size else samples, radius)
        screens = self._screens or self._build(micro, self.plan)
        screen.flush(screens[0])
        if size and self._due(screens[0]):
            probes = samples[: tuning.PROBES]
            holders, ratios = np.empty(len(probes), np.int32), np.empty(len(probes))
            # With every micro-cluster core and of radius 1, a ratio is a D.
            everyone = micro._replace(parents=np.zeros(size, np.int64), r_squared=1.0, alpha=1.0)
            lists = self._shortlists(screens[0], probes)
            predict(everyone, screens[0], lists, probes, self._cutoff, holders, ratios)
            nearest = np.sqrt(np.minimum(ratios, self._cutoff))
            step = 0.6 * radius / micro.counts[:size].mean() if self.reach else 0
            self.plan = tuning.make_plan(
                micro.present(), samples, nearest, radius, self._cutoff**0.5, step, self.reach
            )
            self._budget = self._budget.renewed()
            self._work["plans"] += 1
            screens = self._build(micro, self.plan)
        return screens

    def _build(
        self, micro: Micro, plan: tuning.Plan
    ) -> tuple[screen.Screen, core_screen.CoreScreen]:
        core = micro.core() if self.reach else np.empty(0, np.int64)
        self._screens = (
            screen.build(micro, plan.projection, plan.margin if self.reach else 0.0),
            core_screen.build(micro, core, plan.core_projection),
        )
        return self._screens

    def _due(self, index: screen.Screen) -> bool:
        return self._budget.due(tuning.planning_cost(self._d, int(index.sizes[screen.MAIN])))

    def _shortlists(self, index: screen.Screen, samples: np.ndarray) -> Shortlists:
        reach = self._cutoff**0.5 * ROOM + index.margin
        return shortlists(index.projection, index.panels, index.sizes[screen.MAIN], samples, reach)

    def _row_cost(self, index: screen.Screen) -> float:
        return tuning.Shape.of(index.projection).cost(int(index.sizes[screen.MAIN]))

    def _piece_rows(self, index: screen.Screen) -> int:
        """Enough to hide Python's overhead and to reuse each panel; few enough to stay in cache."""
        return TILE * int(min(max(5e5 / self._row_cost(index) / TILE, 32), 700))

    def _charge(self, index: screen.Screen, lists: Shortlists, rows: int) -> None:
        assert self.plan
        d, width = self._d, index.projection.width
        tally = lists.tally.tolist()
        survivors = tally[EXACT] * tuning.exact_cost(d) + tally[SWEPT] * width * tuning.SWEPT
        self._budget.charge(rows * self._row_cost(index), survivors, rows * self.plan.expected)
        self._work["screen"] += rows
        self._work["projected"] += rows if len(index.projection.basis) else 0
        self._work["truncated"] += rows if len(index.projection.origin) < d else 0
        self._work["exact"] += tally[EXACT]
        self._work["swept"] += tally[SWEPT]

    def lend(self, micro: Micro, rows: int) -> tuple[Any, Any, Any]:
        """The screen, lists and core screen for about `rows` samples that come one at a time."""
        index, core_index = self._ready(micro, frozen(micro.present()[-1:]))
        self._budget.charge(rows * self._row_cost(index) * tuning.SWEPT / tuning.TILED, 0, 0)
        return index, blank_shortlists(index.projection, 1), core_index

    def charge_scans(self, scans: int, exact: int) -> None:
        if scans and self._screens:
            index = self._screens[1]
            scan = tuning.Shape.of(index.projection).cost(int(index.size[0]), tuning.SWEPT)
            self._budget.charge(scans * scan, exact * tuning.exact_cost(self._d), 0)

    def learn(self, micro: Micro, samples: np.ndarray, commit: CommitPiece) -> None:
        """Commit one stretch. Other threads screen its later pieces meanwhile."""
        index, core_index = self._ready(micro, samples)
        piece = self._piece_rows(index)
        threads = thread_count() if len(samples) > piece else 1
        rows = min(len(samples), self._stretch if threads > 1 else min(self._stretch, piece))
        starts = range(0, rows, piece)
        done = 0
        screened = ahead(
            lambda start: self._shortlists(index, samples[start : min(start + piece, rows)]),
            starts,
            threads,
        )
        with closing(screened):
            for start, lists in zip(starts, screened, strict=True):
                stop = min(start + piece, rows)
                done += commit(index, lists, core_index, start, stop)
                self._charge(index, lists, stop - start)
                if done < stop or self._due(index):
                    break
        if done < len(samples):
            # Aim at half the room for fresh anchors: every sample has to sweep them.
            fresh = int(index.sizes[screen.FRESH])
            aim = done * screen.MOST_FRESH // 2 // max(fresh, 1)
            self._stretch = min(max(aim, 32 * TILE), 2 * self._stretch, 2**14)

    def predict(self, micro: Micro, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        holders, ratios = np.empty(len(samples), np.int32), np.empty(len(samples))
        done = 0
        while done < len(samples):
            done += self._predict_some(micro, samples[done:], holders[done:], ratios[done:])
        return holders, ratios

    def _predict_some(
        self, micro: Micro, samples: np.ndarray, holders: np.ndarray, ratios: np.ndarray
    ) -> int:
        """Predict until a new plan is due. Returns the number of samples done."""
        index, _ = self._ready(micro, samples)
        piece = self._piece_rows(index)

        def work(start: int) -> Shortlists:
            at = slice(start, start + piece)
            lists = self._shortlists(index, samples[at])
            predict(micro, index, lists, samples[at], self._cutoff, holders[at], ratios[at])
            return lists

        done = 0
        threads = thread_count() if len(samples) > piece else 1
        with closing(ahead(work, range(0, len(samples), piece), threads)) as pieces:
            for lists in pieces:
                rows = min(piece, len(samples) - done)
                done += rows
                self._charge(index, lists, rows)
                if self._due(index):
                    break
        return done
