"""Whether the columns are in units so different that they should be standardised."""

import numpy as np

_MOST_ROWS = 1000
# Coordinates, pixels and embeddings stay within a few dozen times; metres beside grams do not.
_DIFFERENT = 100


def in_different_units(rows: np.ndarray) -> bool:
    """Whether the widest column spans far more than the median one of those that vary.

    A span leaves out a hundredth of the values at each end, so that outliers do not decide.
    """
    rising = np.sort(rows[:: 1 + len(rows) // _MOST_ROWS], axis=0)
    trimmed = (len(rising) + 90) // 100
    spans = np.sort(rising[-1 - trimmed] - rising[trimmed])
    spans = spans[spans > 0]
    return bool(len(spans) and spans[-1] > _DIFFERENT * spans[(len(spans) - 1) // 2])
