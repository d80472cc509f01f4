"""The searches that change no model: nearest core centres, connected components and neighbours."""

import numpy as np

from codas_gpu.backends.contract import Nearest, Neighbours, Samples
from codas_gpu.backends.cuda.device import LANES
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.screen import Points, Screen, row_bytes
from codas_gpu.backends.cuda.workspace import Need, Workspace
from codas_gpu.core.parameters import SMALLEST_RADIUS, Rules

_ROWS_FOR_SCALE = 16


def nearest_core(
    workspace: Workspace, model: MicroClusters, samples: Samples, anywhere: bool
) -> Nearest:
    total, features = samples.shape
    answers = workspace.answers
    rows = min(total, workspace.rows_that_fit(row_bytes(features, model.size) + 8 * features))
    screen = Screen(workspace, features, model.radius, rows, model.size)
    widened = Need(workspace.widened, rows * features * (samples.dtype == np.float32), "values")
    workspace.reserve(*screen.needs, widened, Need(answers, total, "micro ratios"))
    done = 0
    with workspace.pages(samples) as pages:
        for page in pages:
            for start in range(0, len(page), rows):
                batch = page[start : start + rows]
                screen.show_batch(model, batch)
                arguments = model, workspace.batch, screen.struct, answers, done, int(anywhere)
                workspace.device.launch("nearest_core", len(batch) * LANES, *arguments)
                done += len(batch)
    return Nearest(answers.read("micro", total), answers.read("ratios", total))


def components(
    workspace: Workspace,
    model: MicroClusters,
    members: np.ndarray,
    together: np.ndarray,
    rules: Rules,
) -> np.ndarray:
    device, graph, size = workspace.device, workspace.graph, len(members)
    if size < 2:
        return np.arange(size)
    rows = min(size, workspace.rows_that_fit(row_bytes(model.features, size)))
    screen = Screen(workspace, model.features, model.radius, rows, size)
    workspace.reserve(*screen.needs, Need(graph, size, "members together parents oldest"))
    graph.set(size=size, link=rules.link, squared_reach=rules.squared_reach)
    graph.write("members", members)
    graph.write("together", together)
    graph.write("parents", np.arange(size))
    everyone = Points(model["centres"], size, graph["members"])
    screen.choose_origin(everyone)
    screen.sketch_columns(everyone)
    for first in range(0, size, rows):
        count = min(rows, size - first)
        screen.sketch_rows(Points(model["centres"], count, graph["members"][first:]))
        screen.multiply(count, 0, first + count)  # each looks only at older members
        device.launch("connect", count * LANES, model, screen.struct, graph, first, count)
    device.launch("find_oldest", size, graph)
    return graph.read("oldest", size).astype(np.int64)


def neighbours(
    workspace: Workspace, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
) -> Neighbours:
    shape = len(queries), count
    found = Neighbours(np.full(shape, -1), np.full(shape, cutoff, np.float64))
    if not (found.who.size and len(points)):
        return found
    ranking, (size, features) = workspace.ranking, points.shape
    query_bytes = row_bytes(features, size) + 8 * features + 16 * count
    rows = min(len(queries), workspace.rows_that_fit(query_bytes))
    screen = Screen(workspace, features, _typical_length(points), rows, size)
    workspace.reserve(
        *screen.needs,
        Need(ranking, points.size, "points"),
        Need(ranking, rows * features, "queries"),
        Need(ranking, rows * count, "who squares"),
    )
    ranking.set(size=size, count=count, cutoff=cutoff)
    ranking.write("points", points)
    columns = Points(ranking["points"], size)
    screen.choose_origin(columns)
    screen.sketch_columns(columns)
    for first in range(0, len(queries), rows):
        block = queries[first : first + rows]
        ranking.write("queries", block)
        screen.sketch_rows(Points(ranking["queries"], len(block)))
        screen.multiply(len(block), 0, size)
        arguments = screen.struct, ranking, len(block)
        workspace.device.launch("rank_neighbours", len(block) * LANES, *arguments)
        for name, out in zip(Neighbours._fields, found, strict=True):
            out[first : first + rows] = ranking.read(name, len(block) * count).reshape(-1, count)
    return found


def _typical_length(points: np.ndarray) -> float:
    """A unit for the screen. Any is exact, but one far from the points' spread rules little out."""
    some = points[:: 1 + len(points) // _ROWS_FOR_SCALE].astype(np.float64)
    lengths = np.abs(some - np.median(some, axis=0)).max(axis=1)
    return max(float(np.median(lengths[lengths > 0])), SMALLEST_RADIUS) if lengths.any() else 1.0
