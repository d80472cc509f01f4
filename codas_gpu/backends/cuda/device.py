"""One GPU, and the small part of CuPy through which the backend uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from codas_gpu.backends.cuda import INSTALL, NoDeviceError, source
from codas_gpu.backends.cuda.structs import Array, Struct
from codas_gpu.errors import BackendError

try:
    import cupy
except ImportError as error:
    if error.name == "cupy":
        raise NoDeviceError(f"CUDA needs CuPy, which is not installed: {INSTALL}") from error
    raise BackendError(f"CuPy does not import. Reinstall it: {INSTALL}\n{error}") from error

LANES = 32  # threads in a warp
BLOCK = 128  # threads in a block, unless a kernel needs another number
_NO_DEVICE = 100  # cudaErrorNoDevice
# CuPy raises MemoryError only from its pool. A failure to allocate pinned memory, a context, a
# module or a cuBLAS handle comes as one of these classes, with this status.
_OUT_OF_MEMORY = {("CUDARuntimeError", 2), ("CUDADriverError", 2), ("CUBLASError", 3)}
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)

_devices: dict[int, "Device"] = {}


def find_device(like: Array | None = None) -> "Device":
    """The device that holds `like`, or else the current one."""
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()
        return device_numbered(runtime.getDevice() if like is None else like.device.id)
    except runtime.CUDARuntimeError as error:
        if _is_out_of_memory(error):
            raise out_of_memory(error) from error
        if error.status == _NO_DEVICE or runtime.driverGetVersion() == 0:
            raise NoDeviceError(
                f"there is no NVIDIA driver or no CUDA device ({error}). "
                "See whether `nvidia-smi` shows one, or use backend='cpu'"
            ) from error
        raise BackendError(
            f"CUDA does not start ({error}). In a process that was forked after CUDA was used, "
            f"use the 'spawn' start method. Otherwise update the NVIDIA driver, or {INSTALL}"
        ) from error


def out_of_memory(error: Exception) -> BackendError:
    return BackendError(
        f"the CUDA device is out of memory ({error}). Free some, or use backend='cpu'"
    )


def _is_out_of_memory(error: Exception) -> bool:
    return (type(error).__name__, getattr(error, "status", None)) in _OUT_OF_MEMORY


def device_numbered(number: int) -> "Device":
    """The same object in every thread: if two make one at once, `setdefault` keeps the first."""
    return _devices.get(number) or _devices.setdefault(number, Device(number))


class Device:
    """Its methods work on the current stream, and only inside `selected` or `working`."""

    def __init__(self, number: int) -> None:
        self.number = number
        with self.selected():
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self.upload_stream = cupy.cuda.Stream(non_blocking=True)
            self._module = cupy.RawModule(code=source.program(), options=source.OPTIONS)
        self._kernels: dict[str, Any] = {}

    def selected(self) -> Any:
        """A context in which this is the current device, on the caller's stream."""
        return cupy.cuda.Device(self.number)

    @contextmanager
    def working(self) -> Iterator[None]:
        """A context on the backends' stream, behind all that the caller has queued.

        With one stream, a call follows the previous one whatever stream the caller is on. Every
        lack of memory leaves the context as a `MemoryError`.
        """
        try:
            with self.selected():
                self.stream.wait_event(cupy.cuda.get_current_stream().record())
                with self.stream:
                    yield
        except RuntimeError as error:
            if _is_out_of_memory(error):
                raise MemoryError(str(error)) from error
            raise

    def return_unused_memory(self) -> None:
        """Give the backends' freed blocks back to the driver, where other libraries can have them.

        CuPy's pool keeps blocks apart by stream, so the caller's own stay cached.
        """
        cupy.get_default_memory_pool().free_all_blocks(self.stream)

    def return_unused_pinned_memory(self) -> None:
        cupy.get_default_pinned_memory_pool().free_all_blocks()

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

    def take(self, rows: Array, chosen: np.ndarray) -> Array:
        return cupy.take(rows, self.upload(chosen), axis=0)

    def copy(self, target: Array, values: Array) -> None:
        cupy.copyto(target, values)

    def launch(self, name: str, threads: int, *arguments: Any, block: int = BLOCK) -> None:
        """Run a kernel in at least `threads` threads.

        A Python int is passed as a C `int`. Any other scalar must be NumPy's, of the exact type.
        """
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        if threads:  # CuPy would launch an empty grid as one block
            grid = ((threads + block - 1) // block,)
            self._kernels[name](grid, (block,), tuple(map(_as_argument, arguments)))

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


def _as_argument(value: Any) -> Any:
    if isinstance(value, Struct):
        return value.argument
    return np.int32(value) if isinstance(value, int) else value
