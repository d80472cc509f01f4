"""The policy of `backend="auto"`, with a fake clock and fake backends that only take time."""

from types import SimpleNamespace

import numpy as np
import pytest

from codas_gpu.backends.cuda import NoDeviceError
from codas_gpu.engine.auto import AutoLearner, Backends
from codas_gpu.engine.choice import GPU_START_UP_SECONDS


class World:
    """`costs(name, share of the stream done)` gives the seconds for a call, and for each row."""

    def __init__(self, costs, rows, move=0.02, cold=0.05, noise=0.0):
        self.costs, self.rows, self.move, self.cold, self.noise = costs, rows, move, cold, noise
        self.now, self.started, self.opened = 0.0, False, []
        self.rng = np.random.default_rng(0)

    def start_up_seconds(self):
        return 0.0 if self.started else GPU_START_UP_SECONDS

    def open(self, name, seen, rules, samples):
        self.opened.append((name, self.now))
        self.now += self.move + self.start_up_seconds()
        self.started = True
        return FakeLearner(self, name, seen)

    def run(self, call_rows, first="cpu", auto=True, method="learn"):
        """Returns the learner, and the time after each call."""
        self.now, times = 0.0, []
        learner = FakeLearner(self, first, 0)
        if auto:
            learner = AutoLearner(learner, Backends(self.open, self.start_up_seconds, self.clock))
        for start in range(0, self.rows, call_rows):
            rest = range(start, min(start + call_rows, self.rows))
            while rest:
                page = rest[: learner.batch_rows]
                if method == "learn":
                    rest = rest[len(learner.learn(page, None, 1).labels) :]
                else:
                    rest = rest[len(learner.nearest_core(page, False)[0]) :]
            times.append(self.now)
        return learner, np.array(times)

    def clock(self):
        return self.now


class FakeLearner:
    rules = None

    def __init__(self, world, name, seen):
        self.world, self.name, self.seen, self.cold = world, name, seen, world.cold
        self.batch_rows = 2**16 if name == "cpu" else 2**20

    def state(self):
        return self.seen

    def nearest_core(self, samples, anywhere):
        world = self.world
        assert 0 < len(samples) <= self.batch_rows
        per_call, per_row = world.costs(self.name, samples[0] / world.rows)
        jitter = np.exp(world.noise * world.rng.normal() - world.noise**2 / 2)
        world.now += self.cold + (per_call + per_row * len(samples)) * jitter
        self.cold = 0.0
        return (np.empty(len(samples), np.int8),) * 2

    def learn(self, samples, weights, limit):
        assert samples[0] == self.seen, "it has missed samples"
        self.seen += len(samples)
        labels = self.nearest_core(samples, False)[0]
        return SimpleNamespace(labels=labels, micro=labels, distances=labels)


def steady(gpu_speed_up, gpu_call=5e-4):
    return lambda name, _: (1e-5, 1e-5) if name == "cpu" else (gpu_call, 1e-5 / gpu_speed_up)


def growing(name, share):
    """The CPU slows as the model grows, and is overtaken."""
    return (1e-5, 1e-6 + 1e-4 * share) if name == "cpu" else (5e-4, 2e-5)


def turning_skewed(name, share):
    """The GPU is far ahead, until one chain takes all the samples."""
    return (1e-5, 2e-5) if name == "cpu" else (5e-4, 1e-6 if share < 0.5 else 2e-4)


def bursty(name, share):
    """Both are slow in the same bursts, which would mislead a comparison of different batches."""
    return 0.0, (1e-5 if name == "cpu" else 2e-5) * (10 if int(share * 300) % 2 else 1)


STREAMS = {
    **{f"{x} times as fast": (steady(x), 60_000) for x in (0.001, 0.2, 0.9, 1.05, 1.3, 4)},
    "30 times as fast, in huge calls": (steady(30), 10**7),
    "fast, but the calls are too small": (steady(30, gpu_call=0.3), 10_000),
    **{costs.__name__: (costs, 20_000) for costs in (growing, turning_skewed, bursty)},
}


@pytest.mark.parametrize("first", ["cpu", "cuda"])
@pytest.mark.parametrize("name", STREAMS)
def test_a_long_stream_ends_within_a_fifth_of_the_better_backend(name, first):
    costs, call_rows = STREAMS[name]
    rows = 600_000_000 if call_rows > 10**6 else 50_000_000
    world = World(costs, rows, noise=0.15)
    best = min(world.run(call_rows, each, auto=False)[1][-1] for each in ("cpu", "cuda"))
    world.started = first == "cuda"
    if first == "cuda" and name.startswith("0.001"):  # its first call alone takes longer than that
        call_rows = 2000
    assert world.run(call_rows, first)[1][-1] <= 1.2 * best


@pytest.mark.parametrize("speed_up", [0.01, 0.5, 1, 10])
def test_at_no_moment_is_it_a_fifth_behind_the_cpu(speed_up):
    world = World(steady(speed_up), 10_000_000)
    on_cpu = world.run(5000, auto=False)[1]
    assert (world.run(5000)[1] <= 1.2 * on_cpu).all() and world.opened


def test_a_short_job_never_starts_the_gpu():
    world = World(steady(100), 1_000_000)
    learner, times = world.run(10_000)
    assert times[-1] > 5 * GPU_START_UP_SECONDS and not world.opened and learner.name == "cpu"


def test_contests_become_rare_while_the_rival_loses():
    world = World(steady(0.5), 100_000_000)
    on_cpu = world.run(50_000, auto=False)[1][-1]
    assert world.run(50_000)[1][-1] < 1.03 * on_cpu


def test_a_model_that_is_costly_to_move_is_moved_less_often():
    world = World(steady(0.5), 100_000_000, move=5.0, cold=3.0)
    on_cpu = world.run(50_000, auto=False)[1][-1]
    assert world.run(50_000)[1][-1] < 1.1 * on_cpu and len(world.opened) > 1


def test_predictions_alone_move_the_model():
    assert World(steady(10), 3_000_000).run(10**6, method="predict")[0].name == "cuda"


def test_a_missing_gpu_is_looked_for_once():
    world, attempts = World(steady(10), 20_000_000), []

    def missing(*_):
        attempts.append(world.now)
        raise NoDeviceError

    world.open = missing
    assert world.run(50_000)[0].name == "cpu" and len(attempts) == 1
