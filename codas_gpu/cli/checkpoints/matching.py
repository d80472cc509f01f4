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
    changed: LearnedFile | None = None  # the input is this one, but with other rows
    n_rows: int = 0  # the input's, if it has changed
    repeats: LearnedFile | None = None  # among its unlearned rows are many of this one's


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
                matches[input] = Match(scan.same, is_learned=not scan.n_unlearned)
    for input, scan in scans.items():  # only now is it known which files have merely moved
        if not scan.n_unlearned:
            continue
        free = [file for file in scan.candidates if id(file) in record.free and not scan.same]
        if changed := next(filter(scan.is_changed, free), None):
            record.take(changed)
            matches[input] = Match(changed=changed, n_rows=scan.n_unlearned)
        else:
            free = [file for file in record.sketched if id(file) in record.free]
            matches[input].repeats = next(filter(scan.repeats, free), None)
    return matches


def chunks_of(stream: Stream, input: int, carry: bool = False) -> Iterator[Chunk]:
    """One input alone."""
    return stream.chunks([0 if at == input else None for at in range(len(stream.tables))], carry)


class _Record:
    """The learned files that no input has been matched with yet."""

    def __init__(self, files: Sequence[LearnedFile]) -> None:
        self.free = {id(file): file for file in files if file.rows}
        self._by_bytes, self._by_head = defaultdict(list), defaultdict(list)
        self.sketched = [file for file in files if file.run_sketch]
        sketches = "".join(file.sample_sketch + file.run_sketch for file in self.sketched)
        self.sketched_hashes = np.unique(np.array(unpacked(sketches), np.uint64))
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
    """Reads an input, and compares it with the learned files."""

    def __init__(self, stream: Stream, input: int, record: _Record) -> None:
        self._table, self._record = stream.tables[input], record
        self._name = os.path.basename(self._table.path)
        self.candidates = record.candidates(self._name, _head(stream, input))
        self.same: LearnedFile | None = None  # the longest one whose rows it begins with
        self.fingerprint = Fingerprint()
        self._found: set[int] = set()  # the sketches' hashes that occur after those rows
        self._read(chunks_of(stream, input))
        if self.same and not self.n_unlearned and self._may_be_another_day(self.same):
            self.same, self._found = None, set(self.fingerprint.run_sketch())

    @property
    def n_unlearned(self) -> int:
        return self.fingerprint.n_rows - (self.same.rows if self.same else 0)

    def _read(self, chunks: Iterator[Chunk]) -> None:
        waiting = sorted(self.candidates, key=lambda file: file.rows, reverse=True)
        sought = self._record.sketched_hashes
        for chunk in chunks:
            while chunk.size:
                count = waiting[-1].rows - chunk.start if waiting else chunk.size
                part, chunk = chunk.part(0, count), chunk.part(min(count, chunk.size))
                for hashes in self.fingerprint.add(part):
                    small = hashes[hashes <= sought.max(initial=0)]
                    self._found.update(np.intersect1d(small, sought).tolist())
                while waiting and waiting[-1].rows == self.fingerprint.n_rows:
                    if self._is_same(file := waiting.pop()):
                        self.same, self._found = file, set()
            if self.same and self.n_unlearned and len(self._record.free) == 1:
                return  # it has grown, and there is no other file that it could repeat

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

    def is_changed(self, file: LearnedFile) -> bool:
        """Whether the input is a version of one of the `candidates`."""
        fingerprint = self.fingerprint
        has_samples = self._holds(file, file.sample_sketch, _SHARE_OF_SAMPLES)
        if file.name != self._name:
            return has_samples and _has_distinct_samples(file)
        if not file.finished or file.version_1_digests:
            return True
        is_stub = fingerprint.n_rows < _SMALLEST_SKETCHED * file.rows
        if is_stub and fingerprint.head == unpacked(file.head)[: fingerprint.n_samples]:
            return True  # it is cut short, as it would be while it is written anew
        if not file.run_sketch:  # an old file, of which only the first samples are known
            alike = [each for each in self.candidates if self._begins_like(each)]
            return alike == [file] and bool(fingerprint.sample_sketch())
        return has_samples or self._holds(file, file.run_sketch, _SHARE_OF_RUNS)

    def repeats(self, file: LearnedFile) -> bool:
        """Whether the unlearned rows include a long stretch of `file`."""
        sketches = file.run_sketch, file.sample_sketch
        has_stretch = all(self._holds(file, sketch, _SHARE_OF_RUNS) for sketch in sketches)
        return has_stretch and _has_distinct_samples(file)

    def _begins_like(self, file: LearnedFile) -> bool:
        return len(set(unpacked(file.head)) & set(self.fingerprint.head)) >= HEAD_SAMPLES // 2

    def _holds(self, file: LearnedFile, sketch: str, share: float) -> bool:
        """Whether this share of a sketch was found, or less in proportion for fewer rows."""
        if not self._found:
            return False
        hashes = unpacked(sketch)
        expected = share * len(hashes) * min(1, self.n_unlearned / file.rows)
        fewest = 1 if len(hashes) <= 2 else 2  # one hash alone may be chance
        return len(self._found.intersection(hashes)) >= max(fewest, expected)


def _has_distinct_samples(file: LearnedFile) -> bool:
    """Whether its samples are so many and so different that no other file has them by chance."""
    return len(unpacked(file.sample_sketch)) == SKETCH_SIZE


def _head(stream: Stream, input: int) -> list[int]:
    fingerprint = Fingerprint()
    for chunk in chunks_of(stream, input):
        fingerprint.add(chunk if chunk.valid is not None else chunk.part(0, HEAD_SAMPLES))
        if len(fingerprint.head) == HEAD_SAMPLES:
            break
    return fingerprint.head
