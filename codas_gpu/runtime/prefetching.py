"""Asking the processor for memory before it is needed. Offsets count elements, and any is safe."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from codas_gpu.runtime.arrays import LINE_BYTES
from codas_gpu.runtime.jit import inline
from codas_gpu.runtime.simd import Lowering, call, element

_I32 = ir.IntType(32)
_MOST_ROW_LINES = 64


def _prefetching(array: Any, locality: int) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(element(context, builder, signature, args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(locality), _I32(1))
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Lowering:
    """Start bringing an element into the first-level cache."""
    return _prefetching(array, locality=3)


@intrinsic
def prefetch_for_later(_: Any, array: Any, offset: Any) -> Lowering:
    """The same into the second level, which leaves the first to the work in hand."""
    return _prefetching(array, locality=2)


@inline
def prefetch_row(rows: np.ndarray, row: int) -> None:
    """`prefetch` the start of a row. The processor follows a longer one by itself."""
    per_line, start = LINE_BYTES // rows.itemsize, row * rows.shape[1]
    for line in range(min((rows.shape[1] + per_line - 1) // per_line, _MOST_ROW_LINES)):
        prefetch(rows, start + line * per_line)
