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


def are_clouds(graph: Neighbourhoods, regions: Regions) -> bool:
    """Whether most of the borders, by their cuts, show a clear dip."""
    points, masses, borders = graph.points, graph.masses(), regions.borders
    members, starts = regions.members(np.arange(len(points)))
    centres = np.zeros((len(regions.sizes), points.shape[1]))
    _add_up(points, masses, regions.of_point, centres)
    centres /= np.bincount(regions.of_point, masses)[:, None]
    ends = borders.passes // graph.who.shape[1], graph.who.ravel()[borders.passes]

    held = np.zeros((len(borders.a), 4))
    for at, (a, b, i, j) in enumerate(zip(borders.a, borders.b, *ends, strict=True)):
        halfway, on_pass = (centres[a] + centres[b]) / 2, (points[i] + points[j]) / 2
        balls = np.array([centres[a], centres[b], halfway, on_pass])
        for region in (a, b):
            _fill(points, masses, members[starts[region] : starts[region + 1]], balls, held[at])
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
    points: np.ndarray, masses: np.ndarray, members: np.ndarray, balls: np.ndarray, held: np.ndarray
) -> None:
    """Add the members' mass in each ball, with less weight towards its rim."""
    square = _BALL * _BALL * distance(balls[0], balls[1])
    for i in members:
        for ball in range(len(balls)):
            D = distance(points[i], balls[ball])
            if square > D:
                held[ball] += masses[i] * (1 - D / square)
