"""The screen's bounds hold, and the equivalence tests notice when one is made too tight."""

import ctypes

import numpy as np
import pytest

from codas_gpu.backends.cuda import open_backend, source
from tests.backends.cuda.learners import assert_learns_as_the_reference
from tests.emulator import SMALL, emulated, machine
from tests.gpus import on_card
from tests.streams import STREAMS


def directions(rng, rows, width):
    """float16 rows of length 1024, of the kinds on which truncating sums err most."""
    normal = rng.normal(size=(rows, width))
    one_large = np.abs(normal) * 2.0 ** rng.integers(-14, -6, (rows, 1))
    one_large[:, 0] = 1
    uneven = np.abs(normal) * 2.0 ** rng.integers(-12, 1, normal.shape)
    kinds = np.stack([normal, np.abs(normal), 1 + normal / 100, one_large, uneven])
    values = kinds[np.arange(rows) % len(kinds), np.arange(rows)]
    values *= 1024 / np.linalg.norm(values, axis=1, keepdims=True)
    return np.where(np.abs(values) < 2.0**-14, 0, values).astype(np.float16)


def worst_product_error(rows, columns, width):
    """The largest error of the device's product, as a share of what the screen allows for it."""
    from codas_gpu.backends.cuda.device import find_device
    from codas_gpu.backends.cuda.screen import product_error

    rng, device = np.random.default_rng(width), find_device()
    a, b = directions(rng, rows, width), directions(rng, columns, width)
    with device.working():
        out, left, right = device.empty((rows, columns), "f4"), device.upload(a), device.upload(b)
        device.multiply(left, right, out, columns)
        products = out.get()
    a, b = a.astype(np.float64), b.astype(np.float64)
    sizes = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    allowed = product_error(width) - product_error(0)  # less the part for the bound's own steps
    return np.max(np.abs(products - a @ b.T) / sizes) / allowed


@pytest.mark.gpu
@pytest.mark.parametrize("width", [16, 48, 128, 768, 4096, 65_536])
@pytest.mark.parametrize("shape", [(1, 8), (5, 1000), (600, 16), (1000, 1000)], ids=str)
def test_the_true_error_of_the_product_is_within_the_bound(shape, width):
    """cuBLAS picks its kernel, and whether to split the sums, by the shape."""
    with on_card():
        share = worst_product_error(*(min(side, 2**22 // width) for side in shape), width)
    assert share <= 1


@pytest.mark.parametrize("width", [16, 768])
def test_the_emulated_product_errs_by_the_whole_bound(width):
    with emulated():
        assert worst_product_error(20, 16, width) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("term", ["product", "sketch"])
def test_each_error_term_is_needed(monkeypatch, term):
    # Pairs of centres, far enough apart for that term to matter, and then an exact tie in each.
    middles = np.indices((7, 7)).reshape(2, -1).T * (900.125 if term == "product" else 5.125)
    half = np.array([0.5, 0.25])
    X = np.concatenate([middles - half, middles + half, middles])
    parameters = {"radius": 1.0, "min_samples": 1, "link": 0.5}
    with emulated():
        from codas_gpu.backends.cuda import screen

        open_backend()  # the device is checked with the true bounds
        least = screen.product_error(0)
        if term == "sketch":  # an exact product needs no allowance, which would cover for this one
            monkeypatch.setattr(machine.settings, "product_error", 0)
            monkeypatch.setattr(screen, "product_error", lambda width: least)
        assert_learns_as_the_reference(X, parameters)
        monkeypatch.setattr(screen, "product_error", lambda width: least)
        if term == "sketch":
            monkeypatch.setattr(screen, "SKETCH_ERROR", 0)
        with pytest.raises(AssertionError, match="not equal"):
            assert_learns_as_the_reference(X, parameters)


# Each term of a reach in the kernels: the text before it, the term, and a stream that needs it.
WALK = SMALL._replace(first_walk=10**9)
TERMS = {
    "walk": ("bounds.within(j, 1 + ", "chains.drifts[j]", "sheet-2", WALK),
    "verify": ("(j != own) & bounds.within(j, reach + ", "chains.drifts[j]", "sheet-2", SMALL),
    "verify a state": ("reach + ", "drift_of(log, rival)", "sheet-2", SMALL),
    "runner-up": ("reach + ", "__int_as_float(batch.status->largest_drift)", "sheet-2", SMALL),
    "watch": ("model.link + ", "chains.drifts[i]", "sheet-2", SMALL),
    "join": ("model.link + ", "drift_of(log, now)", "sheet-2", SMALL),
    "join's other": ("side) & bounds.within(j, reach + ", "chains.drifts[j]", "sheet-2", SMALL),
    "join's other state": ("reach + ", "drift_of(log, other)", "sheet-2", SMALL),
}


def program_without_a_term():
    """The kernels, less the term whose number is in `dropped`, so that they are compiled once."""
    program = source.program()
    for number, (before, term, *_) in enumerate(TERMS.values(), start=1):
        assert program.count(before + term) == 1, term
        program = program.replace(before + term, f"{before}(drops({number}) ? 0 : {term})")
    return f"int dropped;\nUNCHECKED bool drops(int n) {{ return n == dropped; }}\n{program}"


@pytest.mark.parametrize("name", TERMS)
def test_each_drift_is_needed(monkeypatch, name):
    *_, stream, limits = TERMS[name]
    X, parameters = STREAMS[stream](240)
    with emulated(limits) as cupy:
        from codas_gpu.backends.cuda.device import find_device

        open_backend()  # the device is checked with the true kernels
        module = cupy.RawModule(code=program_without_a_term(), options=source.OPTIONS)
        monkeypatch.setattr(find_device(), "_module", module)
        monkeypatch.setattr(find_device(), "_kernels", {})
        dropped = ctypes.c_int.in_dll(module.library, "dropped")
        dropped.value = 0
        assert_learns_as_the_reference(X, parameters)
        dropped.value = 1 + list(TERMS).index(name)
        with pytest.raises(AssertionError, match="not equal"):
            assert_learns_as_the_reference(X, parameters)
