"""The figures of docs/watching.md: events, scores at arrival, and what the history costs.

python bench/watching.py
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from harness import run, table, third_party
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from codas_gpu import CODAS, datasets
from codas_gpu.model.history import History

DRAWS = 5
NEW_INTENTS, DAILY_ROWS = 15, 500
RARE_CLASS_ROWS, WARM_UP_ROWS = 5000, 5000
OFF_TOPIC_SHARE = 0.02
REPEATS = 5


def monitored(X: np.ndarray, y: np.ndarray, seed: int, **parameters: Any) -> list[int]:
    """The new intents that get a birth, the true births, all births, and the other events.

    A birth is true if, on the evening of its day, a new intent is the commonest in its cluster.
    """
    rng, half = np.random.default_rng(seed), len(y) // 2
    new = rng.choice(np.unique(y), NEW_INTENTS, replace=False)
    early = np.flatnonzero(~np.isin(y, new))[:half]
    order = np.concatenate([early, rng.permutation(np.setdiff1d(np.arange(len(y)), early))])
    X, y = X[order], y[order]
    model, intents, others = CODAS(**parameters, compute_labels=False), [], 0
    for start in range(0, len(y), DAILY_ROWS):
        stop = start + DAILY_ROWS
        events = model.partial_fit(X[start:stop]).events().to_pylist()
        events = [event for event in events if event["row"] >= max(start, half)]
        born = model.resolve([event["cluster"] for event in events if event["event"] == "born"])
        labels = model.predict(X[:stop]) if len(born) else y[:0]
        for members in (y[:stop][(labels == cluster) & (cluster >= 0)] for cluster in born):
            intents.append(int(np.bincount(members).argmax()) if len(members) else -1)
        others += len(events) - len(born)
    return [
        len(np.intersect1d(intents, new)),
        int(np.isin(intents, new).sum()),
        len(intents),
        others,
    ]


def births(data: Path) -> None:
    """banking77 with 15 intents that start half-way: the second half's events, mean of 5 draws."""

    def rows() -> Iterator[list[str]]:
        for file in third_party(data / "banking77.npz"):
            X, y = file["X"].astype(np.float32), file["y"]
            for parameters in (
                {},
                {"half_life": 6000},
                {"radius": 0.8, "min_samples": 5, "link": 0.5},
            ):
                draws = np.array([monitored(X, y, seed, **parameters) for seed in range(DRAWS)])
                found, true, born, others = draws.mean(axis=0)
                yield [
                    f"`{CODAS(**parameters)!r}`",
                    f"{found:.1f} ({draws[:, 0].min()}–{draws[:, 0].max()})",
                    f"{true:.1f} of {born:.1f}",
                    f"{others:.1f}",
                ]

    table(["Model", "Intents with a birth", "True births", "Other events"], rows())


def oddness_at_arrival(X: np.ndarray) -> np.ndarray:
    return -CODAS().partial_fit_predict(X, return_scores=True)[1]


def oddness_by_score_samples(X: np.ndarray) -> np.ndarray:
    """Each daily batch is scored, and then learned."""
    model, oddness = CODAS(compute_labels=False).partial_fit(X[:DAILY_ROWS]), np.zeros(len(X))
    for start in range(DAILY_ROWS, len(X), DAILY_ROWS):
        rows = slice(start, start + DAILY_ROWS)
        oddness[rows] = np.nan_to_num(-model.score_samples(X[rows]))
        model.partial_fit(X[rows])
    return oddness


def oddness_by_k_means(X: np.ndarray) -> np.ndarray:
    X, oddness = StandardScaler().fit(X[:WARM_UP_ROWS]).transform(X), np.zeros(len(X))
    model = MiniBatchKMeans(random_state=0).partial_fit(X[:WARM_UP_ROWS])
    for start in range(WARM_UP_ROWS, len(X), 1000):
        oddness[start : start + 1000] = model.transform(X[start : start + 1000]).min(axis=1)
        model.partial_fit(X[start : start + 1000])
    return oddness


