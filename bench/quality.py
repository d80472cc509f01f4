"""The clusters that `CODAS()` finds, beside those of HDBSCAN, PLSCAN and EVoC at their defaults.

    python bench/quality.py

A stream comes in calls of 100, and is scored by `predict` on all its rows at the end. The label −1
counts as a cluster. The peers need `pip install evoc fast-plscan`, and run once.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from evoc import EVoC
from fast_plscan import PLSCAN
from harness import run, table, third_party
from sklearn import datasets as examples
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.metrics import normalized_mutual_info_score as nmi

from codas_gpu import CODAS, calibrate, datasets

SHUFFLES = 5
CALL_ROWS = 100
# HDBSCAN and PLSCAN take minutes on more than this many values, so they get the rows that fit.
PEER_VALUES = 6000 * 384
EVOC_FEATURES = 16  # it is made for embeddings, and raises an error on 2 or 3 features
# These played no part in the first design. docs/quality.md says what was changed after seeing them.
SET_ASIDE = [
    "a2",
    "chainlink",
    "cross",
    "jain",
    "mk3",
    "r15",
    "spiral",
    "trajectories",
    "x2",
    "zigzag",
]
COLUMNS = ["fit", "Stream", "Plain", "HDBSCAN", "PLSCAN", "EVoC"]

Measure = Callable[[np.ndarray, np.ndarray], float]


class Case(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray  # one labelling, or several as rows
    measure: Measure = adjusted_rand_score
    is_ordered: bool = False


def best_ari(labellings: np.ndarray, labels: np.ndarray) -> float:
    """The best among the reference labellings, each without its noise."""
    return max(adjusted_rand_score(y[y >= 0], labels[y >= 0]) for y in labellings)


def largest_share(_: np.ndarray, labels: np.ndarray) -> float:
    return float(np.bincount(labels + 1)[1:].max(initial=0) / len(labels))


def fitted(X: np.ndarray) -> np.ndarray:
    return CODAS().fit_predict(X)


def streamed(X: np.ndarray) -> np.ndarray:
    model = CODAS(compute_labels=False)
    for start in range(0, len(X), CALL_ROWS):
        model.partial_fit(X[start : start + CALL_ROWS])
    return model.predict(X)


def plain(X: np.ndarray) -> np.ndarray:
    """With nothing tuned but the three values that `calibrate` returns."""
    return CODAS(*calibrate(X)[:3]).fit_predict(X)


def orders(case: Case) -> list[np.ndarray]:
    if case.is_ordered:
        return [np.arange(len(case.X))]
    return [np.random.default_rng(seed).permutation(len(case.X)) for seed in range(SHUFFLES)]


def scores(case: Case) -> list[list[float]]:
    """For each of the COLUMNS that applies, the score of each run."""

    def score(method: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> float:
        return case.measure(case.y[..., rows], method(case.X[rows]))

    ours = [[score(method, rows) for rows in orders(case)] for method in (fitted, streamed, plain)]
    every = np.arange(len(case.X))
    some = np.sort(np.random.default_rng(0).permutation(every)[: PEER_VALUES // case.X.shape[1]])
    search = "brute" if case.X.shape[1] > 64 else "auto"  # the quicker way to the same result
    peers = [(HDBSCAN(algorithm=search, copy=True), some), (PLSCAN(num_threads=1), some)]
    if case.X.shape[1] >= EVOC_FEATURES:
        peers.append((EVoC(random_state=0), every))
    with warnings.catch_warnings(action="ignore"):
        return ours + [[score(peer.fit_predict, rows)] for peer, rows in peers]


def report(cases: Iterable[Case], means: dict[str, Callable[[str], bool]]) -> None:
    """A row for each case, and one for the mean of each named selection of them."""
    results: dict[str, list[float]] = {}

    def rows() -> Iterator[list[str]]:
        for case in cases:
            runs = scores(case)
            results[case.name] = [float(np.mean(each)) for each in runs]
            yield [case.name, f"{min(runs[1]):.2f}", *(f"{x:.2f}" for x in results[case.name])]
        for title, selects in means.items():
            if chosen := [row for name, row in results.items() if selects(name)]:
                yield [f"{title} ({len(chosen)})", "", *(f"{x:.3f}" for x in np.mean(chosen, 0))]

    table(["Set", "Worst stream", *COLUMNS], rows())


def folder(path: Path) -> Iterator[tuple[str, np.lib.npyio.NpzFile]]:
    if not path.exists():
        print(f"({path.name} is absent, and left out)")
    return ((file.stem, np.load(file)) for file in sorted(path.glob("*.npz")))


def shapes(data: Path) -> None:
    """Shapes from Gagolewski's battery: the best ARI among the reference labellings"""
    files = folder(data / "shapes")
    means = {
        "Mean, used in the design": lambda name: name not in SET_ASIDE,
        "Mean, set aside": lambda name: name in SET_ASIDE,
        "Mean": lambda _: True,
    }
    report((Case(name, file["X"], file["labellings"], best_ari) for name, file in files), means)


