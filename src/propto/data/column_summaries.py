"""Summaries of columns, such as `sd(x)`, which a model takes as constants.

Each is taken, where the rows live, over every row on which its own columns have values. A weight of w counts as w rows.
"""

from collections.abc import Mapping

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.data.plan import RowPlan
from propto.data.reduction import Router
from propto.data.request import AskedMoments, Request, Statistics, Tally
from propto.data.source import Source
from propto.errors import DataError
from propto.model.structure import ColumnSummary


@np.errstate(all="ignore")
def supply_summaries(source: Source, summaries: Mapping[str, ColumnSummary], earlier: Mapping[str, float]) -> None:
    """Add each to the source's scalars. Those that an earlier fit has keep their values."""
    medians = {each.of for each in summaries.values() if each.kind == "median"}
    taken: dict[Expr, Statistics] = {}
    for name, (kind, of) in summaries.items():
        if name in earlier:
            source.scalars[name] = np.float64(earlier[name])
            continue
        if of not in taken:
            taken[of] = _statistics(source, name, of, of in medians)
        source.scalars[name] = np.float64(_value(name, kind, taken[of]))


def _statistics(source: Source, name: str, of: Expr, tallied: bool) -> Statistics:
    if given := sorted(of.free.intersection(source.summaries)):
        raise DataError(f"{name} needs the rows of {given[0]}, not a Summary. Write its value in the model.")
    columns = tuple(sorted(of.free.difference(source.scalars)))
    moments, tallies = (AskedMoments(ONE, (of,)),), (Tally(ONE, (of,), False),) * tallied
    request = Request(name, columns, (), ONE, (), ZERO, (), (of, -of), moments, tallies)
    return Router(source).answer(RowPlan(request)).statistics


def _value(name: str, kind: str, found: Statistics) -> float:
    if not found.rows.any():
        raise DataError(f"{name} is undefined, since no row has a value.")
    least, most, moments = found.minima[0].item(), -found.minima[1].item(), found.moments[0]
    if kind in ("var", "sd"):
        if found.weight <= 1:
            raise DataError(f"{name} needs more than one row, but the rows, with any weights, total {found.weight:g}.")
        variance = float(moments.centred.item()) / (found.weight - 1) if least < most else 0.0
        return variance if kind == "var" else float(np.sqrt(variance))
    if kind == "median":
        values, weight = found.tallies[0].values[0], found.tallies[0].weight
        lower, upper = (s * np.quantile(s * values, 0.5, weights=weight, method="inverted_cdf") for s in (1, -1))
        return float(lower + upper) / 2
    return float({"min": least, "max": most, "mean": np.clip(moments.mean.item(), least, most)}[kind])
