"""Runs commands in this process, and keeps what a kill at any moment would have left."""

import gzip
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from codas_gpu import datasets
from codas_gpu.cli import main
from codas_gpu.cli.results import Results
from codas_gpu.cli.tables import lines
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.model.model_file.contents import differences

X = datasets.spiral(4000)[0]
FIXED = "--radius 0.6 --min-samples 5 --link 1.5"
FORMATS = ("csv", "csv.gz", "jsonl", "npy", "parquet", "feather")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder. Text is read in small blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lines, "HEAD_BYTES", 20_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    return tmp_path


def run(command):
    return main(command.split())


def piped(command, text):
    """Run on the named pipe `pipe`. `text` may be a function that writes to it."""

    def send():
        with open("pipe", "w") as pipe:
            text(pipe) if callable(text) else pipe.write(text)

    os.mkfifo("pipe")
    threading.Thread(target=send, daemon=True).start()
    try:
        return run(command)
    finally:
        os.remove("pipe")


def csv(rows, header="a,b\n"):
    return header + "".join(f"{a!r},{b!r}\n" for a, b in rows.tolist()).replace("nan", "n/a")


def write(name, rows):
    """Write two columns in the format of the name. NaN makes a faulty row."""
    table, path = pa.table({"a": rows[:, 0], "b": rows[:, 1]}), Path(name)
    if name.endswith(".npy"):
        np.save(name, rows)
    elif name.endswith(".parquet"):
        parquet.write_table(table, name)
    elif name.endswith(".feather"):
        feather.write_feather(table, name)
    elif name.endswith(".jsonl"):
        text = "".join(f'{{"a": {a!r}, "b": {b!r}}}\n' for a, b in rows.tolist())
        path.write_text(text.replace("nan", "null"))
    else:
        data = csv(rows).encode()
        path.write_bytes(gzip.compress(data, 1, mtime=0) if name.endswith(".gz") else data)


def labels_in(path):
    return np.loadtxt(path, int, skiprows=1, ndmin=1, delimiter=",", usecols=-1)


def same_model(path, expected):
    return not differences(model_file.load(path), expected.snapshot())


def seen(path="m"):
    return model_file.load(path).clock.rows


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def restore(saved):
    for path in Path().iterdir():
        path.unlink()
    for name, content in saved.items():
        Path(name).write_bytes(content)


@contextmanager
def kills():
    """A list that gets a copy of the folder around each step and each file that is put in place."""
    copies = []

    def copying(function):
        def wrapper(*arguments, **options):
            copies.append(files())
            result = function(*arguments, **options)
            copies.append(files())
            return result

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in (os, "replace"), (Model, "learn"), (Results, "add"):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        yield copies
