"""The River front: one sample at a time, as a dict."""

from collections.abc import Hashable, Mapping
from dataclasses import fields
from decimal import Decimal
from math import nan
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from river.base import Clusterer

from codas_gpu.core.parameters import LARGEST_VALUE, Parameters
from codas_gpu.model.model import Model
from codas_gpu.model.tuning import STREAM_HEAD

Features = Mapping[Hashable, Any]

_NUMBERS = (int, float, np.bool_, Decimal, Real)  # the abstract class is slow, so it comes last
_LEAST = -LARGEST_VALUE


class CODAS(Clusterer):
    """Clusters a stream online into arbitrary shapes, and labels noise −1.

    The first sample that is learned fixes the keys; their order never matters. Without a `radius`,
    or with `scale="standard"`, the first samples are held for calibration and then learned, and
    until then every prediction is −1.

    Parameters
    ----------
    radius, min_samples, link, alpha, half_life, scale, max_micro_clusters
        As for `codas_gpu.CODAS`. Single samples always run on the CPU.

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
        half_life: int | None = None,
        scale: str | None = None,
        max_micro_clusters: int = 1_000_000,
    ) -> None:
        self.radius = radius
        self.min_samples = min_samples
        self.link = link
        self.alpha = alpha
        self.half_life = half_life
        self.scale = scale
        self.max_micro_clusters = max_micro_clusters
        self._parameters = Parameters(**{f.name: getattr(self, f.name) for f in fields(Parameters)})
        self._keys: tuple[Hashable, ...] = ()
        self._held: list[list[float]] = []
        self._model: Model | None = None

    def learn_one(self, x: Features) -> None:
        """Learn one sample, after all that came before. A refused sample changes nothing."""
        if self._model is not None:
            self._model.learn_one(_values(x, self._keys))
            return
        keys = self._keys or tuple(sorted(x, key=repr))
        if not keys:
            raise ValueError("the first sample has no features")
        self._held.append(_values(x, keys))
        self._keys = keys
        if len(self._held) >= STREAM_HEAD or not self._parameters.needs_sample:
            rows = np.array(self._held)
            self._model, self._held = Model.start(self._parameters, rows, "cpu", whole=False), []
            self._model.learn(rows)

    def predict_one(self, x: Features) -> int:
        """The cluster of the nearest core micro-cluster, or −1 outside its radius."""
        if self._model is not None:
            return self._model.predict_one(_values(x, self._keys))
        if self._keys:
            _values(x, self._keys)
        return -1

    def resolve(self, label: int) -> int:
        """Today's id for one handed out earlier; −1 if it is gone or unknown."""
        return int(self._model.resolve([label])[0]) if self._model else -1

    @property
    def n_clusters(self) -> int:
        return self._model.sizes()[1] if self._model else 0


def _values(x: Features, keys: tuple[Hashable, ...]) -> list[float]:
    if len(x) != len(keys):
        _refuse_keys(x, keys)
    values = []
    for key in keys:
        value = x.get(key)
        if type(value) is not float:
            if key not in x:
                _refuse_keys(x, keys)
            value = float(value) if isinstance(value, _NUMBERS) else nan
        if not _LEAST <= value <= LARGEST_VALUE:
            raise ValueError(
                f"feature {key!r} is {x[key]!r}; "
                f"values must be finite numbers within ±{LARGEST_VALUE:g}"
            )
        values.append(value)
    return values


def _refuse_keys(x: Features, keys: tuple[Hashable, ...]) -> NoReturn:
    known = set(keys)
    faults = [f"{key!r} is missing" for key in keys if key not in x]
    faults += [f"{key!r} is new" for key in x if key not in known]
    more = f", and {len(faults) - 5} more differ" if len(faults) > 5 else ""
    raise ValueError(f"features must be those of the first sample: {', '.join(faults[:5])}{more}")
