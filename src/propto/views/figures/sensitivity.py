"""One quantity's posterior under each of several priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto.inference.labels import Labels
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import centres
from propto.views.figures.chart import BLUE, Axis, Chart, Mark, Style, names_of, series
from propto.views.figures.groups import MOST_NAMED, MOST_OVERLAID, group_names, overlaid, parameter_forest


def sensitivity_charts(name: str, settings: Sequence[str], laws: Sequence[Law], prob: float) -> list[Chart]:
    """The densities, if they are few enough to tell apart, and the intervals."""
    shown = np.unique(np.linspace(0, len(laws) - 1, MOST_NAMED).round().astype(int))
    forest = parameter_forest([settings[each] for each in shown], [laws[each] for each in shown], prob)
    forest = replace(forest, x=replace(forest.x, label=name))
    return [overlaid(name, laws, settings), forest] if len(laws) <= MOST_OVERLAID else [forest]


def group_sensitivity(name: str, settings: Sequence[str], laws: Sequence[Law], labels: Labels) -> Chart:
    """A line for each group, or for evenly spaced ones, through its centre under each prior."""
    groups = np.unique(np.linspace(0, labels.size - 1, MOST_NAMED).round().astype(np.intp))
    values = np.array([centres(law.take(groups))[0] for law in laws])
    y, few = np.arange(len(laws))[::-1], len(groups) <= MOST_OVERLAID
    marks = [
        Mark("line", values[:, place], y, series(place) if few else Style(BLUE, 1, opacity=0.5), label * few)
        for place, label in enumerate(group_names(labels, groups))
    ]
    some = f", in {len(groups)} of {labels.size:,} groups" if len(groups) < labels.size else ""
    x = Axis.around(f"estimate of {name}{some}", values)
    return Chart(x, Axis("", -0.3, len(laws) - 0.7, names=names_of(settings)[::-1]), marks)
