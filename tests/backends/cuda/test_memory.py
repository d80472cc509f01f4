"""The workspace stays within its limit, whatever the models and calls, and can be given back."""

import gc

import numpy as np

from codas_gpu import datasets
from codas_gpu.backends.cuda import open_backend
from tests.backends.cuda.learners import assert_all_equal, empty_learner, learn
from tests.emulator import SMALL, emulated, machine, memory
from tests.streams import STREAMS

LIMIT = 2**19
LIMITS = SMALL._replace(least_rows=400, most_rows=400, page_bytes=2**20, workspace_bytes=LIMIT)


def emptied():
    """Drop what earlier tests left on the device. Returns the bytes that remain."""
    gc.collect()
    open_backend().release()
    machine.free_all_blocks()
    return machine.held_bytes()


def model_bytes(learners):
    arrays = (array for each in learners for array in each._backend._model.arrays.values())
    return sum(array.nbytes for array in arrays)


def test_models_of_any_shape_share_one_bounded_workspace():
    """What CuPy's pool holds counts too, as no other library can have it."""
    streams = [(datasets.blobs(n, d, k)[0], d) for n, d, k in [(80, 900, 2), (400, 4, 300)] * 2]
    with emulated(LIMITS):
        before, learners, peak = emptied(), [], 0

        def measure(number, kind):
            nonlocal peak
            if kind == "launch":
                peak = max(peak, machine.held_bytes() - before - model_bytes(learners))

        with machine.failing(measure):
            for X, features in streams:
                radius = datasets.blob_radius(features) if features > 4 else 0.01
                learners.append(empty_learner("cuda", X, {"radius": radius, "min_samples": 1}))
                learn(learners[-1], X)
                learners[-1].nearest_core(X, False)
        assert LIMIT / 2 < peak <= LIMIT


def test_release_gives_back_all_but_the_micro_clusters():
    X, parameters = STREAMS["blobs-128"](120)
    with emulated(LIMITS):
        before = emptied()
        learner, reference = (empty_learner(each, X, parameters) for each in ("cuda", "reference"))
        for piece in np.split(X, 2):
            assert_all_equal(learn(learner, piece), learn(reference, piece))
            assert_all_equal(learner.halve(), reference.halve())
            assert memory.pinned_bytes()
            learner.release()
            assert machine.held_bytes() - before == model_bytes([learner])
            assert not memory.pinned_bytes()


def test_batches_shrink_when_the_memory_is_taken_and_grow_when_it_returns(monkeypatch):
    X, parameters = STREAMS["blobs-128"](200)
    with emulated(LIMITS._replace(workspace_bytes=2**30)):
        learner, reference = (empty_learner(each, X, parameters) for each in ("cuda", "reference"))
        assert_all_equal(learn(learner, X[:1]), learn(reference, X[:1]))
        with monkeypatch.context() as patch:
            machine.free_all_blocks()
            patch.setattr(machine.settings, "memory", machine.held_bytes() + 200_000)
            assert_all_equal(learn(learner, X[1:]), learn(reference, X[1:]))
            assert learner.work["screen"] > 5
        for _ in range(64):
            learner.nearest_core(X[:1], False)
        machine.counts.clear()
        assert_all_equal(learner.nearest_core(X, True), reference.nearest_core(X, True))
        assert machine.counts["nearest_core"] == 1
