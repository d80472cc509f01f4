"""Checks on the files that a command will write, made before any work is done."""

import errno
import os
import stat
import sys
from collections.abc import Hashable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO

from codas_gpu.cli.tables import InputError
from codas_gpu.model.model_file import is_model


def check_outputs(inputs: Sequence[str], outputs: dict[str, str | None]) -> None:
    """Each output, given under the name of its role, must be writable and a file of its own.

    Only the one in the role `--model` may be a model already.
    """
    taken = {_identity(path, sys.stdin): f"the input {path}" for path in inputs}
    for role, path in outputs.items():
        if path is None:
            continue
        identity = _identity(path, sys.stdout)
        name = "standard output" if path == "-" else f"{role} {path}"
        if identity is not None and identity in taken:
            raise InputError(f"{name} would overwrite {taken[identity]}. Choose another file.")
        taken[identity] = name
        if path != "-":
            _check_writable(path)
            if role != "--model" and is_model(path):
                raise InputError(f"{name} would overwrite a model. Choose another file.")
    if list(outputs.values()).count("-") > 1:
        raise InputError("only one result can go to standard output; give --output a file.")


def check_report(path: str | None) -> None:
    """A report needs its extra, whose absence must not come to light only after a long run."""
    if path is None:
        return
    if not path.lower().endswith((".html", ".htm")):
        raise InputError(f"{path}: a report's name ends in .html.")
    try:
        import_module("codas_gpu.plotting.page")
    except ImportError as error:
        raise InputError(str(error)) from None


def _identity(path: str, standard: IO[str]) -> Hashable | None:
    """What all names of one file share, links and redirections too. None for pipes and devices."""
    with suppress(OSError):
        status = os.fstat(standard.fileno()) if path == "-" else os.stat(path)
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None if path == "-" else os.path.realpath(path)


def _check_writable(path: str) -> None:
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, "Is a folder", path)
    if not os.path.exists(path) and not os.path.isdir(folder):
        raise OSError(errno.ENOENT, "Its folder does not exist", path)
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
