"""One GPU, and the small part of CuPy through which the backend uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np

from codas_gpu.backends.cuda import INSTALL, NoDeviceError, source
from codas_gpu.errors import BackendError

try:
    import cupy
except ImportError as error:
    if error.name == "cupy":
        raise NoDeviceError(f"CUDA needs CuPy, which is not installed: {INSTALL}") from error
    raise BackendError(f"CuPy does not import. Reinstall it: {INSTALL}\n{error}") from error

Array = Any  # a CuPy array

LANES = 32
BLOCK = 128
_NO_DEVICE = 100  # cudaErrorNoDevice
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


def find_device(like: Array | None = None) -> "Device":
    """The device that holds `like`, or else the current one."""
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE or runtime.driverGetVersion() == 0:
            raise NoDeviceError(
                f"there is no NVIDIA driver or no CUDA device ({error}). "
                "See whether `nvidia-smi` shows one, or use backend='cpu'"
            ) from error
        raise BackendError(
            f"CUDA does not start ({error}). Update the NVIDIA driver, or {INSTALL}"
        ) from error
    return device_numbered(runtime.getDevice() if like is None else like.device.id)


@cache
def device_numbered(number: int) -> "Device":
    return Device(number)


class Device:
    """Its methods work on the current stream, and only inside `selected` or `working`."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._kernels: dict[str, Any] = {}

    def selected(self) -> Any:
        """A context in which this is the current device, on the caller's stream."""
        return cupy.cuda.Device(self.number)

    @contextmanager
    def working(self) -> Iterator[None]:
        """A context on the backends' stream, behind all that the caller has queued.

        With one stream, a call follows the last whatever stream the caller is on, and CuPy's pool,
        which keeps memory apart by stream, can give one model's memory to the next.
        """
        with self.selected():
            self.stream.wait_event(cupy.cuda.get_current_stream().record())
            with self.stream:
                yield

    @cached_property
    def stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    @cached_property
    def upload_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    @cached_property
    def _module(self) -> Any:
        return cupy.RawModule(code=source.program(), options=source.OPTIONS)

    def free_bytes(self) -> int:
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return cupy.empty(shape, dtype)

    def pinned(self, size: int, dtype: Any) -> np.ndarray:
        """Host memory that the device copies to and from while the host goes on."""
        memory = cupy.cuda.alloc_pinned_memory(size * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, size)

    def upload(self, values: np.ndarray) -> Array:
        array = self.empty(values.shape, values.dtype)
        if values.size:
            array.set(values)
        return array

    def copy(self, target: Array, values: Array) -> None:
        cupy.copyto(target, values)

    def launch(self, name: str, threads: int, *arguments: Any, block: int = BLOCK) -> None:
        """Run a kernel in at least `threads` threads. Scalars are NumPy's, of the exact type."""
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        if threads:  # CuPy would launch an empty grid as one block
            self._kernels[name](((threads + block - 1) // block,), (block,), arguments)

    def multiply(self, rows: Array, columns: Array, out: Array, stride: int) -> None:
        """Write float16 `rows @ columns.T` to the float32 `out`, whose rows are `stride` apart.

        `cupy.matmul` would round the result to float16, and may add partial sums in it.
        """
        cublas, runtime = cupy.cuda.cublas, cupy.cuda.runtime
        width = rows.shape[1]
        # cuBLAS reads matrices by columns, so it is asked for the transpose.
        cublas.gemmEx(
            cupy.cuda.get_cublas_handle(),
            *(cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, len(columns), len(rows), width),
            _ONE.ctypes.data,
            *(columns.data.ptr, runtime.CUDA_R_16F, width),
            *(rows.data.ptr, runtime.CUDA_R_16F, width),
            _ZERO.ctypes.data,
            *(out.data.ptr, runtime.CUDA_R_32F, stride),
            cublas.CUBLAS_COMPUTE_32F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )
