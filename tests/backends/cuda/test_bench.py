"""The benchmark's code runs. In the emulator its figures mean nothing, and none is kept."""

import runpy
from pathlib import Path

import pytest

from tests.emulator import emulated

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def test_the_benchmark_reports_every_stage(capsys, monkeypatch):
    folder = Path(__file__).parents[3] / "bench"
    monkeypatch.syspath_prepend(folder)
    with emulated():
        main = runpy.run_path(str(folder / "cuda_speed.py"))["main"]
        bench = main.__globals__
        bench["WORKS"] = [bench["Work"](40, 4, {"learn, device input": 1e12})]
        assert main(["--rows", "24", "--no-tests"]) == 0
    output = capsys.readouterr().out
    for text in ("not timings", "missed", "cuBLAS products", "chains.cu: fold", "labels agree"):
        assert text in output
