"""`codas-gpu bench`."""

import json

import numpy as np
import pytest

from codas_gpu import datasets
from codas_gpu.backends.cpu.index import grid
from codas_gpu.cli import main
from codas_gpu.cli.benchmark.hardware import BLAS_RESTRICTIONS

QUICK = ["bench", "--backends", "cpu", "--repeats", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("features", ["2", "128"])
def test_it_reports_and_saves_its_figures(tmp_path, capsys, features):
    size = ["--samples", "600", "--features", features, "--micro-clusters", "12"]
    assert main([*QUICK, *size, "--json", "a.json", "--plot", "a.png"]) == 0
    assert "MiniBatchKMeans" in capsys.readouterr().out
    result = json.loads((tmp_path / "a.json").read_text())["backends"]["cpu"]
    assert (result["micro_clusters"], result["differences"]) == (12, [])
    assert set(result["ratios"]) == {"reference", "kmeans", "product"}
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_it_generates_embeddings_and_names_a_restriction_of_blas(tmp_path, monkeypatch):
    for restricted in (False, True):
        for name in BLAS_RESTRICTIONS:
            monkeypatch.delenv(name, raising=False)
        if restricted:
            monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
        assert main([*QUICK, "--samples", "200", "--json", "a.json"]) == 0
        setting = json.loads((tmp_path / "a.json").read_text())["setting"]
        assert setting["stream"] == "embeddings of 1,000 topics: 200 × 384 float32"
        assert ("restricted by OPENBLAS_CORETYPE=Haswell" in setting["BLAS"]) == restricted


def test_it_fails_when_a_backend_is_wrong(capsys, monkeypatch):
    np.save("own.npy", datasets.spiral(800)[0])
    assert main([*QUICK, "own.npy"]) == 0
    monkeypatch.setattr(grid, "CELL", 0.5)
    assert main([*QUICK, "own.npy", "--radius", "1"]) == 1
    assert "differ from those of the reference" in capsys.readouterr().err
