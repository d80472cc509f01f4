"""The command for a card is rehearsed in the emulator, where its figures mean nothing."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from platformdirs import user_cache_dir

from codas_gpu import datasets
from tests.emulator import emulated

CHECKOUT = Path(__file__).parents[3]
# Stands in for compute-sanitizer. It drops its three options, and then runs the program, or not.
SANITIZER = """#!/bin/sh
case $1 in *memcheck) shift 3; exec "$@";; *racecheck) exit 1;; *) sleep 600;; esac
"""
ABSENT = ("platformdirs", "xxhash", "dask", "river", "pandas", "polars", "plotly", "build")


def remove_library(name, folder):
    """With `folder` on the path, `name` cannot be imported."""
    (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError(\"No module named '{name}'\")")


@pytest.fixture
def check(tmp_path):
    """Runs the command on a host that lacks some libraries. Gives its status and its verdicts."""
    with emulated():  # it skips where the emulator cannot run
        pass
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    for name in ABSENT:
        remove_library(name, tmp_path)
    environment = {"NUMBA_CACHE_DIR": user_cache_dir("codas-gpu"), **os.environ}
    environment.update(PATH=f"{tmp_path}:{os.environ['PATH']}", PYTHONPATH=str(tmp_path))
    environment.update(CUDA_VISIBLE_DEVICES="")

    def run(*options):
        command = [sys.executable, CHECKOUT / "bench/cuda_speed.py", "--output", tmp_path, *options]
        status = subprocess.run(command, env=environment).returncode
        lines = (tmp_path / "summary.txt").read_text().splitlines()
        return status, {line.split()[0]: line.split(" s  ")[1] for line in lines}

    return run


def test_a_rehearsal_goes_on_past_a_failing_stage(check, tmp_path):
    status, verdicts = check("--emulated", "--only", "half-life", "memcheck", "racecheck", "tests")
    assert (status, verdicts.pop("racecheck")) == (1, "FAILED: exit status 1")
    assert verdicts == dict.fromkeys(["half-life", "memcheck", "tests"], "passed")
    timings = (tmp_path / "half-life.txt").read_text()
    for text in ("rehearsal", "cuBLAS products", "fold.cu: fold_384", "connect", "labels agree"):
        assert text in timings


def test_a_stage_that_hangs_is_ended(check):
    assert check("--only", "synccheck", "--seconds", "1") == (
        1,
        {"synccheck": "FAILED: out of time"},
    )


def test_with_no_device_it_fails_and_does_not_skip(check, tmp_path):
    assert check("--only", "memcheck") == (1, {"memcheck": "FAILED: exit status 1"})
    assert "no CUDA device" in (tmp_path / "memcheck.txt").read_text()


def test_every_stream_is_timed_against_its_targets(capsys, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "bench")
    import cuda_speed
    import cuda_stream

    assert tuple(cuda_stream.STREAMS) == cuda_speed.STREAMS
    for name in ("start", "blobs-128", "hard", "skewed"):
        assert cuda_stream.main([name, "--emulated"]) == 0
    assert "45,000,000, missed" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
def test_real_streams_are_timed_and_a_wrong_label_ends_the_run(capsys, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(CHECKOUT / "bench")
    import cuda_real

    X, y = datasets.blobs(30, 8, 2)
    np.savez(tmp_path / "tweets.npz", X=X, y=y)
    monkeypatch.setattr(cuda_real, "CALL_ROWS", (16, 30))
    with emulated(checked=False):
        for part in (cuda_real.learning, cuda_real.prediction, cuda_real.defaults):
            part(tmp_path)
            assert capsys.readouterr().out.count("\n| tweets |") == 2
        with pytest.raises(SystemExit, match="LABELS DIFFER"):
            cuda_real.compared(lambda backend, _: [np.array([backend == "cpu"])], X)


def test_a_package_that_does_not_import_is_an_error_and_no_skip(tmp_path):
    remove_library("sklearn", tmp_path)
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/backends/cuda/test_card.py"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    result = subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert result.returncode == pytest.ExitCode.INTERNAL_ERROR and "'sklearn'" in result.stderr
