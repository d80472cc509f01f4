"""The screen's products and its bound, with whichever instructions this process compiles for."""

import os

import numpy as np
import pytest

from codas_gpu import datasets
from codas_gpu.backends.cpu.index import screen
from codas_gpu.backends.cpu.index.frame import EPSILON, FARTHEST, Frame, centre
from codas_gpu.backends.cpu.index.meter import CANDIDATES, new_meter
from codas_gpu.backends.cpu.neighbours import search
from codas_gpu.reference import distance
from codas_gpu.runtime.byte_products import (
    BIAS,
    BIASED_RANGE,
    INSTRUCTIONS,
    PANEL_LANES,
    SIGNED_RANGE,
    add_products,
)
from codas_gpu.runtime.jit import frozen, kernel
from codas_gpu.runtime.simd import load, store


@pytest.mark.skipif("CODAS_EXPECTED_INSTRUCTIONS" not in os.environ, reason="none were asked for")
def test_the_instructions_are_those_asked_for():
    assert os.environ["CODAS_EXPECTED_INSTRUCTIONS"] == INSTRUCTIONS


@kernel
def _add_products(sums, biased, signed):
    lanes = load(biased, 0, PANEL_LANES), load(signed, 0, PANEL_LANES)
    store(sums, 0, add_products(load(sums, 0, PANEL_LANES), *lanes))


def test_products_are_exact_even_for_the_largest_bytes():
    rng, shape = np.random.default_rng(0), (PANEL_LANES, 4)
    for shares in [[-1, 1]] * 20 + [np.linspace(-1, 1, 255)] * 20:
        biased = BIAS + (rng.choice(shares, shape) * BIASED_RANGE).astype(int)
        signed = (rng.choice(shares, shape) * SIGNED_RANGE).astype(int)
        sums = rng.integers(-(2**30), 2**30, PANEL_LANES, np.int32)
        expected = sums + (biased * signed).sum(axis=1)
        _add_products(sums, *(a.astype(np.uint8).view(np.int32).ravel() for a in (biased, signed)))
        np.testing.assert_array_equal(sums, expected)


@kernel
def _centre_all(frame, rows, out):
    for row in range(len(rows)):
        centre(frame, rows[row], out[row])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
@pytest.mark.parametrize("size", [1e-40, 1e-17, 1, 1e17, 1e28])
def test_a_frame_keeps_its_bound_at_any_size(dtype, offset, size):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(60, 40)) + offset) * size
    frame = Frame.around(X, size)
    X[:5] = rng.choice([-3.4e38, 3.4e38, 0, 1e-45], (5, 40))
    X, u = X.astype(dtype), np.empty((60, 48), np.float32)
    _centre_all(frame, X, u)
    exact = ((X - frame.origin) * frame.scale).clip(-FARTHEST, FARTHEST)
    assert (np.abs(u[:, :40] - exact) <= 2 * EPSILON * np.abs(exact) + 1e-44).all()
    assert bool(len(frame.narrow_origin)) == (1e-18 < size * max(offset, 1) < 1e18 and offset < 1e9)


def rows_of_kind(kind, d):
    rng = np.random.default_rng(d)
    if kind == "embeddings":
        return datasets.embeddings(400, d, 20)[0].astype(np.float64)
    if kind == "signs":  # every byte is at the end of its range, and there are many ties
        return rng.choice([-1.0, 1.0], (400, d))
    return rng.normal(size=(400, d)) * 10.0 ** rng.integers(-30, 30, (400, 1))


@pytest.mark.parametrize("d", [5, 70, 384])
@pytest.mark.parametrize("kind", ["embeddings", "signs", "all scales"])
@pytest.mark.parametrize("n_queries", [1, 10, 30, 100])
def test_the_screen_keeps_the_nearest_points_and_few_others(kind, d, n_queries):
    X, count = rows_of_kind(kind, d), 3
    points, queries = X[100:], frozen(X[:n_queries])
    cursor = screen.new_cursor(d, new_meter(), count)
    index = screen.build(Frame.around(points, np.inf), points, np.arange(300), 300, cursor)
    who, squares = np.full((n_queries, count), -1), np.full((n_queries, count), np.inf)
    search(index, points, queries, who, squares)
    D = np.array([distance(x, points) for x in queries])
    np.testing.assert_array_equal(who, np.argsort(D, kind="stable")[:, :count])
    np.testing.assert_array_equal(squares, np.sort(D)[:, :count])
    if kind == "embeddings" and n_queries > 1:
        assert cursor.meter[CANDIDATES] < 4 * count * n_queries
