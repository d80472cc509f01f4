"""The record, saved with a model, of what it has learned: which inputs, to which row and pass."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Any

from codas_gpu.cli.tables import InputError
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.errors import ModelFileError

_PAGE, _PAGES = 2**16, 256


@dataclass
class Learned:
    """The first rows of a file. It is known by its content, so it may be moved, or grow."""

    name: str
    rows: int = 0  # invalid ones too
    n_bytes: int = 0  # this many of the file's first bytes determine those rows
    head: str = ""  # a digest of the first of these bytes, to rule other files out cheaply
    digest: str = ""
    finished: bool = False
    unwritten: int = 0  # the last rows, whose arrival labels have yet to reach an output


@dataclass
class Progress:
    files: list[Learned] = field(default_factory=list)
    stage: str = "learning"  # then "labelling" and "done"
    renumber: bool = False  # a fresh run is to number its clusters from 0 once it has learned

    @classmethod
    def read(cls, record: dict[str, Any] | None, path: str) -> "Progress":
        """From a model file. One that the library saved has no record."""
        if record is None:
            return cls(stage="done")
        try:
            files = [Learned(**file) for file in record["files"]]
            types = (type(getattr(f, x.name)) is x.type for f in files for x in fields(Learned))
            if all(types):
                return cls(files, str(record["stage"]), bool(record["renumber"]))
        except (KeyError, TypeError):
            pass
        raise ModelFileError(f"{path} is a damaged model: invalid record of its inputs")

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def match(self, paths: Sequence[str]) -> list[Learned | None]:
        """Each input's entry, which is new and empty for a new file; None for a pipe."""
        while self.files and not self.files[-1].rows:  # an earlier run did not get to these
            self.files.pop()
        free = sorted(self.files, key=lambda file: -file.n_bytes)
        found = [None if is_pipe(path) else _take(path, free) for path in paths]
        for at, path in enumerate(paths):
            if found[at] is None and not is_pipe(path):
                name = os.path.basename(path)
                if old := next((x for x in free if x.name == name and not x.finished), None):
                    raise InputError(
                        f"{path} has changed since the model learned its first {old.rows:,} rows. "
                        "Restore it, or rename it to have all of it learned as new input."
                    )
                self.files.append(new := Learned(name))
                found[at] = new
        return found

    def index(self, file: Learned) -> int:
        return next(at for at, other in enumerate(self.files) if other is file)


def seal(file: Learned, path: str) -> None:
    """Bring the digests up to date with `n_bytes`."""
    file.head, file.digest = _digest(path, min(file.n_bytes, _PAGE)), _digest(path, file.n_bytes)


def _take(path: str, free: list[Learned]) -> Learned | None:
    size, digest = os.path.getsize(path), cache(lambda n_bytes: _digest(path, n_bytes))
    for at, file in enumerate(free):
        likely = file.n_bytes <= size and file.head == digest(min(file.n_bytes, _PAGE))
        if likely and file.digest == digest(file.n_bytes):
            return free.pop(at)
    return None


def _digest(path: str, n_bytes: int) -> str:
    """Of a file's first bytes: all of them up to 16 MiB, and beyond that evenly spread pages."""
    digest, last = hashlib.sha256(), max(n_bytes - _PAGE, 0)
    pages = min(-(-n_bytes // _PAGE), _PAGES)
    with open(path, "rb") as file:
        for page in range(pages):
            file.seek(last * page // max(pages - 1, 1))
            digest.update(file.read(min(n_bytes, _PAGE)))
    return digest.hexdigest()[:32]
