"""Summaries of many rows that differ in one input, by cubic splines through those of a few.

An interval between knots is halved until the spline has predicted the exact summaries at its middle. So that no narrow
feature hides between knots, the spline must also follow the expression itself, on every row, at some posterior draws.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array
from propto.marginals.rows.batch import RowBatch

FEWEST_ROWS = 60
_TOLERANCE, _SAMPLED_TOLERANCE = 1e-3, 1e-2  # in sd, before the last halving, which leaves far less
_FIRST_KNOTS, _DRAWS = 9, 8


def by_splines(batch: RowBatch, value: Expr, exact: Callable[[RowBatch], Array]) -> Array | str:
    """`exact` gives the four summaries of any of the rows."""
    from scipy.interpolate import CubicSpline

    if batch.size < FEWEST_ROWS or len(batch.columns) != 1:
        return "the rows are few, or they differ in several inputs"
    order = np.argsort(next(iter(batch.columns.values())))
    batch = batch.take(order)
    (x,), averaging = batch.columns.values(), batch.averaging(value)
    draws = batch.at_points(averaging.question.value, averaging.probe[np.arange(_DRAWS)])
    if not np.isfinite(draws).all():
        return "it is not finite on every row"
    tolerance = _SAMPLED_TOLERANCE if averaging.is_random else _TOLERANCE
    knots = np.linspace(0, len(x) - 1, _FIRST_KNOTS).astype(np.intp)
    found, doubted = np.full((len(x), 4), np.nan), np.ones(len(x), dtype=bool)
    found[knots] = exact(batch.take(knots)).T
    while np.isfinite(found[knots]).all():
        curves = CubicSpline(x[knots], np.hstack([found[knots], draws[knots]]))(x)
        doubted |= np.abs(curves[:, 4:] - draws).max(axis=1) > tolerance * draws.std(axis=1)
        doubted[knots] = False
        if not doubted.any():
            curves[knots, :4] = found[knots]
            return np.asarray(curves[np.argsort(order), :4].T)
        after = np.unique(np.searchsorted(knots, np.flatnonzero(doubted)))
        middles = (knots[after - 1] + knots[after]) // 2
        found[middles] = exact(batch.take(middles)).T
        missed = np.abs(curves[middles, :4] - found[middles]).max(axis=1) > tolerance * found[middles, 1]
        doubted = np.isin(np.searchsorted(knots, np.arange(len(x))), after[missed])
        knots = np.union1d(knots, middles)
    return "a mean or an sd is not finite"
