"""Large input of any type and layout is converted exactly, and checked."""

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.model.input import as_samples

LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "part of columns": lambda X: np.asfortranarray(X)[3:-2, 1:],
    "strided": lambda X: X[::-1, ::2],
}


def test_every_float16_keeps_its_value():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 16)
    assert as_samples(halves).tobytes() == halves.astype(np.float32).tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f2", ">f4", "i8"])
def test_a_large_array_is_converted_and_its_first_bad_value_is_named(layout, dtype):
    X = LAYOUTS[layout](np.random.default_rng(0).normal(0, 99, (7001, 21)).astype(dtype))
    samples = as_samples(X)
    assert samples.flags.c_contiguous and np.array_equal(samples, X)
    if X.dtype.kind == "f":
        X[6000, 9] = X[6001, 0] = np.nan
        with pytest.raises(ValueError, match="row 6000, column 9 is NaN"):
            CODAS(1).fit(X)
