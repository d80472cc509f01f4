"""The CPU backend's short cuts really run, and shrinking any of their bounds is noticed."""

import pytest

from codas_gpu.backends.cpu import grid, tuning
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.backends.cpu.indexes import ScreenIndex
from tests.equivalence import assert_equals_reference
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
SHORT_CUTS = {"blobs-128": "truncated", "sheet-24": "projected", "forgetting-24": "projected"}


def compare(name):
    X, parameters = STREAMS[name](1500)
    return assert_equals_reference(X, parameters, "cpu", [range(10, len(X), 10)])


@pytest.fixture(autouse=True)
def early_plans(monkeypatch):
    """These streams are too short to repay a projection, so make planning look cheap."""
    monkeypatch.setattr(tuning, "planning_cost", lambda d, size: 2e3)


@pytest.mark.parametrize("name", [name for name in STREAMS if int(name.split("-")[1]) >= 16])
def test_a_projected_screen_equals_the_reference(name):
    work = compare(name).learner.work
    assert work["plans"] or name.startswith("identical_rows")
    if name in SHORT_CUTS:
        assert work[SHORT_CUTS[name]] > 500


def projections(change):
    def shrink(patch):
        make = tuning.make_projection
        patch.setattr(tuning, "make_projection", lambda *arguments: change(make(*arguments)))

    return shrink


def before(owner, method, change):
    def shrink(patch):
        original = getattr(owner, method)

        def changed(*arguments):
            change(*arguments)
            return original(*arguments)

        patch.setattr(owner, method, changed)

    return shrink


SHRUNK = {
    "the rounding error": ("unlike_first_batch-64", projections(lambda p: p._replace(kappa=0.0))),
    "the screen's limit": ("sheet-24", projections(lambda p: p._replace(gain=0.8 * p.gain))),
    "the basis's norm": ("sheet-24", projections(lambda p: p._replace(basis=1.2 * p.basis))),
    "a centre's travel": (
        "sheet-24",
        before(ScreenIndex, "_shortlists", lambda _, index, samples: index.travel.fill(0)),
    ),
    "the grid's cell": ("sheet-2", lambda patch: patch.setattr(grid, "CELL", 0.8)),
    "the watch's lists": (
        "sheet-2",
        before(CpuBackend, "commit", lambda backend, *_: backend._watch.lengths.fill(0)),
    ),
}


@pytest.mark.parametrize("bound", SHRUNK)
def test_shrinking_a_bound_breaks_the_equality(bound, monkeypatch):
    name, shrink = SHRUNK[bound]
    monkeypatch.setattr(tuning, "MARGINS", [1 / 4] * 4)  # the widest, where travel matters most
    compare(name)
    shrink(monkeypatch)
    with pytest.raises(AssertionError):
        compare(name)
