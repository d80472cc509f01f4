"""The experiments of Hyde and Angelov (2015): Tables II to IV, figure 3, and the effect of order.

    python bench/paper.py

The sets are those of `codas-gpu dataset` and, from the data folder, the author's own.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import Stream, fixed, rounded, run, table, third_party
from matplotlib.figure import Figure
from sklearn.cluster import DBSCAN

from codas_gpu import CODAS, datasets, plot
from codas_gpu.cli.benchmark.timing import Job, rates
from codas_gpu.measures import measures

SHUFFLES = 10
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "paper-figure-3.png"

# The paper gives no parameters. These radii, counts and links came from a search, using the labels.
PARAMETERS = {
    "Gaussian": (0.8, 4, 2.0),
    "Spiral": (0.84, 16, 2.0),
    "Mixed": (0.63, 6, 2.0),
    "Gaussian (author's)": (0.0198, 16, 1.75),
    "Spiral (author's)": (0.618, 10, 1.48),
}

# Quoted from the paper, which timed Matlab on a Core i7.
ACCURACY_PURITY_ASSIGNED = {
    "Gaussian": (87.83, 99.62, 87.83),
    "Spiral": (99.33, 100, 99.33),
    "Mixed": (98.9, 99.9, 99.28),
}
MS_A_SAMPLE = {  # CODAS, ELM, DEC, DBSCAN
    "Gaussian": (0.461, 0.085, 0.163, 0.048),
    "Spiral": (0.474, 0.189, 1.29, 0.12),
    "Mixed": (0.421, 0.130, None, 0.13),
    "DS1": (0.488, 0.232, None, 0.114),
    "DS2": (0.476, None, None, 0.130),
    "DS3": (0.483, None, None, 0.103),
}
SECONDS_BY_DIMENSION = {
    2: (1.3840, 0.2558, 0.4877, 0.1400),
    5: (3.6688, 1.2200, 7.6866, 2.3300),
    8: (3.8411, 1.2800, 7.8800, 3.0500),
    17: (4.0803, 1.3533, 10.2033, 4.9966),
    32: (4.3686, 1.8366, 14.5333, 20.5133),
    62: (4.9401, 2.6300, 26.2400, 54.2966),
    92: (5.4787, 3.2733, 49.2633, 73.9933),
}
QUOTED = ["Paper: CODAS", "ELM", "DEC", "DBSCAN"]


def stream_of(name: str, X: np.ndarray, y: np.ndarray) -> Stream:
    names = "radius", "min_samples", "link"
    return Stream(name, X, y, dict(zip(names, PARAMETERS[name], strict=True)))


def generated() -> Iterator[Stream]:
    for name in ACCURACY_PURITY_ASSIGNED:
        yield stream_of(name, *getattr(datasets, name.lower())())


def authors(data: Path) -> Iterator[Stream]:
    for name in ("Gaussian", "Spiral"):
        for file in third_party(data / "paper" / f"{name.lower()}.npz"):
            yield stream_of(f"{name} (author's)", file["X"], file["y"])


def chameleon(data: Path) -> Iterator[Stream]:
    """DS1 to DS3, with the parameters that the author suggests."""
    for name in ("DS1", "DS2", "DS3"):
        for file in third_party(data / "paper" / f"{name.lower()}.npz"):
            parameters = fixed(float(file["radius"]), int(file["min_samples"]))
            yield Stream(name, file["X"], file["y"], parameters)


def shuffled_fits(stream: Stream) -> list[CODAS]:
    orders = (np.random.default_rng(seed).permutation(len(stream.X)) for seed in range(SHUFFLES))
    return [CODAS(**stream.parameters, backend="cpu").fit(stream.X[order]) for order in orders]


def table_2(data: Path) -> None:
    """Table II: mean percentages over 10 shuffles, less true noise, and (the paper's)"""

    def rows() -> Iterator[list[object]]:
        for stream in (*generated(), *authors(data)):
            assert stream.y is not None
            X, y, models = stream.X[stream.y >= 0], stream.y[stream.y >= 0], shuffled_fits(stream)
            runs = [measures(y, model.predict(X)) for model in models]
            keys, quoted = ("accuracy", "purity", "assigned"), stream.name.split()[0]
            accuracies = [100 * run["accuracy"] for run in runs]
            yield [
                stream.name,
                ", ".join(map(str, stream.parameters.values())),
                f"{min(accuracies):.1f}–{max(accuracies):.1f}",
                *(
                    f"{100 * np.mean([run[key] for run in runs]):.2f} ({theirs})"
                    for key, theirs in zip(keys, ACCURACY_PURITY_ASSIGNED[quoted], strict=True)
                ),
                f"{np.mean([run['ari'] for run in runs]):.2f}",
                f"{np.mean([model.n_clusters_ for model in models]):.1f} of {y.max() + 1}",
            ]

    header = ["Set", "Radius, count, link", "Range of accuracy", "Accuracy", "Purity", "Assigned"]
    table([*header, "ARI", "Clusters"], rows())


def _seconds(stream: Stream) -> list[float]:
    """For the whole stream: CODAS with final labels, and scikit-learn's DBSCAN."""
    ours = CODAS(**stream.parameters, backend="cpu")
    theirs = DBSCAN(stream.parameters["radius"], min_samples=stream.parameters["min_samples"])
    jobs = {each: Job(partial(each.fit, stream.X), 1) for each in (ours, theirs)}
    return [1 / rate for rate in rates(jobs, seconds=5).values()]


def table_3(data: Path) -> None:
    """Table III: microseconds a sample"""
    rows = (
        [
            stream.name,
            *(rounded(1e6 * seconds / len(stream.X)) for seconds in _seconds(stream)),
            *(rounded(1e3 * ms) if ms else "" for ms in MS_A_SAMPLE[stream.name]),
        ]
        for stream in (*generated(), *chameleon(data))
    )
    table(["Set", "codas-gpu", "scikit-learn's DBSCAN", *QUOTED], rows)


def table_4(_: Path) -> None:
    """Table IV: milliseconds for the spiral's 9,000 samples"""

    def rows() -> Iterator[list[object]]:
        for d in (*SECONDS_BY_DIMENSION, 256, 1024, 4096):
            stream = stream_of("Spiral", *datasets.spiral(n_features=d))
            assert stream.y is not None
            real = stream.y >= 0
            ari = measures(stream.y[real], stream.learned().predict(stream.X[real]))["ari"]
            quoted = [rounded(1e3 * s) for s in SECONDS_BY_DIMENSION.get(d, ())] or [""] * 4
            yield [d, f"{ari:.2f}", *(rounded(1e3 * s) for s in _seconds(stream)), *quoted]

    table(["Dimensions", "ARI", "codas-gpu", "scikit-learn's DBSCAN", *QUOTED], rows())


def order(data: Path) -> None:
    """The effect of order: how far the labels from two of 10 shuffles agree"""

    def rows() -> Iterator[list[object]]:
        for stream in (*generated(), *authors(data), *chameleon(data)):
            models = shuffled_fits(stream)
            labels = [model.predict(stream.X) for model in models]
            ari = [measures(a, b)["ari"] for a, b in combinations(labels, 2)]
            counts = [model.n_clusters_ for model in models]
            swept = stream._replace(X=stream.X[np.argsort(stream.X[:, 0])]).learned()
            to_sorted = np.mean([measures(a, swept.predict(stream.X))["ari"] for a in labels])
            yield [
                stream.name,
                f"{np.mean(ari):.2f}",
                f"{min(ari):.2f}",
                f"{min(counts)}–{max(counts)}",
                f"{to_sorted:.2f}",
            ]

    table(["Set", "Mean ARI", "Least", "Clusters", "ARI with the rows sorted by x"], rows())


def figure_3(data: Path) -> None:
    """Figure 3. Of third-party sets it shows the micro-clusters alone"""
    streams = [*generated(), *chameleon(data)]
    figure = Figure(figsize=(12, 3.6 * len(streams) / 3), layout="constrained")
    for stream, axes in zip(streams, figure.subplots(len(streams) // 3, 3).flat, strict=False):
        plot(stream.learned(), stream.X if stream.name in PARAMETERS else None, ax=axes)
        axes.set(title=stream.name, xlabel="", ylabel="")
    figure.savefig(FIGURE, dpi=80)
    print(f"Saved as {FIGURE.name} in docs/images.")


if __name__ == "__main__":
    run(__doc__, [table_2, table_3, table_4, order, figure_3])
