"""What can be counted without a GPU: the launches, waits, allocations and copies of a batch."""

from collections import Counter

import numpy as np
import pytest

from codas_gpu import datasets
from tests.emulator import SMALL, emulated, machine
from tests.equivalence import start

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

ROWS = 64  # in a batch
TUNING = SMALL._replace(least_rows=ROWS, most_rows=ROWS, page_bytes=2**20)
SETTLED_BATCH = {
    **dict.fromkeys(["widen", "choose_origin", "sketch_samples", "sketch_centres", "guess"], 1),
    **dict.fromkeys(["number_founders", "count_members", "place_chains", "gather_members"], 1),
    **dict.fromkeys(["order_members", "sketch_founders", "fold", "verify"], 1),
    **dict.fromkeys(["name_sides", "sketch_chains", "watch", "join", "keep"], 1),
    "product": 3,
    "fill": 3,
    "synchronisation": 2,
    "bytes to host": 5 * ROWS + 28,  # micro-clusters, core flags, the status, the count of joins
}


def settled(features, blobs, batches):
    """A learner that has seen every blob often, and further batches of the stream."""
    X, _ = datasets.blobs((6 + batches) * ROWS, features, blobs)
    model = start(X, {"radius": 1.5 * datasets.blob_radius(features)}, "cuda")
    model.learn(X[: 6 * ROWS])
    assert model.sizes() == (blobs, blobs)
    return model.learner, X[6 * ROWS :]


def counted(learner, samples):
    before = machine.counts.copy()
    learner.learn(samples, np.empty(len(samples), np.int64), 10**6)
    return machine.counts - before


def times(batches, counts):
    return Counter({name: batches * count for name, count in counts.items()})


@pytest.mark.parametrize(("features", "blobs"), [(16, 3), (100, 30)])
def test_a_settled_batch_on_the_device(features, blobs):
    with emulated(TUNING) as cupy:
        learner, X = settled(features, blobs, batches=3)
        assert counted(learner, cupy.asarray(X)) == times(3, SETTLED_BATCH)


def test_a_settled_batch_from_the_host_only_adds_the_copy_of_its_samples():
    with emulated(TUNING._replace(page_bytes=ROWS * 32 * 4)):
        learner, X = settled(32, 10, batches=5)
        expected = times(5, SETTLED_BATCH) + Counter({"bytes to device": X.nbytes})
        assert counted(learner, X) == expected


def test_the_next_page_is_sent_before_this_one_is_screened(monkeypatch):
    page_bytes = ROWS * 32 * 4
    with emulated(TUNING._replace(page_bytes=page_bytes)):
        from codas_gpu.backends.cuda.screen import Screen

        learner, X = settled(32, 10, batches=4)
        sent, show = [], Screen.show

        def record(*arguments):
            sent.append(machine.counts["bytes to device"] // page_bytes)
            show(*arguments)

        monkeypatch.setattr(Screen, "show", record)
        machine.counts.clear()
        counted(learner, X)
    assert sent == [2, 3, 4, 4]


def test_prediction_waits_once_and_brings_back_only_its_answers():
    with emulated(TUNING) as cupy:
        learner, X = settled(32, 10, batches=3)
        samples, before = cupy.asarray(X), machine.counts.copy()
        learner.predict(samples)
        counts = machine.counts - before
    assert (counts["predict"], counts["synchronisation"]) == (3, 1)
    assert (counts["bytes to host"], counts["bytes to device"]) == (4 * len(X), 0)
