"""Compiles CUDA source with g++, and launches its kernels with their arguments checked."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from tests.emulator import machine
from tests.emulator.memory import ndarray

HERE = Path(__file__).parent
_COMMON = ("-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{HERE}")
_KERNEL_OPTIONS = ("-O1", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing")
_CHECKS = ("-fsanitize=thread,bounds-strict", "--param=tsan-instrument-func-entry-exit=0")


class KernelFault(RuntimeError):
    """A kernel did what CUDA leaves undefined."""


class _Parameter(ctypes.Structure):
    _fields_ = (("is_pointer", ctypes.c_int), ("kind", ctypes.c_int), ("size", ctypes.c_int))


@cache
def _folder():
    """Compiled files are kept between runs, beside Python's own if that can be written."""
    if not os.access(HERE, os.W_OK):
        return Path(tempfile.mkdtemp())
    (HERE / "__pycache__").mkdir(exist_ok=True)
    return HERE / "__pycache__"


def _compile(source, suffix, *options):
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    key = hashlib.sha256(repr((source, options, headers)).encode()).hexdigest()[:16]
    path = _folder() / f"{key}{suffix}"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        command = ["g++", *_COMMON, *options, "-xc++", "-", "-o", partial]
        result = subprocess.run(command, input=source, encoding="utf-8", capture_output=True)
        if result.returncode:
            raise RuntimeError(f"g++ failed:\n{result.stderr}")
        partial.replace(path)
    return str(path)


class RawModule:
    def __init__(self, code=None, *, options=()):
        assert "--fmad=false" in options, "a GPU would fuse multiply-adds, and this does not"
        names = re.findall(r"^KERNEL\s+(?:__launch_bounds__\(.*\)\s+)?(\w+)\(", code, re.MULTILINE)
        exports = "".join(f"EXPORT({name})\n" for name in names)
        flags = _KERNEL_OPTIONS + _CHECKS * machine.settings.checked
        objects = [_compile(f'#include "cuda.h"\n{code}\n{exports}', ".o", "-c", *flags)]
        for name in ("scheduler.cpp", "checker.cpp"):
            objects.append(_compile((HERE / name).read_text(), ".o", "-c", "-O2"))
        self.path = _compile("", ".so", "-shared", "-Wl,-z,defs,-Bsymbolic", *objects)
        self.library = ctypes.CDLL(self.path)
        self.library.launch.restype = ctypes.c_char_p

    def get_function(self, name):
        return RawKernel(self, name)


class RawKernel:
    def __init__(self, module, name):
        self._module, self._name = module, name
        signature = module.library[f"signature_{name}"]
        signature.restype = ctypes.POINTER(_Parameter)
        parameters = takewhile(lambda each: each.size, map(signature().__getitem__, count()))
        self._codes = ["*" * each.is_pointer + f"{each.kind:c}{each.size}" for each in parameters]

    def __call__(self, grid, block, args, **kwargs):
        (blocks,), (threads,) = grid, block
        assert type(blocks) is int and 0 < blocks < 2**31 and not kwargs
        assert type(threads) is int and threads in range(32, 1025, 32)
        if (codes := [_code(each) for each in args]) != self._codes:
            raise TypeError(f"{self._name} takes {self._codes}, not {codes}")
        # As in CUDA, the arguments are copied now.
        values = [np.array(each.data.ptr if isinstance(each, ndarray) else each) for each in args]
        allocations, flush = machine.live_allocations(), machine.settings.flush_subnormals
        machine.request("launch")
        machine.counts[self._name] += 1
        seed = machine.counts[self._name]
        machine.get_current_stream().add(
            lambda: self._run(blocks, threads, values, allocations, seed, flush)
        )

    def _run(self, blocks, threads, values, allocations, seed, flush):
        library, instruction = self._module.library, ctypes.c_void_p()
        pointers = np.array([each.ctypes.data for each in values], np.uintp)
        regions = np.array([each.region for each in allocations], np.uintp)
        failure = library.launch(
            *(library[f"call_{self._name}"], pointers.ctypes, blocks, threads),
            *(regions.ctypes, len(regions), seed, flush, ctypes.byref(instruction)),
        )
        if failure:
            raise KernelFault(f"{self._name}: {failure.decode()}{self._place(instruction.value)}")

    def _place(self, instruction):
        """The source lines of an instruction, innermost first."""
        if not instruction:
            return ""
        base = ctypes.c_void_p.from_address(self._module.library._handle).value  # its link_map
        command = ["addr2line", "-ise", self._module.path, hex(instruction - base - 1)]
        lines = re.findall(r"\S+:\d+", subprocess.check_output(command, text=True))
        return ", at " + " < ".join(lines)


def _code(argument):
    """The type that a kernel would be given, as its signature spells it."""
    if isinstance(argument, ndarray) and argument.flags.c_contiguous:
        return "*" + argument.dtype.str[1:]
    if isinstance(argument, np.generic | np.ndarray) and argument.size == 1:
        assert not argument.dtype.names, "CuPy is slow to read a struct that has fields"
        return argument.dtype.str[1:]
    return type(argument).__name__
