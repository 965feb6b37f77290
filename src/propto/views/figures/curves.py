"""Curves over one input, each with its band and its observations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.views.figures.chart import COLOURS, GREY, INK, Axis, Chart, Mark, Style, band, percent, series

_FEW_DOTS = 200


class Curve(NamedTuple):
    label: str
    mean: Array
    lower: Array
    upper: Array


def curve_chart(
    of: str,
    x_axis: Axis,
    x: Array,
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
        marks.append(Mark("line", x, mean, style, label if named and np.isfinite(mean).any() else ""))
        shade = Style(style.colour, opacity=0.22 if alone else 0.14 if named else 0.05)
        marks.append(band(x, curve.lower, curve.upper, shade, f"{percent(prob)} interval" * (place == len(curves) - 1)))
    count = sum(len(across) for across, _ in dots)
    for place, (across, up) in enumerate(dots):
        colour = INK if alone else series(place).colour if len(dots) == len(curves) else GREY
        style = Style(colour, 4.5, opacity=0.7) if count <= _FEW_DOTS else Style(colour, 2.5, opacity=0.35)
        marks.append(Mark("dots", across, up, style, "observed" * (len(dots) == 1)))
    heights = [mark.y[(x_axis.lower <= mark.x) & (mark.x <= x_axis.upper)] for mark in marks]
    return Chart(x_axis, Axis.around(of, *heights), marks, title)
