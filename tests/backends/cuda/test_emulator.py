"""The emulator catches what it claims to, and its calls are those of the installed CuPy."""

import importlib
import inspect
import re
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
import pytest

from tests.emulator import cublas, emulated
from tests.emulator.kernels import KernelFault

# Each kernel is sound if `fault` is 0. It is launched as two blocks of 64 threads, on 128 values.
KERNELS = """
#define KERNEL extern "C" __global__ void
#define PARAMETERS int* values, int* unwritten, int fault
KERNEL no_barrier(PARAMETERS) {
    __shared__ int box[64];
    box[threadIdx.x] = 1;
    __syncthreads();
    const int other = box[63 - threadIdx.x];
    if (!fault) __syncthreads();
    box[threadIdx.x] = other;
}
KERNEL no_warp_fence(PARAMETERS) {
    int* mine = values + blockIdx.x * 64;
    mine[threadIdx.x] = 1;
    if (fault) __ballot_sync(~0u, 1); else __syncwarp();
    unwritten[blockIdx.x * 64 + threadIdx.x] = mine[threadIdx.x ^ 1];
}
KERNEL blocks_race(PARAMETERS) { values[(fault ? 0 : blockIdx.x * 64) + threadIdx.x] = 1; }
KERNEL plain_add(PARAMETERS) { if (fault) *values += 1; else atomicAdd(values, 1); }
KERNEL overrun(PARAMETERS) { values[blockIdx.x * 64 + threadIdx.x + fault] = 1; }
KERNEL shared_overrun(PARAMETERS) {
    __shared__ int box[64];
    box[threadIdx.x + fault] = 1;
}
KERNEL never_written(PARAMETERS) {
    values[blockIdx.x * 64 + threadIdx.x] = fault ? unwritten[0] : 1;
}
KERNEL stale_shared(PARAMETERS) {
    __shared__ int box;
    if (threadIdx.x == 0 && (blockIdx.x == 0 || !fault)) box = 1;
    __syncthreads();
    values[blockIdx.x * 64 + threadIdx.x] = box;
}
KERNEL wrong_type(PARAMETERS) { if (fault && threadIdx.x == 0) *(short*)values = 1; }
KERNEL early_exit(PARAMETERS) {
    if (fault && threadIdx.x == 5) return;
    __shfl_sync(~0u, 1, 0);
}
KERNEL divergent_barrier(PARAMETERS) {
    if (fault && threadIdx.x < 32) __syncthreads();
    else __syncthreads();
}
"""
FAULTS = {
    "no_barrier": "race",
    "no_warp_fence": "race",
    "blocks_race": "race",
    "plain_add": "race",
    "overrun": "out of bounds",
    "shared_overrun": "out of bounds",
    "never_written": "never written",
    "stale_shared": "never written",
    "wrong_type": "part of a value",
    "early_exit": "deadlock",
    "divergent_barrier": "different lines",
}


@pytest.fixture
def cupy():
    with emulated() as module:
        yield module


def kernel(cupy, name):
    return cupy.RawModule(code=KERNELS, options=("--fmad=false",)).get_function(name)


@pytest.mark.parametrize(("name", "message"), FAULTS.items())
def test_a_planted_fault_is_caught(cupy, name, message):
    def run(fault):
        values, unwritten = cupy.asarray(np.zeros(128, np.int32)), cupy.empty(128, np.int32)
        kernel(cupy, name)((2,), (64,), (values, unwritten, np.int32(fault)))
        values.get()

    with pytest.raises(KernelFault, match=message):
        run(fault=1)
    run(fault=0)


def test_arguments_of_the_wrong_type_are_refused(cupy):
    values = cupy.empty(128, np.int32)
    for arguments in [
        (values, values, 0),
        (values, values, np.int64(0)),
        (values, values[::2], np.int32(0)),
        (values, np.zeros(128, np.int32), np.int32(0)),
        (values, cupy.empty(128, np.float32), np.int32(0)),
        (values, values),
    ]:
        with pytest.raises(TypeError, match="overrun takes"):
            kernel(cupy, "overrun")((2,), (64,), arguments)


def test_a_missing_wait_gives_wrong_data(cupy):
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.int64)
    array, other = cupy.asarray(np.array([1])), cupy.cuda.Stream(non_blocking=True)
    pinned[0] = 2
    array.set(pinned, other)
    assert array.get() == [1]  # nothing waited for the other stream
    pinned[0] = 3  # nor for the copy, before its source was changed
    cupy.cuda.get_current_stream().wait_event(other.record())
    assert array.get() == [3]


def signature(function):
    """Names and defaults of the parameters. Compiled functions have them in their docstring."""
    try:
        parameters = inspect.signature(function).parameters.values()
        pairs = [(each.name, each.default) for each in parameters]
        return [(name, "" if x is inspect.Parameter.empty else str(x)) for name, x in pairs]
    except (TypeError, ValueError):
        listed = re.search(r"\((.*)\)", function.__doc__.strip().splitlines()[0])[1]
        pairs = re.findall(r"(\w+)(?:=([^,]*))?(?:,|$)", listed)
        return [(name, default.strip("'")) for name, default in pairs]


def members(stand_in, path=""):
    for name in getattr(stand_in, "__all__", None) or vars(stand_in):
        member = getattr(stand_in, name)
        if isinstance(member, SimpleNamespace):
            yield from members(member, f"{path}{name}.")
        else:
            yield path + name, member


METHODS = {
    "RawModule": ["get_function"],
    "cuda.Stream": ["record", "synchronize", "wait_event"],
    "cuda.Event": ["synchronize"],
    "ndarray": ["fill", "get", "set", "reshape"],
}


def test_every_call_has_the_signature_of_the_installed_cupy():
    with emulated() as cupy:
        launch = type(kernel(cupy, "overrun")).__call__
    real = importlib.import_module("cupy")
    stand_ins = dict(members(cupy))
    for name, methods in METHODS.items():
        stand_ins |= {f"{name}.{method}": getattr(stand_ins[name], method) for method in methods}
    for name in ("cuda.cublas", "ndarray"):  # below, and never called
        del stand_ins[name]
    pairs = {name: (ours, attrgetter(name)(real)) for name, ours in stand_ins.items()}
    # Imported by this name, the wrapper does not look for the library.
    real_cublas = importlib.import_module("cupy_backends.cuda.libs.cublas")
    for name in (name for name in vars(cublas) if name.startswith(("CUBLAS_", "gemm"))):
        pairs[name] = getattr(cublas, name), getattr(real_cublas, name)
    pairs["launch"] = launch, real.RawKernel.__call__
    for name in vars(cupy.get_default_memory_pool()):
        ours = getattr(cupy.get_default_memory_pool(), name)
        pairs[name] = ours, getattr(real.cuda.MemoryPool, name)

    assert len(pairs) > 40
    for name, (ours, theirs) in pairs.items():
        if not callable(ours):
            assert ours == theirs, name
        elif name == "matmul":  # a generalised ufunc, which takes anything
            assert callable(theirs)
        elif name == "RawModule":  # its keywords may come in any order
            assert set(signature(ours)) <= set(signature(theirs))
        elif name == "cuda.runtime.CUDARuntimeError":
            assert theirs(100).status == ours(100).status
        else:  # a later release may add parameters
            mine, installed = signature(ours), signature(theirs)
            mine, installed = ([x for x in each if x[0] != "self"] for each in (mine, installed))
            assert installed[: len(mine)] == mine, name
            assert all(default for _, default in installed[len(mine) :]), name
