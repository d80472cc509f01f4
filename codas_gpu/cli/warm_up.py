"""What keeps a small job short, and a pipe's first row as prompt as the others."""

import gc
import sys
import warnings
from collections.abc import Iterable


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def hasten() -> None:
    """Settings for a process of our own. Each saves about a sixth of a small job's time."""
    gc.set_threshold(200_000)  # importing makes many objects and no garbage
    import pyarrow

    # Arrow imports pandas, where installed, for its first array. It tries only once.
    sys.meta_path.insert(0, finder := _NoPandas())
    pyarrow.array([])
    sys.meta_path.remove(finder)


def warm_up(widths: Iterable[int], backend: str) -> None:
    """Load the compiled code for samples of these widths, which a first row would wait for."""
    import numpy as np

    from codas_gpu.core.parameters import Parameters
    from codas_gpu.model.model import Model

    for width in widths:
        rows = np.arange(8.0).repeat(width).reshape(8, width)
        with warnings.catch_warnings(action="ignore"):
            model = Model.start(Parameters(width**0.5, 1), rows, backend, whole=False)
            model.learn(rows)
            model.predict(rows)
