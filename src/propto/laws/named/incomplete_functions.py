"""The incomplete beta and gamma functions: SciPy's, mended where they lose digits."""

import numpy as np
from scipy import special

from propto.arrays import Array
from propto.laws.named.stirling import HALF_LOG_TAU, beta_fall, deviance, log_beta_peak

HUGE_SHAPE = 1e5  # above it, SciPy cuts the gamma's series short beyond 4.5 sd below the mean
_DEEP = 1e-200  # somewhere below it, a factor of SciPy's beta tail underflows before the tail does


def beta_below(a: Array, b: Array, x: Array) -> Array:
    tail: Array = special.betainc(_unwhole(a, b), b, x)
    return _deepened(tail, a, b, x, 1 - x) if (tail < _DEEP).any() else tail


def beta_above(a: Array, b: Array, x: Array) -> Array:
    """SciPy's own upper tail is over ten times slower, so in bulk it serves only where rounding 1 - x would show."""
    if np.broadcast(a, x).size < 16:
        tail: Array = special.betaincc(_unwhole(a, b), b, x)
    else:
        tail = special.betainc(b, a, 1 - x)
        delicate = (x < 0.5) & (x > 0) & (b + 1 / x > 2000)
        if delicate.any():
            tail[delicate] = special.betaincc(*(v[delicate] for v in np.broadcast_arrays(_unwhole(a, b), b, x)))
    return _deepened(tail, b, a, 1 - x, x)


def _unwhole(a: Array, b: Array) -> Array:
    """For a small whole `a`, SciPy raises a rounded 1 - x to the power b. The next float takes a sound route."""
    large = b > 1000
    return np.where(large & (a < 41), np.nextafter(a, np.inf), a) if large.any() else a


def _deepened(tail: Array, a: Array, b: Array, x: Array, y: Array) -> Array:
    """Recomputes the tiniest lower tails by DiDonato and Morris's continued fraction, which is quick that far out."""
    deep = (tail < _DEEP) & (x > 0)
    if not deep.any():
        return tail
    a, b, x, y = (array[deep] for array in np.broadcast_arrays(a, b, x, y))
    gap, fraction = a * y - b * x + 1, np.zeros(len(a))
    for m in range(12, 0, -1):
        term = m * (b - m) * x / (a + 2 * m - 1)
        denominator = m + term + (a + m) * (gap + m * (2 - x)) / (a + 2 * m + 1)
        fraction = term * x * (a + m - 1) * (a + b + m - 1) / (a + 2 * m - 1) / (denominator + fraction)
    fall = beta_fall(a, b, x, y)
    tail[deep] = np.where(
        fall > 100, np.exp(log_beta_peak(a, b) - fall - np.log(a * gap / (a + 1) + fraction)), tail[deep]
    )
    return tail


def gamma_tail(a: Array, y: Array, upper: bool) -> Array:
    tail: Array = special.gammaincc(a, y) if upper else special.gammainc(a, y)
    if not (a > HUGE_SHAPE).any() or not (far := (a > HUGE_SHAPE) & (y < a - 4 * np.sqrt(a))).any():
        return tail
    below = _far_below(*(np.broadcast_to(each, far.shape)[far] for each in (a, y)))
    tail = np.array(tail)
    tail[far] = 1 - below if upper else below
    return tail


def _far_below(a: Array, y: Array) -> Array:
    """The lower tail by two terms of Temme's uniform expansion."""
    ratio = y / a
    u, fall = ratio - 1, deviance(ratio)
    eta = -np.sqrt(2 * fall)
    terms = 1 / u - 1 / eta + (1 / eta**3 - 1 / u**3 - 1 / u**2 - 1 / (12 * u)) / a
    return np.asarray(special.ndtr(eta * np.sqrt(a)) - np.exp(-a * fall - HALF_LOG_TAU) / np.sqrt(a) * terms)
