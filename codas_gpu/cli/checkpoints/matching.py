"""Says of each input file whether it is learned, has grown, is new, or has changed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codas_gpu.cli.checkpoints import version_1
from codas_gpu.cli.checkpoints.fingerprint import (
    HEAD_SAMPLES,
    SKETCH_SIZE,
    Fingerprint,
    bytes_digest,
)
from codas_gpu.cli.checkpoints.progress import LearnedFile, unpacked
from codas_gpu.cli.tables import Chunk, Stream
from codas_gpu.cli.tables.lines import is_pipe

# With fewer different samples than this, as on an idle day, two files can be equal by chance.
_FEWEST_DISTINCT = 8
# A file overlaps a learned one if it holds one of these shares of that one's sketches.
_SHARE_OF_SAMPLES, _SHARE_OF_RUNS = 0.5, 0.25
_SMALLEST_SKETCHED = 0.25  # a smaller share of a file's rows may miss its sketches altogether
_LARGE_ARRAY_BYTES = 2**26  # beyond this, a pass over the bytes of a .npy would be felt


class Stored(NamedTuple):
    """A file's bytes, taken before its rows are read, so that they never vouch for later rows."""

    n_bytes: int = 0
    digest: str = ""  # empty for a large .npy, whose rows are as quick to read as its bytes

    @classmethod
    def of(cls, path: str) -> "Stored":
        if is_pipe(path):
            return cls()
        n_bytes = os.path.getsize(path)
        is_large_array = path.lower().endswith(".npy") and n_bytes > _LARGE_ARRAY_BYTES
        return cls(n_bytes, "" if is_large_array else bytes_digest(path, n_bytes))


@dataclass
class Match:
    """What the record says of one input. For a new file, and for a pipe, it says nothing."""

    file: LearnedFile | None = None  # the input begins with this one's rows
    is_learned: bool = False  # and has no others
    changed: LearnedFile | None = None  # it has some of this one's rows, or its name
    n_rows: int = 0  # the input's, if it has changed


def match(stream: Stream, stored: Sequence[Stored], files: Sequence[LearnedFile]) -> list[Match]:
    """A `Match` for each input. No two inputs get the same learned file."""
    record, matches = _Record(files), []
    for table, as_stored in zip(stream.tables, stored, strict=True):
        matches.append(Match() if is_pipe(table.path) else record.by_bytes(table.path, as_stored))
    scans = {}
    for input, table in enumerate(stream.tables):
        if record.free and not (matches[input].file or is_pipe(table.path)):
            scans[input] = scan = _Scan(stream, input, record)
            if scan.same:
                record.take(scan.same)
                matches[input] = Match(scan.same, scan.is_all(scan.same))
    for input, scan in scans.items():  # only now is it known which files have merely moved
        for file in scan.candidates:
            if not matches[input].is_learned and id(file) in record.free and scan.overlaps(file):
                record.take(file)
                matches[input] = Match(changed=file, n_rows=scan.fingerprint.n_rows)
                break
    return matches


def chunks_of(stream: Stream, input: int, carry: bool = False) -> Iterator[Chunk]:
    """One input alone."""
    return stream.chunks([0 if at == input else None for at in range(len(stream.tables))], carry)


class _Record:
    """The learned files that no input has been matched with yet."""

    def __init__(self, files: Sequence[LearnedFile]) -> None:
        self.free = {id(file): file for file in files if file.rows}
        self._by_bytes, self._by_head = defaultdict(list), defaultdict(list)
        self._latest: dict[str, LearnedFile] = {}  # by name
        self._of_version_1 = [file for file in files if file.version_1_digests]
        for file in sorted(self.free.values(), key=lambda file: file.last_position):
            self._latest[file.name] = file
            if file.finished and file.bytes_digest:
                self._by_bytes[file.n_bytes, file.bytes_digest].append(file)
            for each in set(unpacked(file.head)):
                self._by_head[each].append(file)

    def take(self, file: LearnedFile) -> None:
        del self.free[id(file)]

    def by_bytes(self, path: str, stored: Stored) -> Match:
        """The match that needs no parsing, if there is one."""
        for file in self._by_bytes[stored]:
            if id(file) in self.free:
                self.take(file)
                return Match(file, is_learned=True)
        for file in sorted(self._of_version_1, key=lambda file: -file.n_bytes):
            old = file.n_bytes, file.version_1_digests, file.finished
            if id(file) in self.free and version_1.begins_with(path, *old):
                self.take(file)
                return Match(file)
        return Match()

    def candidates(self, name: str, head: list[int]) -> list[LearnedFile]:
        """The latest file of this name, and then those that share one of the first samples."""
        named = [self._latest[name]] if name in self._latest else []
        similar = [file for each in head for file in reversed(self._by_head[each])]
        found = {id(file): file for file in named + similar if id(file) in self.free}
        return list(found.values())


