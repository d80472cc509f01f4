"""The River front: one sample at a time, as a dict."""

import struct
from collections.abc import Hashable, Mapping
from datetime import timedelta
from math import nan
from operator import itemgetter
from threading import Lock
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from river.base import Clusterer

from codas_gpu.backends.contract import DECLINED
from codas_gpu.core.parameters import LARGEST_VALUE, VALUE_RULE, Parameters
from codas_gpu.model.clock import NO_TIME, TIME_RULE, as_time
from codas_gpu.model.input import checked
from codas_gpu.model.model import Model

if TYPE_CHECKING:
    import pyarrow as pa

Features = Mapping[Hashable, Any]

_LEAST = -LARGEST_VALUE


class CODAS(Clusterer):
    """Clusters a stream online into arbitrary shapes, and labels noise −1.

    The first sample that is learned fixes the keys; their order never matters. Whatever is not
    given is tuned as the stream grows. Threads may share a model, and their calls run in turn.

    Parameters
    ----------
    radius, min_samples, link, alpha, half_life, scale, max_micro_clusters
        As for `codas_gpu.CODAS`. Single samples always run on the CPU.
    time_key : hashable, optional
        The key of a sample's timestamp, which is then not a feature. A `half_life` that is a
        duration needs one.

    Examples
    --------
    >>> from codas_gpu.river import CODAS
    >>> model = CODAS(radius=0.5, min_samples=2)
    >>> for x in [0.0, 0.1, 5.0, 5.1, 9.0]:
    ...     model.learn_one({"x": x})
    >>> [model.predict_one({"x": x}) for x in [0.2, 4.9, 9.0]]
    [0, 1, -1]
    """

    def __init__(
        self,
        radius: float | None = None,
        min_samples: int | None = None,
        link: float | None = None,
        *,
        alpha: float = 1.0,
        half_life: int | timedelta | str | None = None,
        scale: str | None = None,
        max_micro_clusters: int = 1_000_000,
        time_key: Hashable | None = None,
    ) -> None:
        self.radius = radius
        self.min_samples = min_samples
        self.link = link
        self.alpha = alpha
        self.half_life = half_life
        self.scale = scale
        self.max_micro_clusters = max_micro_clusters
        self.time_key = time_key
        self._parameters = Parameters.of(self)
        if isinstance(self._parameters.half_life, timedelta) and time_key is None:
            raise ValueError("a half_life that is a duration needs a time_key")
        self._keys: tuple[Hashable, ...] = ()
        self._model: Model | None = None
        self._lock = Lock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return vars(self) | {"_lock": None, "_model": self._model and self._model.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = state["_model"] and Model(state["_model"], "cpu")
        vars(self).update(state, _lock=Lock(), _model=model)

    def learn_one(self, x: Features, w: int = 1) -> None:
        """Learn one sample, or `w` of the same. A refused sample changes nothing."""
        with self._lock:
            singles = self._model and self._model.singles
            if singles and w == 1 and type(x) is dict and len(x) == self._plain_length:
                try:
                    if singles.learn(self._get_values(x)) != DECLINED:
                        return
                except (KeyError, struct.error):
                    pass  # the checks below name the fault
            features, time = self._features(x), self._time(x)
            keys = self._keys or tuple(sorted(features, key=repr))
            if not keys:
                raise ValueError("the first sample has no features")
            values = _values(features, keys)
            weighted = None if w == 1 else checked([values], w)
            model = self._model or self._begin(keys)
            if weighted is None:
                model.learn_one(values, time)
            else:
                model.learn(weighted._replace(times=None if time is None else np.array([time])))

    def predict_one(self, x: Features) -> int:
        """The cluster of the nearest core micro-cluster, or −1 outside its radius."""
        with self._lock:
            if self._model is None:
                return -1
            singles = self._model.singles
            if singles and type(x) is dict and len(x) == self._plain_length:
                try:
                    if (label := singles.predict(self._get_values(x))) != DECLINED:
                        return label
                except (KeyError, struct.error):
                    pass  # the checks below name the fault
            return self._model.predict_one(_values(self._features(x), self._keys))

    def score_one(self, x: Features) -> float:
        """How odd the sample would be if it came next: 0 or more, and higher is odder."""
        with self._lock:
            if self._model is None:
                return 0.0
            return abs(self._model.arrival_score(_values(self._features(x), self._keys)))

    def clusters(self) -> "pa.Table":
        """As `codas_gpu.CODAS.clusters`. A `center` follows the keys, sorted by their `repr`."""
        with self._lock:
            return (self._model or Model.for_stream(self._parameters, 1, "cpu")).clusters()

    def events(self) -> "pa.Table":
        """As `codas_gpu.CODAS.events`."""
        with self._lock:
            return (self._model or Model.for_stream(self._parameters, 1, "cpu")).events()

    def resolve(self, label: int) -> int:
        """Today's id for one handed out earlier; −1 if it is gone or unknown."""
        with self._lock:
            return int(self._model.resolve([label])[0]) if self._model else -1

    def freeze(self) -> None:
        """End tuning, and discard the rows that were kept for it."""
        with self._lock:
            if self._model is None:
                raise ValueError("there is nothing to freeze before the first sample")
            self._model.freeze()

    @property
    def n_clusters(self) -> int:
        with self._lock:
            return self._model.sizes()[1] if self._model else 0

    @property
    def centers(self) -> dict[int, dict[Hashable, float]]:
        """Each cluster's centre by its id, in the samples' units, as River's metrics take them."""
        table = self.clusters()
        centres = (dict(zip(self._keys, row, strict=True)) for row in table["center"].to_pylist())
        return dict(zip(table["cluster"].to_pylist(), centres, strict=True))

    def _begin(self, keys: tuple[Hashable, ...]) -> Model:
        self._model, self._keys = Model.for_stream(self._parameters, len(keys), "cpu"), keys
        # A plain dict of just the features goes to the compiled code unchecked, as that checks its
        # values faster. With one key, `itemgetter` would not give a tuple.
        self._get_values = itemgetter(*keys)
        self._plain_length = len(keys) if self.time_key is None and len(keys) > 1 else -1
        return self._model

    def _time(self, x: Features) -> int | None:
        if self.time_key is None:
            return None
        if (time := as_time(x.get(self.time_key))) == NO_TIME:
            found = repr(x[self.time_key]) if self.time_key in x else "missing"
            raise ValueError(f"the time {self.time_key!r} is {found}; {TIME_RULE}")
        return time

    def _features(self, x: Features) -> Features:
        """The sample without its time."""
        if self.time_key is None:
            return x
        return {key: value for key, value in x.items() if key != self.time_key}


def _values(x: Features, keys: tuple[Hashable, ...]) -> list[float]:
    if len(x) != len(keys):
        _refuse_keys(x, keys)
    values = []
    for key in keys:
        value = x.get(key)
        if type(value) is not float:
            if key not in x:
                _refuse_keys(x, keys)
            value = _as_float(value)
        if not _LEAST <= value <= LARGEST_VALUE:
            raise ValueError(f"feature {key!r} is {x[key]!r}; {VALUE_RULE}")
        values.append(value)
    return values


def _as_float(value: Any) -> float:
    """A number of any type as a float, just as `struct` takes it. Text and the like give NaN."""
    try:
        return struct.unpack("d", struct.pack("d", value))[0]
    except struct.error:
        return nan


def _refuse_keys(x: Features, keys: tuple[Hashable, ...]) -> NoReturn:
    known = set(keys)
    faults = [f"{key!r} is missing" for key in keys if key not in x]
    faults += [f"{key!r} is new" for key in x if key not in known]
    more = f", and {len(faults) - 5} more differ" if len(faults) > 5 else ""
    raise ValueError(f"features must be those of the first sample: {', '.join(faults[:5])}{more}")
