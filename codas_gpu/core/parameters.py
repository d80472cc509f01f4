"""What the user asks for, and the rules that a model runs under."""

from dataclasses import dataclass, fields, replace
from datetime import timedelta
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

from codas_gpu.core.durations import as_duration

BACKENDS = ("auto", "cpu", "cuda", "reference")
SCALES = ("unit", "standard", "none")
DEFAULT_MIN_SAMPLES = 5
DEFAULT_LINK = 1.5

# Within these limits no squared distance overflows, and no squared radius underflows.
LARGEST_VALUE = 1e100
SMALLEST_RADIUS = 1e-100
LARGEST_COUNT = 2**62
MOST_MICRO_CLUSTERS = 2**31 - 1

VALUE_RULE = f"values must be finite and within ±{LARGEST_VALUE:g}"


class Rules(NamedTuple):
    """The values that are in force. Tuning may revise the first three."""

    radius: float
    min_samples: int = DEFAULT_MIN_SAMPLES
    link: float = DEFAULT_LINK
    alpha: float = 1.0
    half_life: int | timedelta | None = None

    @property
    def squared_radius(self) -> float:
        return self.radius * self.radius

    @property
    def squared_reach(self) -> float:
        """L·L: core centres at a smaller squared distance join."""
        return (self.link * self.radius) * (self.link * self.radius)

    def radii(self, spreads: Any) -> Any:
        """The radii of micro-clusters with the given array of spreads."""
        return (self.alpha * self.squared_radius + (1 - self.alpha) * spreads) ** 0.5


@dataclass(frozen=True)
class Parameters:
    """The user's parameters, checked and converted to plain Python numbers and durations."""

    radius: float | None = None
    min_samples: int | None = None
    link: float | None = None
    alpha: float = 1.0
    half_life: int | timedelta | None = None
    scale: str | None = None
    max_micro_clusters: int = 1_000_000

    def __post_init__(self) -> None:
        self._check("radius", float, SMALLEST_RADIUS, LARGEST_VALUE, optional=True)
        self._check("min_samples", int, 1, LARGEST_COUNT, optional=True)
        self._check("link", float, 1e-50, 1e50, optional=True)
        self._check("alpha", float, 1e-100, 1.0)
        if duration := as_duration(self.half_life, "half_life"):
            object.__setattr__(self, "half_life", duration)
        else:
            self._check("half_life", int, 1, LARGEST_COUNT, optional=True)
        self._check("max_micro_clusters", int, 1, MOST_MICRO_CLUSTERS)
        if self.scale is not None and self.scale not in SCALES:
            raise ValueError(f"scale must be 'unit', 'standard' or 'none', not {self.scale!r}")

    @classmethod
    def of(cls, holder: Any) -> "Parameters":
        """The parameters that an estimator holds as attributes."""
        return cls(*values_held(holder))

    @property
    def all_given(self) -> bool:
        """Whether none of the radius, the count and the link is left to be tuned."""
        return None not in (self.radius, self.min_samples, self.link)

    @property
    def needs_sample(self) -> bool:
        """Whether a whole input must be sampled before its first row can be learned."""
        return self.radius is None or self.scale == "standard"

    def continued(self, wanted: "Parameters") -> "Parameters":
        """The parameters with which a stream goes on. Only `max_micro_clusters` may change."""
        allowed = replace(self, max_micro_clusters=wanted.max_micro_clusters)
        for name, old in vars(allowed).items():
            if getattr(wanted, name) != old:
                raise ChangedParameterError(name, old, getattr(wanted, name))
        return allowed

    def _check(
        self, name: str, kind: type, low: float, high: float, optional: bool = False
    ) -> None:
        value: Any = getattr(self, name)
        if value is None and optional:
            return
        numeric = isinstance(value, Real) and not isinstance(value, bool)
        if not (numeric and (kind is float or value % 1 == 0) and low <= kind(value) <= high):
            noun = "a whole number" if kind is int else "a number"
            raise ValueError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}")
        object.__setattr__(self, name, kind(value))


# The unchecked values of the parameters that an estimator holds as attributes, as a tuple.
values_held = attrgetter(*(field.name for field in fields(Parameters)))


class ChangedParameterError(ValueError):
    """A running stream was given another value for the parameter `name`."""

    def __init__(self, name: str, old: Any, new: Any) -> None:
        super().__init__(name, old, new)
        self.name, self.old, self.new = name, old, new

    def __str__(self) -> str:
        return (
            f"{self.name} was {self.old!r} when this stream began, and is now {self.new!r}. Set it "
            "back to go on, or call fit to start afresh; recluster changes link and min_samples."
        )
