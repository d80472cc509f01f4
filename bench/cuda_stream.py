"""Times the CUDA backend on one stream, kernel by kernel. `cuda_speed.py` runs all of them.

    python bench/cuda_stream.py blobs-768

The float32 stream is cut into five calls. The first fills the model, the next three are timed and
their median counts, and the last is profiled. The CPU backend learns the same calls on all cores,
and the exit status is 1 unless all the labels agree. The stream takes at most 4 GB on the host, and
a quarter of the card's free memory.
"""

import argparse
import math
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from harness import rounded, table

from codas_gpu import CODAS, datasets
from codas_gpu.backends.cuda import open_backend, source
from codas_gpu.backends.memory import to_host
from codas_gpu.cli.benchmark.hardware import describe_gpu, describe_host
from codas_gpu.cli.benchmark.timing import Job, rates

CALLS = 5
YARDSTICK_ROWS = 32_768
EMULATED_ROWS, EMULATED_GROUPS = 32, 4
CPU, YARDSTICK = "learn, CPU backend", "CuPy's float32 product and argmin"
DEVICE, HOST = "learn, device input", "learn, host input"

Made = tuple[np.ndarray, dict[str, Any]]  # samples, and parameters


def blobs(rows: int, features: int, groups: int) -> Made:
    return datasets.blobs(rows, features, groups)[0], {"radius": datasets.blob_radius(features)}


def hard(rows: int, features: int, groups: int) -> Made:
    X, _ = datasets.embeddings(rows, features, groups)
    return X, {"radius": datasets.EMBEDDING_RADIUS, "link": 0.5}


