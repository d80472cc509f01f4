"""A stream's model, as the estimator, the command line and the adapters all use it.

It puts checking, scaling, calibration and diagnosis around a learner, and imports no scikit-learn.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cpu.single_sample import DECLINED, Stepper
from codas_gpu.core.parameters import BACKENDS, DEFAULT_LINK, DEFAULT_MIN_SAMPLES, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.choice import moved_to_gpu, open_learner, suits_gpu
from codas_gpu.model.diagnosis import Diagnosis
from codas_gpu.model.input import (
    answer,
    as_rows,
    as_samples,
    is_samples,
    on_device,
    plainly_good,
    refuse_bad_values,
    to_host,
)
from codas_gpu.model.scaling import Scaling
from codas_gpu.model.tuning import Review, calibrated, sample_rows
from codas_gpu.runtime.signals import Uninterrupted

# Rows are converted and scaled this many values at a time, so a large input is never copied whole.
_PAGE_VALUES, _GPU_PAGE_VALUES = 2**22, 2**25
_STEPS = 2048  # single samples between two that go the long way, where the index is looked after


class Snapshot(NamedTuple):
    """Everything that a model is, on no backend."""

    parameters: Parameters
    rules: Rules
    scaling: Scaling
    state: State
    review: Review | None  # the schedule of a calibrated `min_samples`
    feature_names: tuple[str, ...] | None = None


class Model:
    """Takes arrays of rows, in host or device memory, and answers in the same memory."""

    def __init__(self, snapshot: Snapshot, backend: str = "auto", like: Any = None) -> None:
        """Continue `snapshot`. If `like` is a device array, its device is the one to use."""
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        self.parameters, rules, self.scaling, state, self._review, self.feature_names = snapshot
        self.n_features: int = state.centres.shape[1]
        self._asked, self._may_move = backend, backend == "auto"
        self.learner = open_learner(backend, state, rules, like)
        self._diagnosis = Diagnosis(self.parameters, state.seen)
        self._stepper: Stepper | None = None
        self.comes_checked = False  # a front that checks each value's range itself may say so

    @classmethod
    def start(
        cls, parameters: Parameters, X: Any, backend: str = "auto", *, whole: bool
    ) -> "Model":
        """A model that has learned nothing, calibrated for a first call of `X`.

        `whole` says that `X` is all of the input, not the head of a stream.
        """
        rows = as_rows(X)
        sample = np.empty((0, rows.shape[1]))
        if parameters.needs_sample:
            _check(rows, Scaling())
            sample = to_host(rows, sample_rows(*rows.shape))
        return cls(blank(parameters, sample, len(rows), whole=whole), backend, rows)

    @classmethod
    def anywhere(cls, snapshot: Snapshot, backend: str) -> "Model":
        """Continue `snapshot` on a machine that may lack the GPU that it was asked to use."""
        return cls(snapshot, "auto" if backend == "cuda" else backend)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.anywhere, (self.snapshot(), self._asked)

    def snapshot(self) -> Snapshot:
        state = self.state().pruned()
        return Snapshot(
            self.parameters, self.rules, self.scaling, state, self._review, self.feature_names
        )

    def state(self) -> State:
        self._settle()
        return self.learner.state()

    def sizes(self) -> tuple[int, int]:
        """The numbers of micro-clusters and of clusters."""
        self._settle()
        return self.learner.sizes()

    @property
    def rules(self) -> Rules:
        self._settle()
        return self.learner.rules

    @property
    def seen(self) -> int:
        return self.learner.seen

    def learn(self, X: Any) -> Any:
        """Learn the rows in order, and return their arrival labels."""
        rows = self._admit(X)
        labels = np.empty(len(rows), np.int64)
        for start, samples in self._batches(rows):
            done = 0
            while done < len(samples):
                self._settle()
                stop = len(samples)
                if self._review:
                    stop = min(stop, done + self._review.due - self.seen)
                self.learner.learn(
                    samples[done:stop],
                    labels[start + done : start + stop],
                    self.parameters.max_micro_clusters,
                )
                done = stop
            self._diagnosis.observe(self.learner, samples)
        return answer(labels, rows)

    def predict(self, X: Any) -> Any:
        return self._ask(X, lambda samples: self.learner.predict(samples), np.int64)

    def score(self, X: Any) -> Any:
        return self._ask(X, lambda samples: self.learner.score(samples), np.float64)

    def learn_one(self, values: Sequence[float]) -> int:
        """`learn` for one row, which the caller has checked: its length, and each value's range."""
        label = self._stepper.step(values, True) if self._stepper else DECLINED
        return self._the_long_way(self.learn, values) if label == DECLINED else label

    def predict_one(self, values: Sequence[float]) -> int:
        """`predict` for one row, which the caller has checked."""
        label = self._stepper.step(values, False) if self._stepper else DECLINED
        return self._the_long_way(self.predict, values) if label == DECLINED else label

    def _the_long_way(self, method: Callable[[Any], Any], values: Sequence[float]) -> int:
        label = int(method(np.array([values], np.float64))[0])
        self._settle()
        most = min(_STEPS, self._review.due - self.seen - 1) if self._review else _STEPS
        self._stepper = self.learner.stepper(most, self.parameters.max_micro_clusters, self.scaling)
        return label

    def resolve(self, labels: Any) -> np.ndarray:
        """Today's ids for ids handed out earlier."""
        labels = np.asarray(labels)
        if labels.size and labels.dtype.kind not in "iu":
            raise ValueError(f"labels must be whole numbers, not {labels.dtype}")
        return self.state().resolve(labels.astype(np.int64))

    def recluster(self, link: float | None = None, min_samples: int | None = None) -> None:
        """Rebuild the clusters with new values, and go on learning under them."""
        given, old = replace(self.parameters, link=link, min_samples=min_samples), self.rules
        new = old._replace(
            link=given.link or old.link, min_samples=given.min_samples or old.min_samples
        )
        with Uninterrupted():
            self.learner.rebuild(new, allowance=new.link == old.link)
            if min_samples is not None:
                self._review = None

    def finish(self) -> None:
        """End a fresh fit of a whole input: judge it, and number the clusters from 0."""
        self.learner.load(self.state().renumbered(), self.rules)
        self._diagnosis.conclude(self.learner)

    def _settle(self) -> None:
        """Ready the learner for a call: end the short cut, and carry out a review that is due.

        A failure leaves the review due.
        """
        self._stepper = None
        if self._review and self._review.due <= self.seen:
            rules = self.learner.rules
            min_samples, review = self._review.carry_out(self.learner.state(), rules)
            with Uninterrupted():
                if min_samples != rules.min_samples:
                    self.learner.rebuild(rules._replace(min_samples=min_samples), allowance=True)
                self._review = review

    def _admit(self, X: Any) -> Any:
        self._settle()
        rows = as_rows(X)
        if rows.shape[1] != self.n_features:
            raise ValueError(
                f"row 0 has {rows.shape[1]} features, but the model has {self.n_features}"
            )
        _check(rows, self.scaling, self.comes_checked)
        if self._may_move and suits_gpu(rows):
            self.learner, self._may_move = moved_to_gpu(self.learner, rows), False
        return rows

    def _batches(self, rows: Any) -> Iterator[tuple[int, Samples]]:
        on_gpu = self.learner.name == "cuda"
        for start, page in _pages(rows, self.scaling, self.learner.batch_rows, on_gpu):
            samples = self.scaling.apply(page)
            yield start, samples if on_gpu else to_host(samples)

    def _ask(self, X: Any, question: Callable[[Samples], np.ndarray], dtype: type) -> Any:
        rows = self._admit(X)
        values: np.ndarray = np.empty(len(rows), dtype)
        for start, samples in self._batches(rows):
            values[start : start + len(samples)] = question(samples)
        return answer(values, rows)


