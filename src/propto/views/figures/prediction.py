"""What a posterior predicts, against what was observed."""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.views.figures.chart import BLUE, GREY, POSTERIOR, REFERENCE, VERMILION, Axis, Chart, Mark, Style, spans
from propto.views.figures.density import Densities
from propto.views.figures.window import Bulk, window
from propto.views.tables import number

_MOST_DOTS = 4000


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


def discrepancy_chart(statistic: str, replicated: Array, observed: Array, p_value: float) -> Chart:
    """A dot for each draw. The p-value is the share of them on or above the diagonal."""
    both = np.r_[observed, replicated]
    both = both[np.isfinite(both)] if np.isfinite(both).any() else np.zeros(1)
    lower, upper = np.quantile(both, [0.001, 0.999])
    x, y = (Axis.around(side, lower, upper, log=bool(0 < 100 * lower < upper)) for side in ("observed", "replicated"))
    marks = [
        Mark("dots", observed[:_MOST_DOTS], replicated[:_MOST_DOTS], Style(BLUE, 3, opacity=0.4), "posterior draws"),
        Mark("line", x.ends, x.ends, REFERENCE, f"equal ({100 * p_value:.3g}% of the draws are on or above it)"),
    ]
    return Chart(x, y, marks, statistic)


def check_chart(statistic: str, replicated: Array, observed: float, p_value: float) -> Chart:
    """A statistic's values in replicated data, and in the real data."""
    replicated = replicated[np.isfinite(replicated)] if np.isfinite(replicated).any() else np.zeros(1)
    whole = not (replicated % 1).any()
    ends = np.quantile(replicated, [0.002, 0.998])
    densities = Densities(Axis.around(statistic, ends - whole, ends + whole, observed, whole=whole))
    densities.add_sample(replicated, Style(BLUE), f"{len(replicated):,} replicates")
    chart = densities.chart()
    label = f"observed: {number(observed)} ({100 * p_value:.3g}% of them are as large)"
    chart.marks.append(spans(observed, 0, observed, chart.y.upper, Style(VERMILION), label))
    return chart
