"""Arrays in device memory go in, and come out, through `CODAS`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from codas_gpu import CODAS
from tests.emulator import emulated, machine
from tests.equivalence import assert_equals_reference, assert_same_bits
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


class Foreign:
    """Another library's array, known only by DLPack. Its data is ready once it has been asked."""

    def __init__(self, cupy, values):
        self._cupy, self._array, self._values = cupy, cupy.asarray(values * 0), values

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        self._array.set(self._values)
        export = getattr(self._array, "__dlpack__", None)
        return export(**options) if export else self._array


def assert_as_on_the_host(cupy, given, X, backend="cuda", **parameters):
    """`given` holds the values of `X` in device memory."""
    model, reference = (
        CODAS(backend=backend, **parameters),
        CODAS(backend="reference", **parameters),
    )
    for method in ("partial_fit_predict", "predict", "score_samples"):
        answer = getattr(model, method)(given)
        assert isinstance(answer, cupy.ndarray)
        assert_same_bits(answer.get(), getattr(reference, method)(X), method)
    assert_same_bits(model.micro_centers_, reference.micro_centers_)
    return model


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "u1", "?"])
def test_every_real_type(cupy, dtype):
    X = np.random.default_rng(0).uniform(0, 1.8, (60, 5)).round(1).astype(dtype)
    X[::2, :3] = 0
    assert_as_on_the_host(cupy, cupy.asarray(X), X, radius=0.9, min_samples=2)


def test_strided_rows_and_columns(cupy):
    X, parameters = STREAMS["sheet-24"](120)
    assert_as_on_the_host(cupy, cupy.asarray(X)[::-2, 1::2], X[::-2, 1::2], **parameters)


def test_an_array_of_another_library(cupy):
    X, parameters = STREAMS["sheet-24"](60)
    assert_as_on_the_host(cupy, Foreign(cupy, X), X, **parameters)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", ["unit", "standard"])
def test_scaling(cupy, scale, dtype):
    X = STREAMS["unit_scale-40"](70)[0].astype(dtype)
    X[:, 3] = 0
    radius = 0.15 if scale == "unit" else 4.0
    assert_as_on_the_host(cupy, cupy.asarray(X), X, radius=radius, min_samples=2, scale=scale)


def test_calibration(cupy):
    X, _ = STREAMS["blobs-33"](90)
    assert_as_on_the_host(cupy, cupy.asarray(X), X)


def test_the_cpu_backend_takes_device_arrays_too(cupy):
    X, parameters = STREAMS["sheet-2"](60)
    assert assert_as_on_the_host(cupy, cupy.asarray(X), X, "cpu", **parameters).backend_ == "cpu"


def test_each_call_may_be_on_another_stream(cupy):
    X, parameters = STREAMS["sheet-24"](120)
    model, labels = CODAS(backend="cuda", **parameters), []
    for piece in np.split(X, 3):
        with cupy.cuda.Stream(non_blocking=True):
            labels.append(model.partial_fit_predict(cupy.asarray(piece)).get())
    expected = CODAS(backend="reference", **parameters).partial_fit_predict(X)
    assert_same_bits(np.concatenate(labels), expected)


def test_threads_may_predict_at_once(cupy):
    X, parameters = STREAMS["sheet-24"](120)
    model = CODAS(backend="cuda", **parameters).fit(X)
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(model.score_samples, np.split(X, 8)))
    assert_same_bits(np.concatenate(scores), model.score_samples(X))


def test_host_samples_may_change_between_calls(cupy):
    X, parameters = STREAMS["sheet-24"](400)
    model, buffer = CODAS(backend="cuda", **parameters), np.empty((200, 24))
    for piece in np.split(X, 2):
        buffer[...] = piece
        model.partial_fit_predict(buffer)
    assert_same_bits(model.micro_centers_, CODAS(**parameters).fit(X).micro_centers_)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("f4", np.nan, "NaN"),
        ("f4", -np.inf, "infinity"),
        ("f8", np.nan, "NaN"),
        ("f8", 2e100, "2e"),
    ],
)
def test_the_first_bad_value_is_named_and_nothing_is_learned(cupy, dtype, value, message):
    X = np.zeros((300, 30), dtype)
    X[0, 0] = 1e100 if dtype == "f8" else np.finfo(dtype).max
    model = CODAS(1.0, backend="cuda").partial_fit(cupy.asarray(X[:2]))
    X[170, 29] = X[171, 0] = X[299, 29] = value
    with pytest.raises(ValueError, match=f"row 170, column 29 is {message}"):
        model.partial_fit(cupy.asarray(X))
    assert model.n_samples_seen_ == 2


def test_float64_subnormals_count(cupy):
    X, parameters = STREAMS["sheet-2"](60)
    assert_equals_reference(np.column_stack([X, X[:, 0] * 1e-310]), parameters, "cuda")
    assert_equals_reference(X * 1e-158, {"radius": 1e-100, "min_samples": 1}, "cuda")


def test_float32_subnormals_survive_kernels_that_flush_them(monkeypatch):
    X, parameters = STREAMS["float32_subnormals-8"](80)
    with emulated():
        monkeypatch.setattr(machine.settings, "flush_subnormals", True)
        assert_equals_reference(X, parameters, "cuda")


def test_the_samples_stay_on_the_device():
    X, parameters = STREAMS["blobs-128"](100)
    parameters |= {"min_samples": 5, "link": 1.5}  # tuning would keep a sample of the rows
    with emulated() as cupy:
        model, samples = CODAS(backend="cuda", **parameters).partial_fit(X[:1]), cupy.asarray(X)
        machine.counts.clear()
        model.partial_fit(samples)
        assert machine.counts["bytes to host"] + machine.counts["bytes to device"] < X.nbytes / 8


def test_a_model_stays_on_the_device_of_its_first_samples():
    X, parameters = STREAMS["sheet-2"](80)
    with emulated() as cupy:
        with cupy.cuda.Device(1):
            first = cupy.asarray(X[:40])
        model = CODAS(backend="cuda", **parameters)
        assert model.partial_fit_predict(first).device.id == 1
        assert model.partial_fit_predict(cupy.asarray(X[40:])).device.id == 0
        assert model._model.learner._backend._device.number == 1
        assert_same_bits(model.micro_centers_, CODAS(**parameters).fit(X).micro_centers_)
