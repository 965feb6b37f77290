"""Where on the number line the mass of some laws lies, and at which points to draw it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.views.figures.chart import Axis

_LEVELS = np.array([0.001, 0.02, 0.25, 0.5, 0.75, 0.98, 0.999])[:, None]
_LOG_BEYOND = 40  # times the median: a tail that reaches further flattens the rest on a linear axis
_MOST_WIDENING = 6  # of the main laws' window, to take in those that stand beside them
_POINTS = 161
_TINY = 1e-300


class Bulk:
    """The quantiles of one law that decide how it is drawn."""

    def __init__(self, law: Law) -> None:
        self.law = law
        self.quantiles = np.clip(law.ppf(_LEVELS)[:, 0], -1 / _TINY, 1 / _TINY)
        self.support = np.concatenate(law.support())
        atoms = law.atoms()[:, 0]
        self.atoms = atoms[np.isfinite(atoms)]

    @property
    def wants_log(self) -> bool:
        median, high = self.quantiles[3], self.quantiles[5]
        return self.law.kind != "mixed" and self.support[0] >= 0 and median > 0 and high > _LOG_BEYOND * median

    def reach(self, log: bool) -> Array:
        """Nearly all of the mass, but not the far end of a heavy tail."""
        first, low, left, _, right, high, last = self.quantiles
        if log:
            return np.maximum([max(first, low / 3), min(last, high * 3)], _TINY)
        if self.law.kind == "mixed":
            return np.concatenate([self._slab(), self.atoms])
        spread = (right - left) or (last - first)
        return np.array([max(first, min(low, left - 4 * spread)), min(last, max(high, right + 4 * spread))])

    def _slab(self) -> Array:
        """The range of the continuous part, however little of the mass it has."""
        masses = self.law.pmf(self.atoms[:, None])[:, 0]
        share = max(1 - masses.sum(), 1e-9)
        return self.law.ppf(np.array([[0.004 * share], [1 - 0.004 * share]]))[:, 0]


def window(label: str, main: Sequence[Bulk], beside: Sequence[Array | Bulk] = ()) -> Axis:
    """Holds the main laws, and as much of what is beside them as leaves the main ones readable."""
    log = any(bulk.wants_log for bulk in main) and all(bulk.support[0] >= 0 for bulk in main)
    forward, back = (np.log, np.exp) if log else (np.asarray, np.asarray)
    held = forward(np.concatenate([bulk.reach(log) for bulk in main]))
    lower, upper = held.min(), held.max()
    room = (_MOST_WIDENING - 1) * (upper - lower)
    for other in beside:
        ends = forward(other.reach(log) if isinstance(other, Bulk) else other)
        wanted = np.maximum([lower - ends.min(), ends.max() - upper], 0)
        if wanted.sum() <= room:
            lower, upper, room = lower - wanted[0], upper + wanted[1], room - wanted.sum()
    width = upper - lower
    for end in forward(np.concatenate([bulk.support for bulk in main])):  # a bound close by is worth seeing
        if lower - width / 4 <= end <= upper + width / 4:
            lower, upper = min(lower, end), max(upper, end)
    whole = all(bulk.law.kind == "discrete" and not (bulk.atoms % 1).any() for bulk in main)
    ends = back(np.array([lower, upper]))
    return Axis.around(label, ends, *([ends - 0.3, ends + 0.3] if whole and not log else []), log=log, whole=whole)


def grid(axis: Axis, bulk: Bulk, extra: Sequence[float] = ()) -> Array:
    """Even over the axis, and again over the law's own bulk, with both sides of each end of its support."""
    reach = bulk.reach(axis.log)
    own = Axis("", reach.min(), reach.max(), axis.log).points(_POINTS)
    ends = bulk.support[np.isfinite(bulk.support)]
    gap = np.maximum(1e-7 * (ends if axis.log else axis.upper - axis.lower), 4 * np.spacing(np.abs(ends)))
    x = np.unique(np.concatenate([axis.points(_POINTS), own, ends - gap, ends + gap, extra]))
    return np.asarray(x[(axis.lower <= x) & (x <= axis.upper)])
