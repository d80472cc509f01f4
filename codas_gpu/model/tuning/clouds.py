"""Whether regions are round clouds, and not the chance pieces of a longer or a flatter shape.

Between two clouds a ball holds fewer points than it does on either centre. Between two pieces of
a shape it holds as many, or more if the pieces are bent.
"""

import numpy as np

from codas_gpu.core.distance import distance
from codas_gpu.model.tuning.neighbourhoods import Neighbourhoods
from codas_gpu.model.tuning.regions import Regions
from codas_gpu.runtime.jit import kernel

_BALL = 0.38  # its radius, as a share of the distance between the centres
# In standard errors. The median dip is about 0 between pieces, and 2 or more between clouds.
_CLEAR_DIP = 1.6
_STANDARD_ERROR = 0.58  # of the difference between the square roots of two balls' masses


def are_clouds(graph: Neighbourhoods, regions: Regions, worth: float) -> bool:
    """Whether most of the borders, by their cuts, show a clear dip.

    A point is `worth` so many independent ones.
    """
    points, masses, borders = graph.points, graph.masses(), regions.borders
    if not len(borders.a):
        return False
    members, starts = regions.members(np.arange(len(points)))
    centres = np.zeros((len(regions.sizes), points.shape[1]))
    _add_up(points, masses, regions.of_point, centres)
    centres /= np.bincount(regions.of_point, masses)[:, None]
    ends = borders.passes // graph.who.shape[1], graph.who.ravel()[borders.passes]

    a, b = centres[borders.a], centres[borders.b]
    balls = np.stack([a, b, (a + b) / 2, (points[ends[0]] + points[ends[1]]) / 2], axis=1)
    held = np.zeros(balls.shape[:2])
    for side in (borders.a, borders.b):
        _fill(points, masses, members, starts[side], starts[side + 1], balls, held)
    held *= worth
    dips = np.sqrt(held[:, :2].min(axis=1)) - np.sqrt(held[:, 2:].max(axis=1))
    unclear, clear = np.bincount(dips > _CLEAR_DIP * _STANDARD_ERROR, borders.cuts, 2)
    return bool(clear > unclear)


@kernel
def _add_up(points: np.ndarray, masses: np.ndarray, regions: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(points)):
        for feature in range(points.shape[1]):
            sums[regions[i], feature] += masses[i] * points[i, feature]


@kernel
def _fill(
    points: np.ndarray,
    masses: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    balls: np.ndarray,
    held: np.ndarray,
) -> None:
    """Add one region's mass to each ball of each border, with less weight towards its rim."""
    for border in range(len(balls)):
        square = _BALL * _BALL * distance(balls[border, 0], balls[border, 1])
        for i in members[starts[border] : stops[border]]:
            for ball in range(balls.shape[1]):
                D = distance(points[i], balls[border, ball])
                if square > D:
                    held[border, ball] += masses[i] * (1 - D / square)
