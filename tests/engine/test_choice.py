"""When `backend="auto"` takes the GPU, and what happens where there is none or it is broken."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.backends.cuda import NoDeviceError, open_backend
from codas_gpu.backends.cuda.batch_sizing import Limits
from codas_gpu.engine import choice
from codas_gpu.errors import BackendError
from tests.emulator import emulated, machine
from tests.equivalence import assert_same_bits
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::codas_gpu.ParameterWarning"
)

X, PARAMETERS = STREAMS["blobs-33"](90)


@pytest.fixture(autouse=True)
def large_at_50_rows(monkeypatch):
    monkeypatch.setattr(choice, "GPU_ROWS", 50)
    monkeypatch.setattr(choice, "GPU_VALUES", 1)


@pytest.fixture
def unchecked(monkeypatch):
    """The emulator, with a device that has yet to be checked."""
    with emulated(Limits()) as cupy:
        from codas_gpu.backends.cuda import self_check

        monkeypatch.setattr(self_check, "_fault", cache(self_check._fault.__wrapped__))
        yield cupy


def assert_falls_back(reason):
    with pytest.raises(BackendError, match=f"{reason}.*(backend='cpu'|pip install)"):
        CODAS(backend="cuda", **PARAMETERS).fit(X)
    with pytest.warns(RuntimeWarning, match=f"using the CPU: .*{reason}"):
        model = CODAS(**PARAMETERS).fit(X)
    assert model.backend_ == "cpu"
    assert_same_bits(model.labels_, CODAS(backend="reference", **PARAMETERS).fit_predict(X))


def test_auto_moves_to_the_gpu_for_a_large_call(cupy):
    model = CODAS(**PARAMETERS)
    first = model.partial_fit_predict(X[:30])
    assert model.backend_ == "cpu"
    second = model.partial_fit_predict(X[30:])
    assert model.backend_ == "cuda"
    expected = CODAS(backend="reference", **PARAMETERS).partial_fit_predict(X)
    assert_same_bits(np.concatenate([first, second]), expected)


def test_auto_takes_the_gpu_for_few_features_only_if_they_are_on_it(cupy):
    assert CODAS(1.0).partial_fit(X[:, :2]).backend_ == "cpu"
    assert CODAS(1.0).partial_fit(cupy.asarray(X[:5, :2].copy())).backend_ == "cuda"


def test_a_device_is_checked_once_and_with_both_commits(unchecked):
    open_backend()
    assert all(machine.counts[kernel] for kernel in ("walk", "verify", "unite", "predict", "score"))
    machine.counts.clear()
    open_backend()
    assert not machine.counts


def test_a_device_with_wrong_results_is_not_used(unchecked, monkeypatch):
    monkeypatch.setattr(machine.settings, "product_error", 0.01)
    assert_falls_back("does not reproduce the reference: its labels, centres")


def test_a_device_without_cublas_is_not_used(unchecked, monkeypatch):
    def missing():
        raise ImportError("libcublas.so: no such file")

    monkeypatch.setattr(unchecked.cuda, "get_cublas_handle", missing)
    assert_falls_back("cannot run the kernels .*libcublas.so")


def test_a_full_device_is_tried_again_later(unchecked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(machine.settings, "memory", 0)
        assert_falls_back("out of memory")
    assert open_backend().name == "cuda"


def refuse(cupy, monkeypatch, status, driver):
    def count():
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count)
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: driver)


def test_an_old_driver_is_reported(unchecked, monkeypatch):
    refuse(unchecked, monkeypatch, status=35, driver=11000)
    assert_falls_back("cudaError 35.*Update the NVIDIA driver")


@pytest.mark.parametrize(("status", "driver"), [(35, 0), (100, 13000)])
def test_auto_is_silent_with_no_driver_or_no_device(unchecked, monkeypatch, status, driver):
    refuse(unchecked, monkeypatch, status, driver)
    assert CODAS(**PARAMETERS).fit(X).backend_ == "cpu"
    with pytest.raises(NoDeviceError, match="nvidia-smi"):
        CODAS(backend="cuda", **PARAMETERS).fit(X)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['cupy'] = None", "pip install 'codas-gpu[cuda12]'"),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", "nvidia-smi"),
    ],
)
def test_the_real_cupy_absent_or_with_no_device(setup, message):
    code = f"import os, sys; {setup}; import codas_gpu.backends.cuda as it; it.open_backend()"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "NoDeviceError" in error.splitlines()[-1] and message in error.splitlines()[-1]
