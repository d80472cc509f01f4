import numpy as np
import pytest

from codas_gpu import CapacityError, datasets
from codas_gpu.model import model_file
from codas_gpu.model.merging import merged
from codas_gpu.model.model import Model
from tests.equivalence import assert_same_state, start


def learned(values, **parameters):
    X = np.array(values, float).reshape(len(values), -1)
    model = start(X, {"radius": 1.0, "min_samples": 2} | parameters, "cpu")
    model.learn(X)
    return model.snapshot()


def test_a_micro_cluster_counts_as_a_sample_of_its_weight():
    state = merged(learned([0]), learned([0.5] * 3 + [9]), "cpu").state
    assert state.centres.ravel().tolist() == [0.5 * 3 / 4, 9]
    assert (state.counts.tolist(), state.ids.tolist(), state.seen) == ([4, 1], [0, -1], 5)


def test_only_a_single_sample_is_absorbed_from_a_full_radius_away():
    assert merged(learned([0]), learned([0.9]), "cpu").state.counts.tolist() == [2]
    assert merged(learned([0]), learned([0.9, 0.9]), "cpu").state.counts.tolist() == [1, 2]


def test_joins_are_kept_where_the_centres_end_out_of_reach():
    model = learned([-5] * 2 + [-0.3] * 2 + [1.7] * 2)
    state = merged(model, learned([0, 0, 1.4, 1.4]), "cpu").state
    assert state.centres.ravel().tolist() == [-5, -0.3, 1.7]
    assert state.ids.tolist() == state.membership.resolve(np.arange(3)).tolist() == [0, 1, 1]


def test_the_reach_is_the_models_to_the_bit():
    for radius, link in np.random.default_rng(0).uniform(1, 2, (40, 2)).tolist():
        for distance, clusters in (radius * link, 2), (np.nextafter(radius * link, 0), 1):
            halves = [learned([x, x], radius=radius, link=link) for x in (0, distance)]
            assert len(merged(*halves, "cpu").state.membership.cluster_ids()) == clusters


def test_models_without_a_cluster_merge():
    assert merged(learned([0, 5]), learned([10]), "cpu").state.ids.tolist() == [-1, -1, -1]


def test_the_limit_holds():
    with pytest.raises(CapacityError):
        merged(learned([0, 5], max_micro_clusters=2), learned([10]), "cpu")


@pytest.mark.parametrize("n_features, alpha", [(2, 1.0), (2, 0.3), (20, 0.3)])
def test_every_backend_merges_and_goes_on_as_the_reference_does(
    backend, n_features, alpha, tmp_path
):
    X, models = datasets.spiral(900, n_features)[0], []
    for name in backend.name, "reference":
        whole = merged(learned(X[:300], alpha=alpha), learned(X[300:600], alpha=alpha), name)
        model_file.save(whole, tmp_path / name)
        models.append(Model(model_file.load(tmp_path / name), name))
        models[-1].learn(X[600:])
    assert_same_state(*models)
    assert models[0].state().counts.sum() == models[0].seen == 900
