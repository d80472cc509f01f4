"""What only a card can show: sizes beyond the emulator, and other libraries' tensors."""

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from tests.equivalence import assert_same_bits, assert_same_state, start
from tests.gpus import on_card
from tests.streams import STREAMS

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")]

LONG = {
    "blobs-128": 150_000,
    "sheet-24": 150_000,
    "adaptive_radius-2": 150_000,
    "lattice-40": 100_000,
    "random_walk-48": 100_000,
    "identical_rows-20": 100_000,
    "forgetting-24": 50_000,
    "all_found-50": 30_000,
    "wide-4096": 100_000,
}


@pytest.fixture
def cupy():
    with on_card() as module:
        yield module


@pytest.mark.parametrize("name", LONG)
def test_a_long_stream_in_full_batches_equals_the_cpu_backend(cupy, name):
    X, parameters = STREAMS[name](LONG[name])
    expected = start(X, parameters, "cpu")
    labels, some = expected.learn(X), X[:: len(X) // 2000]
    on_host, on_device = start(X, parameters, "cuda"), start(X, parameters, "cuda")
    assert_same_bits(on_host.learn(X), labels)
    assert_same_bits(on_device.learn(cupy.asarray(X)).get(), labels)
    for model in (on_host, on_device):
        assert_same_state(model, expected)
        assert_same_bits(model.predict(X), expected.predict(X))
        assert_same_bits(model.score(some), expected.score(some))


def test_more_than_two_to_the_31_values(cupy):
    X, _ = datasets.blobs(2**13, 1024, 500)
    copies = 2**31 // X.size + 1
    if cupy.cuda.runtime.memGetInfo()[0] < 1.5 * copies * X.nbytes:
        pytest.skip("needs 13 GB of device memory")
    samples = cupy.tile(cupy.asarray(X), (copies, 1))
    model = CODAS(datasets.blob_radius(1024), 5, 1.5, backend="cuda").fit(samples)
    assert model.micro_counts_.sum() == len(samples)
    assert_same_bits(model.labels_[-len(X) :].get(), model.predict(X))
    samples[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"row {len(samples) - 1}, column 1023"):
        model.predict(samples)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_torch_tensor_that_is_still_being_computed(cupy, dtype):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    X, parameters = STREAMS["blobs-128"](3000)
    source = torch.tensor(X, device="cuda", requires_grad=True)
    values = source.detach().to(getattr(torch, dtype)).float().cpu().numpy()
    with torch.cuda.stream(torch.cuda.Stream()):
        delay = torch.ones(4096, 4096, device="cuda")
        tensor = (source + 0 * (delay @ delay)[0, 0]).to(getattr(torch, dtype))
        model = CODAS(backend="cuda", **parameters).fit(tensor)
    assert_same_bits(model.labels_.get(), CODAS(backend="cpu", **parameters).fit_predict(values))
