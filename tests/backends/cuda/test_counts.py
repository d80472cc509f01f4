"""What can be counted without a GPU: the launches, waits, allocations and copies of a batch."""

import threading
from collections import Counter

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.backends.cuda.batch_sizing import Limits
from tests.backends.cuda.learners import empty_learner, learn
from tests.emulator import SMALL, emulated, machine

ROWS = 64  # in a batch
LIMITS = SMALL._replace(least_rows=ROWS, most_rows=ROWS, page_bytes=2**20)
STEADY_BATCH = {
    **dict.fromkeys(["widen", "choose_origin", "sketch_rows", "sketch_columns", "guess"], 1),
    **dict.fromkeys(["clear_chains", "number_founders", "sketch_founders", "count_members"], 1),
    **dict.fromkeys(["place_chains", "gather_pieces", "order_members"], 1),
    **dict.fromkeys(["fold_64", "measure_drifts", "verify"], 1),
    **dict.fromkeys(["name_sides", "sketch_chains", "watch", "join", "apply_batch"], 1),
    "product": 3,
    "fill": 1,
    "synchronisation": 2,
    # Micro-clusters, core flags and distances; the status, and the count of joins.
    "bytes to host": 13 * ROWS + 32,
}


def steady(features, blobs, batches):
    """A learner that has seen every blob often, and further batches of the stream."""
    X, _ = datasets.blobs((6 + batches) * ROWS, features, blobs)
    learner = empty_learner("cuda", X, {"radius": 1.5 * datasets.blob_radius(features)})
    learn(learner, X[: 6 * ROWS])
    assert learner.sizes() == (blobs, blobs)
    return learner, X[6 * ROWS :]


def counted(method, *arguments):
    before = machine.counts.copy()
    method(*arguments)
    return machine.counts - before


def times(batches, counts):
    return Counter({name: batches * count for name, count in counts.items()})


@pytest.mark.parametrize(("features", "blobs"), [(16, 3), (60, 30)])
def test_a_steady_batch_on_the_device(features, blobs):
    with emulated(LIMITS) as cupy:
        learner, X = steady(features, blobs, batches=3)
        assert counted(learn, learner, cupy.asarray(X)) == times(3, STEADY_BATCH)


def test_a_steady_batch_from_the_host_only_adds_the_copy_of_its_samples():
    with emulated(LIMITS._replace(page_bytes=ROWS * 32 * 4)):
        learner, X = steady(32, 10, batches=5)
        copies = Counter({"bytes to device": X.nbytes, "synchronisation": 4})  # one for each page
        assert counted(learn, learner, X) == times(5, STEADY_BATCH) + copies


def test_later_pages_are_sent_and_staged_while_this_one_runs(monkeypatch):
    page_bytes = ROWS * 32 * 4
    with emulated(LIMITS._replace(page_bytes=page_bytes)):
        from codas_gpu.backends.cuda.screen import Screen
        from codas_gpu.backends.cuda.upload import Uploader

        learner, X = steady(32, 10, batches=5)
        show, stage, sent = Screen.show_batch, Uploader._stage, []
        running = [threading.Event() for _ in range(5)]

        def showing(*arguments):
            running[len(sent)].set()
            sent.append(machine.counts["bytes to device"] // page_bytes)
            show(*arguments)

        def staging(uploader, number, page):
            assert number < 2 or running[number - 2].wait(60), "the kernels wait for the staging"
            return stage(uploader, number, page)

        monkeypatch.setattr(Screen, "show_batch", showing)
        monkeypatch.setattr(Uploader, "_stage", staging)
        machine.counts.clear()
        assert len(learner.learn(X, None, 10**6).labels) == len(X)
    assert sent == [2, 3, 4, 5, 5]


def test_prediction_waits_only_at_the_end_and_brings_back_only_its_answers():
    with emulated(LIMITS) as cupy:
        learner, X = steady(32, 10, batches=3)
        counts = counted(learner.nearest_core, cupy.asarray(X), False)
    assert (counts["nearest_core"], counts["synchronisation"]) == (3, 2)
    assert (counts["bytes to host"], counts["bytes to device"]) == (12 * len(X), 0)


def test_no_centre_crosses_the_bus_for_a_halving():
    with emulated(LIMITS):
        learner, X = steady(200, 20, batches=1)
        learn(learner, 100 * X[:5])  # the halving removes these
        counts = counted(learner.halve)
    assert learner.sizes() == (20, 20) and counts["connect"] == counts["gather_kept"] == 1
    assert counts["bytes to host"] + counts["bytes to device"] < 8 * 200


def test_no_centre_crosses_the_bus_while_a_whole_model_learns_and_forgets():
    X, _ = datasets.blobs(3 * ROWS, 2000, 8)
    with emulated(LIMITS) as cupy:
        model = CODAS(datasets.blob_radius(2000), 2, 1.5, half_life=ROWS, backend="cuda")
        samples = cupy.asarray(X)
        model.partial_fit(samples[:ROWS])
        counts = counted(model.partial_fit, samples[ROWS:])
    assert counts["connect"] == 2
    assert counts["bytes to host"] + counts["bytes to device"] < 8 * 2000


def test_a_growing_model_allocates_its_small_arrays_only_once():
    X, _ = datasets.blobs(1000, 8, 200)
    with emulated(Limits(), checked=False) as cupy:
        learner, samples = empty_learner("cuda", X, {"radius": 0.5}), cupy.asarray(X)
        learner.release()
        learn(learner, samples[:1])
        counts = counted(lambda: [learn(learner, samples[n : 2 * n]) for n in 2 ** np.arange(8)])
    assert learner.sizes()[0] > 100 and counts["allocation"] == 0
