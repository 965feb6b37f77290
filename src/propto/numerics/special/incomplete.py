"""The regularised incomplete gamma and beta functions, and their logarithms.

They are SciPy's, mended where those lose digits: by Temme's uniform expansion at huge shapes, and by continued
fractions in far tails. The logarithms are accurate near 1, and far beyond underflow.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.numerics.special.elementary import patched, scipy_special
from propto.numerics.special.stirling import (
    HALF_LOG_TAU,
    STIRLING_FROM,
    beta_fall,
    deviance,
    log_beta_peak,
    log_gamma_peak,
)

_DEPTH = 24  # of the continued fractions, which serve only in far tails, where they converge fast
_DEEP = 1e-200  # somewhere below it, a factor of SciPy's beta tail underflows before the tail does
HUGE_SHAPE = 1e5  # above it, SciPy cuts the gamma's series short beyond 4.5 sd below the mean


def beta_below(a: Array, b: Array, x: Array) -> Array:
    tail: Array = scipy_special().betainc(_unwhole(a, b), b, x)
    return _deepened(tail, a, b, x, 1 - x) if (tail < _DEEP).any() else tail


def beta_above(a: Array, b: Array, x: Array) -> Array:
    """SciPy's own upper tail is over ten times slower, so in bulk it serves only where rounding 1 - x would show."""
    if np.broadcast(a, x).size < 16:
        tail: Array = scipy_special().betaincc(_unwhole(a, b), b, x)
    else:
        tail = scipy_special().betainc(b, a, 1 - x)
        delicate = (x < 0.5) & (x > 0) & (b + 1 / x > 2000)
        if delicate.any():
            tail = patched(tail, delicate, scipy_special().betaincc, _unwhole(a, b), b, x)
    return _deepened(tail, b, a, 1 - x, x)


def _unwhole(a: Array, b: Array) -> Array:
    """For a small whole `a`, SciPy raises a rounded 1 - x to the power b. The next float takes a sound route."""
    large = b > 1000
    return np.where(large & (a < 41), np.nextafter(a, np.inf), a) if large.any() else a


def _deepened(tail: Array, a: Array, b: Array, x: Array, y: Array) -> Array:
    """Recomputes the tiniest lower tails, where they lie far from the mean."""
    deep = (tail < _DEEP) & (x > 0)
    if deep.any():
        deep &= beta_fall(a, b, x, y) > 100
        tail = patched(tail, deep, lambda *far: np.exp(_far_beta_lower(*far)), a, b, x, y)
    return tail


def gamma_tail(a: Any, y: Any, upper: bool) -> Array:
    tail: Array = scipy_special().gammaincc(a, y) if upper else scipy_special().gammainc(a, y)
    if np.count_nonzero(huge := a > HUGE_SHAPE):
        far = huge & (y < a - 4 * np.sqrt(a))
        tail = patched(tail, far, lambda *at: 1 - _temme(*at) if upper else _temme(*at), a, y)
    return tail


def _temme(a: Array, y: Array) -> Array:
    """The lower tail by two terms of Temme's uniform expansion."""
    ratio = y / a
    u, fall = ratio - 1, deviance(ratio)
    eta = -np.sqrt(2 * fall)
    terms = 1 / u - 1 / eta + (1 / eta**3 - 1 / u**3 - 1 / u**2 - 1 / (12 * u)) / a
    normal: Array = scipy_special().ndtr(eta * np.sqrt(a))
    return np.asarray(normal - np.exp(-a * fall - HALF_LOG_TAU) / np.sqrt(a) * terms)


def _log_tail(tail: Callable[..., Any], other: Callable[..., Any], far: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):
        share = tail(*args)
        logs = patched(np.log(share), share > 0.9, lambda *near: np.log1p(-other(*near)), *args)
        # At the very ends of the range a fraction is NaN, and the share is exactly 0.
        return patched(logs, share < _DEEP, lambda *out: np.fmax(far(*out), -np.inf), *args)


def _log_front(a: Any, x: Any) -> Any:
    """The log of x^a exp(-x) / gamma(a)."""
    large = log_gamma_peak(a) - a * deviance(x / a, np.log(x) - np.log(a))
    return np.where(a < STIRLING_FROM, a * np.log(x) - x - scipy_special().gammaln(a), large)


def _far_gamma_lower(a: Any, x: Any) -> Any:
    fraction = a + 2.0 * _DEPTH
    for m in range(_DEPTH - 1, -1, -1):
        fraction = a + 2 * m - (a + m) * (x / (a + 2 * m + 1 + (m + 1) * x / fraction))
    return _log_front(a, x) - np.log(fraction)


def _far_gamma_upper(a: Any, x: Any) -> Any:
    fraction = x - a + 2.0 * _DEPTH + 1
    for m in range(_DEPTH, 0, -1):
        fraction = x - a + 2 * m - 1 - m * (m - a) / fraction
    return _log_front(a, x) - np.log(fraction)


def _far_beta_lower(a: Any, b: Any, x: Any, y: Any) -> Any:
    """The log of the lower tail at x = 1 - y, by DiDonato and Morris's continued fraction."""
    gap, fraction = a * y - b * x + 1, 0.0
    for m in range(_DEPTH, 0, -1):
        term = m * (b - m) * x / (a + 2 * m - 1)
        denominator = m + term + (a + m) * (gap + m * (2 - x)) / (a + 2 * m + 1)
        fraction = term * x * (a + (m - 1)) * (a + b + (m - 1)) / (a + 2 * m - 1) / (denominator + fraction)
    return log_beta_peak(a, b) - beta_fall(a, b, x, y) - np.log(a * gap / (a + 1) + fraction)


_GAMMA_BELOW, _GAMMA_ABOVE = partial(gamma_tail, upper=False), partial(gamma_tail, upper=True)


def log_gamma_lower(a: Any, x: Any) -> Any:
    return _log_tail(_GAMMA_BELOW, _GAMMA_ABOVE, _far_gamma_lower, a, np.maximum(x, 0.0))


def log_gamma_upper(a: Any, x: Any) -> Any:
    return _log_tail(_GAMMA_ABOVE, _GAMMA_BELOW, _far_gamma_upper, a, np.maximum(x, 0.0))


def log_beta_lower(a: Any, b: Any, x: Any) -> Any:
    below, above = scipy_special().betainc, scipy_special().betaincc
    return _log_tail(below, above, lambda a, b, x: _far_beta_lower(1.0 * a, b, x, 1 - x), a, b, np.clip(x, 0.0, 1.0))
