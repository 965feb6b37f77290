"""Sums of absolute deviations, from sorted running totals.

Such a sum has a kink at every row, so quadrature needs it at many points, and a pass over the rows for each is slow.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array


def as_distance(summand: Expr, columns: Collection[str]) -> tuple[str, str, float] | None:
    """For |column - sign * point|: the names of the column and the point, and the sign."""
    if summand.op != "abs" or summand.args[0].op != "add" or len(summand.args[0].args) != 2:
        return None
    terms = [(term, 1.0) if term.op == "sym" else (-term, -1.0) for term in summand.args[0].args]
    if any(term.op != "sym" for term, _ in terms):
        return None
    (point, first), (column, second) = sorted(terms, key=lambda each: each[0].name in columns)
    return (column.name, point.name, -first * second) if column.name in columns and point.name not in columns else None


class Distances:
    def __init__(self, values: Array, weight: Array) -> None:
        order = np.argsort(values, kind="stable")
        self._centre = values[order[len(order) // 2]]
        self._sorted = values[order] - self._centre
        self._weights, self._totals = (_from_middle(each) for each in (weight[order], weight[order] * self._sorted))

    def __call__(self, points: Array) -> Array:
        """The weighted sum of the values' distances from each point."""
        points = points - self._centre
        below = np.searchsorted(self._sorted, points)
        weight, total = (2 * each[below] - each[0] - each[-1] for each in (self._weights, self._totals))
        return np.asarray(points * weight - total)


def _from_middle(terms: Array) -> Array:
    """Running totals that are 0 at the middle row, so that rounding is least where the points will be."""
    half = len(terms) // 2
    return np.concatenate([-np.cumsum(terms[:half][::-1])[::-1], [0.0], np.cumsum(terms[half:])])
