"""Fixed-width vectors for Numba, which has none of its own.

Numba vectorises a sum only if it may reorder it, and D has one order. These are LLVM's generic
vectors, so each compiles to whatever the processor has. `+`, `-` and `*` are plain IEEE
operations, never fused. Offsets count elements from the start of a C-contiguous array.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from codas_gpu.runtime.jit import inline

_I32, _I64 = ir.IntType(32), ir.IntType(64)
Lowering = tuple[Any, Callable[..., Any]]  # a signature, and what generates its code


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        """`count` lanes of float32, float64 or int32."""
        self.dtype, self.count = dtype, count
        letter = "i" if dtype == types.int32 else "f"
        super().__init__(f"v{count}{letter}{dtype.bitwidth}")  # as LLVM's intrinsics spell it

    @property
    def llvm(self) -> ir.VectorType:
        scalars = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.int32: _I32}
        return ir.VectorType(scalars[self.dtype], self.count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _instruction(builder: Any, vector: Vector, name: str) -> Any:
    return getattr(builder, name if vector.dtype == types.int32 else f"f{name}")


def _arithmetic(operation: Callable[..., Any], name: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(
        lambda context, builder, signature, args: _instruction(builder, signature.args[0], name)(
            *args
        )
    )


_arithmetic(operator.add, "add")
_arithmetic(operator.sub, "sub")
_arithmetic(operator.mul, "mul")


def element(context: Any, builder: Any, signature: Any, args: Any, inbounds: bool = False) -> Any:
    """Emit the address of an element, for an intrinsic whose first arguments are array, offset."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]], inbounds=inbounds)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    first = element(context, builder, signature, args, inbounds=True)
    return builder.bitcast(first, vector.llvm.as_pointer())


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    """Emit a vector of the given lanes."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _I32(0))
    return pick(builder, first, [0] * count)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any) -> Lowering:
    """`count` elements, a constant number."""
    vector = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, types.int64, count), generate


@intrinsic(prefer_literal=True)
def load_rest(_: Any, array: Any, offset: Any, count: Any) -> Lowering:
    """What is left of a 1-D array, filled up with zeros to `count` elements."""
    vector = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = context.make_array(array)(context, builder, args[0]).nitems
        left = _repeat(builder, builder.trunc(builder.sub(length, args[1]), _I32), vector.count)
        present = builder.icmp_signed("<", left.type(list(range(vector.count))), left)
        address = _address(context, builder, signature, args, vector)
        name = f"llvm.masked.load.{vector.name}.p0"
        return call(builder, name, vector.llvm, address, _I32(4), present, vector.llvm(None))

    return vector(array, types.int64, count), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, vector), generate


@intrinsic(prefer_literal=True)
def repeat(_: Any, value: Any, count: Any) -> Lowering:
    """The value in every lane."""
    return Vector(value, count.literal_value)(value, count), (
        lambda context, builder, signature, args: _repeat(builder, args[0], count.literal_value)
    )


@intrinsic(prefer_literal=True)
def broadcast(_: Any, array: Any, offset: Any, count: Any) -> Lowering:
    """One element in every lane."""
    vector = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(element(context, builder, signature, args))
        return _repeat(builder, value, vector.count)

    return vector(array, types.int64, count), generate


def _conversion(vector: Vector, dtype: Any, instruction: str) -> Lowering:
    result = Vector(dtype, vector.count)
    return result(vector), (
        lambda context, builder, signature, args: getattr(builder, instruction)(*args, result.llvm)
    )


@intrinsic
def widen(_: Any, vector: Any) -> Lowering:
    """The same values in float64."""
    return _conversion(vector, types.float64, "fpext")


@intrinsic
def narrow(_: Any, vector: Any) -> Lowering:
    """The nearest values in float32."""
    return _conversion(vector, types.float32, "fptrunc")


@intrinsic
def to_float(_: Any, vector: Any) -> Lowering:
    """The nearest float32 values to int32 ones."""
    return _conversion(vector, types.float32, "sitofp")


@intrinsic
def low_bytes(_: Any, vector: Any) -> Lowering:
    """The lowest byte of each float32 lane's bits, packed four to an int32."""
    packed = Vector(types.int32, vector.count // 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(_I32, vector.count))
        kept = builder.trunc(bits, ir.VectorType(ir.IntType(8), vector.count))
        return builder.bitcast(kept, packed.llvm)

    return packed(vector), generate


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Lowering:
    return a(a, a), lambda context, builder, signature, args: _lesser(builder, *args)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Lowering:
    return a(a, a), lambda context, builder, signature, args: _greater(builder, *args)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Lowering:
    """a·b + c, fused where that is faster: for bounds only."""
    return a(a, a, a), (
        lambda context, builder, signature, args: call(
            builder, f"llvm.fmuladd.{a.name}", a.llvm, *args
        )
    )


@intrinsic
def below(_: Any, a: Any, b: Any) -> Lowering:
    """An integer with bit l set where a[l] < b[l]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(a.count))
        return builder.zext(bits, _I64)

    return types.int64(a, a), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Lowering:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), (
        lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)
    )


# For each byte, the positions of its bits that are set, and their number.
_POSITIONS = np.array(
    [sorted(range(8), key=lambda at: ~byte >> at & 1) for byte in range(256)], "i4"
)
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


@inline
def append_bits(out: np.ndarray, count: int, bits: int, first: int) -> int:
    """Append `first` plus the position of each of 16 `bits` that is set. Returns the new `count`.

    It has no branch, and may overwrite all the 16 elements of the int32 `out` from `count` on.
    """
    for low in (0, 8):
        byte = bits >> low & 255
        store(out, count, load(_POSITIONS, 8 * byte, 8) + repeat(np.int32(first + low), 8))
        count += _BIT_COUNTS[np.uint64(byte)]
    return count


def _folded(builder: Any, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine the upper half of the lanes with the lower, until one is left."""
    half = lanes.type.count // 2
    while half:
        lower, upper = range(half), range(half, 2 * half)
        lanes = combine(pick(builder, lanes, lower), pick(builder, lanes, upper))
        half //= 2
    return builder.extract_element(lanes, _I32(0))


@intrinsic
def tree_sum(_: Any, vector: Any) -> Lowering:
    """Add the upper half of the lanes to the lower, until one is left."""
    return vector.dtype(vector), (
        lambda context, builder, signature, args: _folded(
            builder, args[0], _instruction(builder, vector, "add")
        )
    )


@intrinsic
def largest(_: Any, vector: Any) -> Lowering:
    """The value of the largest lane."""
    return vector.dtype(vector), (
        lambda context, builder, signature, args: _folded(
            builder, args[0], partial(_greater, builder)
        )
    )


@intrinsic
def least_lane(_: Any, vector: Any, bits: Any) -> Lowering:
    """The position of the least lane among those whose bits are set. One of them must be finite."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer, flags = ir.IntType(vector.count), ir.VectorType(ir.IntType(1), vector.count)
        chosen = builder.bitcast(builder.trunc(args[1], integer), flags)
        lanes = builder.select(chosen, args[0], vector.llvm([float("inf")] * vector.count))
        least = _repeat(builder, _folded(builder, lanes, partial(_lesser, builder)), vector.count)
        equal = builder.bitcast(builder.fcmp_ordered("==", lanes, least), integer)
        return builder.cttz(builder.zext(equal, _I64), cgutils.true_bit)

    return types.int64(vector, types.int64), generate
