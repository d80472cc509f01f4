"""How well labels agree with true classes.

All is computed from the table of counts, so a stream of any length is judged in bounded memory.
scikit-learn's adjusted measures need every sample's label at once; the tests hold these to them.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.special import entr, gammaln


def measures(
    truth_codes: ArrayLike, labels: ArrayLike, counts: ArrayLike | None = None
) -> dict[str, float]:
    """The paper's `accuracy`, `purity` and share `assigned`, then `ari` and `ami`.

    Accuracy is the share of all samples that are in a cluster and of its commonest class. Purity
    is that class's share of a cluster, averaged over the clusters, or 0 without any. For the
    adjusted Rand index and adjusted mutual information, the label −1 is a class of its own.
    With `counts`, each pair of a class and a label stands for that many samples.
    """
    truth, labels = np.asarray(truth_codes), np.asarray(labels)
    counts = np.ones(labels.shape) if counts is None else np.asarray(counts, np.float64)
    if not (labels.ndim == 1 and truth.shape == labels.shape == counts.shape and counts.any()):
        raise ValueError("measures need one class and one label for each of at least one sample")
    truth, labels, counts = truth[counts > 0], labels[counts > 0], counts[counts > 0]
    ids, cluster = np.unique(labels, return_inverse=True)
    table = coo_array((counts, (np.unique(truth, return_inverse=True)[1], cluster)))
    table.sum_duplicates()
    cells, classes, clusters = table.data, table.sum(axis=1), table.sum(axis=0)

    commonest, sizes = table.max(axis=0).toarray().ravel()[ids >= 0], clusters[ids >= 0]
    identical = len(cells) == len(classes) == len(clusters)  # the adjusted measures may be 0/0
    return {
        "accuracy": float(commonest.sum() / clusters.sum()),
        "purity": float(np.mean(commonest / sizes)) if len(sizes) else 0.0,
        "assigned": float(sizes.sum() / clusters.sum()),
        "ari": 1.0 if identical else _adjusted_rand_index(cells, classes, clusters),
        "ami": 1.0 if identical else _adjusted_mutual_information(cells, classes, clusters),
    }


def _adjusted_rand_index(cells: np.ndarray, classes: np.ndarray, clusters: np.ndarray) -> float:
    both, in_class, in_cluster, every = (
        sum(size * (size - 1) for size in map(int, sizes))  # pairs, which can pass 2**63
        for sizes in (cells, classes, clusters, [cells.sum()])
    )
    chance = in_class * in_cluster
    return 2 * (both * every - chance) / ((in_class + in_cluster) * every - 2 * chance)


def _adjusted_mutual_information(
    cells: np.ndarray, classes: np.ndarray, clusters: np.ndarray
) -> float:
    """(I − E[I]) / (mean(H) − E[I]), where I is the two entropies H less the joint entropy."""
    joint, of_classes, of_clusters = (
        entr(sizes / cells.sum()).sum() for sizes in (cells, classes, clusters)
    )
    by_chance = _expected_joint_entropy(classes, clusters)
    return float((by_chance - joint) / (by_chance - (of_classes + of_clusters) / 2))


def _expected_joint_entropy(classes: np.ndarray, clusters: np.ndarray) -> float:
    """The mean over all shuffles of the labels, in which each cell is hypergeometric."""
    n, total = classes.sum(), 0.0
    sizes, repeats = np.unique(clusters, return_counts=True)
    for a, times in zip(*np.unique(classes, return_counts=True), strict=True):
        # By Bernstein's inequality, less than 1e-13 of a cell's probability lies further out.
        mean = a * sizes / n
        reach = 8 * np.sqrt(mean) + 21
        low = np.maximum(np.floor(mean - reach), np.maximum(a + sizes - n, 0))
        high = np.minimum(np.ceil(mean + reach), np.minimum(a, sizes))
        lengths = (high - low + 1).astype(np.int64)
        starts = np.cumsum(lengths) - lengths

        b, k = sizes.repeat(lengths), np.arange(lengths.sum()) + (low - starts).repeat(lengths)
        log_odds = -sum(gammaln(cell + 1) for cell in (k, a - k, b - k, n - a - b + k))
        odds = np.exp(log_odds - np.maximum.reduceat(log_odds, starts).repeat(lengths))
        means = np.add.reduceat(odds * entr(k / n), starts) / np.add.reduceat(odds, starts)
        total += times * (repeats @ means)
    return total
