"""What the user asks for, and the rules that a model runs under."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

BACKENDS = ("auto", "cpu", "cuda", "reference")
SCALES = ("unit", "standard")
DEFAULT_MIN_SAMPLES = 5
DEFAULT_LINK = 1.5

# Within these limits no squared distance overflows, and no squared radius underflows.
LARGEST_VALUE = 1e100
SMALLEST_RADIUS = 1e-100
LARGEST_COUNT = 2**62
MOST_MICRO_CLUSTERS = 2**31 - 1


class Rules(NamedTuple):
    """The values that, with the samples in order, determine a model."""

    radius: float
    min_samples: int = DEFAULT_MIN_SAMPLES
    link: float = DEFAULT_LINK
    alpha: float = 1.0
    half_life: int | None = None

    @property
    def squared_radius(self) -> float:
        return self.radius * self.radius

    @property
    def squared_reach(self) -> float:
        """L·L: core centres at a smaller squared distance join."""
        return (self.link * self.radius) * (self.link * self.radius)


@dataclass(frozen=True)
class Parameters:
    """The user's parameters, checked and converted to plain Python numbers."""

    radius: float | None = None
    min_samples: int | None = None
    link: float | None = None
    alpha: float = 1.0
    half_life: int | None = None
    scale: str | None = None
    max_micro_clusters: int = 1_000_000

    def __post_init__(self) -> None:
        self._check("radius", float, SMALLEST_RADIUS, LARGEST_VALUE, optional=True)
        self._check("min_samples", int, 1, LARGEST_COUNT, optional=True)
        self._check("link", float, 1e-50, 1e50, optional=True)
        self._check("alpha", float, 1e-100, 1.0)
        self._check("half_life", int, 1, LARGEST_COUNT, optional=True)
        self._check("max_micro_clusters", int, 1, MOST_MICRO_CLUSTERS)
        if self.scale is not None and self.scale not in SCALES:
            raise ValueError(f"scale must be None, 'unit' or 'standard', not {self.scale!r}")

    @property
    def needs_sample(self) -> bool:
        """Whether anything is calibrated from the first call's rows."""
        return self.radius is None or self.scale == "standard"

    def _check(
        self, name: str, kind: type, low: float, high: float, optional: bool = False
    ) -> None:
        value: Any = getattr(self, name)
        if value is None and optional:
            return
        family, noun = (Integral, "a whole number") if kind is int else (Real, "a number")
        numeric = isinstance(value, family) and not isinstance(value, bool)
        if not (numeric and low <= kind(value) <= high):
            raise ValueError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}")
        object.__setattr__(self, name, kind(value))
