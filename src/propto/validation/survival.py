"""The survival curve of censored rows, estimated with no model.

Under right-censoring it is Kaplan and Meier's. With other kinds it is Turnbull's, of which that is a special case: each
row's share is spread over the values that it may have, in proportion to their present masses, until those settle.
"""

import numpy as np

from propto.arrays import Array

_ROUNDS = 1000


def survival_curve(above: Array, up_to: Array) -> tuple[Array, Array]:
    """Times, and the share of rows beyond each. A row lies in (above, up_to], or at both if they are equal."""
    exact = above == up_to
    if (exact | (up_to == np.inf)).all():
        times = np.unique(above)
        events = np.bincount(np.searchsorted(times, above), exact)
        at_risk = len(above) - np.searchsorted(np.sort(above), times)
        return times, np.cumprod(1 - events / at_risk)
    times = np.unique(up_to)
    first, end = np.searchsorted(times, above, "right") - exact, np.searchsorted(times, up_to, "right")
    mass = np.full(len(times), 1 / len(times))
    for _ in range(_ROUNDS):
        below = np.append(0.0, np.cumsum(mass))
        claims = 1 / (below[end] - below[first]) / len(above)
        mass *= np.cumsum(np.bincount(first, claims, len(below)) - np.bincount(end, claims, len(below)))[:-1]
    return times[times < np.inf], (1 - np.cumsum(mass))[times < np.inf]
