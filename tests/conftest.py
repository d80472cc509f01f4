"""The `backend` fixture: one test body runs on every backend."""

import importlib
import re
from typing import NamedTuple

import pytest

from codas_gpu.backends.cuda.batch_sizing import Limits
from tests.emulator import SMALL
from tests.gpus import EMULATED, ON_CARD

ALWAYS = 10**9  # a first walk so long that the sequential commit takes every sample


class Backend(NamedTuple):
    name: str
    rows: int  # the length of a stream in the equivalence suite
    examples: int  # the number of random streams in its property tests
    commits: tuple[str, ...] = ()  # those of the CUDA backend that must run

    def paths(self, n_features):
        """The counters in `work` that learning any long stream must raise."""
        if self.name == "cuda":
            return ["screen", "predict", "score", *self.commits]
        return ["grid" if n_features <= 3 else "screen"]


def _on(gpu, limits, rows, examples):
    sequential = limits.first_walk == ALWAYS
    commits = ("sequential",) if sequential else ("sequential", "chains")
    name = f"{gpu.id}-sequential" if sequential else gpu.id
    context = gpu.values[0]
    setting = Backend("cuda", rows, examples, commits), lambda: context(limits)
    return pytest.param(setting, id=name, marks=gpu.marks)


@pytest.fixture(
    params=[
        pytest.param((Backend("cpu", rows=1500, examples=150), None), id="cpu"),
        _on(EMULATED, SMALL, rows=300, examples=30),
        _on(EMULATED, SMALL._replace(first_walk=ALWAYS), rows=100, examples=8),
        _on(ON_CARD, Limits(first_walk=16), rows=3000, examples=150),
        _on(ON_CARD, Limits(first_walk=ALWAYS), rows=1000, examples=30),
    ]
)
def backend(request):
    setting, context = request.param
    if context is None:
        yield setting
        return
    with context():
        yield setting


@pytest.fixture(params=[EMULATED, ON_CARD])
def cupy(request):
    """CuPy or its stand-in, with the CUDA backend on it, in small batches."""
    with request.param(SMALL) as module:
        yield module


def pytest_configure(config):
    if config.option.markexpr == "gpu":  # if the package does not import, that must not be a skip
        importlib.import_module("codas_gpu.estimator")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """`-m gpu` skips a module that imports an absent library, as a GPU machine may be offline."""
    report = yield
    if report.failed and collector.config.option.markexpr == "gpu":
        missing = re.search(r"No module named '(?!codas_gpu|tests)\w+'", str(report.longrepr))
        if missing:
            report.outcome, report.longrepr = "skipped", (str(collector.path), 0, missing[0])
    return report
