"""`codas-gpu dataset`."""

from argparse import Namespace
from inspect import signature

import numpy as np
import pyarrow as pa

from codas_gpu import datasets
from codas_gpu.cli.console import say
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.tables import InputError
from codas_gpu.cli.tables.writers import open_table, output_file, suffix

_PAGE_VALUES = 2**22


def run(arguments: Namespace) -> int:
    make, path = getattr(datasets, arguments.name), arguments.file
    check_outputs([], {"FILE": path})
    is_npy = suffix(path) == ".npy"
    sizes = {}
    for option in ("samples", "features", "blobs"):
        if (value := getattr(arguments, option)) is not None:
            if f"n_{option}" not in signature(make).parameters:
                raise InputError(f"the data set {arguments.name} takes no --{option}.")
            sizes[f"n_{option}"] = value
    if arguments.seed < 0:
        raise InputError("--seed cannot be negative.")
    X, y = make(seed=arguments.seed, **sizes)
    if is_npy:
        with output_file(path) as file:
            np.save(file, np.column_stack([X, y.astype(X.dtype)]) if arguments.truth else X)
    else:
        _write_table(path, X, [y] if arguments.truth else [])
    say(
        f"Wrote {len(X):,} samples of {X.shape[1]:,} features" + f" to {path}" * (path != "-") + "."
    )
    return 0


def _write_table(path: str, X: np.ndarray, truth: list[np.ndarray]) -> None:
    schema = pa.schema((f"x{at + 1}", pa.from_numpy_dtype(X.dtype)) for at in range(X.shape[1]))
    step = _PAGE_VALUES // X.shape[1] + 1
    with open_table(path, schema, np.dtype([("class", y.dtype) for y in truth])) as write:
        for rows in (slice(start, start + step) for start in range(0, len(X), step)):
            write([pa.chunked_array([column]) for column in X[rows].T], [y[rows] for y in truth])
