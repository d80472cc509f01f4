"""How many rounds and serial steps a stream takes. These counts are the same on a card."""

import numpy as np
import pytest

from codas_gpu.backends.cuda.batch_sizing import Limits
from codas_gpu.engine.choice import open_learner
from tests.backends.cuda.learners import assert_all_equal, empty_learner, learn
from tests.emulator import SMALL, emulated
from tests.shared_data import data_file


def work_for(X, parameters, limits, head=0, checked=True):
    """What the CUDA backend does for the rows after `head`, which it must learn as the CPU does."""
    X = np.ascontiguousarray(X)
    on_cpu = empty_learner("cpu", X, parameters)
    if head:
        learn(on_cpu, X[:head])
    with emulated(limits, checked):
        learner = open_learner("cuda", on_cpu.state(), on_cpu.rules)
        assert_all_equal(learn(learner, X[head:]), learn(on_cpu, X[head:]))
    return learner.work


def test_a_chain_is_folded_again_only_from_its_first_change():
    X = np.zeros((102, 1))
    X[1] = 2.2  # the model starts with centres at 0 and here
    X[82], X[83] = 1.3, 0.95  # the former moves the second centre, which then takes the latter
    work = work_for(X, {"radius": 1.0}, Limits(), head=2)
    assert (work["rounds"], work["serial steps"]) == (2, 99 + 18)


def test_after_a_long_fold_the_far_rows_are_left_to_a_later_batch():
    """A calm start lets the batches grow. Then one chain takes most rows, and its edge moves."""
    rng = np.random.default_rng(0)
    X = rng.normal(0, 0.7, (900, 2)) * (rng.random((900, 1)) < 0.2)
    X[:420] = 50
    limits = SMALL._replace(first_walk=0, least_rows=20, most_rows=1000, most_room=6)
    cut, whole = (
        work_for(X, {"radius": 1.0}, limits._replace(long_fold=steps))["serial steps"]
        for steps in (10, 10**6)
    )
    assert cut < 0.8 * whole


def test_kdd99_takes_few_serial_steps():
    """Here a long chain changes often. Unless the batch is cut short, a row takes 3.7 steps.

    The whole stream, which bench/cuda_counts.py counts, takes fewer than this stretch.
    """
    X = np.log1p(np.load(data_file("kdd99.npz"))["X"][:406_000])
    work = work_for(X, {"radius": 1.5}, Limits(), head=386_000, checked=False)
    assert work["serial steps"] <= 1.6 * 20_000


@pytest.mark.parametrize("by_topic", [False, True])
def test_the_tweets_take_few_rounds(by_topic):
    data = np.load(data_file("tweets.npz"))
    X = data["X"][data["by_topic"] if by_topic else slice(None)][:14_096].astype(np.float32)
    parameters = {"radius": 0.9, "link": 0.4}
    work = work_for(X, parameters, Limits(), head=10_000, checked=False)
    assert work["rounds"] <= 4096 / 100 and work["sequential"] <= 1
