"""Faults that the users of other clusterers have reported.

Others are with their subjects: test_diagnosis.py, test_model_file.py (a large model resumes),
test_estimator.py (an unfitted model) and the `thin_cluster` and `moved_far` streams.
"""

from itertools import permutations

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.timing import with_peak
from codas_gpu.model.model import Model
from tests.equivalence import assert_same_bits, assert_same_state, start
from tests.models import assert_same_model
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def test_three_distant_samples_give_no_cluster(backend):
    model = CODAS(1, 2, backend=backend.name).fit([[0, 0], [9, 9], [-9, 9]])
    assert (model.n_clusters_, model.labels_.tolist()) == (0, [-1, -1, -1])


def test_a_chain_is_one_cluster_in_every_order(backend):
    for chain in permutations([[0, 0], [1.2, 0], [2.4, 0]]):
        model = CODAS(1, 1, backend=backend.name).fit(chain)
        assert (len(model.micro_counts_), model.labels_.tolist()) == (3, [0, 0, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_data_far_from_the_origin_takes_no_more_exact_distances(dtype):
    X, _ = datasets.blobs(30_000, 64, 300)
    near, far = (start(X, {"radius": datasets.blob_radius(64)}, "cpu") for _ in range(2))
    near.learn(X.astype(dtype))
    far.learn(X.astype(dtype) + 400_000)
    assert far.sizes()[1] == 300
    assert 0 < far.learner.work["candidates"] < 1.5 * near.learner.work["candidates"]


def test_forgetting_leaves_the_survivors_intact_and_reuses_no_id(backend):
    model = CODAS(1, 2, half_life=8, backend=backend.name)
    assert set(model.partial_fit_predict([[0, 0], [9, 9]] * 4)) == {-1, 0, 1}
    model.partial_fit([[9, 9]] * 24)
    assert model.micro_centers_.tolist() == [[9, 9]]
    assert model.partial_fit_predict([[0, 0], [0, 0], [9, 9]]).tolist() == [-1, 2, 1]
    assert model.resolve([0, 1, 2]).tolist() == [-1, 1, 2]


@pytest.mark.parametrize("name", ["sheet-2", "forgetting-24"])
def test_predicting_between_batches_changes_nothing(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    asked, left_alone = (CODAS(**parameters, backend=backend.name) for _ in range(2))
    for batch in np.array_split(X, 4):
        asked.partial_fit(batch).score_samples(X[:50] + 3)
        left_alone.partial_fit_predict(batch)
    assert_same_model(asked, left_alone)


@pytest.mark.parametrize("name", ["forgetting-2", "forgetting-24"])
def test_counts_positions_and_ids_beyond_32_bits(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    young = start(X, parameters, "cpu")
    young.learn(X[:40])
    snapshot = young.snapshot()
    membership = snapshot.state.membership._replace(next_id=2**35)
    state = snapshot.state._replace(counts=snapshot.state.counts << 33, membership=membership)
    state = state._replace(seen=2**40, halvings=2**40 // parameters["half_life"])
    rules = snapshot.rules._replace(min_samples=1)
    old = Model(snapshot._replace(state=state, rules=rules), "reference")
    old.recluster(min_samples=3)
    model = Model(old.snapshot(), backend.name)
    assert_same_bits(model.learn(X[40:]), old.learn(X[40:]))
    assert_same_state(model, old)
    assert model.learner.seen == 2**40 + len(X) - 40
    assert model.state().counts.max() > 2**20 and model.state().membership.next_id > 2**35


def test_labelling_each_small_batch_takes_few_distances():
    X, _ = datasets.blobs(100_000, 10, 500, spread=3)
    model = CODAS(0.8, 5, 1.5)
    for batch in np.split(X, 100):
        assert len(model.partial_fit(batch).labels_) == 1000
    work = model._model.learner.work
    assert model.n_clusters_ == 500
    assert work["screen"] < 3 * len(X) and 0 < work["candidates"] < 5 * len(X)


def test_a_later_batch_adds_a_cluster_and_the_earlier_ids_keep_their_meaning(backend):
    X, y = datasets.blobs(120, 16, 4)
    model = CODAS(datasets.blob_radius(30), backend=backend.name)
    early = model.partial_fit(X[y < 3]).labels_
    assert set(early) == {0, 1, 2}
    assert set(model.partial_fit(X[y == 3]).labels_) == {3}
    assert_same_bits(model.predict(X[y < 3]), early)


@pytest.mark.parametrize("d", [2, 8])
def test_a_million_rows_against_30_000_centres_take_bounded_memory(d):
    centres = np.zeros((30_000, d), np.float32)
    centres[:, :2] = 4 * np.column_stack(np.divmod(np.arange(30_000), 200))
    model = CODAS(1, 1, backend="cpu").fit(centres)
    chosen = np.random.default_rng(0).integers(30_000, size=1_000_000)
    X = centres[chosen] + np.float32(0.1)
    labels, peak = with_peak(lambda: model.predict(X))
    assert_same_bits(labels, chosen)
    assert peak < 60e6  # all the distances would take 120e9


def test_an_input_of_more_than_2_to_the_31_values():
    X = np.zeros((2**19 + 2, 4096), np.float32)  # pages that are only read take no memory
    X[-2:, -1] = 9
    model = CODAS(1, 2, backend="cpu")
    arrival, peak = with_peak(lambda: model.partial_fit_predict(X))
    assert (model.micro_counts_.tolist(), arrival[-3:].tolist()) == ([2**19, 2], [0, -1, 1])
    assert peak < 400e6  # of 8.6e9
    X[-1, 7] = np.nan
    with pytest.raises(ValueError, match=f"row {2**19 + 1}, column 7 is NaN"):
        model.predict(X)


@pytest.mark.parametrize("name", ["sheet-2", "forgetting-2", "forgetting-24"])
def test_every_prediction_is_noise_or_a_present_id(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    model = CODAS(**parameters, backend=backend.name)
    for batch in np.array_split(X, 5):
        assert {*model.partial_fit(batch).predict(X[::3])} <= {-1, *model.micro_labels_}
    assert model.labels_.max() >= 0
