"""Deriving a calibrated `min_samples` again as the stream grows."""

from typing import NamedTuple

from codas_gpu.parameters import Rules
from codas_gpu.state import State


class Review(NamedTuple):
    """When a calibrated `min_samples` is next derived again. All fields are plain ints."""

    due: int

    def carry_out(self, state: State, rules: Rules) -> tuple[int, "Review"]:
        return rules.min_samples, Review(2 * self.due)
