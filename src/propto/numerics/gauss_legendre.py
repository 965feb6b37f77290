"""Polynomials on [-1, 1], held by their values at Gauss-Legendre nodes.

Their Legendre series, running integrals and errors are all linear in those values, so each is one fixed matrix.
"""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from propto.arrays import Array

ORDER = 24


@cache
def gauss(order: int = ORDER) -> tuple[Array, Array]:
    return legendre.leggauss(order)


@cache
def to_series() -> Array:
    """Values times this matrix are coefficients of Legendre polynomials."""
    nodes, weights = gauss()
    return np.asarray(legendre.legvander(nodes, ORDER - 1) * weights[:, None] * (np.arange(ORDER) + 0.5))


@cache
def probes() -> Array:
    """The nodes, and a point just inside each end: something may hide between the end and its nearest node."""
    return np.append(gauss()[0], [-1 + 1e-9, 1 - 1e-9])


@cache
def to_misfits() -> Array:
    """Values at the probes times this matrix are errors in mass: the last coefficients', and those at the ends."""
    at_ends = np.vstack([to_series() @ legendre.legvander(probes()[ORDER:], ORDER - 1).T, -np.eye(2)])
    return np.column_stack([np.vstack([to_series()[:, -3:], np.zeros((2, 3))]) / ORDER, at_ends * (1 + gauss()[0][0])])


@cache
def to_powers() -> Array:
    """Legendre coefficients times this matrix are those of powers. Its entries are huge, so it is applied last."""
    rows = np.eye(ORDER)
    for n in range(2, ORDER):
        rows[n] = ((2 * n - 1) * np.roll(rows[n - 1], 1) - (n - 1) * rows[n - 2]) / n
    return rows


@cache
def to_running_totals() -> Array:
    """Values times this matrix are the integrals from -1 up to each node."""
    integrals = legendre.legint(np.eye(ORDER), lbnd=-1)
    return np.asarray(to_series() @ legendre.legval(gauss()[0], integrals))


@cache
def _to_bends() -> Array:
    return np.asarray(to_series() @ legendre.legval(gauss()[0], legendre.legder(np.eye(ORDER), 2)))


def summable(values: Array, half: Array, transposed: bool = False) -> Array:
    """The polynomial whose integral over each unit cell is this one's value at the cell's middle (Euler-Maclaurin).

    `half` is each panel's half-width. With `transposed`, `values` are quadrature weights, and become those of a sum.
    """
    matrix = _to_bends().T if transposed else _to_bends()
    inverse_square = np.where(half > 1, half**-2.0, 0.0)[:, None]
    second = values @ matrix * inverse_square
    return np.asarray(values - second / 24 + second @ matrix * inverse_square * (7 / 5760))
