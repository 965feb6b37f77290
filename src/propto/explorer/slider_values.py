"""The round values at which a slider can stop."""

from __future__ import annotations

import math

import numpy as np

from propto.families.family import Domain
from propto.views.figures.window import Bulk

_DECADE = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8)
_STOPS = 60
_SKEWED = 15  # times the median


def _with(start: float, values: list[float]) -> tuple[float, ...]:
    return tuple(sorted({start, *(float(f"{value:.15g}") + 0.0 for value in values)}))


def even(start: float, lower: float, upper: float, whole: bool = False) -> tuple[float, ...]:
    """Multiples of a round step, strictly between the ends unless they are whole numbers."""
    rough = (upper - lower) / _STOPS or 1.0
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * max(m for m in (1, 2, 5) if m * unit <= rough * 1.001)
    step = max(step, 1.0) if whole else step
    values = step * np.arange(math.ceil(lower / step - 1e-9), math.floor(upper / step + 1e-9) + 1)
    return _with(start, [value for value in values.tolist() if whole or lower + step / 9 < value < upper - step / 9])


def geometric(start: float, lower: float, upper: float, whole: bool = False) -> tuple[float, ...]:
    decades = range(math.floor(math.log10(lower)), math.ceil(math.log10(upper)) + 1)
    values = [m * 10.0**decade for decade in decades for m in _DECADE]
    return _with(start, [round(v) if whole else v for v in values if lower * 0.999 <= v <= upper * 1.001])


def within(domain: Domain, start: float) -> tuple[float, ...]:
    """Stops around `start`, among the values that an argument may take."""
    if math.isfinite(domain.upper):
        return even(start, domain.lower, domain.upper, domain.whole)
    size = min(max(abs(start), 1e-100), 1e100) if start else 1.0
    if domain.lower == 0:
        return geometric(start, max(size / 30, 1) if domain.whole else size / 30, size * 100, domain.whole)
    reach = max(size, 20 if domain.whole else 5) if size < 1e6 else 100 * max(1, size * 1e-12)
    return even(start, start - reach, start + reach, domain.whole)


def over(bulk: Bulk) -> tuple[float, ...]:
    """Stops across a law's bulk and a little beyond it, but only where it has mass."""
    law, reach = bulk.law, bulk.reach(False)
    if law.kind == "discrete" and len(bulk.atoms):
        return tuple(bulk.atoms[:: 1 + len(bulk.atoms) // (2 * _STOPS)].tolist())
    median, whole = float(bulk.quantiles[3]), law.kind == "discrete"
    if bulk.support[0] >= 0 and bulk.quantiles[5] > _SKEWED * median > 0:
        stops = geometric(median, max(bulk.quantiles[0], median * 1e-3), min(bulk.quantiles[5], median * 1e3), whole)
    else:
        lower, upper = np.clip([reach.min() - np.ptp(reach) / 4, reach.max() + np.ptp(reach) / 4], *bulk.support)
        stops = even(median, lower, upper, whole)
    is_round = whole or float(f"{median:.6g}") == median
    return tuple(sorted({stop for stop in stops if stop != median or is_round} | set(bulk.atoms.tolist())))
