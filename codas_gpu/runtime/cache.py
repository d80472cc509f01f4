"""The disk cache of compiled code. It builds on `numba.core.caching`, which is private to Numba.

Numba's own cache watches only the file that defines a function, so it would go on running old
code, or old constants, that were compiled into that function from another file. It also fails when
a cached file is damaged or cannot be written.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numba
from numba.core import caching
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]


def enable(compiled: Any) -> None:
    """Cache a Numba function on disk."""
    compiled._cache = _ForgivingCache(compiled.py_func)


def sources_read_by(module: str) -> list[Path]:
    """The files from which compiled code in `module` may take functions and constants.

    They are `runtime/`, `core/`, the files at the top of the module's layer, and its own part of
    that layer, such as `backends/cpu/`.
    """
    part = _PACKAGE.joinpath(*module.split(".")[1:3])
    shared = (_PACKAGE / "core", _PACKAGE / "runtime", part.parent)
    return sorted({*part.rglob("*.py"), *(path for each in shared for path in each.glob("*.py"))})


@cache
def _folder(module: str) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources_read_by(module)))
    digest.update(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    return Path(numba.config.CACHE_DIR or _user_cache(), digest.hexdigest()[:16])


def _user_cache() -> str:
    from platformdirs import user_cache_dir  # a host that sets NUMBA_CACHE_DIR may lack it

    return user_cache_dir("codas-gpu")


class _Locator(caching._CacheLocator):
    """Files a function under the digest of its sources, so no entry is ever out of date."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(_folder(self._module))

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return self._module


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar[list[type]] = [_Locator]


class _ForgivingCache(caching.FunctionCache):
    """A damaged or read-only cache only costs a compilation."""

    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports all that compiling needs, which takes 0.2 s. Code
            # that is already compiled needs only the symbols of the runtime.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise almost anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)