def forgetting(rows: int, features: int, groups: int) -> Made:
    X, parameters = hard(rows, features, groups)
    return X, parameters | {"half_life": rows // CALLS // 2}


def skewed(rows: int, features: int, groups: int) -> Made:
    """Like network traffic: bursts of 64 rows from one source, of which the first has 60%."""
    rng = np.random.default_rng(0)
    sources = np.repeat(rng.zipf(2.0, rows // 64 + 1) % groups, 64)[:rows]
    X = rng.standard_normal((groups, features), np.float32)[sources]
    X += rng.standard_normal((rows, features), np.float32) * (rng.random((rows, 1)) ** 8 / 4)
    return X, {"radius": datasets.blob_radius(features)}


class Stream(NamedTuple):
    make: Callable[[int, int, int], Made]
    rows: int  # in a call, at most
    features: int
    groups: int  # blobs, topics or sources
    # On an H100, in samples a second, given the rate of the yardstick.
    targets: Callable[[float], dict[str, float]] = lambda _: {}


STREAMS = {
    "blobs-768": Stream(blobs, 2**18, 768, 10_000, lambda _: {DEVICE: 12e6, HOST: 5e6}),
    "blobs-128": Stream(blobs, 2**20, 128, 1000, lambda _: {DEVICE: 45e6}),
    "hard": Stream(hard, 2**17, 384, 1000, lambda yardstick: {DEVICE: 3 * yardstick}),
    "skewed": Stream(skewed, 2**17, 38, 1000),
    "half-life": Stream(forgetting, 2**17, 384, 1000),
}


def cuda() -> Any:
    """The backend's device module, which imports only where CuPy does."""
    from codas_gpu.backends.cuda import device

    return device


def wait_until_idle() -> None:
    cuda().cupy.cuda.get_current_stream().synchronize()
    cuda().find_device().stream.synchronize()


def job(
    method: Callable[[Any], Any], calls: Sequence[Any], answers: list[Any] | None = None
) -> Job:
    """Gives `method` the next call each time, and waits until the device is idle."""
    remaining = iter(calls)

    def run() -> None:
        answer = method(next(remaining))
        wait_until_idle()
        if answers is not None:
            answers.append(answer)

    return Job(run, len(calls[0]))


def yardstick(centres: np.ndarray) -> Callable[[Any], None]:
    cupy = cuda().cupy
    columns = cupy.asarray(np.ascontiguousarray(centres.T, np.float32))

    def run(rows: Any) -> None:
        for start in range(0, len(rows), YARDSTICK_ROWS):
            cupy.argmin(cupy.matmul(rows[start : start + YARDSTICK_ROWS], columns), axis=1)

    return run


def profile(model: CODAS, rows: Any) -> dict[str, float]:
    """Seconds in each kernel, by CUDA events, and in all else."""
    api, device = cuda().cupy.cuda, cuda().find_device()
    spans = []

    def timed(method: Callable[..., None]) -> Callable[..., None]:
        def run(*arguments: Any, **options: Any) -> None:
            stream = api.get_current_stream()
            start = stream.record(api.Event())
            method(*arguments, **options)
            kernel = arguments[0] if isinstance(arguments[0], str) else None
            spans.append((kernel, start, stream.record(api.Event())))

        return run

    with patch.multiple(device, launch=timed(device.launch), multiply=timed(device.multiply)):
        begun = time.perf_counter()
        job(model.partial_fit_predict, [rows]).run()
        total = time.perf_counter() - begun
    stages: dict[str, float] = defaultdict(float)
    for kernel, start, stop in spans:
        stages[stage(kernel)] += api.get_elapsed_time(start, stop) / 1000
    stages["host code, copies and waits"] = total - sum(stages.values())
    return stages


def stage(kernel: str | None) -> str:
    """A kernel with the file that it is in, or the matrix product."""
    if kernel is None:
        return "cuBLAS products"
    definition = re.compile(rf"^KERNEL (__launch_bounds__\(.*?\)\s)?{kernel}\(", re.MULTILINE)
    return next(
        f"{name}: {kernel}" for name in source.FILES if definition.search(source.read(name))
    )


def report(stream: Stream) -> bool:
    """Time one stream, and say whether the backends agree on it."""
    fitting = cuda().find_device().free_bytes() // 4 // (CALLS * 4 * stream.features)
    rows = min(stream.rows, fitting)
    print(f"d = {stream.features}, {stream.groups:,} groups, {rows:,} samples a call\n")
    X, parameters = stream.make(CALLS * rows, stream.features, stream.groups)
    parameters = {"min_samples": 5, "link": 1.5} | parameters
    on_host = np.split(X, CALLS)
    on_device = [cuda().cupy.asarray(call) for call in on_host]
    cpu, expected = CODAS(backend="cpu", **parameters), list[Any]()
    inputs = {"device input": on_device, "host input": on_host}
    models = {place: CODAS(backend="cuda", **parameters) for place in inputs}
    labels = {place: list[Any]() for place in inputs}

    learning, others = {CPU: job(cpu.partial_fit_predict, on_host, expected)}, {}
    for place, calls in inputs.items():
        learning[f"learn, {place}"] = job(models[place].partial_fit_predict, calls, labels[place])
        others[f"predict, {place}"] = job(models[place].predict, calls)
    speeds = rates(learning, CALLS - 2, math.inf)
    others[YARDSTICK] = job(yardstick(cpu.micro_centers_), on_device)
    speeds |= rates(others, CALLS - 2, math.inf)

    def line(name: str, speed: float) -> list[str]:
        target = stream.targets(speeds[YARDSTICK]).get(name)
        verdict = f"{rounded(target)}, {'met' if speed >= target else 'missed'}" if target else ""
        ratios = [rounded(speed / speeds[other]) for other in (CPU, YARDSTICK)]
        return [name, rounded(speed), verdict, *ratios]

    header = ["Work", "Samples/s", "Target on an H100", "÷ CPU's learning", "÷ product"]
    table(header, (line(*each) for each in speeds.items()))
    print("\nNanoseconds a sample, to learn\n")
    profiles = [profile(models[place], calls[-1]) for place, calls in inputs.items()]
    stages = dict.fromkeys(name for each in profiles for name in each)
    times = ([name, *(rounded(each[name] / rows * 1e9) for each in profiles)] for name in stages)
    table(["Stage", *inputs], times)

    work = models["device input"]._model.learner.work
    print(f"\n{work['screen']:,} batches, {work['rounds']:,} rounds", end=" ")
    print(f"and {work['serial steps'] / len(X):.2f} serial steps a row.")

    agree = all(np.array_equal(list(map(to_host, each)), expected) for each in labels.values())
    print("\nThe labels agree." if agree else "\nTHE LABELS DIFFER.")
    return agree


def start() -> bool:
    """Name the machine, and compile what the streams need, so that they are not charged for it."""
    print(describe_gpu(), *map(": ".join, describe_host().items()), sep="\n")
    X, parameters = forgetting(400, 38, 4)
    on_cpu, on_gpu = (CODAS(backend=x, min_samples=5, **parameters).fit(X) for x in ("cpu", "cuda"))
    return np.array_equal(on_cpu.predict(X), on_gpu.predict(X))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stream", choices=["start", *STREAMS])
    parser.add_argument("--emulated", action="store_true", help="rehearse, at a small size")
    options = parser.parse_args(arguments)
    stream = STREAMS.get(options.stream)
    context: AbstractContextManager = nullcontext()
    if options.emulated:
        sys.path.append(str(Path(__file__).parents[1]))
        from tests.emulator import emulated

        print("A rehearsal in the emulator: none of these figures is a GPU's.")
        stream = stream and stream._replace(rows=EMULATED_ROWS, groups=EMULATED_GROUPS)
        context = emulated()
    with context:
        open_backend()
        return 0 if (report(stream) if stream else start()) else 1


if __name__ == "__main__":
    sys.exit(main())
