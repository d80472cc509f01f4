"""Whether the columns are in units so different that they should be standardised."""

import numpy as np


def in_different_units(rows: np.ndarray) -> bool:
    ranges = np.ptp(rows, axis=0)
    ranges = ranges[ranges > 0]
    return bool(len(ranges) and ranges.max() > 100 * np.sort(ranges)[(len(ranges) - 1) // 2])
