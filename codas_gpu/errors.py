"""The errors and warnings that a caller may want to tell apart."""

from typing import Any


class BackendError(RuntimeError):
    """The backend asked for does not work here. The message gives the reason and the remedy."""


class CapacityError(ValueError):
    """A sample would have founded more than `max_micro_clusters` micro-clusters."""

    # The labels of the rows that the call learned before that sample, and any scores.
    arrivals: tuple[Any, ...] = ()

    @classmethod
    def at(cls, seen: int, limit: int) -> "CapacityError":
        return cls(
            f"sample {seen + 1:,} would exceed max_micro_clusters={limit:,}. Use a larger radius "
            f"or a half_life, or raise the limit. The model holds the first {seen:,} samples."
        )


class ModelFileError(ValueError):
    """A model file is damaged, is not a model, or comes from a newer release."""


class ParameterWarning(UserWarning):
    """The given parameters suit the data badly. The message has a value to try."""
