"""A polynomial in place of a log density that is costly to evaluate and nearly quadratic, as much data make it.

The density is interpolated at a product of Gauss-Hermite points about its mode, and the order is raised until the
last terms of the Hermite series show that it has converged. The grid then evaluates only the polynomial.
"""

from __future__ import annotations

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
        z = hermite_e.hermegauss(order)[0]
        series = f(np.array(list(product(z, repeat=dimensions)))).reshape((order,) * dimensions)
        if not np.isfinite(series).all():
            return None
        to_series = np.linalg.inv(_basis(z, order))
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


def _basis(z: Array, order: int) -> Array:
    """Hermite polynomials, each of mean square 1 under the standard normal."""
    return np.asarray(hermite_e.hermevander(z, order - 1) / np.sqrt([factorial(n) for n in range(order)]))


def _interpolant(series: Array, depth: float) -> LogDensity | None:
    def polynomial(z: Array) -> Array:
        values = np.tensordot(_basis(z[:, 0], len(series)), series, 1)
        for axis in range(1, series.ndim):
            values = np.einsum("ni,ni...->n...", _basis(z[:, axis], len(series)), values)
        return np.where((z**2).sum(axis=1) <= _RADIUS**2, values, -np.inf)

    directions = np.random.default_rng(0).standard_normal((200, series.ndim))
    rim = polynomial(0.99 * _RADIUS * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    return polynomial if rim.max() < polynomial(np.zeros((1, series.ndim)))[0] - depth - 3 else None
