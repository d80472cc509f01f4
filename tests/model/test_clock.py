"""Timestamps, and half-lives by the clock."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.core.durations import duration_text
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.clock import as_time, as_times
from codas_gpu.reference import Reference
from tests.equivalence import assert_same_bits
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

NOON = datetime(2024, 3, 1, 12, 0, 0, 250_000)
EAST = NOON.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2)))
SPELLINGS = {
    "datetime": [NOON],
    "with a zone": [EAST],
    "text": ["2024-03-01T12:00:00.25"],
    "text with a zone": ["2024-03-01 14:00:00.25+02:00"],
    "seconds": [1709294400.25],
    "numpy": np.array([NOON], "datetime64[ns]"),
    "pandas": pd.Series([NOON]),
    "pandas with a zone": pd.Series([EAST]),
    "polars with a zone": pl.Series([NOON]).dt.replace_time_zone("UTC"),
    "arrow": pa.array([EAST]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_time_is_the_same_time(spelling):
    assert as_times(SPELLINGS[spelling]).tolist() == [1709294400_250_000]
    assert as_time(np.asarray(SPELLINGS[spelling])[0]) == 1709294400_250_000


@pytest.mark.parametrize(
    "times",
    [
        [0, np.nan],
        [NOON, None],
        pd.Series([EAST, None]),
        [0, 1709294400_250],
        ["2024-03-01", "soon"],
    ],
    ids=["nan", "none", "pandas", "milliseconds", "text"],
)
def test_a_bad_time_is_named_and_nothing_is_learned(times):
    model = CODAS(1, 1, 1).partial_fit([[0]])
    with pytest.raises(ValueError, match="timestamp of row 1"):
        model.partial_fit([[0], [0]], timestamps=times)
    assert model.n_samples_seen_ == 1


@pytest.mark.parametrize(
    "value", ["36h", "1.5d", "1d12h", "36 hours", np.timedelta64(36, "h"), pd.Timedelta(hours=36)]
)
def test_every_spelling_of_a_duration_is_the_same_duration(value):
    half_life = Parameters(half_life=value).half_life
    assert half_life == timedelta(hours=36) and duration_text(half_life) == "36h"


@pytest.mark.parametrize("value", ["", "7", "1M", "7 fortnights", "0s", timedelta(-1), 2.5, np.inf])
def test_a_bad_half_life_is_refused(value):
    with pytest.raises(ValueError, match=r"^half_life must be"):
        Parameters(half_life=value)


def test_a_whole_float_is_a_count():
    assert repr(Parameters(half_life=1e4).half_life) == "10000"


def test_a_duration_needs_timestamps():
    with pytest.raises(ValueError, match="needs the rows' timestamps"):
        CODAS(half_life="7d").partial_fit([[0]])


def test_counts_halve_by_the_clock_and_through_quiet_spells():
    model = CODAS(1, 2, 1.5, half_life="1h").partial_fit(np.zeros((64, 1)), timestamps=0)
    assert model.partial_fit([[9]], timestamps=[3599]).micro_counts_.tolist() == [64, 1]
    assert model.partial_fit([[20]], timestamps=[3600]).micro_counts_.tolist() == [32, 1]
    assert model.partial_fit([[30]], timestamps=[4 * 3600]).micro_counts_.tolist() == [4, 1]
    assert model.partial_fit([[40]], timestamps=[10**10]).micro_centers_.tolist() == [[40]]


def test_an_empty_call_with_a_time_lets_that_time_pass():
    model = CODAS(1, 2, 1.5, half_life="1h").partial_fit(np.zeros((64, 1)), timestamps=0)
    assert model.partial_fit(np.zeros((0, 1)), timestamps=7200).micro_counts_.tolist() == [16]


def bursty(n):
    """Times with bursts, quiet spells and late rows."""
    rng = np.random.default_rng(0)
    return np.cumsum(rng.choice([0, 1, 400], n, p=[0.5, 0.495, 0.005])) - rng.integers(30, size=n)


def test_timed_learning_is_the_reference_halved_before_each_row_that_passes_a_half_life(backend):
    X, seconds = datasets.mixed(backend.rows)[0], bursty(backend.rows)
    reference, expected = Reference(2, 0.9, 2, 1.5), []
    for x, time in zip(X, np.maximum.accumulate(seconds), strict=True):
        while reference.halvings < (time - seconds[0]) // 100:
            reference.halve()
        expected.append(reference.learn(x))
    model = CODAS(0.9, 2, 1.5, half_life="100s", backend=backend.name)
    assert model.partial_fit_predict(X, timestamps=seconds).tolist() == expected
    assert_same_bits(model.micro_centers_, reference.centres)
    assert_same_bits(model.micro_counts_, reference.counts)


def test_a_timed_and_tuned_stream_does_not_depend_on_its_calls_or_on_saving(tmp_path):
    X, seconds = datasets.mixed(1500)[0], bursty(1500)
    whole, model, labels = CODAS(half_life="5min"), CODAS(half_life=timedelta(minutes=5)), []
    for rows in np.array_split(np.arange(1500), 23):
        labels.append(model.partial_fit_predict(X[rows], timestamps=seconds[rows]))
        model.save(tmp_path / "model")
        model = CODAS.load(tmp_path / "model")
    assert_same_bits(np.concatenate(labels), whole.partial_fit_predict(X, timestamps=seconds))
    assert_same_model(model, whole)
