"""The CUDA backend, on CuPy. This module itself imports without CuPy."""

from typing import TYPE_CHECKING, Any

from codas_gpu.errors import BackendError

if TYPE_CHECKING:
    from codas_gpu.backends.cuda.backend import CudaBackend

INSTALL = "pip install 'codas-gpu[cuda12]' or 'codas-gpu[cuda13]', as `nvidia-smi` shows"


class NoDeviceError(BackendError):
    """There is no CuPy, no driver or no device, so nothing is amiss if the CPU is used."""


def open_backend(like: Any = None) -> "CudaBackend":
    """A backend on the device of the array `like`, or on the current one, after checking it.

    Raises `BackendError`, with the reason and the remedy, if the device cannot be used.
    """
    from codas_gpu.backends.cuda.backend import CudaBackend
    from codas_gpu.backends.cuda.device import find_device
    from codas_gpu.backends.cuda.self_check import require_working

    device = find_device(like)
    require_working(device)
    return CudaBackend(device)
