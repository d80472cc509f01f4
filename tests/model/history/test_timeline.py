"""Each frame of the timeline has the largest clusters of its moment."""

import numpy as np

from codas_gpu.model.history.ledger import CLUSTERS_PER_FRAME
from tests.equivalence import start


def test_frames_hold_the_largest_clusters_as_these_grow_merge_and_shrink():
    X = np.random.default_rng(0).uniform(size=(1500, 2))
    model = start(X, {"radius": 0.03, "min_samples": 1, "link": 1.2, "half_life": 400}, "cpu")
    n_full = 0
    for row, x in enumerate(X):
        model.learn(x[None])
        frame = model.settle().history.frames()[-1]
        if frame["row"] == row and (row + 1) % 400:  # a halving comes after the frame
            ids, counts = model.learner.membership().ids, model.learner.counts()
            sizes = np.bincount(ids[ids >= 0], counts[ids >= 0])
            largest = np.argsort(-sizes, kind="stable")[:CLUSTERS_PER_FRAME]
            largest = largest[sizes[largest] > 0]
            assert frame["ids"][frame["ids"] >= 0].tolist() == largest.tolist()
            assert frame["sizes"][: len(largest)].tolist() == sizes[largest].tolist()
            n_full += len(largest) == CLUSTERS_PER_FRAME
    assert n_full > 200
