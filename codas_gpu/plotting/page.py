"""The report: one web page that holds all that it needs."""

import html
import os
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from matplotlib.colors import to_hex

try:
    from plotly.io.json import to_json_plotly
    from plotly.offline import get_plotlyjs
except ImportError as error:
    raise ImportError("a report needs Plotly: pip install 'codas-gpu[report]'") from error

from codas_gpu.model.model import Model
from codas_gpu.plotting.charts import cluster_map, size_chart
from codas_gpu.plotting.scene import Scene, counted
from codas_gpu.plotting.sizes import over_time
from codas_gpu.runtime.atomic import replacing

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

MOST_SAMPLES = 6000  # more marks make a page slow
_MOST_LETTERS = 400  # of an exemplar's text


def report(
    model: "Model | CODAS",
    path: str | os.PathLike[str],
    X: Any = None,
    *,
    texts: Any = None,
    names: Mapping[int, str] | None = None,
    coordinates: Any = None,
    title: str | None = None,
) -> None:
    """Write a web page with a map of the clusters, their table, their sizes, and the events.

    The page is one file, and loads nothing from the network.

    Parameters
    ----------
    model : CODAS
        A fitted model.
    path : str or path
        Where to write the page.
    X, texts, names, coordinates : optional
        As for `plot`. At most 6,000 samples are drawn. The exemplars' texts go into the page.
    title : str, optional
        The page's heading.
    """
    scene = Scene(model, X, texts, names, coordinates, MOST_SAMPLES)
    sizes = over_time(scene.model, scene.ids, scene.clusters["size"].to_numpy())
    data = {
        "map": cluster_map(scene),
        "sizes": size_chart(scene, sizes),
        "clusters": _clusters(scene, names or {}),
        "events": _events(scene),
    }
    folder, rules = files(__package__), scene.model.rules
    page = Template(folder.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title or "Clusters"),
        summary=f"{counted(scene.model.seen, 'row')}, {scene.summary}; radius {rules.radius:.3g}",
        map_note=_map_note(scene, coordinates is not None),
        sizes_note=" Each halving makes a step down." * bool(rules.half_life)
        + " The early part is estimated from a sample of the rows." * sizes.is_estimated,
        plotly=get_plotlyjs(),
        data=to_json_plotly(data, engine="json"),  # it escapes "<", so no text can end the script
        script=folder.joinpath("page.js").read_text("utf-8"),
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _map_note(scene: Scene, has_coordinates: bool) -> str:
    if has_coordinates:
        return "Samples are at the coordinates that were given."
    if scene.layout.axis_names is None:
        return (
            "Micro-clusters are laid out by t-SNE: neighbours are alike, but long distances mean "
            "little. Samples are scattered around their nearest centre."
        )
    return (
        "Large dots are core micro-clusters."
        + " Far outliers are not drawn." * scene.layout.cropped
    )


def _clusters(scene: Scene, names: Mapping[int, str]) -> list[dict[str, Any]]:
    table, colours = scene.clusters, scene.colours(scene.ids)
    columns = {
        "id": scene.ids.tolist(),
        "name": [str(names.get(id_, "")) for id_ in scene.ids.tolist()],
        "colour": [to_hex(colour) for colour in colours],
        **{name: _shown(table[name]) for name in ("size", "micro_clusters")},
        **{name: _shown(table[name]) for name in ("first_seen", "last_seen")},
        "exemplars": [
            [_shortened(scene.text(row) or f"row {row:,}") for row in rows]
            for rows in scene.exemplars
        ],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _events(scene: Scene) -> list[dict[str, Any]]:
    """Newest first. `rank` is the place in the table of what the cluster has become, or -1."""
    table = scene.model.events()
    columns = {name: table[name].to_pylist() for name in ("event", "cluster", "other")}
    columns |= {name: _shown(table[name]) for name in ("row", "time")}
    columns["rank"] = scene.ranks(scene.model.resolve(table["cluster"].to_numpy())).tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows[::-1]


def _shown(column: pa.ChunkedArray) -> list[str]:
    is_time = pa.types.is_timestamp(column.type)
    form = "%Y-%m-%d %H:%M:%S" if is_time else ","
    values = (column.cast(pa.timestamp("us")) if is_time else column).to_pylist()
    return ["" if value is None else format(value, form) for value in values]


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…"
