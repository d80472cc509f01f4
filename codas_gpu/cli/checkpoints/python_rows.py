"""Whether the rows that Python taught a model between two runs are the inputs' next ones.

There is no digest of them. But a model knows the position of each micro-cluster's latest sample.
If the inputs hold the same rows, the row at that position is near that micro-cluster's centre.
"""

from collections.abc import Iterable

import numpy as np

from codas_gpu.cli.tables import Chunk
from codas_gpu.model.model import Model

_FEWEST_WITNESSES = 4  # micro-clusters; fewer could all agree by chance
_NEAR_RADII = 1.5  # a little over one, as a review may have moved a centre since
_SHARE_NEAR = 0.8


def are_next(model: Model, first_position: int, unlearned: Iterable[Chunk]) -> bool:
    """Whether the model's rows from `first_position` on are how the `unlearned` chunks begin."""
    running = model.settle()
    offsets = running.history.last_rows(running.learner) - first_position
    centres, done, near = model.state().centres, 0, []
    for chunk in unlearned:
        samples = chunk.samples
        here = np.flatnonzero((offsets >= done) & (offsets < done + len(samples)))
        rows = model.scaling.apply(samples[offsets[here] - done])
        distances = np.linalg.norm(rows - centres[here], axis=1)
        near += (distances < _NEAR_RADII * model.rules.radius).tolist()
        done += len(samples)
        if done >= model.seen - first_position:
            break
    return len(near) >= _FEWEST_WITNESSES and sum(near) >= _SHARE_NEAR * len(near)
