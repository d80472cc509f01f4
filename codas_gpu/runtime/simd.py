"""Fixed-width vectors for Numba, which has none of its own.

Numba vectorises a sum only if it may reorder it, and D has one order. These are LLVM's generic
vectors, so each compiles to whatever the processor has. `+`, `-` and `*` are plain IEEE
operations, never fused. Offsets count elements from the start of a C-contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32, _I64 = ir.IntType(32), ir.IntType(64)
Lowering = tuple[Any, Callable[..., Any]]  # a signature, and what generates its code


class Vector(types.Type):
    def __init__(self, dtype: types.Float, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"v{count}f{dtype.bitwidth}")  # as LLVM's intrinsics spell it

    @property
    def llvm(self) -> ir.VectorType:
        scalar = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(scalar, self.count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]], inbounds=True), vector.llvm.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _I32(0))
    return _pick(builder, first, [0] * count)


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
        return _call(builder, name, vector.llvm, address, _I32(4), present, vector.llvm(None))

    return vector(array, types.int64, count), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Lowering:
    """Start bringing an element into the cache. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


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
        data = context.make_array(array)(context, builder, args[0]).data
        return _repeat(builder, builder.load(builder.gep(data, [args[1]])), vector.count)

    return vector(array, types.int64, count), generate


@intrinsic
def widen(_: Any, vector: Any) -> Lowering:
    """The same values in float64."""
    wide = Vector(types.float64, vector.count)
    return wide(vector), (
        lambda context, builder, signature, args: builder.fpext(args[0], wide.llvm)
    )


@intrinsic
def narrow(_: Any, vector: Any) -> Lowering:
    """The nearest values in float32."""
    short = Vector(types.float32, vector.count)
    return short(vector), (
        lambda context, builder, signature, args: builder.fptrunc(args[0], short.llvm)
    )


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Lowering:
    """a·b + c, fused where that is faster: for bounds only."""
    return a(a, a, a), (
        lambda context, builder, signature, args: _call(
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


@intrinsic
def tree_sum(_: Any, vector: Any) -> Lowering:
    """Add the upper half of the lanes to the lower, until one is left."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, half = args[0], vector.count // 2
        while half:
            lanes = builder.fadd(
                _pick(builder, lanes, range(half)), _pick(builder, lanes, range(half, 2 * half))
            )
            half //= 2
        return builder.extract_element(lanes, _I32(0))

    return vector.dtype(vector), generate
