"""Quantiles of a smooth expression on a grid of several parameters, from a cosine series for its density.

The mass below a level is a poor thing to sum over nodes, but a cosine of the expression is smooth, so the nodes give
the coefficients of the series accurately. Nodes and terms are added together until the quantiles no longer move. The
expression is first standardised and put on an inverse hyperbolic sine scale, which draws in its tails.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.arrays import Array
from propto.engines.nodes import Nodes, Resolution
from propto.marginals.rows.batch import RowBatch
from propto.numerics.refinement import OverBudgetError

FEWEST_ROWS = 9
_TOLERANCE = 5e-4  # in sd, between two sets of nodes, of which the finer is kept
_LEAST_TAIL = 1e-3
_LEVELS, _FIRST_TERMS, _MOST_NODES = 5, 40, 500_000
_BINS, _REACH = 1024, 3.0
_ENTRIES_AT_ONCE = 1 << 19


def by_series(batch: RowBatch, value: Expr, tail: float) -> Array | str:
    """Each row's two quantiles; NaN where they did not settle."""
    if tail < _LEAST_TAIL or not is_smooth(value, batch.unknowns(value)):
        return "it has kinks, or the tails are too far"
    averaging = batch.averaging(value)
    question, last = averaging.question, averaging.last
    if averaging.is_random or not last or len(last.names) < 2 or len(question.continuous) < question.dimensions:
        return "its parameters are not on a grid"
    levels = np.array([tail, 1 - tail, tail / 2, 1 - tail / 2, 0.25, 0.75])  # so many do not agree by luck
    found, rows = np.full((2, batch.size), np.nan), np.arange(batch.size)
    before = np.full((batch.size, len(levels)), np.nan)
    with suppress(OverBudgetError):
        for level in range(_LEVELS):
            points = averaging.nodes(question.variables, [], Resolution(level), averaging.groups)[0]
            if len(points.owner) > _MOST_NODES:
                break
            now = series_quantiles(
                batch.take(rows), question.value, points, levels, int(_FIRST_TERMS * 2 ** (level / 2))
            )
            settled = np.abs(now - before).max(axis=1) < _TOLERANCE * (now[:, -1] - now[:, -2]) / 1.35
            found[:, rows[settled]] = now[settled, :2].T
            if not len(rows := rows[~settled]):
                break
            before = now[~settled]
    return found


def series_quantiles(batch: RowBatch, value: Expr, points: Nodes, levels: Array, terms: int) -> Array:
    weight, edges = np.exp(points.log_weight) / np.exp(points.log_weight).sum(), np.linspace(0, 1, _BINS + 1)
    frequency = np.pi * np.arange(1, terms + 1)
    cosines = np.cos(np.outer(edges, frequency)) * np.exp(-12 * (frequency / frequency[-1]) ** 10)
    sines, parts = 2 * np.sin(np.outer(frequency, edges)) / frequency[:, None], []
    step = max(_ENTRIES_AT_ONCE // max(len(weight), _BINS), 1)
    for rows in np.array_split(np.arange(batch.size), -(-batch.size // step)):
        values = batch.take(rows).at_points(value, points)
        mean = (values @ weight)[:, None]
        scale = 2.5 * (np.abs(values - mean) @ weight)[:, None]
        places = np.nan_to_num((np.arcsinh((values - mean) / scale) / _REACH + 1) * (_BINS / 2)).clip(0, _BINS - 1e-6)
        cell, size = places.astype(np.intp), len(rows) * (_BINS + 1)
        above = (places - cell) * weight  # each point is shared between its two nearest edges
        cell = (cell + (_BINS + 1) * np.arange(len(rows))[:, None]).ravel()
        masses = np.bincount(cell, (weight - above).ravel(), size) + np.bincount(cell + 1, above.ravel(), size)
        cdf = edges + masses.reshape(len(rows), -1) @ cosines @ sines
        after = (cdf[:, None, :] >= levels[:, None]).argmax(axis=2)
        low, high = (np.take_along_axis(cdf, each, axis=1) for each in (after - 1, after))
        place = (after - (high - levels) / (high - low)) / _BINS
        inside = np.abs(place - 0.5) < 0.45  # mass beyond the reach was moved to its end
        parts.append(np.where(inside, mean + scale * np.sinh((2 * place - 1) * _REACH), np.nan))
    return np.vstack(parts)
