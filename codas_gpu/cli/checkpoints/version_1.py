"""The record of progress in version 1 model files, which knew a file by some of its bytes."""

import hashlib
import os
from typing import Any

_PAGE_BYTES, _PAGES = 2**16, 256


def migrated(record: dict[str, Any], seen: int) -> dict[str, Any]:
    """The record in today's shape. Each file gets today's digests when it is next read."""
    files: list[dict[str, Any]] = [
        {name: file[name] for name in ("name", "rows", "n_bytes", "finished", "unwritten")}
        | {"version_1_digests": [file["head"], file["digest"]]}
        for file in record["files"]
    ]
    return {
        "files": files,
        "seen": seen,
        "piped": max(seen - sum(file["rows"] for file in files), 0),  # it did not count these
        "interrupted": record["stage"] == "learning",
        "whole": record["renumber"],
    }


def begins_with(path: str, n_bytes: int, digests: list[str], finished: bool) -> bool:
    """Whether a file begins with the bytes that held the learned rows, and with those rows."""
    if n_bytes > os.path.getsize(path) or digests[0] != _digest(path, min(n_bytes, _PAGE_BYTES)):
        return False
    return digests[-1] == _digest(path, n_bytes) and not (finished and _cuts_a_line(path, n_bytes))


def _cuts_a_line(path: str, n_bytes: int) -> bool:
    """Whether a last line that had no line end has gone on since."""
    with open(path, "rb") as file:
        is_gzip = file.read(1) == b"\x1f"
        file.seek(max(n_bytes - 1, 0))
        around = file.read(2)
    return len(around) == 2 and not is_gzip and not set(around) & set(b"\r\n")


def _digest(path: str, n_bytes: int) -> str:
    """Of a file's first bytes: all of them up to 16 MiB, and beyond that evenly spread pages."""
    digest, last = hashlib.sha256(), max(n_bytes - _PAGE_BYTES, 0)
    pages = min(-(-n_bytes // _PAGE_BYTES), _PAGES)
    with open(path, "rb") as file:
        for page in range(pages):
            file.seek(last * page // max(pages - 1, 1))
            digest.update(file.read(min(n_bytes, _PAGE_BYTES)))
    return digest.hexdigest()[:32]
