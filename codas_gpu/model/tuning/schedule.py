"""When a stream is reviewed. It depends on counts alone, and never on where calls begin or end."""

from typing import NamedTuple

FIRST_REVIEW = 10  # samples
# The next review comes when the samples have grown by a share that rises with the cost of one:
# an eighth up to _FEW_VALUES, a quarter up to _CHEAP samples, and otherwise a half. Once the stream
# has outgrown the kept rows, it must double.
_FEW_VALUES, _CHEAP = 2**17, 1024
# Under a half-life, reviews go on at intervals of this many times the total count.
_TURNOVER, _SHORTEST_INTERVAL = 2, 256

# A flood is a run of founders, at least this share of the samples, in a stream where most samples
# used to be absorbed. It is long enough to matter if it doubles the micro-clusters and is a quarter
# of the total count, within these bounds.
_FLOOD_SHARE = 0.9
_SHORTEST_FLOOD, _LONGEST_FLOOD = 256, 8192


class Schedule(NamedTuple):
    """Model files hold these whole numbers by name."""

    due: int = FIRST_REVIEW  # the next review follows the sample that brings `seen` to this
    whole: bool = False  # whether that is the end of the input, as it is for `fit`
    origin: int = 0  # `seen` when the kept rows began: 0, or the start of the last flood
    reviewed_row: int = 0  # the number of rows at the last review
    # The present window in which a flood is looked for: the micro-clusters and `seen` at its start,
    # and the number of micro-clusters that ends it. That is 0 where no flood is looked for.
    window_size: int = 0
    window_seen: int = 0
    window_limit: int = 0

    def next_due(self, seen: int, mass: int, capacity: int, n_features: int, forgets: bool) -> int:
        """When the review after one at `seen` is due. `mass` is the total count."""
        age = seen - self.origin
        parts = 8 if age * n_features < _FEW_VALUES else 4 if age < _CHEAP else 2
        interval = age // parts if age < max(capacity, _CHEAP) else age
        if forgets:
            interval = min(interval, max(_TURNOVER * mass, _SHORTEST_INTERVAL))
        return seen + max(interval, FIRST_REVIEW // 2)

    def with_new_window(self, seen: int, size: int, mass: int) -> "Schedule":
        length = max(size, min(max(mass // 4, _SHORTEST_FLOOD), _LONGEST_FLOOD))
        limit = size + length if 2 * size <= mass and not self.whole else 0
        return self._replace(window_size=size, window_seen=seen, window_limit=limit)

    def was_flood(self, seen: int) -> bool:
        """Whether the window that has just reached its limit was a flood."""
        return self.window_limit - self.window_size >= _FLOOD_SHARE * (seen - self.window_seen)
