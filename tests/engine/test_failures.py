"""A refused call learns nothing, and a broken one leaves the model of the samples seen."""

import signal
import sys
from functools import partial
from itertools import count

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model
from tests.equivalence import assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


@pytest.mark.parametrize("method", ["partial_fit", "predict", "score_samples"])
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (2e100, r"2e\+100")]
)
def test_a_bad_value_is_named_and_nothing_is_learned(method, value, word):
    X = np.zeros((70_000, 3))  # more than one batch
    model = CODAS(1).partial_fit(X[:7])
    X[69_000, 2] = X[69_500, 0] = value
    with pytest.raises(ValueError, match=f"row 69000, column 2 is {word}"):
        getattr(model, method)(X)
    assert (model.n_samples_seen_, model.micro_counts_.tolist()) == (7, [7])


def test_a_value_that_scaling_takes_out_of_range_is_refused():
    model = CODAS(1, 5, 1.5, scale="standard").partial_fit([[0], [1e-20]])
    with pytest.raises(ValueError, match=r"row 1, column 0 .* after scaling"):
        model.partial_fit([[0], [1e90]])
    assert model.n_samples_seen_ == 2


def test_the_wrong_number_of_features_is_refused():
    with pytest.raises(ValueError, match="3 features"):
        CODAS(1).partial_fit(np.zeros((2, 2))).partial_fit(np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("radius", value) for value in (0, -1, 1e-101, 1e101, np.nan, "1", True)),
        ("min_samples", 0),
        ("min_samples", 2.5),
        ("link", 0),
        ("alpha", 0),
        ("alpha", 1.1),
        ("half_life", 0),
        ("scale", "cosine"),
        ("backend", "gpu"),
        ("max_micro_clusters", 0),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        CODAS(**{"radius": 1, name: value}).fit([[0], [1]])


def interrupt():
    signal.raise_signal(signal.SIGINT)


def run_out_of_memory():
    raise MemoryError


def failing_at(moment, fail, events):
    """A profiler that calls `fail` at one of the package's calls of NumPy or of its own code."""
    moments = count()

    def profile(frame, event, called):
        ours = frame.f_globals.get("__name__", "").startswith("codas_gpu.")
        if ours and events(event, called) and next(moments) == moment:
            fail()

    return profile, moments


FAILURES = {
    KeyboardInterrupt: (interrupt, lambda event, _: event in ("call", "return")),
    MemoryError: (
        run_out_of_memory,
        lambda event, called: event == "c_call" and called.__name__ in ("empty", "zeros", "copy"),
    ),
}


@pytest.mark.parametrize("error", FAILURES)
@pytest.mark.parametrize("name", ["forgetting-2", "forgetting-24", "all_found-50", "tuned"])
def test_a_failure_at_any_moment_leaves_the_model_of_the_samples_seen(name, error):
    if name == "tuned":
        X = datasets.mixed(150)[0]
        begin = partial(Model.for_stream, Parameters(half_life=60), 2, "cpu")
    else:
        X, parameters = STREAMS[name](700)
        begin = partial(start, X, parameters, "cpu")

    def learn_until(moment):
        model = begin()
        profile, moments = failing_at(moment, *FAILURES[error])
        sys.setprofile(profile)
        try:
            model.learn(X)
        except error:
            pass
        finally:
            sys.setprofile(None)
        return model, next(moments)

    whole, n_moments = learn_until(-1)
    stops = set()
    for moment in np.random.default_rng(0).permutation(n_moments)[:80]:
        model, _ = learn_until(moment)
        expected = begin()
        expected.learn(X[: model.seen])
        assert_same_state(model, expected)
        stops.add(model.seen)
        model.learn(X[model.seen :])
        assert_same_state(model, whole)
    assert len(stops) > 2
