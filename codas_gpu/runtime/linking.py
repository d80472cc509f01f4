"""Compiling a function only to link it into others. It builds on `numba.core`, which is private.

Numba optimises every function and makes machine code of it, with all that it calls. A step that is
six calls below a kernel is thus compiled seven times, though only the kernel's copy ever runs.
Leaving that out takes a third off the time to compile the CPU backend's screen.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedLibrary(JITCodeLibrary):
    """Stays as LLVM's intermediate code."""

    def _optimize_final_module(self) -> None:
        """The kernel that links it is optimised as a whole."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0  # as for any function without a wrapper for Python

    @property
    def codegen(self) -> Any:
        """Numba asks it to store the function's Python environment, which ours never read."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class LinkOnly(Compiler):
    """A `pipeline_class` for functions that only compiled code calls."""

    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _LinkedLibrary(codegen, self.state.func_id.func_qualname)
        return super().define_pipelines()
