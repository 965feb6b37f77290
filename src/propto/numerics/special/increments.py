"""How much a function changes when its argument moves: accurate for a small step, and still right for a huge one.

Each takes the argument's `step` and also its `end`, which after a long step down has digits that start + step lacks.
"""

from typing import Any

import numpy as np

from propto.numerics.special.elementary import patched, scipy_special, softplus
from propto.numerics.special.log_gamma import lpoch

LONG_STEP = 500  # of an exponent: beyond it a factor that has underflowed may matter again
_STEEP_FALL = -0.9  # of a ratio less 1: beyond it log1p loses digits


def log_step(start: Any, step: Any, end: Any) -> Any:
    ratio = np.divide(step, start)
    near = (ratio > _STEEP_FALL) & (ratio < np.inf)
    return patched(np.log1p(ratio), ~near, lambda a, b: np.log(np.abs(b)) - np.log(np.abs(a)), start, end)


def exp_step(exp_of_start: Any, step: Any, end: Any) -> Any:
    change = exp_of_start * np.expm1(step)
    return patched(change, ~np.less(step, LONG_STEP), lambda a, b: np.exp(b) - a, exp_of_start, end)


def softplus_step(start: Any, expit_of_start: Any, step: Any) -> Any:
    ratio = expit_of_start * np.expm1(step)
    near = (ratio > _STEEP_FALL) & (step < LONG_STEP)
    return patched(np.log1p(ratio), ~near, lambda a, d: softplus(a + d) - softplus(a), start, step)


def lgamma_step(start: Any, step: Any, end: Any) -> Any:
    gammaln = scipy_special().gammaln
    return patched(lpoch(start, step), step < _STEEP_FALL * start, lambda a, b: gammaln(b) - gammaln(a), start, end)


def lpoch_step(start: Any, step: Any, end: Any, k: Any) -> Any:
    """The change is symmetric in the step and k, and the smaller of them leaves less to cancel."""
    short = (np.abs(step) < np.abs(k)) & (np.abs(step) < start / 16)
    change = lpoch(end, k) - lpoch(start, k)
    return patched(change, short, lambda a, d, k: lpoch(a + k, d) - lpoch(a, d), start, step, k)
