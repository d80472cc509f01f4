"""The CUDA backend, on CuPy. This module itself imports without CuPy."""

from typing import Any

from codas_gpu.backends.contract import Backend
from codas_gpu.errors import BackendError

INSTALL = "pip install 'codas-gpu[cuda12]' or 'codas-gpu[cuda13]', as `nvidia-smi` shows"


class NoDeviceError(BackendError):
    """There is no CuPy, no driver or no device, so nothing is amiss if the CPU is used."""


def open_backend(like: Any = None) -> Backend:
    """A backend on the device of the array `like`, or on the current one, once it has been checked.

    Raises `BackendError`, with the reason and the remedy, where there is none that works.
    """
    from codas_gpu.backends.cuda.backend import CudaBackend
    from codas_gpu.backends.cuda.device import find_device
    from codas_gpu.backends.cuda.self_check import require_working

    device = find_device(like)
    require_working(device)
    return CudaBackend(device)
