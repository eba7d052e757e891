"""A matplotlib figure as E2B's chart objects: lines, points, bars and pies."""

import json
import math
import re
from typing import Any

Chart = dict[str, Any]


def label_of(artist: Any, index: int) -> str:
    label = str(artist.get_label())
    return f"Group {index}" if not label or label.startswith("_") else label


def describe_axis(name: str, axis: Any) -> Chart:
    label = axis.get_label_text()
    unit = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
    return {
        f"{name}_label": label or None,
        f"{name}_unit": unit and unit[1],
        f"{name}_scale": axis.get_scale(),
        f"{name}_ticks": [float(tick) for tick in axis.get_ticklocs()],
        f"{name}_tick_labels": [text.get_text() for text in axis.get_ticklabels()],
    }


def series(artists: Any, points_of: str) -> list[Chart]:
    def points(artist: Any) -> list[list[float]]:
        pairs = getattr(artist, points_of)().tolist()
        return [pair for pair in pairs if all(n is not None and math.isfinite(n) for n in pair)]

    return [{"label": label_of(each, i), "points": points(each)} for i, each in enumerate(artists)]


def bars(axes: Any, groups: list[Any]) -> list[Chart]:
    axis = axes.yaxis if groups[0].orientation == "horizontal" else axes.xaxis
    names = [text.get_text() for text in axis.get_ticklabels()]
    return [
        {
            "label": names[place] if len(names) == len(group.datavalues) else str(place),
            "group": label_of(group, index),
            "value": float(value),
        }
        for index, group in enumerate(groups)
        for place, value in enumerate(group.datavalues)
    ]


def describe_axes(axes: Any) -> Chart:
    chart: Chart = {"title": axes.get_title() or None}
    if wedges := [patch for patch in axes.patches if type(patch).__name__ == "Wedge"]:
        slices = [
            {"label": w.get_label(), "angle": float(w.theta2 - w.theta1), "radius": float(w.r)}
            for w in wedges
        ]
        return {**chart, "type": "pie", "elements": slices}
    chart |= describe_axis("x", axes.xaxis) | describe_axis("y", axes.yaxis)
    if groups := [group for group in axes.containers if hasattr(group, "datavalues")]:
        return {**chart, "type": "bar", "elements": bars(axes, groups)}
    if axes.lines:
        return {**chart, "type": "line", "elements": series(axes.lines, "get_xydata")}
    if clouds := [each for each in axes.collections if type(each).__name__ == "PathCollection"]:
        return {**chart, "type": "scatter", "elements": series(clouds, "get_offsets")}
    return {**chart, "type": "unknown", "elements": []}


def describe_figure(figure: Any) -> Chart | None:
    """None for a figure that JSON cannot hold; its picture is still sent."""
    charts = [describe_axes(axes) for axes in figure.axes]
    whole = {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}
    chart = charts[0] if len(charts) == 1 else whole
    try:
        json.dumps(chart, allow_nan=False)
    except (TypeError, ValueError):
        return None
    return chart