def oddness_by_half_space_trees(X: np.ndarray) -> np.ndarray:
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    oddness = np.zeros(len(X))
    for row, values in enumerate(X.tolist()):
        oddness[row] = model.score_one(sample := dict(enumerate(values)))
        model.learn_one(sample)
    return oddness


def scores(data: Path) -> None:
    """ROC AUC from row 5,000 on, with each row scored before it is learned."""
    streams = {}
    for file in third_party(data / "kdd99.npz"):
        y, sizes = file["y"], np.bincount(file["y"])
        kept = (y == y[0]) | (sizes[y] < RARE_CLASS_ROWS)  # the first row is a normal one
        streams["kdd99"] = file["X"][kept], y[kept] != y[0]
    for banking in third_party(data / "banking77.npz"):
        for tweets in third_party(data / "tweets.npz"):
            X, rng = banking["X"].astype(np.float32), np.random.default_rng(0)
            odd = rng.random(len(X)) < OFF_TOPIC_SHARE
            X[odd] = rng.choice(tweets["X"], odd.sum(), replace=False)
            streams["Tweets among banking77"] = X, odd

    def row(name: str, oddness: Callable[[np.ndarray], np.ndarray]) -> list[str]:
        later = slice(WARM_UP_ROWS, None)
        return [name] + [
            f"{roc_auc_score(odd[later], oddness(X)[later]):.3f}" for X, odd in streams.values()
        ]

    methods = {
        "`CODAS()`, at arrival": oddness_at_arrival,
        "`CODAS()`, `score_samples` before each 500 rows": oddness_by_score_samples,
        "Distance to `MiniBatchKMeans()`' centres, standardised": oddness_by_k_means,
        "River's `HalfSpaceTrees()`, min-max scaled": oddness_by_half_space_trees,
    }
    table(["Score", *streams], (row(*method) for method in methods.items()))


def seconds(X: np.ndarray, batch: int, scored: bool, **parameters: Any) -> tuple[float, float]:
    """The time of learning `X`, and the part of it that is spent in the history."""
    spent: list[float] = []

    def timed(name: str) -> Any:
        method = getattr(History, name)

        def wrapper(*arguments: Any) -> None:
            start = time.perf_counter()
            method(*arguments)
            spent.append(time.perf_counter() - start)

        return patch.object(History, name, wrapper)

    model = CODAS(**parameters, backend="cpu")
    with timed("note"), timed("revise"), timed("renew"):
        begun = time.perf_counter()
        for start in range(0, len(X), batch):
            model.partial_fit_predict(X[start : start + batch], return_scores=scored)
        return time.perf_counter() - begun, sum(spent)


def cost(data: Path) -> None:
    """The history's share of the time of learning, and the factor by which scores lengthen it."""
    moons = make_moons(2_000_000, noise=0.12, random_state=0)[0]
    plane = {"radius": 0.075, "min_samples": 50, "link": 1.5}
    topics = {"radius": datasets.EMBEDDING_RADIUS, "min_samples": 5, "link": 0.5}
    streams: list[tuple[str, np.ndarray, int, dict[str, Any]]] = [
        ("Moons, d = 2", moons, 65_536, plane),
        ("The same in calls of 100 rows", moons[:200_000], 100, plane),
        (
            "The same with `half_life=1000`",
            moons[:400_000],
            65_536,
            plane | {"half_life": 1000, "min_samples": 3},
        ),
        ("Generated embeddings, d = 384", datasets.embeddings(30_000)[0], 4096, topics),
    ]

    def row(name: str, X: np.ndarray, batch: int, parameters: dict[str, Any]) -> list[str]:
        runs = [
            [seconds(X, batch, scored, **parameters) for scored in (False, True)]
            for _ in range(REPEATS)
        ]
        (plain, history), (scored, _) = map(min, zip(*runs, strict=True))
        return [name, f"{history / plain:.0%}", f"{scored / plain:.1f}×"]

    table(["Stream", "History", "With scores"], (row(*stream) for stream in streams))


if __name__ == "__main__":
    run(__doc__, [births, scores, cost])
