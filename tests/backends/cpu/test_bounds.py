"""The CPU backend's short cuts really run, and shrinking any of their bounds is noticed."""

import numpy as np
import pytest

from codas_gpu import datasets
from codas_gpu.backends.cpu import live_index
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.backends.cpu.index import core_screen, grid, plans
from codas_gpu.backends.cpu.index.meter import SPENT
from codas_gpu.backends.cpu.index.rounding import ERROR
from codas_gpu.backends.cpu.index.screen import Screen
from codas_gpu.backends.cpu.index.tree import Tree
from tests.equivalence import assert_equals_reference, assert_same_bits, assert_same_state, start
from tests.streams import STREAMS, embedded

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
WIDE = [name for name in STREAMS if int(name.split("-")[1]) > grid.MOST_FEATURES]


def compare(name, call_rows=37, n=1000):
    X, parameters = STREAMS[name](n)
    return assert_equals_reference(X, parameters, "cpu", [range(call_rows, len(X), call_rows)])


def always(patch, plan_for):
    """Replace the choice of plan, and make it often."""

    def best_plan(points, members, length, trial, wanted=1, may_be_tree=True, **_):
        plan = plan_for(points[members], plans.Frame.around(points[members], length))
        return plan if may_be_tree else plans.Plan(False, plan.frame)

    patch.setattr(plans, "planning_cost", lambda d, size: 300)
    patch.setattr(plans, "best_plan", best_plan)


def a_screen(rows, frame):
    return plans.Plan(False, frame)


def a_short_screen(rows, frame):
    return plans.Plan(False, frame.leading(16))


def a_tree(rows, frame):
    """Projected onto random directions, which need not suit the data to be correct."""
    if rows.shape[1] <= 16:
        return plans.Plan(True, frame)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(rows.shape[1], 15)))[0]
    return plans.Plan(True, frame, (0.999 * directions).astype(np.float32))


@pytest.mark.parametrize("plan", [a_short_screen, a_tree])
@pytest.mark.parametrize("name", WIDE)
def test_any_plan_equals_the_reference(name, plan, monkeypatch):
    always(monkeypatch, plan)
    work = compare(name, n=600).learner.work
    assert work["plans"] and work["tree" if plan is a_tree else "screen"]


@pytest.mark.parametrize("name", ["sheet-24", "huge_outlier-40", "blobs-128", "largest_scale-8"])
def test_plans_chosen_by_trial_equal_the_reference(name, monkeypatch):
    monkeypatch.setattr(plans, "planning_cost", lambda d, size: 1000)
    assert compare(name).learner.work["plans"] > 1


@pytest.mark.parametrize("d", [5, 48])
def test_a_tree_takes_over_for_many_centres_in_few_dimensions(d, monkeypatch):
    """The stream is too long for the reference, so a model held to a screen stands in for it."""
    rng = np.random.default_rng(d)
    X = embedded(rng, rng.uniform(size=(60_000, 4)), d)
    parameters = {"radius": 0.08, "min_samples": 2, "link": 0.9, "half_life": 25_000}
    model, screened = start(X, parameters, "cpu"), start(X, parameters, "cpu")
    labels = model.learn(X)
    assert model.sizes()[0] > 16**3 and model.learner.work["tree"] > len(X) / 2
    monkeypatch.setattr(plans, "TREE_HANDICAP", np.inf)
    assert_same_bits(labels, screened.learn(X))
    assert_same_state(model, screened)
    assert not screened.learner.work["tree"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("radius", "link"), [(3.0, 1.4), (4.6, 0.98)], ids=["all", "most"])
