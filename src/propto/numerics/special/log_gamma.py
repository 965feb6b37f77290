"""Differences of the log-gamma function and of its derivatives, without cancellation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from propto.numerics.special.elementary import patched, polynomial, scipy_special
from propto.numerics.special.stirling import BERNOULLI, DIGAMMA_SERIES, LGAMMA_SERIES, STIRLING_FROM, stirling_error

_HUGE = 1e308


def zeta(s: Any, x: Any) -> Any:
    """Hurwitz's. Below 0 it is reflected, since SciPy adds up a term for each unit of x, and cannot be interrupted."""
    plain = scipy_special().zeta
    if not np.count_nonzero(x < 0):
        return plain(s, x)
    part = np.mod(x, 1)
    reflected = plain(s, part) + np.power(-1.0, s) * (plain(s, 1 - part) - plain(s, 1 + np.abs(x)))
    return np.where(x < 0, np.where(part == 0, np.inf, reflected), plain(s, np.abs(x)))[()]


def trigamma(x: Any) -> Any:
    return zeta(2.0, x)


def _step(function: Callable[[Any], Any], series: Callable[[Any, Any, Any], Any], a: Any, k: Any) -> Any:
    """function(a + k) - function(a), from `series` of (a, k, a + k) where both ends are large."""
    end = np.add(a, k, dtype=float)
    if not np.count_nonzero(a >= STIRLING_FROM):
        step = function(end) - function(a)
    else:
        with np.errstate(all="ignore"):
            step = series(np.asarray(a, dtype=float), k, end)
        small = np.minimum(a, end) < STIRLING_FROM
        if np.count_nonzero(small):
            step = patched(step, small, lambda b, start: function(b) - start, end, function(a))
    return np.where(k == 0, 0.0, step)[()] if np.count_nonzero(step != step) else step


def _leading_terms(a: Any, k: Any, end: Any) -> Any:
    return (np.minimum(end, _HUGE) - 0.5) * np.log1p(k / np.minimum(a, _HUGE)) + k * (np.log(a) - 1.0)


def _lgamma_series(a: Any, k: Any, end: Any) -> Any:
    return _leading_terms(a, k, end) + (stirling_error(end) - stirling_error(a))


def _short_step(a: Any, k: Any) -> Any:
    """lpoch by recurrence and series, in which every term is proportional to k."""
    shifted = a + STIRLING_FROM
    powers = -1.0 - 2 * np.arange(len(LGAMMA_SERIES))[:, None]
    errors = LGAMMA_SERIES @ (shifted**powers * np.expm1(powers * np.log1p(k / shifted)))
    recurrence = np.log1p(k / (a + np.arange(STIRLING_FROM)[:, None])).sum(axis=0)
    return _leading_terms(shifted, k, shifted + k) + errors - recurrence


def lpoch(a: Any, k: Any) -> Any:
    """lgamma(a + k) - lgamma(a)."""
    step = _step(scipy_special().gammaln, _lgamma_series, a, k)
    short = (np.abs(k) < 1 / 16) & (k != 0)
    if np.count_nonzero(short):
        return patched(step, short & (a > np.abs(k)) & (a < 1e3), _short_step, a, k)
    return step


def _digamma_series(a: Any, k: Any, end: Any) -> Any:
    first, last = (polynomial(x * x, (0, *DIGAMMA_SERIES)) for x in (1 / a, 1 / end))
    log_ratio = np.where(k < -a / 2, np.log(end / a), np.log1p(k / a))
    return log_ratio + k / np.minimum(end, _HUGE) / (2 * a) + (first - last)


def digamma(x: Any) -> Any:
    return scipy_special().digamma(x + 0.0)  # -0.0 becomes 0.0, so that the pole is met from the right


def digamma_step(a: Any, k: Any) -> Any:
    """digamma(a + k) - digamma(a)."""
    return _step(digamma, _digamma_series, a, k)


def _trigamma_series(a: Any, k: Any, end: Any) -> Any:
    first, last = (polynomial(x * x, (0, *BERNOULLI)) * x for x in (1 / a, 1 / end))
    return (last - first) - k / end / a * (1 + 0.5 / a + 0.5 / end)


def trigamma_step(a: Any, k: Any) -> Any:
    """trigamma(a + k) - trigamma(a)."""
    return _step(trigamma, _trigamma_series, a, k)
