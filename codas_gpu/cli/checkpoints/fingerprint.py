"""Knowing a file by its rows, whatever its name or format, and however it is cut into chunks.

The digests say for certain whether some rows are the learned ones. Where they are not, the sketches
tell an edited or reordered copy, which must be refused, from new data under an old name.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from codas_gpu.cli.tables import Chunk
from codas_gpu.runtime.jit import frozen, kernel

HEAD_SAMPLES = 4
SKETCH_SIZE = 32  # hashes
# Samples count as distinct if those in a full sketch occur at most this often in all. Otherwise,
# as with log templates, any two days have samples in common, and only their order is evidence.
_MOST_OCCURRENCES = 36
_BLOCK_BYTES = 2**18  # small enough to be hashed while it is still in the cache


class Digests(NamedTuple):
    """Of a file's first rows."""

    rows: str  # the valid rows' features, and which rows are invalid
    times: str  # empty without --time


class Hashes(NamedTuple):
    """For each sample, a hash of it and one of the run of 32 samples that ends with it."""

    samples: np.ndarray
    runs: np.ndarray


class Fingerprint:
    """Takes a file's chunks from its first row on."""

    def __init__(self) -> None:
        from xxhash import xxh3_128  # only runs with a model file need it

        self.n_rows = self.n_samples = 0
        self.head: list[int] = []  # the hashes of the first samples
        self._features, self._invalid, self._times = xxh3_128(), xxh3_128(), xxh3_128()
        self._is_timed = False
        self._samples, self._runs = _Sketch(), _Sketch()
        self._last_run = np.zeros(1, np.uint64)

    def add(self, chunk: Chunk) -> Hashes:
        samples = chunk.samples
        self._features.update(samples.data)
        if chunk.valid is not None:
            self._invalid.update((chunk.start + np.flatnonzero(~chunk.valid)).data)
        if (times := chunk.sample_times) is not None:
            self._times.update(np.ascontiguousarray(times).data)
            self._is_timed = True
        hashes = Hashes(*np.empty((2, len(samples)), np.uint64))
        _hash_samples(frozen(samples), self._last_run, *hashes)
        self.head += hashes.samples[: HEAD_SAMPLES - len(self.head)].tolist()
        self._samples.add(hashes.samples)
        self._runs.add(hashes.runs)
        self.n_rows, self.n_samples = self.n_rows + chunk.size, self.n_samples + len(samples)
        return hashes

    def digests(self) -> Digests:
        rows = self._features.copy()
        rows.update(self._invalid.digest())
        return Digests(rows.hexdigest(), self._times.hexdigest() if self._is_timed else "")

    @property
    def n_distinct(self) -> int:
        """The number of different samples, up to `SKETCH_SIZE`."""
        return len(self._samples.hashes)

    def sample_sketch(self) -> list[int]:
        """Empty if the samples repeat."""
        sketch = self._samples
        return sketch.hashes.tolist() if sketch.counts.sum() <= _MOST_OCCURRENCES else []

    def run_sketch(self) -> list[int]:
        return self._runs.hashes.tolist()


class _Sketch:
    """The smallest distinct hashes: a fair sample of what was hashed, in whatever order it came."""

    def __init__(self) -> None:
        self.hashes: np.ndarray = np.empty(0, np.uint64)
        self.counts: np.ndarray = np.empty(0, np.int64)  # how often each has occurred

    def add(self, hashes: np.ndarray) -> None:
        if len(self.hashes) == SKETCH_SIZE:
            hashes = hashes[hashes <= self.hashes[-1]]
        if len(hashes):
            new, counts = (each[:SKETCH_SIZE] for each in np.unique(hashes, return_counts=True))
            both, places = np.unique(np.concatenate([self.hashes, new]), return_inverse=True)
            totals = np.bincount(places, np.concatenate([self.counts, counts]))
            self.hashes, self.counts = both[:SKETCH_SIZE], totals[:SKETCH_SIZE].astype(np.int64)


def bytes_digest(path: str, n_bytes: int) -> str:
    """The digest of a file's first bytes."""
    from xxhash import xxh3_128

    digest, block = xxh3_128(), memoryview(bytearray(_BLOCK_BYTES))
    with open(path, "rb", buffering=0) as file:
        while count := file.readinto(block[:n_bytes]):
            digest.update(block[:count])
            n_bytes -= count
    return digest.hexdigest()


@kernel
def _hash_samples(
    samples: np.ndarray, last_run: np.ndarray, of_samples: np.ndarray, of_runs: np.ndarray
) -> None:
    """Model files hold these hashes, so they must not change. They ignore the samples' dtype."""
    for row in range(len(samples)):
        total, key = uint64(0), uint64(0)
        for column in range(samples.shape[1]):
            key += uint64(0x9E3779B97F4A7C15)
            bits = np.float64(samples[row, column]).view(np.uint64)
            keyed = bits ^ key
            total += bits + (keyed >> uint64(32)) * (keyed & uint64(0xFFFFFFFF))
        total = (total ^ (total >> uint64(32))) * uint64(0xBF58476D1CE4E5B9)
        total = (total ^ (total >> uint64(29))) * uint64(0x94D049BB133111EB)
        of_samples[row] = total
        # After 32 shifts of two bits, a sample has left the run's hash.
        last_run[0] = of_runs[row] = (last_run[0] << uint64(2)) + total
