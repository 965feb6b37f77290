"""The pieces of Stirling's formula, with which log densities keep their digits at huge shapes."""

import numpy as np
from scipy import special

from propto.arrays import Array, Numbers

HALF_LOG_TAU = 0.9189385332046728
SERIES_FROM = 15.0
TINY = 1e-300


def remainder(a: Array) -> Array:
    """log Gamma(a), less (a - 1/2) log a - a + log(2 pi) / 2."""
    r = 1 / (a * a)
    series: Array = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / a
    small = a < SERIES_FROM
    if not small.any():
        return series
    return np.where(small, special.gammaln(a) - (a - 0.5) * np.log(a) + a - HALF_LOG_TAU, series)


def deviance(ratio: Array, log_ratio: Numbers | None = None) -> Array:
    """r - 1 - log r. A separate `log_ratio` serves where the ratio has left the range of floats."""
    log = np.log(ratio)
    if log_ratio is not None:
        log = np.where((ratio > TINY) & (ratio < np.inf), log, log_ratio)
    result: Array = ratio - 1 - log
    return result


def log_gamma_peak(a: Array) -> Array:
    """The highest log density of the log of a Gamma(a) variable."""
    peak: Array = 0.5 * np.log(a) - HALF_LOG_TAU - remainder(a)
    return peak


def log_beta_peak(a: Array, b: Array) -> Array:
    """The highest log density of the logit of a Beta(a, b) variable."""
    n = a + b
    peak: Array = 0.5 * np.log(a / n * b) - HALF_LOG_TAU + remainder(n) - remainder(a) - remainder(b)
    return peak


def log_gamma_ratio(a: Array, shift: float) -> Array:
    """The log of Gamma(a + shift) / (Gamma(a) a**shift)."""
    b = a + shift
    direct = special.gammaln(b) - special.gammaln(a) - shift * np.log(a)
    series = (b - 0.5) * np.log1p(shift / a) - shift + remainder(b) - remainder(a)
    return np.where(np.minimum(a, b) < SERIES_FROM, direct, series)


def log_gamma_bend(a: Array, shift: float) -> Array:
    """The log of Gamma(a) Gamma(a + 2 shift) / Gamma(a + shift)**2."""
    b, c = a + shift, a + 2 * shift
    u = shift / b
    direct = special.gammaln(a) - 2 * special.gammaln(b) + special.gammaln(c)
    series = (b - 0.5) * np.log1p(-u * u) + 2 * shift * np.arctanh(u) + remainder(a) - 2 * remainder(b) + remainder(c)
    return np.asarray(np.where(np.minimum(a, c) < SERIES_FROM, direct, series))


def beta_fall(a: Array, b: Array, x: Array, y: Array) -> Array:
    """How far the log density of the logit of a Beta(a, b) variable is below its peak, at x = 1 - y."""
    n = a + b
    return np.asarray(a * deviance(x * (n / a)) + b * deviance(y * (n / b)))
