"""A polynomial in place of a log density that is costly to evaluate and nearly quadratic, as much data make it.

The density is interpolated at a product of Gauss-Hermite points about its mode, and the order is raised until the
last terms of the Hermite series show that it has converged. The grid then evaluates only the polynomial.
"""

from __future__ import annotations

from functools import cache
from itertools import product
from math import factorial

import numpy as np
from numpy.polynomial import hermite_e

from propto.arrays import Array
from propto.engines.cubature.grid import LogDensity

_RADIUS = 9.0
_ORDERS = (6, 9, 13)
_HELD_OUT = 8


def surrogate(f: LogDensity, dimensions: int, depth: float, tolerance: float) -> LogDensity | None:
    """The interpolant of f at Gauss-Hermite points, if its series has converged and it falls by `depth` all round.

    `tolerance` is for the root mean square of its error under the posterior. That is checked at fresh points too, since
    the odd terms of a nearly symmetric density are small however slowly the even ones fall.
    """
    for order in _ORDERS:
        points, to_series = _rule(order, dimensions)
        series = f(points).reshape((order,) * dimensions)
        if not np.isfinite(series).all():
            return None
        for _ in range(dimensions):
            series = np.tensordot(series, to_series, ([0], [1]))
        degree = np.indices(series.shape).max(axis=0)
        last, earlier = (float(np.linalg.norm(series[degree == order - back])) for back in (1, 3))
        ratio = min(1.0, float(np.sqrt(last / max(earlier, 1e-300))))
        if 3 * last * max(ratio, 0.01) < tolerance:
            fit, fresh = _interpolant(series, depth), np.random.default_rng(0).standard_normal((_HELD_OUT, dimensions))
            if fit is None or np.sqrt(np.mean((fit(fresh) - f(fresh)) ** 2)) < tolerance:
                return fit
        if last * ratio ** (_ORDERS[-1] - order) > 100 * tolerance:
            return None
    return None


@cache
def _rule(order: int, dimensions: int) -> tuple[Array, Array]:
    """The points, and the matrix that takes the values along an axis to their series."""
    z = hermite_e.hermegauss(order)[0]
    return np.array(list(product(z, repeat=dimensions))), np.linalg.inv(_basis(z, order))


def _basis(z: Array, order: int) -> Array:
    """Hermite polynomials, each of mean square 1 under the standard normal."""
    return np.asarray(hermite_e.hermevander(z, order - 1) / np.sqrt([factorial(n) for n in range(order)]))


def _interpolant(series: Array, depth: float) -> LogDensity | None:
    def polynomial(z: Array) -> Array:
        first, *others = _basis(z.T, len(series))
        values = np.tensordot(first, series, 1)
        for basis in others:
            values = np.einsum("ni,ni...->n...", basis, values)
        return np.where((z**2).sum(axis=1) <= _RADIUS**2, values, -np.inf)

    directions = np.random.default_rng(0).standard_normal((200, series.ndim))
    points = 0.99 * _RADIUS * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    heights = polynomial(np.vstack([np.zeros(series.ndim), points]))
    return polynomial if heights[1:].max() < heights[0] - depth - 3 else None
