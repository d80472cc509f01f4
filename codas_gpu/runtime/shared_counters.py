"""Atomic operations on the elements of an int64 array, for compiled code on several threads.

A thread that reads a value with `read` also sees all that its writer did before `publish`.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from codas_gpu.runtime.simd import Lowering, call, element


@intrinsic
def read(_: Any, array: Any, at: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), generate


@intrinsic
def publish(_: Any, array: Any, at: Any, value: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[2], element(context, builder, signature, args), "release", 8)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), generate


@intrinsic
def replace(_: Any, array: Any, at: Any, old: Any, new: Any) -> Lowering:
    """Write `new` if the element is still `old`. Returns whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, *args[2:], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


@intrinsic
def pause(_: Any) -> Lowering:
    """Idle for some tens of nanoseconds, and leave the core to a thread that shares it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        triple = binding.get_process_triple()
        if triple.startswith("x86_64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif triple.startswith(("aarch64", "arm64")):
            call(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))
        return context.get_dummy_value()

    return types.none(), generate
