"""The pieces of Stirling's formula, with which log densities keep their digits at huge shapes."""

from typing import Any

import numpy as np

from propto.arrays import Array, Numbers
from propto.numerics.special.elementary import polynomial, scipy_special

HALF_LOG_TAU = 0.9189385332046728
STIRLING_FROM = 15  # where the series below reach full precision
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
DIGAMMA_SERIES = tuple(number / (2 * n) for n, number in enumerate(BERNOULLI, 1))
LGAMMA_SERIES = tuple(number / (2 * n - 1) for n, number in enumerate(DIGAMMA_SERIES[:-1], 1))
TINY = 1e-300


def stirling_error(x: Any) -> Any:
    """lgamma(x) less (x - 1/2) log x - x + log(2 pi) / 2, for large x."""
    inverse = 1.0 / x
    return polynomial(inverse * inverse, LGAMMA_SERIES) * inverse


def _remainder(a: Array) -> Any:
    """The same for any size."""
    series, small = stirling_error(a), a < STIRLING_FROM
    if not small.any():
        return series
    return np.where(small, scipy_special().gammaln(a) - (a - 0.5) * np.log(a) + a - HALF_LOG_TAU, series)


def deviance(ratio: Array, log_ratio: Numbers | None = None) -> Array:
    """r - 1 - log r. A separate `log_ratio` serves where the ratio has left the range of floats."""
    log = np.log(ratio)
    if log_ratio is not None:
        log = np.where((ratio > TINY) & (ratio < np.inf), log, log_ratio)
    result: Array = ratio - 1 - log
    return result


def log_gamma_peak(a: Array) -> Array:
    """The highest log density of the log of a Gamma(a) variable."""
    peak: Array = 0.5 * np.log(a) - HALF_LOG_TAU - _remainder(a)
    return peak


def log_beta_peak(a: Array, b: Array) -> Array:
    """The highest log density of the logit of a Beta(a, b) variable."""
    n = a + b
    peak: Array = 0.5 * np.log(a / n * b) - HALF_LOG_TAU + _remainder(n) - _remainder(a) - _remainder(b)
    return peak


def log_gamma_ratio(a: Array, shift: float) -> Array:
    """The log of Gamma(a + shift) / (Gamma(a) a**shift)."""
    b, gammaln = a + shift, scipy_special().gammaln
    direct = gammaln(b) - gammaln(a) - shift * np.log(a)
    series = (b - 0.5) * np.log1p(shift / a) - shift + stirling_error(b) - stirling_error(a)
    return np.asarray(np.where(np.minimum(a, b) < STIRLING_FROM, direct, series))


def log_gamma_bend(a: Array, shift: float) -> Array:
    """The log of Gamma(a) Gamma(a + 2 shift) / Gamma(a + shift)**2."""
    b, c = a + shift, a + 2 * shift
    u, gammaln = shift / b, scipy_special().gammaln
    direct = gammaln(a) - 2 * gammaln(b) + gammaln(c)
    errors = stirling_error(a) - 2 * stirling_error(b) + stirling_error(c)
    series = (b - 0.5) * np.log1p(-u * u) + 2 * shift * np.arctanh(u) + errors
    return np.asarray(np.where(np.minimum(a, c) < STIRLING_FROM, direct, series))


def beta_fall(a: Array, b: Array, x: Array, y: Array) -> Array:
    """How far the log density of the logit of a Beta(a, b) variable is below its peak, at x = 1 - y."""
    n = a + b
    return np.asarray(a * deviance(x * (n / a)) + b * deviance(y * (n / b)))
