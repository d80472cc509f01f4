"""`backend="auto"`: a learner that keeps its model on the backend that it measures to be faster."""

import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from codas_gpu.backends.contract import Neighbours, Samples, SingleSamples
from codas_gpu.backends.cuda import NoDeviceError
from codas_gpu.backends.memory import on_device
from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.engine.contest import Allowance, Contest
from codas_gpu.engine.learner import Learner, learn_all


@dataclass
class Backends:
    """What a learner knows of the two backends. The learners restarted from it share this."""

    # Takes "cpu" or "cuda", and samples whose device is the one to use if they are on one.
    open: Callable[[str, State, Rules, Samples | None], Learner]
    start_up_seconds: Callable[[], float]  # what the GPU's first use would still cost
    clock: Callable[[], float] = time.perf_counter
    allowance: Allowance = field(default_factory=Allowance)
    has_gpu: bool = True  # until the contrary is found
    has_warned: bool = False
    has_seen_device_samples: bool = False


class AutoLearner:
    """Passes each call to the learner at work and, during a contest, to its rival too.

    The model leaves a learner only once the other holds all of it. Any error on the GPU, which by
    the contract has changed nothing, sends the model to the CPU, where the call is made again.
    """

    def __init__(self, learner: Learner, backends: Backends) -> None:
        self._learner, self._backends = learner, backends
        self._contest: Contest | None = None
        self._vacated: Learner | None = None  # an empty learner on a GPU that the model has left
        self._lock = threading.RLock()  # held to change the three attributes above

    @property
    def name(self) -> str:
        return self._learner.name

    @property
    def batch_rows(self) -> int:
        """A call may be given more: the model can move between this answer and the call."""
        return self._learner.batch_rows

    @property
    def work(self) -> Counter[str]:
        return self._learner.work

    @property
    def rules(self) -> Rules:
        return self._learner.rules

    @property
    def seen(self) -> int:
        return self._learner.seen

    @property
    def halvings(self) -> int:
        return self._learner.halvings

    def sizes(self) -> tuple[int, int]:
        return self._learner.sizes()

    def state(self) -> State:
        return self._learner.state()

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        return self._alone(lambda learner: learner.chosen_centres(chosen))[0]

    def counts(self) -> np.ndarray:
        return self._learner.counts()

    def spreads(self) -> np.ndarray:
        return self._learner.spreads()

    def membership(self) -> Membership:
        return self._learner.membership()

    def restarted(self, state: State, rules: Rules) -> "AutoLearner":
        learner = self._alone(lambda learner: learner.restarted(state, rules))[0]
        return AutoLearner(learner, self._backends)

    def learn(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Arrivals:
        def leading(rows: int) -> tuple[Samples, np.ndarray | None, int]:
            return samples[:rows], None if weights is None else weights[:rows], limit

        def repeat(rival: Learner, arrivals: Arrivals) -> int:
            return len(learn_all(rival, *leading(len(arrivals.labels)))[0])

        return self._call(lambda learner, rows: learner.learn(*leading(rows)), repeat, samples)

    def nearest_core(self, samples: Samples, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        parts, done = [], 0

        def search(learner: Learner, rows: int) -> tuple[np.ndarray, np.ndarray]:
            return learner.nearest_core(samples[done : done + rows], anywhere)

        def repeat(rival: Learner, answer: tuple[np.ndarray, np.ndarray]) -> int:
            return len(search(rival, len(answer[0]))[0])

        while done < len(samples):
            ids, ratios = self._call(search, repeat, samples)
            if len(ids) == len(samples):
                return ids, ratios
            parts.append((ids, ratios.copy()))  # the next call may overwrite a backend's buffer
            done += len(ids)
        all_ids, all_ratios = zip(*parts, strict=True)
        return np.concatenate(all_ids), np.concatenate(all_ratios)

    def halve(self) -> np.ndarray:
        return self._change(lambda learner: learner.halve())

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        self._change(lambda learner: learner.rebuild(rules, allowance))

    def regroup(self, membership: Membership, rules: Rules) -> None:
        self._change(lambda learner: learner.regroup(membership, rules))

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float = np.inf
    ) -> Neighbours:
        return self._alone(lambda learner: learner.neighbours(queries, points, count, cutoff))[0]

    def single_samples(self, scaling: Scaling, most: int, limit: int) -> SingleSamples | None:
        singles = self._learner.single_samples(scaling, most, limit)
        if singles:  # the rival would miss those samples
            self._end_contest(rival_won=False)
        return singles

    def release(self) -> None:
        self._end_contest(rival_won=False)
        self._learner.release()

    def follow(self, samples: Samples | None) -> None:
        """Move to the GPU the first time that samples are on one, which has then been started."""
        if self._backends.has_seen_device_samples or not on_device(samples):
            return
        self._backends.has_seen_device_samples = True
        if self.name == "cpu" and (other := self._copy_on_other_backend(samples)):
            self._contest, self._learner = None, other

    def _change[T](self, change: Callable[[Learner], T]) -> T:
        def repeat(rival: Learner, _: T) -> int:
            change(rival)
            return 0

        return self._call(lambda learner, _: change(learner), repeat, None)

    def _call[T](
        self,
        call: Callable[[Learner, int], T],
        repeat: Callable[[Learner, T], int],
        samples: Samples | None,
    ) -> T:
        """Make `call(learner, most rows)`, and have a rival `repeat` it, which returns the rows.

        Of several threads that read at once, one sees to the contest, and the others do not wait.
        """
        if not self._lock.acquire(blocking=False):
            return self._alone(lambda learner: call(learner, learner.batch_rows))[0]
        try:
            self.follow(samples)
            contest = self._contest or self._begin_contest(samples)
            answer, seconds = self._alone(
                lambda learner: call(learner, contest.rows if contest else learner.batch_rows)
            )
            contest = None  # so that a rival that loses is freed at once
            if self._contest:
                self._race(lambda rival: repeat(rival, answer), seconds)
            return answer
        finally:
            self._lock.release()

    def _alone[T](self, call: Callable[[Learner], T]) -> tuple[T, float]:
        """The result of a call to the learner at work, and its seconds."""
        clock, learner = self._backends.clock, self._learner
        start = clock()
        try:
            answer = call(learner)
        except Exception as error:  # CuPy, cuBLAS and the driver share no narrower class
            if learner.name == "cpu":
                raise
            self._hand_back(learner, error)
        else:
            seconds = clock() - start
            self._backends.allowance.earn(seconds)
            return answer, seconds
        del learner
        self._free_gpu()
        return self._alone(call)

    def _hand_back(self, failed: Learner, error: Exception) -> None:
        with self._lock:
            if self._learner is not failed:  # another thread has done it
                return
            if not isinstance(error, MemoryError):
                self._warn(f"the GPU failed ({type(error).__name__}: {error})")
            on_cpu = self._backends.open("cpu", failed.state(), failed.rules, None)
            self._contest, self._learner = None, on_cpu
            self._backends.allowance.after_contest(0.0, rival_won=False)
            self._vacate(failed)

    def _begin_contest(self, samples: Samples | None) -> Contest | None:
        """Begin one if the work so far has paid for it."""
        backends, allowance = self._backends, self._backends.allowance
        if not backends.has_gpu or samples is None:
            return None
        start_up = backends.start_up_seconds()
        if allowance.seconds < allowance.contest_seconds + start_up:
            return None
        start = backends.clock()
        rival = self._copy_on_other_backend(samples)
        cost = backends.clock() - start
        allowance.seconds -= cost
        if rival:
            most_rows = min(rival.batch_rows, self.batch_rows)
            self._contest = Contest(rival, most_rows, 0.0 if start_up else cost)
        else:
            allowance.after_contest(cost, rival_won=False)
        return self._contest

    def _copy_on_other_backend(self, samples: Samples) -> Learner | None:
        other = "cuda" if self.name == "cpu" else "cpu"
        try:
            return self._backends.open(other, self.state(), self.rules, samples)
        except NoDeviceError:
            self._backends.has_gpu = False
        except Exception as error:
            if other == "cuda":
                self._warn(str(error))
        return None

    def _race(self, repeat: Callable[[Learner], int], own_seconds: float) -> None:
        """The learner at work may have changed by now, so this must not raise, nor even warn."""
        assert self._contest
        clock, verdict = self._backends.clock, None
        start = clock()
        try:
            rows = repeat(self._contest.rival)
            verdict = self._contest.score(rows, own_seconds, clock() - start)
        except Exception:
            verdict = False
        self._backends.allowance.seconds -= clock() - start
        if verdict is not None:
            self._end_contest(rival_won=verdict)

    def _end_contest(self, rival_won: bool) -> None:
        if not self._contest:
            return
        loser, cost, self._contest = self._contest.rival, self._contest.cost, None
        if rival_won:
            loser, self._learner = self._learner, loser
        self._backends.allowance.after_contest(cost, rival_won)
        self._vacate(loser)
        del loser
        self._free_gpu()

    def _vacate(self, learner: Learner) -> None:
        """Prepare to give back the memory of a GPU learner, once nothing refers to it any more."""
        if learner.name == "cuda":
            with suppress(Exception):
                self._vacated = learner.restarted(State.empty(1), learner.rules)

    def _free_gpu(self) -> None:
        vacated, self._vacated = self._vacated, None
        if vacated:
            with suppress(Exception):  # the model is safe on the CPU
                vacated.release()

    def _warn(self, reason: str) -> None:
        if not self._backends.has_warned:
            self._backends.has_warned = True
            warnings.warn(f"using the CPU: {reason}", RuntimeWarning, stacklevel=2)
