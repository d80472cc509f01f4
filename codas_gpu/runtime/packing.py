"""Arguments that are handed to a kernel once, for many calls. It uses Numba's private API.

Numba takes some 30 ns to unwrap each array of each call, which for a single sample is most of the
work. A packed tuple is already in its compiled form, and is passed by its address.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.registry import cpu_target
from numba.extending import NativeValue, models, register_model, unbox

from codas_gpu.runtime.jit import kernel


class _Address(types.CPointer):
    """A pointer that Python gives as an int."""


register_model(_Address)(models.PointerModel)


@unbox(_Address)
def _unbox(kind: Any, number: Any, context: Any) -> Any:
    pointer = context.pyapi.long_as_voidptr(number)
    return NativeValue(context.builder.bitcast(pointer, context.context.get_value_type(kind)))


@kernel
def _store(address: Any, values: tuple[Any, ...]) -> None:
    address[0] = values


class Packer:
    """Compiles `function(address, flag)` for tuples with the types of `like`, which has no bool."""

    def __init__(self, function: Any, like: tuple[Any, ...]) -> None:
        context, kind = cpu_target.target_context, typeof(like)
        self._size = context.get_abi_sizeof(context.get_data_type(kind))
        self._store = _store.compile((_Address(kind), kind))
        self._run = function.compile((_Address(kind), types.boolean))

    def bind(self, values: tuple[Any, ...]) -> Callable[[bool], Any]:
        """The function of `flag` alone, in which `address[0]` is `values`."""
        memory = np.empty(self._size // 8 + 1, np.int64)
        self._store(memory.ctypes.data, values)
        call = partial(self._run, memory.ctypes.data)
        vars(call)["keeps_alive"] = memory, values
        return call
