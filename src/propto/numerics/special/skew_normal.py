"""The log of the skew-normal distribution function, with its digits in both tails.

The usual Phi(z) - 2 T(z, alpha), with Owen's T, cancels on the short side. That tail is the integral of
exp(-z^2 (1 + x^2) / 2) / (pi (1 + x^2)) from alpha up, which a Gauss-Laguerre rule takes where it is small. Every other
case is a sum of this and a normal probability.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.numerics.gauss_legendre import gauss
from propto.numerics.special.elementary import log1mexp, logaddexp, patched, scipy_special


@cache
def _laguerre() -> tuple[Array, Array]:
    return np.polynomial.laguerre.laggauss(32)


def _far(h: Array, a: Array) -> Array:
    total = np.zeros(h.shape)
    for node, weight in zip(*_laguerre(), strict=True):
        square = a**2 + 2 * node / h**2
        total += weight / ((1 + square) * np.sqrt(square))
    return np.asarray(np.log(total / math.pi) - 2 * np.log(h) - h**2 * (1 + a**2) / 2)


def _slightly_skewed(h: Array, a: Array) -> Array:
    """Where Owen's T would underflow."""
    nodes, weights = gauss()
    x = a[:, None] * (1 + nodes) / 2
    lost = a / (2 * math.pi) * ((np.exp(-((h[:, None] * x) ** 2) / 2) / (1 + x**2)) @ weights)
    return np.asarray(np.log(scipy_special().erfcx(h * math.sqrt(0.5)) / 2 - lost) - h**2 / 2)


def _log_short_tail(h: Any, a: Any) -> Any:
    """The log of the mass below -h, for h and alpha that are not negative."""
    special = scipy_special()
    values = np.log(special.ndtr(-h) - 2 * special.owens_t(h, a))
    values = patched(values, (h > 30) & (h * a <= 2), _slightly_skewed, h, a)
    return np.where(h == np.inf, -np.inf, patched(values, h * a > 2, _far, h, a))


def log_skew_cdf(z: Any, alpha: Any) -> Any:
    special, h = scipy_special(), np.abs(z)
    short = _log_short_tail(h, np.abs(alpha))
    both = math.log(2) + special.log_ndtr(-h)
    long = both + log1mexp(np.fmin(short - both, -math.log(2)))
    below, above = np.where(alpha < 0, long, short), np.where(alpha < 0, short, long)  # beyond -h, and beyond h
    inner = logaddexp(below, np.log(special.erf(h * math.sqrt(0.5))))
    return np.where(z <= 0, below, np.where(above < -math.log(2), log1mexp(above), inner))[()]
