"""A stream's model, as the estimator, the command line and the adapters all use it.

It imports no scikit-learn. Once `settle` has been called, several threads may call the methods that
only read. All others must be called alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import DECLINED
from codas_gpu.backends.memory import in_memory_of
from codas_gpu.core.parameters import BACKENDS, LARGEST_COUNT, Parameters, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.engine.choice import open_learner
from codas_gpu.engine.learner import Learner
from codas_gpu.errors import CapacityError
from codas_gpu.model.beginning import for_stream, for_whole
from codas_gpu.model.diagnosis import Diagnosis
from codas_gpu.model.input import Batch, blank_rows, checked, refuse_overflow, scaled
from codas_gpu.model.singles import RunOfSingles
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.model.stream import RunningStream
from codas_gpu.model.tuning.sampling import Sample
from codas_gpu.runtime.signals import Uninterrupted

if TYPE_CHECKING:
    import pyarrow as pa


class Prediction(NamedTuple):
    labels: Any
    scores: Any


class Model:
    """Takes a `Batch`, or rows to make one of, and answers in the memory that the rows are in."""

    def __init__(self, snapshot: Snapshot, backend: str = "auto", like: Any = None) -> None:
        """Continue `snapshot`. If `like` is a device array, its device is the one to use."""
        if backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
        self.parameters, self.backend = snapshot.parameters, backend
        self.feature_names, self.progress = snapshot.feature_names, snapshot.progress
        self.n_features: int = snapshot.state.centres.shape[1]
        self._stream = RunningStream(
            snapshot, open_learner(backend, snapshot.state, snapshot.rules, like)
        )
        self._diagnosis = Diagnosis(self.parameters)
        # The quick way for single rows, while it is open. What it declines goes to `learn_one`.
        self.singles: RunOfSingles | None = None

    @classmethod
    def for_stream(
        cls, parameters: Parameters, n_features: int, backend: str = "auto", like: Any = None
    ) -> "Model":
        """An empty model that tunes whatever is not given as the samples arrive."""
        return cls(for_stream(parameters, n_features), backend, like)

    @classmethod
    def for_whole(
        cls, parameters: Parameters, sample: Sample, backend: str = "auto", like: Any = None
    ) -> "Model":
        """An empty model for a whole input, after which `finish` must be called.

        Unless `parameters.needs_sample`, the sample is not read, and may have no rows.
        """
        new_stream = partial(cls.for_stream, parameters, sample.rows.shape[1], backend, like)
        snapshot, surveyed = for_whole(parameters, sample, lambda: new_stream().learner)
        model = cls(snapshot, backend, like)
        if surveyed and model._stream.tuner:
            model._stream.tuner.remember(*surveyed)
        return model

    @classmethod
    def start(
        cls, parameters: Parameters, X: Any, backend: str = "auto", *, whole: bool
    ) -> "Model":
        """An empty model for a first call of `X`, which is the `whole` input or a stream's head."""
        batch = checked(X)
        if not (whole or parameters.all_given):
            return cls.for_stream(parameters, batch.n_features, backend, batch.rows)
        sample = Sample.of(batch) if parameters.needs_sample else Sample.none(batch.n_features)
        return cls.for_whole(parameters, sample, backend, batch.rows)

    @classmethod
    def anywhere(cls, snapshot: Snapshot, backend: str) -> "Model":
        """Continue `snapshot` on a machine that may lack the GPU that it was asked to use."""
        return cls(snapshot, "auto" if backend == "cuda" else backend)

    def settle(self) -> RunningStream:
        """The stream, with the single samples accounted for and all due work done."""
        if self.singles:
            with Uninterrupted():
                learned = self.singles.close()
                self.singles = None
            self._diagnosis.note(self._stream, learned)
        self._stream.catch_up()
        return self._stream

    def snapshot(self) -> Snapshot:
        stream = self.settle()
        return Snapshot(
            self.parameters,
            stream.learner.rules,
            stream.scaling,
            stream.learner.state().canonical(),
            stream.clock,
            stream.history.records(stream.learner),
            stream.tuner.tuning() if stream.tuner else None,
            self.feature_names,
            self.progress,
        )

    @property
    def learner(self) -> Learner:
        return self.settle().learner

    @property
    def rules(self) -> Rules:
        return self.learner.rules

    @property
    def scaling(self) -> Scaling:
        return self.settle().scaling

    @property
    def seen(self) -> int:
        """The number of rows so far, whatever their weights."""
        return (self.settle() if self.singles else self._stream).clock.rows

    def state(self) -> State:
        return self.learner.state()

    def sizes(self) -> tuple[int, int]:
        """The numbers of micro-clusters and of clusters."""
        return self.learner.sizes()

    def release(self) -> None:
        """Give back the working memory."""
        self.settle().history.landmarks.release()
        self.learner.release()

    def continue_with(self, wanted: Parameters) -> None:
        """Take up a new `max_micro_clusters`, and refuse any other change."""
        self.parameters = self.parameters.continued(wanted)
        self.settle().limit = self.parameters.max_micro_clusters

    def learn(self, X: Any) -> Any:
        """Learn the rows in order, and return their arrival labels."""
        batch = self._admitted(X)
        stream = self._stream
        if isinstance(self.parameters.half_life, timedelta) and batch.times is None:
            raise ValueError("a half_life that is a duration needs the rows' timestamps")
        if batch.weights is not None and (
            stream.learner.seen + batch.weights.sum(dtype=np.float64) >= LARGEST_COUNT
        ):
            raise ValueError(f"a stream's weights must add up to less than {LARGEST_COUNT:g}")
        labels = np.empty(batch.n_rows, np.int64)
        first_row = stream.clock.rows
        try:
            stream.learn(batch, labels)
        except CapacityError as error:
            error.arrivals = (labels[: stream.clock.rows - first_row],)
            raise
        self._diagnosis.note(stream, batch)
        self._diagnosis.look(stream)
        return in_memory_of(batch.rows, labels)

    def learn_and_score(self, X: Any) -> Prediction:
        """`learn`, and also score each row as `arrival_score` would have just before it."""
        batch, stream = checked(X), self.settle()
        first_row, scores, done = stream.clock.rows, np.empty(batch.n_rows), 0

        def score_learned_rows() -> None:
            nonlocal done
            stop = stream.clock.rows - first_row
            rows = Batch(batch.rows[done:stop])
            scores[done:stop], done = stream.history.landmarks.scores(rows, stream.learner), stop

        stream.history.before_renewal = score_learned_rows
        try:
            labels = self.learn(batch)
        except CapacityError as error:
            score_learned_rows()
            error.arrivals += (scores[:done],)
            raise
        finally:
            stream.history.before_renewal = None
        score_learned_rows()
        return Prediction(labels, in_memory_of(batch.rows, scores))

    def arrival_score(self, values: Sequence[float]) -> float:
        """The score that one row, which the caller has checked, would get if it came next."""
        stream, batch = self._stream, Batch(np.array([values], np.float64))
        if not self.singles:  # single samples stop short of the next renewal of the landmarks
            stream.catch_up()
        refuse_overflow(batch, stream.scaling)
        return float(stream.history.landmarks.scores(batch, stream.learner)[0])

    def clusters(self) -> "pa.Table":
        from codas_gpu.model.history.tables import cluster_table  # Arrow is slow to import

        stream = self.settle()
        centres = stream.scaling.undo(stream.learner.state().centres)
        return cluster_table(stream.history.ledger, centres, stream.clock)

    @property
    def n_events(self) -> int:
        return self.settle().history.n_events

    def events(self, since: int | None = None) -> "pa.Table":
        """The events that the model remembers, or those that followed an earlier `n_events`.

        The events of the latest call of `learn` are all there, however many they are.
        """
        from codas_gpu.model.history.tables import event_table

        log = self.settle().history.log
        return event_table(log.latest() if since is None else log.latest(self.n_events - since))

    def predict(self, X: Any, assign_all: bool = False) -> Any:
        """The cluster of each row's nearest core micro-cluster; -1 outside its radius."""
        batch = self._admitted(X)
        ids, ratios = self._nearest_core(batch, anywhere=assign_all)
        return in_memory_of(batch.rows, ids if assign_all else np.where(ratios < 1, ids, -1))

    def score(self, X: Any) -> Any:
        """Minus each row's distance to its nearest core micro-cluster, in that one's radii."""
        return self.predict_and_score(X).scores

    def predict_and_score(self, X: Any, assign_all: bool = False) -> Prediction:
        """`predict` and `score` from one search."""
        batch = self._admitted(X)
        ids, ratios = self._nearest_core(batch, anywhere=True)
        labels = ids if assign_all else np.where(ratios < 1, ids, -1)
        return Prediction(*(in_memory_of(batch.rows, each) for each in (labels, -np.sqrt(ratios))))

    def learn_one(self, values: Sequence[float], time: int | None = None) -> int:
        """`learn` for one row, which the caller has checked: its length, and each value's range.

        The caller gives a `time`, in microseconds, with every row or with none.
        """
        if not (singles := self.singles):
            label = DECLINED
        else:
            label = singles.learn(values) if time is None else singles.learn_at(values, time)
        return self._as_a_batch(self.learn, values, time) if label == DECLINED else label

    def predict_one(self, values: Sequence[float]) -> int:
        """`predict` for one row, which the caller has checked."""
        label = self.singles.predict(values) if self.singles else DECLINED
        return self._as_a_batch(self.predict, values) if label == DECLINED else label

    def _as_a_batch(
        self, method: Callable[[Batch], Any], values: Sequence[float], time: int | None = None
    ) -> int:
        """Pass one row as a batch, and ready the quick way for the rows that follow."""
        times = None if time is None else np.array([time])
        label = int(method(Batch(np.array([values], np.float64), times=times))[0])
        most = self._diagnosis.samples_until_due(self._stream)
        self.singles = RunOfSingles.opened(self._stream, self.n_features, most)
        return label

    def resolve(self, labels: Any) -> np.ndarray:
        """Today's ids for ids handed out earlier."""
        labels = np.asarray(labels)
        if labels.size and labels.dtype.kind not in "iu":
            raise ValueError(f"labels must be whole numbers, not {labels.dtype}")
        return self.learner.membership().resolve(labels.astype(np.int64))

    def recluster(self, link: float | None = None, min_samples: int | None = None) -> None:
        """Make the clusters anew with these values, which tuning then leaves alone."""
        new, stream = replace(self.parameters, link=link, min_samples=min_samples), self.settle()
        tuner = stream.tuner and stream.tuner.pinned(new.link, new.min_samples)
        old = stream.learner.rules
        if tuner and link is None and stream.learner.membership().settled:
            stream.review(tuner, revises=False)  # a rebuild would join the settled clusters
        else:
            count = new.min_samples or old.min_samples
            with Uninterrupted():
                stream.rebuild(
                    old._replace(link=new.link or old.link, min_samples=count), "rebuild"
                )
                stream.tuner = None if tuner and tuner.is_done else tuner
        stream.catch_up()

    def freeze(self) -> None:
        """End tuning, and discard the rows that were kept for it."""
        stream = self.settle()
        if stream.tuner and not stream.tuner.schedule.reviewed_row:  # no values are chosen yet
            stream.review(stream.tuner, revises=not stream.tuner.schedule.whole)
            stream.catch_up()
        stream.tuner = None

    def end_whole(self) -> None:
        """If a whole input was being learned, hold its review, and go on as a stream."""
        stream = self.settle() if self._stream.tuner else self._stream
        if stream.tuner and stream.tuner.schedule.whole:
            stream.review(stream.tuner, revises=False)
            stream.catch_up()

    def finish(self, diagnose: bool = True) -> None:
        """End a fresh fit of a whole input: review it, and number the clusters from 0."""
        self.end_whole()
        stream, learner = self._stream, self.learner
        with Uninterrupted():
            stream.regroup(learner.membership().renumbered(), learner.rules, "renumbering")
        stream.catch_up()
        if diagnose:
            self.diagnose()

    def diagnose(self) -> None:
        """Warn if the model is degenerate, now that the input has ended."""
        self._diagnosis.conclude(self.settle())

    def _admitted(self, X: Any) -> Batch:
        batch, stream = checked(X), self.settle()
        if batch.n_features != self.n_features:
            raise ValueError(
                f"row 0 has {batch.n_features} features, but the model has {self.n_features}"
            )
        refuse_overflow(batch, stream.scaling)
        return batch

    def _nearest_core(self, batch: Batch, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        learner, scaling = self._stream.learner, self._stream.scaling
        n_rows = batch.n_rows
        ids, ratios = np.empty(n_rows, np.int64), np.empty(n_rows)
        for start, page in batch.pages(learner.batch_rows, scaling, learner.name == "cuda"):
            found = learner.nearest_core(scaled(page, scaling), anywhere)
            if len(blank := blank_rows(page, scaling)):
                found[0][blank], found[1][blank] = -1, np.inf
            if len(page) == n_rows:
                return found
            ids[start : start + len(page)], ratios[start : start + len(page)] = found
        return ids, ratios
