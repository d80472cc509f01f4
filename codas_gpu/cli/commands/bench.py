"""`codas-gpu bench`."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from rich.console import Console

from codas_gpu import datasets
from codas_gpu.backends.cuda import open_backend
from codas_gpu.cli.benchmark import report
from codas_gpu.cli.benchmark.hardware import describe_gpu, describe_host
from codas_gpu.cli.benchmark.measurement import measure
from codas_gpu.cli.console import say, show
from codas_gpu.cli.inputs import read_options
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.tables import feature_rows
from codas_gpu.core.parameters import DEFAULT_LINK, DEFAULT_MIN_SAMPLES, Parameters
from codas_gpu.errors import BackendError
from codas_gpu.model.calibration import calibrate

SAMPLES, GROUPS, EMBEDDING_FEATURES, BLOB_FEATURES = 200_000, 1000, 384, 128


def run(arguments: Namespace) -> int:
    inputs = [arguments.input] if arguments.input else []
    check_outputs(inputs, {"--json": arguments.json, "--plot": arguments.plot})
    if arguments.plot and Path(arguments.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot {arguments.plot} must end in .png, .svg or .pdf.")

    setting = describe_host()
    backends = list(dict.fromkeys(arguments.backends or ["cpu", "cuda"]))
    if "cuda" in backends:
        try:
            open_backend()
            setting["GPU"] = describe_gpu()
        except BackendError as error:
            if arguments.backends:
                raise
            backends.remove("cuda")
            setting["GPU"] = f"none: {error}"

    name, X, parameters = _stream(arguments)
    setting["stream"] = f"{name}: {len(X):,} × {X.shape[1]:,} {X.dtype}"
    setting["parameters"] = (
        f"radius {parameters.radius:.4g}, min-samples {parameters.min_samples}, "
        f"link {parameters.link:.3g}"
    )
    show(list(setting.items()), stderr=False)
    measurement = measure(X, parameters, backends, arguments.repeats)
    for table in report.tables(measurement):
        Console().print("", table)
    if arguments.json:
        report.save_json(measurement, setting, Path(arguments.json))
    if arguments.plot:
        report.save_plot(measurement, setting["stream"], Path(arguments.plot))

    faults = [f"{n}: {d}" for n, result in measurement.backends.items() for d in result.differences]
    for fault in faults:
        say(f"codas-gpu: error: {fault}", "red")
    return 1 if faults else 0


def _stream(arguments: Namespace) -> tuple[str, np.ndarray, Parameters]:
    """The samples, and parameters with nothing left to calibrate, so that it is not timed."""
    n_samples = arguments.samples or SAMPLES
    parameters = Parameters(arguments.radius, arguments.min_samples, arguments.link)
    is_shaped = arguments.features or arguments.micro_clusters
    kind = arguments.generate or ("blobs" if is_shaped else "embeddings")
    if arguments.input:
        if is_shaped or arguments.generate:
            raise ValueError("--generate, --features and --micro-clusters do not apply to a file.")
        name, X = arguments.input, _head(arguments, n_samples)
    elif kind == "embeddings":
        d, n_topics = arguments.features or EMBEDDING_FEATURES, arguments.micro_clusters or GROUPS
        name, X = (
            f"embeddings of {n_topics:,} topics",
            datasets.embeddings(n_samples, d, n_topics)[0],
        )
        parameters = _filled(parameters, datasets.EMBEDDING_RADIUS, datasets.EMBEDDING_LINK)
    else:
        d, n_blobs = arguments.features or BLOB_FEATURES, arguments.micro_clusters or GROUPS
        if n_samples < n_blobs:
            raise ValueError(f"{n_blobs:,} --micro-clusters need at least as many --samples.")
        # In few dimensions, blobs need more room and a larger radius to be a micro-cluster each.
        spread = max(1, 3 * n_blobs ** (1 / d) / d**0.5)
        radius = max(datasets.blob_radius(d), 0.1 * (d**0.5 + 4))
        name, X = f"{n_blobs:,} blobs", datasets.blobs(n_samples, d, n_blobs, spread=spread)[0]
        parameters = _filled(parameters, radius, DEFAULT_LINK)
    rules = calibrate(
        X,
        parameters.radius,
        parameters.min_samples,
        parameters.link,
        alpha=parameters.alpha,
        scale=parameters.scale,
    )
    return name, X, Parameters(rules.radius, rules.min_samples, rules.link)


def _filled(given: Parameters, radius: float, link: float) -> Parameters:
    """The given parameters, and for the rest those that suit a generated stream."""
    min_samples = given.min_samples or DEFAULT_MIN_SAMPLES
    return Parameters(given.radius or radius, min_samples, given.link or link)


def _head(arguments: Namespace, n_samples: int) -> np.ndarray:
    chunks, left = [], n_samples
    for rows in feature_rows([arguments.input], read_options(arguments)):
        chunks.append(rows[:left])
        left -= len(chunks[-1])
        if not left:
            break
    if left == n_samples:
        raise ValueError(f"{arguments.input} has no valid rows.")
    return np.concatenate(chunks)
