"""The two places where CUDA tests run. Each is a context that takes a `Limits` and gives CuPy."""

import os
from contextlib import contextmanager

import pytest

from codas_gpu.backends.cuda import NoDeviceError, batch_sizing
from tests.emulator import emulated


@contextmanager
def on_card(limits=batch_sizing.LIMITS):
    """Skips only where there is no device, and not even then if CODAS_REQUIRE_GPU is set."""
    try:
        from codas_gpu.backends.cuda import device

        device.find_device()
    except NoDeviceError as error:
        (pytest.fail if os.environ.get("CODAS_REQUIRE_GPU") else pytest.skip)(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch_sizing, "LIMITS", limits)
        yield device.cupy


EMULATED = pytest.param(emulated, id="emulated")
ON_CARD = pytest.param(on_card, id="card", marks=pytest.mark.gpu)