def test_founders_that_are_screened_together_equal_the_reference(dtype, radius, link, monkeypatch):
    """Where only most samples are founders, centres also move between those of one tile."""
    X = np.random.default_rng(0).normal(size=(1200, 32)).astype(dtype)
    stops, forget = [], core_screen.forget_samples

    def noting(screen):
        stops.append(screen.state[core_screen.STOP])
        forget(screen)

    monkeypatch.setattr(core_screen, "forget_samples", noting)
    parameters = {"radius": radius, "min_samples": 1, "link": link}
    n_micro, n_clusters = assert_equals_reference(X, parameters, "cpu", [[700, 703]]).sizes()
    assert max(stops) > 100 and 10 < n_clusters < n_micro


@pytest.mark.parametrize(("survivors_ns", "depth"), [(0, 320), (1e6, 384)])
def test_a_screen_is_trimmed_only_if_real_searches_gain(survivors_ns, depth):
    points = datasets.embeddings(500, 384, 50)[0].astype(np.float64)

    def charging(penalty):
        def trial(index):
            read = len(index.frame.origin)
            index.cursor.meter[SPENT] += 1e3 * read + (penalty if read < 384 else 0)

        return trial

    arguments = points, np.arange(500), 0.7, charging(1e9)
    assert plans.best_plan(*arguments).depth == 384
    assert plans.best_plan(*arguments, close_trial=charging(survivors_ns)).depth == depth


def test_a_trimmed_screen_equals_the_reference(monkeypatch):
    always(monkeypatch, lambda rows, frame: plans.Plan(False, frame.leading(112)))
    X, _ = datasets.embeddings(1500, 128, 100)
    parameters = {"radius": datasets.EMBEDDING_RADIUS, "link": datasets.EMBEDDING_LINK}
    model = assert_equals_reference(X, parameters, "cpu", [[700, 720]])
    reference = start(X, parameters, "reference")
    reference.learn(X)
    assert_same_bits(model.score(X + 0.02), reference.score(X + 0.02))


def before_each_commit(change):
    """`change(backend, index)` runs once the indexes are ready."""

    def shrink(patch):
        ready, commit = live_index.LiveIndex.for_learning, CpuBackend.commit
        backends = []

        def remembering(backend, *arguments):
            backends.append(backend)
            return commit(backend, *arguments)

        def changed(*arguments):
            indexes = ready(*arguments)
            change(backends[-1], *indexes)
            return indexes

        patch.setattr(CpuBackend, "commit", remembering)
        patch.setattr(live_index.LiveIndex, "for_learning", changed)

    return shrink


@before_each_commit
def no_rounding_error(backend, index, core_index):
    if isinstance(index, Screen):
        index.anchors.terms[ERROR] = -index.anchors.terms[ERROR].max()


@before_each_commit
def unnoticed_travel(backend, index, core_index):
    if isinstance(index, Screen):
        index.slack[: len(backend)] = 1.0


@before_each_commit
def no_slack_in_the_core_screen(backend, index, core_index):
    if isinstance(index, Screen):
        core_index.panels.terms[:, ERROR] = -0.2 * core_index.frame.scale


@before_each_commit
def smaller_boxes(backend, index, core_index):
    if isinstance(index, Tree):
        index.boxes[:, :, 1] -= 0.1 * index.frame.scale


@before_each_commit
def empty_watch_lists(backend, index, core_index):
    backend._watch.lengths.fill(0)


SHRUNK = [
    ("sheet-24", a_screen, no_rounding_error),
    ("sheet-24", a_screen, unnoticed_travel),
    ("sheet-24", a_screen, no_slack_in_the_core_screen),
    ("lattice-6", a_tree, smaller_boxes),
    ("sheet-2", a_tree, empty_watch_lists),
    ("sheet-2", a_tree, lambda patch: patch.setattr(grid, "CELL", 0.8)),
]


@pytest.mark.parametrize(("name", "plan", "shrink"), SHRUNK)
def test_shrinking_a_bound_breaks_the_equality(name, plan, shrink, monkeypatch):
    always(monkeypatch, plan)
    compare(name, call_rows=10, n=1500)
    shrink(monkeypatch)
    with pytest.raises(AssertionError):
        compare(name, call_rows=10, n=1500)
