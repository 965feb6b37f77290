"""Pictures of many quantities at once: a forest of intervals, and raw estimates against shrunk ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propto.arrays import Array, distinct_rows
from propto.inference.labels import Labels
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import centres
from propto.views.figures.chart import (
    BLUE,
    INK,
    REFERENCE,
    SKY,
    Axis,
    Chart,
    Mark,
    Style,
    names_of,
    percent,
    series,
    spans,
)
from propto.views.figures.density import Densities
from propto.views.figures.window import Bulk, window

MOST_NAMED = 40
MOST_OVERLAID = 7
_MOST_RANKED = 150
_MOST_NAMED_DOTS = 10
_RESOLUTION = 600  # dots that fall within one cell of so fine a grid are drawn once
_BY_ROWS = ("#9ECAE1", "#3F8FC5", "#08306B")


def group_names(labels: Labels, groups: Array) -> tuple[str, ...]:
    return names_of(", ".join(str(column[group]) for column in labels.columns) for group in groups)


def _levels(prob: float) -> Array:
    return np.array([(1 - prob) / 2, 0.25, 0.75, (1 + prob) / 2])[:, None]


def _named_forest(axis: Axis, names: tuple[str, ...], centre: Array, word: str, ends: Array, prob: float) -> Chart:
    y = np.arange(len(names))[::-1]
    marks = [
        Mark("dots", centre, y, Style(INK, 5), word),
        spans(ends[1], y, ends[2], y, Style(BLUE, 4), "50% interval"),
        spans(ends[0], y, ends[3], y, Style(BLUE, 1.2), f"{percent(prob)} interval"),
    ]
    return Chart(axis, Axis("", -0.7, len(names) - 0.3, names=names[::-1]), marks[::-1])


def _holding(label: str, ends: Array, centre: Array, is_ratio: bool) -> Axis:
    log = bool((ends > 0).all() and (centre > 0).all() and (is_ratio or centre.max() > 100 * centre.min()))
    return Axis.around(label, ends, centre, log=log)


def parameter_forest(names: Sequence[str], laws: Sequence[Law], prob: float, is_ratio: bool = False) -> Chart:
    """One row for each of several single quantities."""
    ends = np.hstack([law.ppf(np.vstack([_levels(prob), [0.5]])) for law in laws])
    return _named_forest(
        _holding("posterior", ends[:4], ends[4], is_ratio), names_of(names), ends[4], "median", ends[:4], prob
    )


def group_forest(name: str, law: Law, labels: Labels, prob: float, is_ratio: bool = False) -> Chart:
    """Groups from highest to lowest. If they are too many to name, evenly spaced ranks stand for them all."""
    centre, word = centres(law)
    order = np.argsort(-centre, kind="stable")
    ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_RANKED).round().astype(np.intp))
    shown = order[ranks]
    ends = (law if len(shown) == len(order) else law.take(shown)).ppf(_levels(prob))
    ends = ends[:, shown] if len(shown) == len(order) else ends
    axis = _holding(name, ends, centre, is_ratio)
    if len(order) <= MOST_NAMED:
        return _named_forest(axis, group_names(labels, shown), centre[shown], word, ends, prob)
    some = f" ({len(shown)} of the groups)" if len(shown) < len(order) else ""
    marks = [
        spans(ranks + 1, ends[0], ranks + 1, ends[3], Style(SKY, 1.2), f"{percent(prob)} interval{some}"),
        Mark("line", ranks + 1, centre[shown], Style(INK, 1.5), word),
    ]
    rank = Axis.around(f"rank among {len(order):,} groups", ranks + 1, whole=True)
    return Chart(rank, axis, marks)


def overlaid(name: str, laws: Sequence[Law], labels: Sequence[str]) -> Chart:
    bulks = [Bulk(law) for law in laws]
    densities = Densities(window(name, bulks))
    for place, (bulk, label) in enumerate(zip(bulks, labels, strict=True)):
        densities.add(bulk, series(place), label)
    return densities.chart()


def group_densities(name: str, law: Law, labels: Labels) -> Chart:
    groups = np.arange(labels.size)
    return overlaid(name, [law.take(groups[[group]]) for group in groups], group_names(labels, groups))


def shrinkage(name: str, law: Law, raw: Array, labels: Labels) -> Chart:
    """Each group's posterior centre against its raw estimate. The further from the diagonal, the more it was shrunk."""
    centre, word = centres(law)
    drawn = np.isfinite(raw)
    log = bool((raw[drawn] > 0).all() and (centre > 0).all() and centre.max() > 100 * centre.min())
    missing = f"; {(~drawn).sum():,} without one" if not drawn.all() else ""
    x = Axis.around(f"raw estimate (the group's rows alone{missing})", raw, centre, log=log)
    y = Axis.around(f"{name}: posterior {word}", centre, *([raw] if len(raw) <= MOST_NAMED else []), log=log)
    marks = [Mark("line", x.ends, x.ends, REFERENCE, "no shrinkage")]
    if len(raw) <= MOST_NAMED:
        marks.append(spans(raw, raw, raw, centre, Style(SKY, 1.0)))
    width = float(np.interp(np.log10(len(raw)), [1, 4], [6, 2]))
    for members, colour, label in _by_rows(labels.rows):
        groups = _apart(np.flatnonzero(members & drawn), raw, centre, log)
        marks.append(Mark("dots", raw[groups], centre[groups], Style(colour, width, opacity=0.85), label))
    if len(raw) <= _MOST_NAMED_DOTS:
        groups = np.flatnonzero(drawn)
        texts = zip(groups, group_names(labels, groups), strict=True)
        marks += [Mark("text", raw[[group]], centre[[group]], Style(INK), text) for group, text in texts]
    return Chart(x, y, marks)


def _by_rows(rows: Array) -> list[tuple[Array, str, str]]:
    """Darker dots for groups with more rows, which is what explains how far each is shrunk."""
    if rows.min() == rows.max():
        return [(np.ones(len(rows), dtype=bool), BLUE, "")]
    third = np.searchsorted(np.quantile(rows, [1 / 3, 2 / 3]), rows)
    classes = []
    for place in np.unique(third):
        least, most = rows[third == place].min(), rows[third == place].max()
        label = f"{least:,} to {most:,} rows" if least < most else f"{least:,} row{'s' * int(least != 1)}"
        classes.append((third == place, _BY_ROWS[place], label))
    return classes


def _apart(groups: Array, x: Array, y: Array, log: bool) -> Array:
    if len(groups) < _RESOLUTION:
        return groups
    columns = [np.log(each[groups]) if log else each[groups] for each in (x, y)]
    cells = [np.round((each - each.min()) / (np.ptp(each) or 1.0) * _RESOLUTION) for each in columns]
    return np.asarray(groups[distinct_rows(cells)[0]])
