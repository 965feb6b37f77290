"""Logarithms of the regularised incomplete gamma and beta functions, accurate near 1 and far beyond underflow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from propto.algebra.special.elementary import patched, scipy_special
from propto.algebra.special.log_gamma import STIRLING_FROM, stirling_error

_DEPTH = 24  # of the continued fractions, which serve only in far tails, where they converge fast
_UNDERFLOWING = 1e-250


def _log_tail(tail: Callable[..., Any], other: Callable[..., Any], far: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):
        share = tail(*args)
        logs = patched(np.log(share), share > 0.9, lambda *near: np.log1p(-other(*near)), *args)
        # At the very ends of the range a fraction is NaN, and the share is exactly 0.
        return patched(logs, share < _UNDERFLOWING, lambda *out: np.fmax(far(*out), -np.inf), *args)


def _log_front(a: Any, x: Any) -> Any:
    """The log of x^a exp(-x) / gamma(a)."""
    log_ratio = np.where(x < a / 2, np.log(x) - np.log(a), np.log1p((x - a) / a))
    large = a * log_ratio - (x - a) + 0.5 * np.log(a / math.tau) - stirling_error(a)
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


def _far_beta_lower(a: Any, b: Any, x: Any) -> Any:
    n, fraction = np.add(a, b, dtype=float), 1.0
    for m in range(_DEPTH, 0, -1):
        top = a + 2.0 * m
        fraction = 1 + m * (b - m) / (top - 1) * x / top / fraction
        fraction = 1 - (a + m - 1) / (top - 2 if m > 1 else a) * (n + m - 1) / (top - 1) * x / fraction
    return _log_front(a, n * x) + _log_front(b, n * (1 - x)) - _log_front(n, n) - np.log(a * fraction)


def log_gamma_lower(a: Any, x: Any) -> Any:
    special = scipy_special()
    return _log_tail(special.gammainc, special.gammaincc, _far_gamma_lower, a, np.maximum(x, 0.0))


def log_gamma_upper(a: Any, x: Any) -> Any:
    special = scipy_special()
    return _log_tail(special.gammaincc, special.gammainc, _far_gamma_upper, a, np.maximum(x, 0.0))


def log_beta_lower(a: Any, b: Any, x: Any) -> Any:
    special = scipy_special()
    return _log_tail(special.betainc, special.betaincc, _far_beta_lower, a, b, np.clip(x, 0.0, 1.0))