class _Scan:
    """Reads an input as far as is needed to compare it with the learned files that it might be."""

    def __init__(self, stream: Stream, input: int, record: _Record) -> None:
        self._table = stream.tables[input]
        self._name = os.path.basename(self._table.path)
        self.candidates = record.candidates(self._name, _head(stream, input))
        self.same: LearnedFile | None = None  # the longest one whose rows it begins with
        self.fingerprint, self._has_ended = Fingerprint(), False
        self._samples = _Sought([file.sample_sketch for file in self.candidates])
        self._runs = _Sought([file.run_sketch for file in self.candidates])
        if self.candidates:
            self._read(chunks_of(stream, input))

    def _read(self, chunks: Iterator[Chunk]) -> None:
        waiting = sorted(self.candidates, key=lambda file: file.rows, reverse=True)
        longest = waiting[0].rows
        for chunk in chunks:
            while chunk.size:
                if self.same and self.same.rows == longest:
                    return  # it has grown
                count = waiting[-1].rows - chunk.start if waiting else chunk.size
                part, chunk = chunk.part(0, count), chunk.part(min(count, chunk.size))
                hashes = self.fingerprint.add(part)
                self._samples.look_in(hashes.samples)
                self._runs.look_in(hashes.runs)
                while waiting and waiting[-1].rows == self.fingerprint.n_rows:
                    if self._is_same(file := waiting.pop()):
                        self.same = file
        self._has_ended = True
        if self.same and self.is_all(self.same) and self._may_be_another_day(self.same):
            self.same = None

    def _is_same(self, file: LearnedFile) -> bool:
        if not file.has(self.fingerprint.digests()):
            return False
        is_varied = self.fingerprint.n_distinct >= _FEWEST_DISTINCT
        return is_varied or file.name == self._name or self._has_bytes_of(file)

    def _may_be_another_day(self, file: LearnedFile) -> bool:
        """Whether the features are too uniform to tell, and other columns may differ."""
        uniform = self.fingerprint.n_distinct < _FEWEST_DISTINCT and not file.times_digest
        others = self._table.choice.left_out and file.bytes_digest
        return bool(uniform and others) and not self._has_bytes_of(file)

    def _has_bytes_of(self, file: LearnedFile) -> bool:
        return bytes_digest(self._table.path, file.n_bytes) == file.bytes_digest

    def is_all(self, file: LearnedFile) -> bool:
        """Whether the input has as many rows as were learned of `file`."""
        return self._has_ended and self.fingerprint.n_rows == file.rows

    def overlaps(self, file: LearnedFile) -> bool:
        """Whether it would be unsafe to learn the input as if `file` had not been."""
        fingerprint = self.fingerprint
        if not fingerprint.n_rows or (self.same and file.rows <= self.same.rows):
            return False
        size = min(1, fingerprint.n_rows / file.rows)  # a shorter file holds less of a sketch
        shares_samples = self._samples.holds(file.sample_sketch, _SHARE_OF_SAMPLES * size)
        if file.name != self._name:  # here only many distinct samples are evidence enough
            return shares_samples and len(unpacked(file.sample_sketch)) == SKETCH_SIZE
        if not file.finished or file.version_1_digests:
            return True
        if (
            size < _SMALLEST_SKETCHED
            and fingerprint.head == unpacked(file.head)[: fingerprint.n_samples]
        ):
            return True  # it is cut short, as it would be while it is written anew
        if not file.run_sketch:  # an old file, of which only the first samples are known
            alike = [each for each in self.candidates if self._begins_like(each)]
            return alike == [file] and bool(fingerprint.sample_sketch())
        return shares_samples or self._runs.holds(file.run_sketch, _SHARE_OF_RUNS * size)

    def _begins_like(self, file: LearnedFile) -> bool:
        return len(set(unpacked(file.head)) & set(self.fingerprint.head)) >= HEAD_SAMPLES // 2


class _Sought:
    """Which hashes of some sketches have turned up."""

    def __init__(self, sketches: list[str]) -> None:
        self._hashes = np.unique(np.array(unpacked("".join(sketches)), np.uint64))
        self._found: set[int] = set()

    def look_in(self, hashes: np.ndarray) -> None:
        if len(self._hashes):
            hashes = hashes[hashes <= self._hashes[-1]]
            self._found.update(np.intersect1d(hashes, self._hashes).tolist())

    def holds(self, sketch: str, share: float) -> bool:
        """Whether this share of a sketch was found. One hash alone may be chance."""
        hashes = unpacked(sketch)
        fewest = 1 if len(hashes) <= 2 else 2
        return len(self._found.intersection(hashes)) >= max(fewest, share * len(hashes))


def _head(stream: Stream, input: int) -> list[int]:
    fingerprint = Fingerprint()
    for chunk in chunks_of(stream, input):
        fingerprint.add(chunk if chunk.valid is not None else chunk.part(0, HEAD_SAMPLES))
        if len(fingerprint.head) == HEAD_SAMPLES:
            break
    return fingerprint.head
