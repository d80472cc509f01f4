"""The `codas-gpu` command. Each subcommand is a module with a `run`, imported when it is used."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from codas_gpu.cli.parser import build_parser
from codas_gpu.cli.stopping import Stopped, stop_on_signals
from codas_gpu.errors import BackendError, ParameterWarning
from codas_gpu.runtime.own_process import short_lived

_CLOSED_PIPE = 141  # what a shell reports for any program whose reader has gone


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    process = short_lived() if argv is None else nullcontext()  # with `argv`, it is the caller's
    try:
        with stop_on_signals(), process, warnings.catch_warnings():
            warnings.simplefilter("always", ParameterWarning)
            warnings.showwarning = _warn
            from codas_gpu.cli.compiling import announce_compiling

            with announce_compiling():
                return int(import_module(f"{__name__}.commands.{arguments.command}").run(arguments))
    except Stopped as stopped:
        return 128 + stopped.number
    except BrokenPipeError:
        if argv is None:  # or Python would complain as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except (ValueError, OSError, MemoryError, BackendError) as error:
        from codas_gpu.cli.console import say

        say(f"codas-gpu: error: {_message(error)}", "red")
        return 1


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    from codas_gpu.cli.console import warn

    warn(_as_options(str(message)))


def _message(error: Exception) -> str:
    from codas_gpu.cli.tables import InputError

    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "out of memory. A larger --radius or a --half-life keeps the model smaller."
    return str(error) if isinstance(error, InputError) else _as_options(str(error))


def _as_options(message: str) -> str:
    """A message of the library's, with the command line's names for the parameters."""
    names = r"(?<![\w/.])(?:min_samples|half_life|max_micro_clusters)(?![\w/]|\.\w)"
    names += r"|\b(?:radius|link|alpha|scale)(?==| must be)"
    return re.sub(names, lambda found: "--" + found[0].replace("_", "-"), message)
