"""Deriving a calibrated `min_samples` again as the stream grows.

A count that marks a dense place after 1,000 samples is reached by noise after 50,000. But a
threshold in proportion to the stream would drop the early clusters as new ones arrive. So it
follows the noise alone, as seen in the micro-clusters that the first call left.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State

# Noise doubles before the next review, and its fullest micro-clusters hold twice its mean.
_HEADROOM = 4


class Review(NamedTuple):
    """When `min_samples` is next derived, and from what. Model files hold the fields by name."""

    due: int  # a number of samples seen. The first review, after the first call, only takes notes.
    mass: int  # the total count that `min_samples` is meant for
    founders: int = 0  # the number of micro-clusters after the first call
    sparse: int = 0  # how many of those were not core
    sparse_mass: int = 0  # their total count
    typical: int = 0  # the rank, from the emptiest, of the one that held the median sample
    first: int = 0  # the first `min_samples`

    def carry_out(self, state: State, rules: Rules) -> tuple[int, "Review"]:
        """The new `min_samples`, which is never less than the old, and the next review."""
        mass, least = int(state.counts.sum()), rules.min_samples
        after = self._replace(due=1 << state.seen.bit_length(), mass=max(mass, self.mass))
        if not self.first:
            counts = np.sort(state.counts)
            sparse = counts[counts < least]
            return least, after._replace(
                founders=len(counts),
                sparse=len(sparse),
                sparse_mass=int(sparse.sum()),
                typical=int(np.searchsorted(np.cumsum(counts), mass // 2)),
                first=least,
            )
        if rules.half_life and state.seen >= rules.half_life:
            # The founders may be gone, but no cluster is meant to outlast its samples any more.
            return least * after.mass // self.mass, after
        return max(least, self._above_noise(state.counts)), after

    def _above_noise(self, counts: np.ndarray) -> int:
        founders = np.sort(counts[: self.founders])
        if not self.sparse:
            return self.first
        noise = int(founders[: self.sparse].sum())
        with_headroom = self.first + _HEADROOM * (noise - self.sparse_mass) // self.sparse
        in_proportion = self.first * noise // self.sparse_mass
        # What looked like noise in a short first call may be clusters. Stay well below those.
        return min(max(with_headroom, in_proportion), int(founders[self.typical]) * 2 // 5)
