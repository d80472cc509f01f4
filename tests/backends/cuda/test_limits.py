"""The CUDA backend where the room for founders or the space for joins runs out."""

import numpy as np
import pytest

from codas_gpu.backends.cuda.batch_sizing import Limits
from codas_gpu.model.model import Model
from tests.backends.cuda.learners import assert_learns_as_the_reference
from tests.backends.test_equivalence import random_stream
from tests.emulator import SMALL, emulated
from tests.equivalence import assert_equals_reference, assert_same_bits, assert_same_state, start

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


@pytest.mark.parametrize("seed", range(1000, 1015))
def test_no_tuning_changes_the_result(seed):
    rng = np.random.default_rng(seed)
    X, parameters = random_stream(rng, 300)
    rows, room = int(rng.choice([3, 33, 300])), int(rng.choice([1, 9, 300]))
    limits = Limits(
        first_walk=int(rng.choice([0, 20])),
        least_rows=rows,
        most_rows=4 * rows,
        least_room=room,
        most_room=4 * room,
        most_rounds=int(rng.choice([1, 3, 50])),
        paying_rows=int(rng.choice([0, 5])),
        long_fold=int(rng.choice([0, 8])),
        joins_per_row=int(rng.choice([0, 4])),
        page_bytes=int(rng.choice([2**12, 2**20])),
    )
    with emulated(limits):
        assert_equals_reference(X, parameters, "cuda")


def test_a_batch_with_too_many_joins_is_cut_short(cupy):
    X = np.random.default_rng(0).normal(size=(130, 3))
    learner = assert_learns_as_the_reference(X, {"radius": 0.01, "min_samples": 1, "link": 1e4})
    assert learner.sizes() == (130, 1)
    assert learner.work["too many joins"] > 0


def test_the_sequential_commit_takes_over_where_rounds_do_not_pay():
    # Each sample founds only if the one before it did not, so a round settles few.
    X = np.arange(200.0)[:, None] * 0.6
    with emulated(SMALL._replace(first_walk=0, least_room=48)):
        work = assert_learns_as_the_reference(X, {"radius": 1.0}).work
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
