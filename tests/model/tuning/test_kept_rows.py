"""The rows that are read for tuning are few, fair, and forgotten with the counts."""

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.model.input import MOST_FEATURES, checked
from codas_gpu.model.tuning.kept_rows import Kept, KeptRows, capacity
from codas_gpu.model.tuning.sampling import MOST_ROWS, Sample, Sampler
from tests.equivalence import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def test_a_whole_inputs_sample_is_bounded_spread_out_and_the_same_from_chunks():
    X, sampler = np.arange(200_000.0)[:, None], Sampler(1)
    for chunk in np.array_split(X, 37):
        sampler.add(chunk)
    rows, positions, _ = Sample.of(checked(X))
    assert_same_bits(sampler.sample().rows, rows)
    assert len(rows) == MOST_ROWS and np.bincount(positions // 20_000).min() > 0.09 * MOST_ROWS


def test_a_stream_keeps_the_rows_that_a_whole_input_is_sampled_by():
    X, kept = np.arange(100_000.0)[:, None], KeptRows(Kept.none(1), capacity(1))
    for rows in np.array_split(np.arange(len(X)), 137):
        kept.offer(X[rows], rows[0], rows, None)
    assert_same_bits(kept.kept().rows, Sample.of(checked(X)).rows)


@pytest.mark.parametrize("n_features", [1, 500, 4096, MOST_FEATURES])
def test_the_kept_rows_take_at_most_64_mb(n_features):
    kept, most = KeptRows(Kept.none(n_features), capacity(n_features)), 0
    page = np.zeros((capacity(n_features) // 9, n_features), np.float32)
    for seen in range(0, 30 * len(page), len(page)):
        kept.offer(page, seen, np.arange(seen, seen + len(page)), None)
        most = max(most, sum(array.nbytes for array in kept._buffer))
    assert len(kept.kept().rows) == capacity(n_features) and most <= 64e6


def test_the_kept_rows_halve_with_the_counts():
    model = CODAS(half_life=1000).partial_fit(datasets.gaussian(30_000)[0])
    halvings = 30 - model.snapshot().tuning.kept.positions // 1000
    assert np.allclose(np.bincount(halvings)[1:5], [500, 250, 125, 62], atol=40)
    assert halvings.max() < 20


def test_a_long_quiet_spell_leaves_no_old_row():
    X = datasets.gaussian(500)[0]
    model = CODAS(half_life="1h").partial_fit(X, timestamps=0).partial_fit(X[:1], timestamps=1e6)
    assert model.snapshot().tuning.kept.positions.tolist() == [500]
