"""Reads the data back out of a matplotlib figure, in the form of E2B's charts."""

from __future__ import annotations

import re
from typing import Any

Chart = dict[str, Any]


def describe(figure: Any) -> Chart:
    charts = [describe_axes(axes) for axes in figure.get_axes()]
    if len(charts) == 1:
        return charts[0]
    return {"type": "superchart" if charts else "unknown", "title": figure.get_suptitle() or None, "elements": charts}


def describe_axes(axes: Any) -> Chart:
    chart: Chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        label = axis.get_label_text()
        unit = re.search(r"\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$", label)
        chart |= {f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])}
    for kind, read in (("pie", wedges), ("bar", bars), ("box_and_whisker", boxes), ("line", lines), ("scatter", dots)):
        if elements := read(axes):
            chart |= {"type": kind, "elements": elements}
            break
    if chart["type"] in ("line", "scatter"):
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            chart |= {
                f"{name}_scale": scale(axis),
                f"{name}_ticks": values(axis, axis.get_ticklocs()),
                f"{name}_tick_labels": [label.get_text() for label in axis.get_ticklabels()],
            }
    return chart


def of_kind(artists: Any, name: str) -> list[Any]:
    return [artist for artist in artists if type(artist).__name__ == name]


def name_of(artist: Any, usual: str) -> str:
    label = str(artist.get_label() or "_")
    return usual if label.startswith("_") else label


def scale(axis: Any) -> str:
    converter = type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__
    if "Date" in converter:
        return "datetime"
    return "categorical" if "Category" in converter else str(axis.get_scale())


def values(axis: Any, numbers: Any) -> list[Any]:
    """Turns the numbers that are drawn back into dates and names."""
    kind = scale(axis)
    if kind == "datetime":
        from matplotlib.dates import num2date

        return [num2date(number).replace(tzinfo=None).isoformat() for number in numbers]
    if kind == "categorical":
        return list(axis.get_major_formatter().format_ticks(numbers))
    return [float(number) for number in numbers]


def points(axes: Any, pairs: Any) -> list[Any]:
    return list(zip(values(axes.xaxis, pairs[:, 0]), values(axes.yaxis, pairs[:, 1])))


def tick_at(axis: Any, place: float) -> str:
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels())
    near = [(abs(tick - place), label.get_text()) for tick, label in ticks if abs(tick - place) <= 0.5]
    is_named = scale(axis) == "categorical" or type(axis.get_major_locator()).__name__ == "FixedLocator"
    return str(min(near)[1]) if near and is_named else f"{place:g}"


def lines(axes: Any) -> list[Chart]:
    return [{"label": name_of(line, f"Line {i}"), "points": points(axes, line.get_xydata())} for i, line in enumerate(axes.get_lines())]


def dots(axes: Any) -> list[Chart]:
    groups = of_kind(axes.collections, "PathCollection")
    return [{"label": name_of(group, f"Group {i}"), "points": points(axes, group.get_offsets())} for i, group in enumerate(groups)]


def wedges(axes: Any) -> list[Chart]:
    return [{"label": wedge.get_label(), "angle": abs(wedge.theta2 - wedge.theta1), "radius": wedge.r} for wedge in of_kind(axes.patches, "Wedge")]


def bars(axes: Any) -> list[Chart]:
    elements = []
    for i, group in enumerate(of_kind(axes.containers, "BarContainer")):
        lying = group.orientation == "horizontal"
        for bar in group:
            label = tick_at(axes.yaxis if lying else axes.xaxis, bar.get_center()[int(lying)])
            elements.append({"label": label, "group": name_of(group, f"Group {i}"), "value": bar.get_width() if lying else bar.get_height()})
    return elements


def boxes(axes: Any) -> list[Chart]:
    """A box plot leaves only lines. Each box has two whiskers, their two caps, a median and its outliers, in that order."""
    drawn = [line.get_xydata() for line in axes.get_lines() if not is_outline(line.get_xydata())]
    starts = [i for i in range(len(drawn) - 4) if is_box(drawn[i : i + 5])]
    elements = []
    for start in starts:
        low, high, _, _, median = drawn[start : start + 5]
        along = 1 if low[0][0] == low[1][0] == high[0][0] == high[1][0] else 0
        outliers = drawn[start + 5][:, along] if start + 5 < len(drawn) and start + 5 not in starts else []
        elements.append(
            {
                "label": tick_at(axes.xaxis if along else axes.yaxis, low[0][1 - along]),
                "min": low[1][along],
                "first_quartile": low[0][along],
                "median": median[0][along],
                "third_quartile": high[0][along],
                "max": high[1][along],
                "outliers": list(outliers),
            }
        )
    return elements


def is_outline(pairs: Any) -> bool:
    return len(pairs) == 5 and tuple(pairs[0]) == tuple(pairs[4]) and len({tuple(pair) for pair in pairs}) > 1


def is_box(five: list[Any]) -> bool:
    if any(len(pairs) != 2 for pairs in five):
        return False
    low, high, low_cap, high_cap, _ = five
    return all(abs(cap.mean(axis=0) - whisker[1]).max() < 1e-9 for cap, whisker in ((low_cap, low), (high_cap, high)))
