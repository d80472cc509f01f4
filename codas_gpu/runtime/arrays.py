"""Arrays with room to grow."""

import numpy as np


def enlarged(array: np.ndarray, capacity: int, kept: np.ndarray | None = None) -> np.ndarray:
    """A copy of the rows `kept`, or of all, with room for `capacity`. That takes no memory yet."""
    larger = np.empty((capacity, *array.shape[1:]), array.dtype)
    if kept is None:
        larger[: len(array)] = array
    else:
        array.take(kept, axis=0, out=larger[: len(kept)], mode="clip")  # "raise" would buffer
    return larger
