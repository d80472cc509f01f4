"""Disjoint sets of micro-clusters, as an array of parents. A set's root is its oldest member."""

import numpy as np

from codas_gpu.runtime.jit import inline


@inline
def root(parents: np.ndarray, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@inline
def unite(parents: np.ndarray, i: int, j: int) -> None:
    a, b = root(parents, i), root(parents, j)
    parents[max(a, b)] = min(a, b)
