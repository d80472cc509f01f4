"""The CUDA backend where memory, the room for founders or the space for joins runs out."""

import gc
from itertools import count

import numpy as np
import pytest

from codas_gpu.backends.cuda.pace import Tuning
from codas_gpu.model.model import Model
from tests.backends.test_equivalence import random_stream
from tests.emulator import SMALL, emulated, machine, memory
from tests.equivalence import assert_equals_reference, assert_same_bits, assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


@pytest.mark.parametrize("seed", range(1000, 1015))
def test_no_tuning_changes_the_result(seed):
    rng = np.random.default_rng(seed)
    X, parameters = random_stream(rng, 300)
    rows, room = int(rng.choice([3, 33, 300])), int(rng.choice([1, 9, 300]))
    tuning = Tuning(
        first_walk=int(rng.choice([0, 20])),
        least_rows=rows,
        most_rows=4 * rows,
        least_room=room,
        most_room=4 * room,
        most_rounds=int(rng.choice([1, 3, 50])),
        paying_rows=int(rng.choice([0, 5])),
        joins_per_row=int(rng.choice([0, 4])),
        page_bytes=int(rng.choice([2**12, 2**20])),
    )
    with emulated(tuning):
        assert_equals_reference(X, parameters, "cuda")


def test_a_batch_with_too_many_joins_is_cut_short(cupy):
    X = np.random.default_rng(0).normal(size=(130, 3))
    model = assert_equals_reference(X, {"radius": 0.01, "min_samples": 1, "link": 1e4}, "cuda")
    assert model.sizes() == (130, 1)
    assert model.learner.work["too many joins"] > 0


def test_the_sequential_commit_takes_over_where_rounds_do_not_pay():
    # Each sample founds only if the one before it did not, so a round settles few.
    X = np.arange(200.0)[:, None] * 0.6
    with emulated(SMALL._replace(first_walk=0, least_room=48)):
        work = assert_equals_reference(X, {"radius": 1.0}, "cuda").learner.work
    assert work["sequential"] > work["chains"] > 0


def test_more_centres_than_a_warp_tests_at_once(cupy):
    rng = np.random.default_rng(0)
    grid = rng.permutation(np.indices((34, 33)).reshape(2, -1).T * 1.1)
    parameters = {"radius": 1.0, "min_samples": 2, "link": 1.05}
    reference = start(grid, parameters, "cpu")
    reference.learn(np.concatenate([grid, grid[::2]]))
    model = Model(reference.snapshot(), "cuda")
    X = grid[-60:] + rng.uniform(-0.6, 0.6, (60, 2))
    assert_same_bits(model.learn(X), reference.learn(X))
    assert_same_state(model, reference)
    assert_same_bits(model.score(X + 0.5), reference.score(X + 0.5))


def test_batches_shrink_when_the_memory_is_taken(monkeypatch):
    X, parameters = STREAMS["blobs-128"](200)
    reference = start(X, parameters, "reference")
    with emulated(SMALL._replace(least_rows=150, page_bytes=2**20)):
        model = start(X, parameters, "cuda")
        model.learn(X[:1])
        gc.collect()
        used = machine.settings.memory - machine.free_bytes()
        monkeypatch.setattr(machine.settings, "memory", used + 200_000)
        assert_same_bits(model.learn(X[1:]), reference.learn(X)[1:])
        assert_same_bits(model.score(X), reference.score(X))
        assert_same_state(model, reference)


@pytest.mark.parametrize("error", [memory.OutOfMemoryError, KeyboardInterrupt])
def test_a_failed_allocation_leaves_the_model_of_the_samples_seen(monkeypatch, error):
    """From the nth allocation on, each fails. An interrupt can only come outside a commit."""
    X, parameters = STREAMS["sheet-2"](70)
    allocate, seen = memory.Allocation.__init__, set()

    def fail_from(first, patch):
        numbers = count()

        def failing(*arguments):
            if next(numbers) >= first:
                raise error
            allocate(*arguments)

        patch.setattr(memory.Allocation, "__init__", failing)

    with emulated():
        for first in range(0, 120, 9) if error is not KeyboardInterrupt else range(0, 20, 3):
            model, reference = start(X, parameters, "cuda"), start(X, parameters, "reference")
            with monkeypatch.context() as patch, pytest.raises(error):
                fail_from(first, patch)
                (model.score if error is KeyboardInterrupt else model.learn)(X)
                raise error
            seen.add(model.seen)
            reference.learn(X[: model.seen])
            assert_same_state(model, reference)
            assert_same_bits(model.learn(X[model.seen :]), reference.learn(X[reference.seen :]))
            assert_same_state(model, reference)
    assert error is KeyboardInterrupt or {0, len(X)} < seen
