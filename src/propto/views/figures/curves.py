"""Curves over one input, each with its band and its observations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.inference.labels import Labels
from propto.laws.law import Law
from propto.views.figures.chart import COLOURS, GREY, INK, Axis, Chart, Mark, Style, band, percent, series

_FEW_DOTS = 200
_MOST_COPIES, _MOST_POINTS = 12, 1000


class Curve(NamedTuple):
    label: str
    x: Array
    mean: Array
    lower: Array
    upper: Array


def curve_chart(
    of: str,
    x_axis: Axis,
    curves: Sequence[Curve],
    dots: Sequence[tuple[Array, Array]],
    prob: float,
    title: str,
) -> Chart:
    """`dots` has the observations of each curve, or one set that belongs to them all, or nothing."""
    marks, alone, named = [], len(curves) == 1, len(curves) <= len(COLOURS)
    for place, curve in enumerate(curves):
        style = series(place)
        mean = np.where(np.isfinite(curve.mean), curve.mean, np.nan)
        label = curve.label or "mean"
        marks.append(Mark("line", curve.x, mean, style, label if named and np.isfinite(mean).any() else ""))
        shade = Style(style.colour, opacity=0.22 if alone else 0.14 if named else 0.05)
        marks.append(
            band(curve.x, curve.lower, curve.upper, shade, f"{percent(prob)} interval" * (place == len(curves) - 1))
        )
    count = sum(len(across) for across, _ in dots)
    for place, (across, up) in enumerate(dots):
        colour = INK if alone else series(place).colour if len(dots) == len(curves) else GREY
        style = Style(colour, 4.5, opacity=0.7) if count <= _FEW_DOTS else Style(colour, 2.5, opacity=0.35)
        marks.append(Mark("dots", across, up, style, "observed" * (len(dots) == 1)))
    heights = [mark.y[(x_axis.lower <= mark.x) & (mark.x <= x_axis.upper)] for mark in marks]
    return Chart(x_axis, Axis.around(of, *heights), marks, title)


def along_key(name: str, law: Law, labels: Labels, prob: float) -> Chart:
    """A quantity at the labels of an ordered key, with a curve for each of the first few copies."""
    curves, copies, x = [], int(labels.copies.max()) + 1, labels.positions
    for copy in range(min(copies, _MOST_COPIES)):
        groups = np.flatnonzero(labels.copies == copy)
        groups = groups[np.argsort(x[groups])][:: 1 + len(groups) * min(copies, _MOST_COPIES) // _MOST_POINTS]
        label = ", ".join(str(column[groups[0]]) for column in labels.columns[:-1]) or "median"
        curves.append(
            Curve(label, x[groups], *law.take(groups).ppf(np.array([[0.5], [(1 - prob) / 2], [(1 + prob) / 2]])))
        )
    title = f"the first {_MOST_COPIES} of {copies:,} copies" * (copies > _MOST_COPIES)
    chart = curve_chart(name, replace(Axis.around(labels.keys[-1], x), dates=labels.are_dates), curves, (), prob, title)
    return replace(chart, caption=f"The line is the median of {name}, and the band its {percent(prob)} interval.")
