"""Stands in for the part of CuPy that the backend may use. Anything else is an AttributeError."""

from types import SimpleNamespace

from tests.emulator import cublas, machine
from tests.emulator.kernels import RawModule
from tests.emulator.memory import (
    alloc_pinned_memory,
    argmin,
    asarray,
    ascontiguousarray,
    copyto,
    empty,
    from_dlpack,
    matmul,
    ndarray,
    take,
)

__all__ = [
    "RawModule",
    "argmin",
    "asarray",
    "ascontiguousarray",
    "copyto",
    "cuda",
    "empty",
    "from_dlpack",
    "get_default_memory_pool",
    "get_default_pinned_memory_pool",
    "matmul",
    "ndarray",
    "take",
]


def get_default_memory_pool():
    return SimpleNamespace(
        free_all_blocks=machine.free_all_blocks,
        free_bytes=machine.cached_bytes,
        total_bytes=machine.held_bytes,
    )


def get_default_pinned_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: machine.request("free"))


cuda = SimpleNamespace(
    Device=machine.Device,
    Event=machine.Event,
    Stream=machine.Stream,
    alloc_pinned_memory=alloc_pinned_memory,
    cublas=cublas,
    get_cublas_handle=cublas.get_cublas_handle,
    get_current_stream=machine.get_current_stream,
    get_elapsed_time=machine.get_elapsed_time,
    runtime=SimpleNamespace(
        CUDA_R_16F=cublas.CUDA_R_16F,
        CUDA_R_32F=cublas.CUDA_R_32F,
        CUDARuntimeError=machine.CUDARuntimeError,
        driverGetVersion=lambda: 13000,
        getDevice=machine.get_device,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda device: {
            "name": b"an emulator, so these are not timings",
            "totalGlobalMem": machine.settings.memory,
        },
        memGetInfo=lambda: (machine.free_bytes(), machine.settings.memory),
    ),
)
