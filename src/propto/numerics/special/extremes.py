"""log(1 + t) / t and its derivatives, which carry the extreme-value families smoothly through a shape of 0."""

from typing import Any

import numpy as np

from propto.numerics.special.elementary import patched, polynomial

_TERMS = 36  # of a series in powers of at most 1/3


def log1p_ratio(order: Any, t: Any) -> Any:
    """The integral of s^n / (1 + t s)^(n + 1) from 0 to 1, for one whole order n. It is infinite from t = -1 down.

    Order 0 is log(1 + t) / t, and the derivative of each order is -(n + 1) times the next.
    """
    n, t = int(np.max(order)), np.minimum(np.maximum(t, -1.0), 1e308)
    if not n:
        return patched(np.log1p(t) / t, t == 0, np.ones_like, t)
    share = t / (1 + t)
    values = (np.log1p(t) - polynomial(share, (0, *(1 / k for k in range(1, n + 1))))) / t ** (n + 1)
    series = tuple(1 / (n + 1 + k) for k in range(_TERMS))
    values = patched(values, np.abs(share) < 1 / 3, lambda w: polynomial(w, series) * (1 - w) ** (n + 1), share)
    return patched(values, t == -1, lambda end: np.full_like(end, np.inf), t)
