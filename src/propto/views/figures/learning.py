"""One sample followed row by row: posteriors as rows arrive, and estimates against the sample size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.views.figures.chart import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PRIOR,
    PURPLE,
    REFERENCE,
    Axis,
    Chart,
    Mark,
    Style,
    spans,
)
from propto.views.figures.density import Densities
from propto.views.figures.window import Bulk, window
from propto.views.tables import number

_MILESTONES = (Style(ORANGE), Style(GREEN), Style(BLUE, 2.5))
_ARRIVING = Style(PURPLE, 3)
_STRENGTHS = (Style(ORANGE, 1.2), Style(GREEN, 1.2), Style(PURPLE, 1.2))


def _after(rows: int) -> str:
    return f"after {rows:,} row{'s' * (rows != 1)}"


def updating(
    name: str, prior: Law | None, milestones: Mapping[int, Law], truth: float | None, now: tuple[int, Law] | None = None
) -> Chart:
    """The posteriors at up to three sample sizes. `now` is one frame of an animation, whose axes hold still."""
    bulks = {rows: Bulk(law) for rows, law in milestones.items()}
    before = prior and Bulk(prior)
    beside: list[Array | Bulk] = [] if truth is None else [np.array([truth])]
    axis = window(name, list(bulks.values()), [*beside, before] if before else beside)

    def drawn(until: float) -> Densities:
        densities = Densities(axis)
        if before:
            densities.add(before, PRIOR, "prior", main=False)
        for (rows, bulk), style in zip(bulks.items(), _MILESTONES[-len(bulks) :], strict=True):
            if rows < until:
                densities.add(bulk, style, _after(rows))
        return densities

    chart = drawn(np.inf).chart()
    if now:
        frame = drawn(now[0])
        frame.add(Bulk(now[1]), _ARRIVING, _after(now[0]))
        chart = replace(frame.chart(), y=chart.y)
    if truth is not None:
        chart.marks.append(spans(truth, 0, truth, chart.y.upper, REFERENCE, f"true {name} = {number(truth, 0)}"))
    return chart


def trajectories(
    name: str,
    estimates: Sequence[tuple[str, Array, Array]],
    sample: tuple[Array, Array] | None,
    truth: float | None,
    centre: float | None,
) -> Chart:
    """`estimates` holds labels, sample sizes and Bayes estimates; the last is highlighted."""
    styles = (*_STRENGTHS[: len(estimates) - 1], Style(BLUE, 3))
    marks = [Mark("line", n, values, style, label) for (label, n, values), style in zip(estimates, styles, strict=True)]
    levels = [value for value in (truth, centre) if value is not None]
    # The first few estimates can be wild, and would flatten the rest.
    y = Axis.around(f"estimate of {name}", levels, *[mark.y[mark.x >= min(3, mark.x[-1])] for mark in marks])
    if sample:
        marks.append(Mark("line", *sample, Style(GREY, 1.2), "sample estimate"))
        y = Axis.around(y.label, y.ends, sample[1][sample[0] >= min(5, sample[0][-1])])
    x = Axis.around("rows", *[mark.x for mark in marks], log=True, whole=True)
    if truth is not None:
        marks.append(spans(x.lower, truth, x.upper, truth, REFERENCE, f"true {name} = {number(truth, 0)}"))
    if centre is not None:
        style = REFERENCE._replace(dash="dotted")
        marks.append(spans(x.lower, centre, x.upper, centre, style, f"prior's centre = {number(centre)}"))
    return Chart(x, y, marks)
