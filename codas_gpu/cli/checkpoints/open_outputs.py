"""Outputs that grow as a run learns: a pipe's labels, and the events.

A killed run leaves more in them than its last checkpoint has learned. Each checkpoint therefore
records their lengths, and the next run cuts them back.
"""

import hashlib
import os
from collections.abc import Sequence

from codas_gpu.cli.checkpoints.progress import OpenOutput

_TAIL_BYTES = 4096  # enough to tell an output from another file that has taken its name
_MOST_REMEMBERED = 16  # outputs of killed runs that no later run has written to


def measured(path: str) -> OpenOutput:
    """An output as it is now, made durable. Its writer must have flushed it."""
    sync(path)
    n_bytes = os.path.getsize(path)
    return OpenOutput(os.path.basename(path), n_bytes, _tail_digest(path, n_bytes))


def cut_back(paths: Sequence[str], outputs: Sequence[OpenOutput]) -> list[OpenOutput]:
    """Remove from `paths` what came after the checkpoint. Returns the `outputs` not among them."""
    others = []
    for output in outputs:
        named = [path for path in paths if os.path.basename(path) == output.name]
        # An output is known under another name too, unless it was empty.
        found = [path for path in (paths if output.n_bytes else named) if _begins_as(path, output)]
        for path in found:
            os.truncate(path, output.n_bytes)
        if not (named or found):
            others.append(output)
    return others[-_MOST_REMEMBERED:]


def _begins_as(path: str, output: OpenOutput) -> bool:
    is_long_enough = os.path.isfile(path) and os.path.getsize(path) >= output.n_bytes
    return is_long_enough and _tail_digest(path, output.n_bytes) == output.tail_digest


def sync(path: str | os.PathLike[str]) -> None:
    with open(path, "ab") as file:
        os.fsync(file.fileno())


def _tail_digest(path: str, n_bytes: int) -> str:
    with open(path, "rb") as file:
        start = file.seek(max(n_bytes - _TAIL_BYTES, 0))
        return hashlib.sha256(file.read(n_bytes - start)).hexdigest()[:32]
