"""What `backend="cuda"` and `"auto"` do where there is no GPU, or it is full or broken."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from codas_gpu import CODAS
from codas_gpu.backends.cuda import NoDeviceError, open_backend
from codas_gpu.backends.cuda.batch_sizing import Limits
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine import choice
from codas_gpu.engine.auto import Backends
from codas_gpu.engine.contest import Allowance
from codas_gpu.engine.engine import Engine
from codas_gpu.errors import BackendError
from tests.emulator import emulated, machine
from tests.equivalence import assert_same_bits
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::codas_gpu.ParameterWarning"
)

X, PARAMETERS = STREAMS["blobs-33"](90)
PARAMETERS |= {"min_samples": 5, "link": 1.5}


@pytest.fixture(autouse=True)
def contest_at_once(monkeypatch):
    monkeypatch.setattr(choice, "Backends", lambda *given: Backends(*given, allowance=Allowance(9)))


@pytest.fixture
def unchecked(monkeypatch):
    """The emulator, with a device that has yet to be checked."""
    with emulated(Limits()) as cupy:
        from codas_gpu.backends.cuda import device, self_check

        monkeypatch.setattr(
            self_check, "_wrong_results", cache(self_check._wrong_results.__wrapped__)
        )
        monkeypatch.setattr(device, "_devices", {})
        yield cupy
        monkeypatch.undo()


def assert_falls_back(reason):
    with pytest.raises(BackendError, match=f"{reason}.*(backend='cpu'|pip install)"):
        CODAS(backend="cuda", **PARAMETERS).fit(X)
    with pytest.warns(RuntimeWarning, match=f"using the CPU: .*{reason}"):
        model = CODAS(**PARAMETERS).fit(X)
    assert model.backend_ == "cpu"
    assert_same_bits(model.labels_, CODAS(backend="reference", **PARAMETERS).fit_predict(X))


def test_without_cupy_auto_is_the_cpu_backend_itself(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert type(choice.open_learner("auto", State.empty(2), Rules(1.0))) is Engine


def test_a_device_is_checked_once_and_with_both_commits(unchecked):
    open_backend()
    assert all(machine.counts[kernel] for kernel in ("walk", "verify", "nearest_core", "connect"))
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


@pytest.mark.parametrize("kind", ["stream", "allocation", "pinned allocation", "launch", "product"])
def test_a_full_device_is_tried_again_later(unchecked, kind):
    """The context, the module and cuBLAS each report a lack of memory in their own way."""
    with machine.failing(lambda _, asked: asked == kind, for_memory=True):
        assert_falls_back("out of memory")
    assert open_backend().name == "cuda"


def test_a_process_that_was_forked_after_cuda_was_used(unchecked, monkeypatch):
    monkeypatch.setattr(machine.settings, "forked", True)
    assert_falls_back("CUDARuntimeError 3.*'spawn'")


def test_threads_that_open_a_device_at_once_get_the_same_streams(unchecked):
    from codas_gpu.backends.cuda.device import find_device

    together = threading.Barrier(2, timeout=60)
    with machine.failing(lambda *_: together.wait() < 0), ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: find_device(), range(2))
    assert first is second


def refuse(cupy, monkeypatch, status, driver):
    def count():
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count)
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: driver)


def test_an_old_driver_is_reported(unchecked, monkeypatch):
    refuse(unchecked, monkeypatch, status=35, driver=11000)
    assert_falls_back("CUDARuntimeError 35.*update the NVIDIA driver")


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
