"""Seeded data sets. Each is shuffled, and comes with its true classes, -1 for noise."""

import numpy as np

Dataset = tuple[np.ndarray, np.ndarray]

# With these, a topic of `embeddings` is a cluster of one micro-cluster, with a few strays.
EMBEDDING_RADIUS, EMBEDDING_LINK = 0.7, 0.5


def gaussian(n_samples: int = 5000, seed: int = 0) -> Dataset:
    """The paper's five Gaussian clouds."""
    rng = np.random.default_rng(seed)
    means = np.array([[-6.0, -5.5], [-5.5, 6.0], [0.0, 0.0], [6.5, 5.0], [6.0, -6.0]])
    deviations = np.array([[1.0, 1.0], [1.2, 0.7], [0.8, 0.8], [0.7, 1.2], [1.0, 1.0]])
    y = rng.permutation(n_samples) % len(means)
    return means[y] + deviations[y] * rng.standard_normal((n_samples, 2)), y


def spiral(n_samples: int = 9000, n_features: int = 2, seed: int = 0) -> Dataset:
    """The paper's three spirals, with a sixth of the samples as noise.

    Further features follow its Table I: each is about 1/3, but 2/3 in every third one, and which
    those are depends on the spiral. Noise takes the pattern of a random spiral.
    """
    if n_features < 2:
        raise ValueError(f"a spiral needs at least 2 features, not {n_features}")
    rng = np.random.default_rng(seed)
    y = _classes(rng, n_samples, [5, 5, 5], noise=3)
    arm = np.where(y < 0, rng.integers(3, size=n_samples), y)
    distance = np.sqrt(rng.uniform(2.0**2, 11.0**2, n_samples))  # even along the arm
    angle = 0.75 * distance + arm * 2 * np.pi / 3
    plane = _polar(distance, angle) + rng.normal(0, 0.17, (n_samples, 2))
    plane[y < 0] = rng.uniform(-12, 12, (np.count_nonzero(y < 0), 2))
    rest = rng.normal(1 / 3, 0.0003, (n_samples, n_features - 2))
    rest += (np.arange(n_features - 2) % 3 == arm[:, None]) / 3
    return np.hstack([plane, rest]), y


def mixed(n_samples: int = 2300, seed: int = 0) -> Dataset:
    """The paper's mixed set: a cloud, two arcs about it, two bars, a ring about all, and noise."""
    rng = np.random.default_rng(seed)
    y = _classes(rng, n_samples, [100, 150, 150, 200, 200, 1000], noise=500)
    along, across = rng.uniform(-1, 1, (2, n_samples))
    arc = _polar(2.3 + 0.2 * across, 1.2 * along)
    bar = np.column_stack([2.2 * along, 5.2 + 0.4 * across])
    cloud = rng.normal(0, 0.3, (n_samples, 2))
    ring = _polar(8.5 + 0.3 * across, np.pi * along)
    noise = 11 * np.column_stack([along, across])
    return np.stack([cloud, arc, -arc, bar, -bar, ring, noise])[y, np.arange(n_samples)], y


def blobs(
    n_samples: int = 20_000,
    n_features: int = 128,
    n_blobs: int = 100,
    seed: int = 0,
    spread: float = 1,
) -> Dataset:
    """float32 blobs of equal size: normal centres of deviation `spread`, and noise of 0.1."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((n_blobs, n_features), np.float32) * np.float32(spread)
    y = rng.permutation(n_samples) % n_blobs
    X = rng.standard_normal((n_samples, n_features), np.float32)
    X *= np.float32(0.1)
    for start in range(0, n_samples, 4096):
        X[start : start + 4096] += centres[y[start : start + 4096]]
    return X, y


def blob_radius(n_features: int) -> float:
    """The radius at which one micro-cluster holds one blob."""
    return 0.17 * n_features**0.5


def embeddings(
    n_samples: int = 20_000, n_features: int = 384, n_topics: int = 1000, seed: int = 0
) -> Dataset:
    """float32 unit vectors that are as hard to search as sentence embeddings.

    Topics of unequal size come in families of about 16. Two samples of a topic are about 0.6 apart,
    two of a family 1.0, and any others 1.2. The variance falls off slowly over all directions, so
    neither a few features nor a projection tell the topics apart.
    """
    rng = np.random.default_rng(seed)
    variances = 1 / (np.arange(n_features) + 1 + n_features / 16)
    axes = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    axes = (np.sqrt(variances / variances.sum())[:, None] * axes).astype(np.float32)

    def drawn(n: int, squared_length: float) -> np.ndarray:
        return rng.standard_normal((n, n_features), np.float32) @ (squared_length**0.5 * axes)

    families = drawn(1, 0.25) + drawn(-(-n_topics // 16), 0.25)
    topics = families[np.arange(n_topics) // 16] + drawn(n_topics, 0.32)
    shares = rng.lognormal(0, 0.7, n_topics)
    y = rng.choice(n_topics, n_samples, p=shares / shares.sum())
    X = np.empty((n_samples, n_features), np.float32)
    for start in range(0, n_samples, 4096):
        centres = topics[y[start : start + 4096]]
        rows = centres + drawn(len(centres), 0.18) * rng.uniform(0.6, 1.4, (len(centres), 1))
        X[start : start + 4096] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return X, y


def _classes(rng: np.random.Generator, n_samples: int, shares: list[int], noise: int) -> np.ndarray:
    """Shuffled classes in the given proportions."""
    ends = np.cumsum([noise, *shares])
    return np.searchsorted(ends * n_samples, rng.permutation(n_samples) * ends[-1], "right") - 1


def _polar(distance: np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.column_stack([distance * np.cos(angle), distance * np.sin(angle)])