def blank(parameters: Parameters, sample: np.ndarray, n_rows: int, *, whole: bool) -> Snapshot:
    """An empty model for a first call of `n_rows` rows, of which `sample` are the `sample_rows`.

    Unless `parameters.needs_sample`, the sample is not read, and may have no rows.
    """
    sample = as_samples(sample)
    scaling = Scaling.fitted(parameters.scale, sample)
    review = None
    if parameters.radius is None:
        rules, review = calibrated(scaling.apply(sample), n_rows, parameters, whole=whole)
    else:
        rules = Rules(
            parameters.radius,
            parameters.min_samples or DEFAULT_MIN_SAMPLES,
            parameters.link or DEFAULT_LINK,
            parameters.alpha,
            parameters.half_life,
        )
    return Snapshot(parameters, rules, scaling, State.empty(sample.shape[1]), review)


def _pages(rows: Any, scaling: Scaling, most: int, on_gpu: bool) -> Iterator[tuple[int, Samples]]:
    if scaling.kind or not is_samples(rows):
        most = min(most, (_GPU_PAGE_VALUES if on_gpu else _PAGE_VALUES) // rows.shape[1])
    for start in range(0, len(rows), most):
        yield start, as_samples(rows[start : start + most])


def _check(rows: Any, scaling: Scaling, comes_checked: bool = False) -> None:
    """Read all of a call before any of it is learned, so that a refused call learns nothing."""
    if scaling.kind != "standard" and (comes_checked or plainly_good(rows)):
        return
    for start, page in _pages(rows, scaling, 2**28 // rows.shape[1], on_device(rows)):
        refuse_bad_values(page, start)
        if scaling.kind == "standard":  # "unit" cannot leave the range
            refuse_bad_values(scaling.apply(page), start, " after scaling")
