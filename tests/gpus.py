"""The two places where CUDA tests run. Each is a context that takes a `Tuning` and gives CuPy."""

from contextlib import contextmanager

import pytest

from codas_gpu.backends.cuda import NoDeviceError, pace
from tests.emulator import emulated


@contextmanager
def on_card(tuning=pace.TUNING):
    """Skips only where there is no device. One that does not work must fail the tests."""
    try:
        from codas_gpu.backends.cuda import device

        device.find_device()
    except NoDeviceError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pace, "TUNING", tuning)
        yield device.cupy


EMULATED = pytest.param(emulated, id="emulated")
ON_CARD = pytest.param(on_card, id="card", marks=pytest.mark.gpu)
