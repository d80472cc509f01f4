"""The command line on large files and on a slow pipe: memory, speed and latency.

Each pass of `codas-gpu cluster` is set against the library on the same rows in memory, and for CSV
also against pyarrow reading the file and doing nothing else. All may use every core.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from harness import rounded, table
from pyarrow import csv

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.hardware import describe_host
from codas_gpu.cli.tables import feature_rows

COMMAND = [sys.executable, "-m", "codas_gpu"]
FEATURES, BLOBS, PAGE_ROWS = 128, 1000, 2**16
RADIUS, MIN_SAMPLES, LINK = datasets.blob_radius(FEATURES), 5, 1.5
# With these and a radius given, nothing is tuned, and the time is that of reading and learning.
GIVEN = [f"--min-samples={MIN_SAMPLES}", f"--link={LINK}"]
CSV_BYTES_PER_VALUE = 10.8

# A child's peak memory starts from its parent's, so the command gets a small parent.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


def pages(count: int) -> Iterator[np.ndarray]:
    """Blobs as `datasets.blobs` makes them, without holding them all."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((BLOBS, FEATURES), np.float32)
    for _ in range(count):
        noise = rng.standard_normal((PAGE_ROWS, FEATURES), np.float32)
        yield centres[rng.integers(BLOBS, size=PAGE_ROWS)] + np.float32(0.1) * noise


def write_npy(path: Path, n_bytes: float) -> None:
    count = int(np.ceil(n_bytes / (4 * FEATURES * PAGE_ROWS)))
    header = {"descr": "<f4", "fortran_order": False, "shape": (count * PAGE_ROWS, FEATURES)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for page in pages(count):
            file.write(page.data)


def write_csv(path: Path, n_bytes: float) -> None:
    schema = pa.schema((f"x{at}", pa.float32()) for at in range(FEATURES))
    with csv.CSVWriter(path, schema) as writer:
        for page in pages(int(np.ceil(n_bytes / (CSV_BYTES_PER_VALUE * FEATURES * PAGE_ROWS)))):
            writer.write_table(pa.table(list(page.T), schema))


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def library(X: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """The seconds of each pass, and the labels."""
    model, labels = CODAS(RADIUS, MIN_SAMPLES, LINK, backend="cpu", compute_labels=False), []
    learning = seconds(model.fit, X)
    labelling = seconds(lambda: labels.append(model.predict(X)))
    return {"learning": learning, "labelling": labelling}, labels[0]


def command(path: Path) -> tuple[dict[str, float], np.ndarray, int]:
    """The seconds of each pass, the labels, and the peak of resident memory in bytes."""
    labels, summary = path.with_name("labels.npy"), path.with_name("summary.json")
    options = [f"--radius={RADIUS}", "--backend=cpu", f"--output={labels}", f"--json={summary}"]
    line = [
        sys.executable,
        "-c",
        _PEAK,
        *COMMAND,
        "cluster",
        str(path),
        "--quiet",
        *GIVEN,
        *options,
    ]
    peak = int(subprocess.check_output(line)) * _PEAK_UNIT
    return json.loads(summary.read_text())["seconds"], np.load(labels), peak


def compare(path: Path, repeats: int) -> Iterator[list[str]]:
    is_csv = path.suffix == ".csv"
    X = np.concatenate(list(feature_rows([str(path)]))) if is_csv else np.load(path)
    library(X[:PAGE_ROWS])  # compiles, for the command too
    ours, theirs, parsing, peak = [], [], [], 0
    for _ in range(repeats):
        times, labels, memory = command(path)
        baseline, expected = library(X)
        if not np.array_equal(labels, expected):
            sys.exit(f"{path.name}: the command's labels differ from the library's")
        ours.append(times)
        theirs.append(baseline)
        parsing.append(seconds(csv.read_csv, path) if is_csv else 0.0)
        peak = max(peak, memory)
    for name in ("learning", "labelling"):
        mine, alone = (median(run[name] for run in runs) for runs in (ours, theirs))
        parser = median(parsing)
        yield [
            f"{path.stat().st_size / 1e9:.2g} GB {path.suffix}",
            name,
            *(rounded(len(X) / taken) if taken else "" for taken in (mine, alone, parser)),
            f"{max(alone, parser) / mine:.0%}",
            f"{peak / 1e6:,.0f}",
        ]


def pipe_latencies(rows: int = 200) -> list[float]:
    """Seconds from sending each row to reading its label, from the very first row."""
    line = [*COMMAND, "cluster", "-", "--radius=0.5", *GIVEN, "--quiet"]
    subprocess.check_output(line, input=b"0,0\n")  # compiles all that a pipe needs
    delays = []
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        assert process.stdin and process.stdout
        time.sleep(5)  # the command starts up
        for x, y in datasets.spiral(rows)[0]:
            start = time.perf_counter()
            process.stdin.write(f"{x},{y}\n".encode())
            while process.stdout.readline() == b"cluster\n":
                pass
            delays.append(time.perf_counter() - start)
            time.sleep(0.01)
    return delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="1 is a 4 GB .npy and a 1 GB CSV")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="for the files (default: the temporary one)")
    arguments = parser.parse_args()
    print("; ".join(f"{key}: {value}" for key, value in describe_host().items()), end="\n\n")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        write_npy(folder / "blobs.npy", 4e9 * arguments.scale)
        write_csv(folder / "blobs.csv", 1e9 * arguments.scale)
        rates = ["Command, rows/s", "Library", "Parser", "Share of the slower"]
        files = [folder / "blobs.npy", folder / "blobs.csv"]
        rows = (row for path in files for row in compare(path, arguments.repeats))
        table(["File", "Pass", *rates, "Peak memory, MB"], rows)
    delays = 1e3 * np.array(pipe_latencies())
    print(f"\nA slow pipe's label takes {np.median(delays):.1f} ms, at worst {delays.max():.1f}.")


if __name__ == "__main__":
    main()
