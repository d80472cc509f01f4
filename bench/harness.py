"""What the benchmarks share: their options, their streams and their tables."""

import argparse
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS, ParameterWarning, datasets
from codas_gpu.cli.benchmark.hardware import describe_host
from codas_gpu.cli.benchmark.jobs import feed
from codas_gpu.cli.benchmark.timing import Job


class Stream(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray | None
    parameters: dict

    def learned(self) -> CODAS:
        """Through `partial_fit` in batches of 4,096, as the peers are fed."""
        return feed(CODAS(**self.parameters, backend="cpu", compute_labels=False), self.X)

    def job(self) -> Job:
        return Job(self.learned, len(self.X))


def run(
    description: str | None, parts: Sequence[Callable[[Path], None]], threads: int | None = 1
) -> None:
    """Run the parts that the command line names, or all. With no `threads`, all cores work."""
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("CODAS_DATA", "data"),
        help="the folder of third-party data (default: $CODAS_DATA); absent sets are left out",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ParameterWarning)  # some streams are bad on purpose
    with threadpool_limits(threads):
        print("; ".join(f"{key}: {value}" for key, value in describe_host().items()))
        for part in parts:
            if part.__name__ in arguments.only:
                print(f"\n{part.__doc__}\n")
                part(arguments.data)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def rounded(value: float) -> str:
    """To three significant digits."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"


def third_party(path: Path) -> list[np.lib.npyio.NpzFile]:
    """The file's arrays, in a list that is empty where it is absent."""
    if path.exists():
        return [np.load(path)]
    print(f"({path.name} is absent, and left out)")
    return []


def fixed(radius: float, min_samples: int = 5, link: float = 1.5, **others: object) -> dict:
    """All three parameters, so that nothing is tuned."""
    return {"radius": radius, "min_samples": min_samples, "link": link, **others}


def embeddings(data: Path) -> Iterator[Stream]:
    """The real sentence embeddings that are present, in float32."""
    for name, parameters in (("banking77", fixed(0.7, link=0.5)), ("tweets", fixed(0.9, link=0.4))):
        for file in third_party(data / f"{name}.npz"):
            yield Stream(name, file["X"].astype(np.float32), file["y"], parameters)


def kdd99(data: Path) -> Iterator[Stream]:
    """Network traffic, if it is present: log1p of the numeric columns, in the file's order."""
    for file in third_party(data / "kdd99.npz"):
        yield Stream("kdd99, d = 38", np.log1p(file["X"], order="C"), file["y"], fixed(1.5))


def blobs(n_blobs: int, d: int, each: int = 200, half_life: int | None = None) -> Stream:
    X, y = datasets.blobs(each * n_blobs, d, n_blobs)
    parameters = fixed(datasets.blob_radius(d), half_life=half_life)
    return Stream(f"{n_blobs:,} blobs, d = {d}", X, y, parameters)


def uniform(d: int, n_samples: int, radius: float, link: float = 1.5) -> Stream:
    """The unit square or cube."""
    X = np.random.default_rng(0).uniform(size=(n_samples, d))
    return Stream(f"uniform, d = {d}", X, None, fixed(radius, link=link))