def paper(data: Path) -> None:
    """The paper's six sets: ARI, with the noise as a class"""
    files = folder(data / "paper")
    report((Case(name, file["X"], file["y"]) for name, file in files), {"Mean": lambda _: True})


def real(data: Path) -> None:
    """Embeddings, log lines and scikit-learn's small sets: AMI, but NMI for the tweets"""

    def cases() -> Iterator[Case]:
        ami = adjusted_mutual_info_score
        for file in third_party(data / "banking77.npz"):
            yield Case("banking77", file["X"].astype(np.float32), file["y"], ami)
        for file in third_party(data / "tweets.npz"):
            X, y, by_topic = file["X"].astype(np.float32), file["y"], file["by_topic"]
            yield Case("tweets", X, y, nmi, is_ordered=True)
            yield Case("tweets, by topic", X[by_topic], y[by_topic], nmi, is_ordered=True)
        for name, file in folder(data / "logs"):
            yield Case(f"{name} logs", file["X"], file["y"], ami, is_ordered=True)
        for name in ("digits", "iris", "wine"):
            X, y = getattr(examples, f"load_{name}")(return_X_y=True)
            yield Case(name, X, y, ami)

    report(cases(), {})


def generated(_: Path) -> None:
    """Generated sets: ARI, or for one cloud the share of its largest cluster"""

    def cases() -> Iterator[Case]:
        for name in ("gaussian", "spiral", "mixed"):
            yield Case(name, *getattr(datasets, name)())
        for n_blobs, d, each in ((10, 768, 200), (1000, 32, 10)):
            yield Case(f"{n_blobs:,} blobs, d = {d}", *datasets.blobs(n_blobs * each, d, n_blobs))
        for d in (2, 100):
            X = np.random.default_rng(0).standard_normal((3000, d))
            yield Case(f"one cloud, d = {d}", X, np.zeros(len(X)), largest_share)

    report(cases(), {})


def touching(n_samples: int, seed: int) -> datasets.Dataset:
    """Nine Gaussian clouds, four deviations apart."""
    rng = np.random.default_rng(seed)
    y = rng.integers(9, size=n_samples)
    return 4.0 * np.column_stack([y % 3, y // 3]) + rng.standard_normal((n_samples, 2)), y


def long_streams(_: Path) -> None:
    """The ARI on 20,000 other rows as a stream grows: the mean of 3 seeds"""
    lengths = [10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000]
    makers: dict[str, Callable[..., datasets.Dataset]] = {
        "spiral": datasets.spiral,
        "mixed": datasets.mixed,
        "touching clouds": touching,
    }

    def growing(make: Callable[..., datasets.Dataset], seed: int) -> Iterator[float]:
        model, (X, y) = CODAS(compute_labels=False), make(20_000, seed=seed)
        for part, n_rows in enumerate(np.diff([0, *lengths]), 1):
            model.partial_fit(make(n_rows, seed=seed + 100 * part)[0])
            yield adjusted_rand_score(y, model.predict(X))

    def row(name: str) -> list[str]:
        runs = np.array([list(each) for each in map(partial(growing, makers[name]), range(3))])
        fall = (runs.max(axis=1) - runs[:, -1]).max()
        return [name, *(f"{x:.2f}" for x in (*runs.mean(axis=0), fall))]

    table(["Set", *(f"{n:,}" for n in lengths), "Greatest fall from the best"], map(row, makers))


if __name__ == "__main__":
    run(__doc__, [shapes, paper, real, generated, long_streams])
