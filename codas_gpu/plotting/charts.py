"""The report's two Plotly figures. A point's `customdata` is its cluster's place in the table."""

import html
import textwrap
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from plotly import graph_objects

from codas_gpu.plotting.scene import Scene
from codas_gpu.plotting.sizes import Sizes

_MOST_CENTRES = 6000  # more marks make a page slow
_MAP_PIXELS, _TAG_PIXELS = np.array([800, 600]), 11
_LEGEND_LETTERS = 40
_GONE = "#777777"
_LAYOUT = {
    "template": "none",
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#333333"},
    "hoverlabel": {"namelength": -1},
}


def cluster_map(scene: Scene) -> graph_objects.Figure:
    layout, state = scene.layout, scene.state
    shown = np.flatnonzero(~np.isnan(layout.centres[:, 0]) & (state.ids >= 0))
    shown = shown[np.argsort(-state.counts[shown], kind="stable")]
    is_further = np.ones(len(shown), bool)  # each cluster's heaviest micro-cluster comes first
    is_further[np.unique(state.ids[shown], return_index=True)[1]] = False
    shown = shown[np.sort(np.argsort(is_further, kind="stable")[:_MOST_CENTRES])][::-1]
    counts, has_place = state.counts[shown], ~np.isnan(layout.samples[:, 0])
    widths = np.sqrt(12 + 280 * scene.prominence(counts))
    noise, members = has_place & (scene.labels < 0), has_place & (scene.labels >= 0)
    traces = [
        _marks(scene, layout.samples[noise], scene.labels[noise], size=3, opacity=0.35),
        _marks(scene, layout.samples[members], scene.labels[members], size=4, opacity=0.7),
        _marks(scene, layout.centres[shown], state.ids[shown], size=widths.round(1), opacity=0.9),
    ]
    traces[0].update(hoverinfo="skip", hovertemplate=None)

    points = np.concatenate([layout.samples[has_place], layout.centres[shown]])
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 2))
    extent = np.maximum(high - low, np.abs(high) * 1e-6 + 1e-100) * 1.12
    if is_metric := layout.axis_names is not None and scene.model.n_features > 1:
        extent = _MAP_PIXELS * (extent / _MAP_PIXELS).max()
    bounds = (low + high) / 2 + np.outer([-0.5, 0.5], extent)
    axes = [
        {"range": span, "zeroline": False, "visible": bool(name), "title": {"text": _plain(name)}}
        for span, name in zip(bounds.T.tolist(), layout.axis_names or ("", ""), strict=True)
    ]
    margin = 50 if layout.axis_names else 4
    return graph_objects.Figure(
        traces,
        _LAYOUT
        | {
            "xaxis": axes[0],
            "yaxis": axes[1] | ({"scaleanchor": "x"} if is_metric else {}),
            "annotations": _annotations(scene, bounds),
            "showlegend": False,
            "hovermode": "closest",
            "margin": {"l": margin, "r": 4, "t": 4, "b": margin},
        },
    )


def _marks(scene: Scene, points: np.ndarray, ids: np.ndarray, **marker: Any) -> Any:
    colours = [to_hex(colour) for colour in scene.colours(ids)]
    return graph_objects.Scatter(
        x=points[:, 0],
        y=points[:, 1],
        customdata=scene.ranks(ids).tolist(),
        text=ids.astype(str).tolist(),
        hovertemplate="cluster %{text}<extra></extra>",
        mode="markers",
        marker=marker | {"color": colours, "line": {"width": 0}},
    )


def _annotations(scene: Scene, bounds: np.ndarray) -> list[dict[str, Any]]:
    tags = scene.tags(bounds, _MAP_PIXELS / _TAG_PIXELS)
    colours = map(to_hex, scene.colours(np.array([tag.cluster for tag in tags])))
    return [
        {
            "text": "<br>".join(map(_plain, tag.lines)),
            "x": tag.point[0],
            "y": tag.point[1],
            "ax": tag.offset[0] * _TAG_PIXELS,
            "ay": -tag.offset[1] * _TAG_PIXELS,
            "font": {"size": _TAG_PIXELS},
            "bgcolor": "rgba(255,255,255,0.88)",
            "bordercolor": colour,
            "arrowcolor": colour,
            "arrowhead": 0,
            "arrowwidth": 1,
        }
        for tag, colour in zip(tags, colours, strict=True)
    ]


def size_chart(scene: Scene, sizes: Sizes) -> graph_objects.Figure:
    traces, mode = [], "lines" if len(sizes.moments) > 1 else "markers"
    for id_, curve in sizes.curves.items():
        if id_ in scene.ids:
            name = scene.name(int(scene.ranks(np.array([id_]))[0])) or ""
            line = {"color": to_hex(scene.colours(np.array([id_]))[0])}
        else:
            name, line = "(gone)", {"color": _GONE, "dash": "dot"}
        label = _plain(textwrap.shorten(f"{id_} {name}", _LEGEND_LETTERS, placeholder="…"))
        traces.append(
            graph_objects.Scatter(x=sizes.moments, y=curve, name=label, mode=mode, line=line)
        )
    return graph_objects.Figure(
        traces,
        _LAYOUT
        | {
            "xaxis": {"title": {"text": sizes.unit}, "showgrid": False},
            "yaxis": {"title": {"text": "size"}, "rangemode": "tozero"},
            "showlegend": True,
            "margin": {"l": 60, "r": 4, "t": 10, "b": 50},
        },
    )


def _plain(text: str) -> str:
    """Plotly reads some HTML tags in its labels, and shows escaped ones as they are."""
    return html.escape(text, quote=False)
