"""Rows rounded to bytes, and the lower bound on distance that their integer product gives.

A row u of a frame becomes whole numbers q and a *step* s, with an *error* e ≥ |u − s·q| that is
measured as it is rounded. By the triangle inequality,

    |u − u'| ≥ |s·q − s'·q'| − e − e',  where  |s·q − s'·q'|² = m + m' − 2·s·s'·(q·q').

The product q·q' and the sum in the *mass* m = s²·(q·q) are exact. Float32 errs in the rest by less
than 2^-21·(m + m'), and each stored mass is 2^-16 too small. So the square as computed is at most
1 − 2^-18 of the true one, which also covers the few roundings of what it is compared with.

One side of a product is held as `Anchors`, a row after a row, so that each is cheap to replace. The
other is held as `Panels` of PANEL rows, in which a vector has the same four features of every row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.frame import LANES, rounded_up
from codas_gpu.runtime.arrays import aligned
from codas_gpu.runtime.byte_products import (
    BIAS,
    BIASED_RANGE,
    PANEL_LANES,
    SIGNED_RANGE,
    add_products,
)
from codas_gpu.runtime.jit import inline, routine
from codas_gpu.runtime.simd import (
    below,
    broadcast,
    largest,
    load,
    low_bytes,
    maximum,
    multiply_add,
    repeat,
    store,
    to_float,
    tree_sum,
)

PANEL = PANEL_LANES
TILE = 6  # anchors that are multiplied by a panel at once
MOST_DEPTH = 2**14  # features: a float32 lane sums their q² exactly, and no product overflows
WORD_NS = 0.55  # the nominal cost of one word of an anchor times one vector of a panel, in a tile
STEP, MASS, ERROR = range(3)

_ROUNDED_LANES = min(PANEL, 32)  # two registers or more, so that their sums overlap
_MASS_SHORTFALL = 2.0**-16
_ERROR_RATIO = 2.0**-7  # about that of an anchor's error to the length of a search
_LEAST_PEAK = 1e-12  # keeps the product of two steps far from underflow
_WHOLE = 1.5 * 2**23  # adding this rounds a float32 to a whole number, held in its lowest bits


class Anchors(NamedTuple):
    words: np.ndarray  # (rows, words) int32: four signed bytes each, filled up to whole vectors
    terms: np.ndarray  # (3, rows) float32: the STEP, MASS and ERROR of each
    unbias: np.ndarray  # what a product starts from, to cancel the bias of the other side's bytes

    @classmethod
    def empty(cls, depth: int, capacity: int) -> "Anchors":
        rows = rounded_up(capacity, LANES)
        terms = np.zeros((3, rows), np.float32)
        terms[MASS] = np.inf  # so that an unused row is beyond any length
        # Bytes past the depth meet only the zeros of a `row_scratch`, so they need no clearing.
        words = aligned((rows, rounded_up(depth, 4 * LANES) // 4), np.int32, np.empty)
        return cls(words, terms, np.zeros(rows, np.int32))


class Panels(NamedTuple):
    words: np.ndarray  # (panels, words, PANEL) int32: four biased bytes each
    terms: np.ndarray  # (panels, 3, PANEL) float32

    @classmethod
    def empty(cls, depth: int, capacity: int) -> "Panels":
        count = rounded_up(capacity, PANEL) // PANEL
        terms = aligned((count, 3, PANEL), np.float32)
        terms[:, MASS] = np.inf
        words = aligned((count, rounded_up(depth, 8) // 4, PANEL), np.int32, np.empty)
        return cls(words, terms)


def row_scratch(depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for one row in float32, and for its bytes."""
    floats = aligned((rounded_up(depth, _ROUNDED_LANES),), np.float32)
    return floats, aligned((rounded_up(depth, 4 * LANES) // 4,), np.int32)


@routine
def _round(u: np.ndarray, most: int, bias: int, words: np.ndarray) -> tuple[Any, ...]:
    """Write bias + q, with q within ±`most`. Returns the step, the mass, the error and Σq."""
    zero = repeat(np.float32(0), _ROUNDED_LANES)
    peaks = repeat(np.float32(_LEAST_PEAK), _ROUNDED_LANES)
    for at in range(0, len(u), _ROUNDED_LANES):
        values = load(u, at, _ROUNDED_LANES)
        peaks = maximum(peaks, maximum(values, zero - values))
    peak = largest(peaks)
    step, per_step = peak * np.float32(1 / most), repeat(np.float32(most) / peak, _ROUNDED_LANES)
    whole = repeat(np.float32(_WHOLE + bias), _ROUNDED_LANES)
    squares = errors = sums = zero
    for at in range(0, len(u), _ROUNDED_LANES):
        steps = load(u, at, _ROUNDED_LANES) * per_step
        shifted = steps + whole
        store(words, at >> 2, low_bytes(shifted))
        q = shifted - whole
        errors = multiply_add(steps - q, steps - q, errors)
        squares, sums = multiply_add(q, q, squares), sums + q
    mass = tree_sum(squares) * np.float32(1 - _MASS_SHORTFALL) * step * step
    # The factor covers the rounding of the sum. The last term covers that of `steps`, which with
    # the frame's is under 6ε·127 < 1e-4 in each feature.
    error = step * (np.float32(1.001) * np.sqrt(tree_sum(errors)) + 1e-4 * np.sqrt(len(u)))
    return step, mass, error, int64(tree_sum(sums))


@inline
def round_biased(u: np.ndarray, words: np.ndarray) -> tuple[Any, ...]:
    """Write the biased bytes of `u`. Returns its step, mass and error."""
    return _round(u, int64(BIASED_RANGE), int64(BIAS), words)[:3]


@inline
def set_anchor(anchors: Anchors, slot: int, u: np.ndarray, slack: float) -> None:
    """Round `u` into a slot, with `slack` added to its error."""
    step, mass, error, total = _round(u, int64(SIGNED_RANGE), int64(0), anchors.words[slot])
    terms = anchors.terms
    terms[STEP, slot], terms[MASS, slot], terms[ERROR, slot] = step, mass, error + slack
    anchors.unbias[slot] = -BIAS * total


@inline
def set_lane(panels: Panels, slot: int, u: np.ndarray, slack: float, words: np.ndarray) -> float:
    """Round `u` into a slot, by way of `words`. Returns its error, to which `slack` is added."""
    step, mass, error = round_biased(u, words)
    panel, terms, lane = panels.words[slot // PANEL], panels.terms[slot // PANEL], slot % PANEL
    for word in range(len(panel)):
        panel[word, lane] = words[word]
    terms[STEP, lane], terms[MASS, lane], terms[ERROR, lane] = step, mass, error + slack
    return error


@inline
def _within(products: Any, lanes: tuple[Any, ...], one: tuple[Any, ...]) -> int:
    """Which pairs are closer than their errors, as bits.

    `lanes` and `one` are the vectors of the two sides' steps, masses and errors.
    """
    crossed = to_float(products) * lanes[STEP]
    squares = multiply_add(crossed, one[STEP], lanes[MASS] + one[MASS])
    errors = lanes[ERROR] + one[ERROR]
    return below(squares, errors * errors)


@inline
def panel_hits(products: Any, anchors: Anchors, slot: int, terms: np.ndarray) -> int:
    """The lanes of a panel that an anchor's errors and theirs do not keep apart, as bits.

    A length added to either error thus finds all lanes within that length.
    """
    lanes = load(terms, 0, PANEL), load(terms, PANEL, PANEL), load(terms, 2 * PANEL, PANEL)
    one = (
        repeat(np.float32(-2) * anchors.terms[STEP, slot], PANEL),
        repeat(anchors.terms[MASS, slot], PANEL),
        repeat(anchors.terms[ERROR, slot], PANEL),
    )
    return _within(products, lanes, one)


@inline
def lane_terms(terms: np.ndarray) -> tuple[Any, Any]:
    """What `rough_hits` needs of a panel."""
    errors = load(terms, ERROR * PANEL, PANEL)
    share = repeat(np.float32(-1.001 * (1 + _ERROR_RATIO)), PANEL)
    return load(terms, 0, PANEL), multiply_add(errors * share, errors, load(terms, PANEL, PANEL))


@inline
def rough_hits(products: Any, anchors: Anchors, slot: int, lanes: Any) -> tuple[int, Any]:
    """`panel_hits` in half the operations, and perhaps a few more hits. Also returns each s·(q·q').

    For any t > 0, (e + e')² ≤ (1 + t)·e² + (1 + 1/t)·e'², so each side's error can be taken from
    its own mass beforehand. That is tight where e' = t·e, as when the lanes' errors hold a length.
    The factors of 1.001 cover the rounding of these terms.
    """
    (steps, reduced_masses), terms = lanes, anchors.terms
    crossed, error = to_float(products) * steps, terms[ERROR, slot]
    bar = np.float32(1.001 * (1 + 1 / _ERROR_RATIO)) * error * error - terms[MASS, slot]
    rest = multiply_add(crossed, repeat(np.float32(-2) * terms[STEP, slot], PANEL), reduced_masses)
    return below(rest, repeat(bar, PANEL)), crossed


@inline
def rounded_distance(anchors: Anchors, slot: int, crossed: Any, mass: Any) -> Any:
    """|s·q − s'·q'| from an anchor to a lane with this s·(q·q') and this mass."""
    masses = mass + anchors.terms[MASS, slot]
    return np.sqrt(
        max(crossed * (np.float32(-2) * anchors.terms[STEP, slot]) + masses, np.float32(0))
    )


@inline
def anchor_hits(
    anchors: Anchors, first: int, words: np.ndarray, terms: np.ndarray, length: float, out: Any
) -> int:
    """Which of LANES anchors may be within `length` of one row of biased `words`, as bits."""
    stride = anchors.words.shape[1]
    for lane in range(LANES):
        sums = repeat(np.int32(0), LANES)
        for at in range(0, stride, LANES):
            signed = load(anchors.words, (first + lane) * stride + at, LANES)
            sums = add_products(sums, load(words, at, LANES), signed)
        out[lane] = tree_sum(sums)
    lanes = (
        load(anchors.terms[STEP], first, LANES),
        load(anchors.terms[MASS], first, LANES),
        load(anchors.terms[ERROR], first, LANES),
    )
    one = (
        repeat(np.float32(-2) * terms[STEP], LANES),
        repeat(terms[MASS], LANES),
        repeat(np.float32(terms[ERROR] + length), LANES),
    )
    return _within(load(out, 0, LANES) + load(anchors.unbias, first, LANES), lanes, one)


@inline
def panel_products(anchors: Anchors, slot: int, panel: np.ndarray) -> Any:
    """One anchor's products with a panel, in two sums to hide their latency."""
    words = anchors.words[slot]
    a, b = broadcast(anchors.unbias, slot, PANEL), repeat(np.int32(0), PANEL)
    for at in range(0, len(panel), 2):
        a = add_products(a, load(panel, at * PANEL, PANEL), broadcast(words, at, PANEL))
        b = add_products(b, load(panel, (at + 1) * PANEL, PANEL), broadcast(words, at + 1, PANEL))
    return a + b


def _tile_products(width: int) -> Callable[..., None]:
    @inline
    def products(anchors: Anchors, slots: Any, panel: np.ndarray, lane: int, out: Any) -> None:
        """Write the products of TILE anchors with `width` lanes of a panel, from `lane` on.

        If `slots` has fewer anchors, its last repeats.
        """
        words, unbias, last = anchors.words, anchors.unbias, len(slots) - 1
        i, j, k = slots[0], slots[min(1, last)], slots[min(2, last)]
        m, n, p = slots[min(3, last)], slots[min(4, last)], slots[min(5, last)]
        a, b = broadcast(unbias, i, width), broadcast(unbias, j, width)
        c, d = broadcast(unbias, k, width), broadcast(unbias, m, width)
        e, f = broadcast(unbias, n, width), broadcast(unbias, p, width)
        stride = words.shape[1]
        for at in range(len(panel)):
            column = load(panel, at * PANEL + lane, width)
            a = add_products(a, column, broadcast(words, i * stride + at, width))
            b = add_products(b, column, broadcast(words, j * stride + at, width))
            c = add_products(c, column, broadcast(words, k * stride + at, width))
            d = add_products(d, column, broadcast(words, m * stride + at, width))
            e = add_products(e, column, broadcast(words, n * stride + at, width))
            f = add_products(f, column, broadcast(words, p * stride + at, width))
        store(out, lane, a)
        store(out, lane + PANEL, b)
        store(out, lane + 2 * PANEL, c)
        store(out, lane + 3 * PANEL, d)
        store(out, lane + 4 * PANEL, e)
        store(out, lane + 5 * PANEL, f)

    return products


_whole_tile, _narrow_tile = _tile_products(PANEL), _tile_products(LANES)


@inline
def tile_products(anchors: Anchors, slots: Any, panel: np.ndarray, lanes: int, out: Any) -> None:
    """Write the products of TILE anchors with the `lanes` of a panel whose bits are set."""
    if PANEL == LANES or lanes >> PANEL // 2:
        _whole_tile(anchors, slots, panel, int64(0), out)
    else:
        for lane in range(0, PANEL // 2, LANES):
            if lanes >> lane:
                _narrow_tile(anchors, slots, panel, lane, out)
