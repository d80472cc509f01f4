"""Runs the GPU tests, and then times the CUDA backend on settled streams, stage by stage.

    python bench/cuda_speed.py

A stream of float32 blobs is cut into six calls. The first settles the model, the next four are
timed and their median counts, and the last is profiled. The CPU backend learns the same calls on
all cores, and the exit status is not 0 unless the tests pass and all the labels agree. It needs
about 24 GB of device memory; `--rows` lowers that.
"""

import argparse
import math
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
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
from codas_gpu.errors import BackendError

CALLS = 6
YARDSTICK_ROWS = 32_768
CPU, YARDSTICK = "learn, CPU backend", "CuPy's float32 product and argmin"


class Work(NamedTuple):
    features: int
    blobs: int
    targets: dict[str, float]  # samples per second on an H100


WORKS = (
    Work(768, 10_000, {"learn, device input": 6e6, "learn, host input": 2e6}),
    Work(128, 1000, {"learn, device input": 20e6}),
)


def cuda() -> Any:
    """The backend's device module, which imports only where CuPy does."""
    from codas_gpu.backends.cuda import device

    return device


def job(
    method: Callable[[Any], Any], calls: Sequence[Any], answers: list[Any] | None = None
) -> Job:
    """Gives `method` the next call each time, and waits until the device is idle."""
    remaining = iter(calls)

    def run() -> None:
        answer = method(next(remaining))
        cuda().cupy.cuda.get_current_stream().synchronize()
        cuda().find_device().stream.synchronize()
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


def report(work: Work, rows: int) -> bool:
    """Time one kind of stream, and say whether the backends agree on it."""
    print(f"\nd = {work.features}, {work.blobs:,} blobs, {rows:,} samples a call\n", flush=True)
    on_host = np.split(datasets.blobs(CALLS * rows, work.features, work.blobs)[0], CALLS)
    on_device = [cuda().cupy.asarray(call) for call in on_host]
    radius = datasets.blob_radius(work.features)
    cpu, expected = CODAS(radius, backend="cpu"), list[Any]()
    inputs = {"device input": on_device, "host input": on_host}
    models = {place: CODAS(radius, backend="cuda") for place in inputs}
    labels = {place: list[Any]() for place in inputs}

    learning, others = {CPU: job(cpu.partial_fit_predict, on_host, expected)}, {}
    for place, calls in inputs.items():
        learning[f"learn, {place}"] = job(models[place].partial_fit_predict, calls, labels[place])
        others[f"predict, {place}"] = job(models[place].predict, calls)
    speeds = rates(learning, CALLS - 2, math.inf)
    others[YARDSTICK] = job(yardstick(cpu.micro_centers_), on_device)
    speeds |= rates(others, CALLS - 2, math.inf)

    def line(name: str, speed: float) -> list[str]:
        target = work.targets.get(name)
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

    agree = all(np.array_equal(list(map(to_host, each)), expected) for each in labels.values())
    print("\nThe labels agree." if agree else "\nTHE LABELS DIFFER.")
    return agree


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2**19, help="samples in each call")
    parser.add_argument("--no-tests", action="store_true", help="only time")
    options = parser.parse_args(arguments)
    try:
        open_backend()
    except BackendError as error:
        print(f"Not measured: {error}", file=sys.stderr)
        return 1
    print(describe_gpu(), *map(": ".join, describe_host().items()), sep="\n", flush=True)
    passed = True
    if not options.no_tests:
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "-q", "--durations=5"]
        passed = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == 0
    agreements = [report(work, options.rows) for work in WORKS]
    return 0 if passed and all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
