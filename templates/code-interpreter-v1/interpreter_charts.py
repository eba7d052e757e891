"""A matplotlib figure as E2B's chart objects: lines, points, bars, boxes and pies."""

import json
import math
import re
import sys
from typing import Any

Chart = dict[str, Any]


def label_of(artist: Any, index: int) -> str:
    label = str(artist.get_label())
    return f"Group {index}" if not label or label.startswith("_") else label


def has_dates(axis: Any) -> bool:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    return any(kind.__name__.endswith("DateConverter") for kind in type(converter).__mro__)


def value_on(axis: Any, number: float) -> float | str:
    """matplotlib holds a date as a number of days, and pandas as a number of its periods."""
    if not has_dates(axis):
        return float(number)
    if period := getattr(axis, "freq", None):
        time = sys.modules["pandas"].Period(ordinal=round(number), freq=period).to_timestamp()
    else:
        time = sys.modules["matplotlib.dates"].num2date(number).replace(tzinfo=None)
    return str(time.isoformat())


def describe_axis(name: str, axis: Any) -> Chart:
    label = axis.get_label_text()
    unit = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
    return {
        f"{name}_label": label or None,
        f"{name}_unit": unit and unit[1],
        f"{name}_scale": "datetime" if has_dates(axis) else axis.get_scale(),
        f"{name}_ticks": [value_on(axis, tick) for tick in axis.get_ticklocs()],
        f"{name}_tick_labels": [text.get_text() for text in axis.get_ticklabels()],
    }


def series(artists: Any, points_of: str) -> list[Chart]:
    def points(artist: Any) -> list[list[float | str]]:
        return [
            [value_on(artist.axes.xaxis, x), value_on(artist.axes.yaxis, y)]
            for x, y in getattr(artist, points_of)().tolist()
            if all(n is not None and math.isfinite(n) for n in (x, y))
        ]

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


def box_at(lines: list[list[list[float]]], across: int) -> Chart | None:
    """A box is drawn as two whiskers, a cap on each and the median. `across` is the coordinate
    that says where it stands."""
    if len(lines) < 5 or any(len(line) != 2 for line in lines):
        return None
    places = [[point[across] for point in line] for line in lines]
    low, high, low_cap, high_cap, median = ([p[1 - across] for p in line] for line in lines)
    if len(set(places[0] + places[1])) > 1 or len(set(median)) > 1:
        return None
    if (low_cap, high_cap) != ([low[1]] * 2, [high[1]] * 2):
        return None
    quartiles = {"first_quartile": low[0], "median": median[0], "third_quartile": high[0]}
    return {"place": places[0][0], "min": low[1], "max": high[1], **quartiles}


def boxes(axes: Any, across: int) -> list[Chart]:
    axis = (axes.xaxis, axes.yaxis)[across]
    names = dict(zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False))
    lines = [line.get_xydata().tolist() for line in axes.lines if line.get_linestyle() != "None"]
    dots = [p for line in axes.lines if line.get_linestyle() == "None" for p in line.get_xydata()]
    found = [
        box for start in range(len(lines)) if (box := box_at(lines[start : start + 5], across))
    ]
    for box in found:
        place = box.pop("place")
        values = [float(dot[1 - across]) for dot in dots if dot[across] == place]
        box["label"] = names[place].get_text() if place in names else f"{place:g}"
        box["outliers"] = [value for value in values if not box["min"] <= value <= box["max"]]
    return found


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
    if drawn := boxes(axes, 0) or boxes(axes, 1):
        return {**chart, "type": "box_and_whisker", "elements": drawn}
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
