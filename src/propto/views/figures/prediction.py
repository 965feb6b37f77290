"""What a posterior predicts, against what was observed."""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.views.figures.chart import GREY, POSTERIOR, Chart, Style
from propto.views.figures.density import Densities
from propto.views.figures.window import Bulk, window


def predictive_chart(name: str, law: Law, observed: Array) -> Chart:
    """A histogram of the observed values under the law. The axis leaves out only those that are far away."""
    bulk = Bulk(law)
    axis = window(name, [bulk], [np.quantile(observed, [tail, 1 - tail]) for tail in (0.05, 0.01, 0)])
    outside = int(((observed < axis.lower) | (observed > axis.upper)).sum())
    densities = Densities(axis)
    label = f"data ({len(observed):,} rows" + f", {outside:,} beyond the axis" * bool(outside) + ")"
    densities.add_sample(observed, Style(GREY), label)
    densities.add(bulk, POSTERIOR, "predictive")
    return densities.chart()
