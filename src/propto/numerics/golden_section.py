"""The minima of many costly functions of one variable, with few evaluations.

Each is bracketed by three points, walking outwards if need be, and the bracket is narrowed by golden-section search.
The root of the slope then gives the digits that comparing values cannot. At a jump or a kink, where that root
misleads, golden sections finish the work.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from propto.arrays import Array
from propto.numerics.roots import bracketed

Curve: TypeAlias = Callable[[Array, Array], Array]
"""(a point for each of some members, those members) -> values"""

ENDLESS = "keeps falling as the estimate moves outwards"
_MOST_STEPS = 60
_GOLDEN = 0.381966
_DIFFERENCE = 1e-4  # of the scale: the step of a slope that has no formula


class NoMinimumError(Exception):
    """Its text says what the function does instead."""


@dataclass
class _Brackets:
    """Three points in order for each member, shape (3, members), of which the middle one is lowest."""

    curve: Curve
    x: Array
    y: Array

    def widen(self, members: Array) -> Array:
        """Walk outwards while an end is lowest. Gives the members that never turn up again."""
        for _ in range(_MOST_STEPS):
            if not len(members):
                break
            x, y = self.x[:, members], self.y[:, members]
            right = np.where(y[0] == y[2], x[2] - x[1] > x[1] - x[0], y[2] < y[0])
            end = np.where(right, x[2], x[0])
            far = end + 3 * (end - x[1])
            value = self.curve(far, members)
            self.x[:, members] = np.where(right, [x[1], x[2], far], [far, x[0], x[1]])
            self.y[:, members] = np.where(right, [y[1], y[2], value], [value, y[0], y[1]])
            members = members[value <= self.y[1, members]]
        return members

    def narrow(self, members: Array) -> None:
        """One step of golden-section search, on the side where the curve is infinite, or else the longer one."""
        x, y = self.x[:, members], self.y[:, members]
        right = np.where(np.isinf(y[0]) == np.isinf(y[2]), x[2] - x[1] > x[1] - x[0], np.isinf(y[2]))
        ahead, behind = np.where(right, x[[2, 0]], x[[0, 2]]) - x[1]
        beside_a_jump = np.abs(behind) < 1e-5 * np.abs(ahead)  # where the lowest point most likely is already
        new = x[1] + np.where(beside_a_jump & np.isfinite(y).all(axis=0), -1000 * behind, _GOLDEN * ahead)
        value = self.curve(new, members)
        lower = value < y[1]
        for whole, fresh in ((self.x, new), (self.y, value)):
            left, middle, last = whole[:, members]
            moved = np.where(right, [middle, fresh, last], [left, fresh, middle])
            whole[:, members] = np.where(lower, moved, np.where(right, [left, middle, fresh], [fresh, middle, last]))

    def narrow_while(self, unfinished: Callable[[], Array]) -> None:
        for _ in range(_MOST_STEPS):
            if not len(members := np.flatnonzero(unfinished())):
                return
            self.narrow(members)


def minimise(curve: Curve, slope: Curve | None, tried: Array, scale: Array) -> Array:
    """Starts from the best of the sorted points `tried`, shape (count, members). Undefined values count as infinite."""

    def height(x: Array, members: Array) -> Array:
        values = curve(x, members)
        return np.where(np.isnan(values), np.inf, values)

    reach = np.maximum(np.minimum(scale, tried[-1] - tried[0]), 1e-6 * (scale + np.abs(tried).max(axis=0)))
    brackets = _brackets(height, np.vstack([tried[0] - reach, tried, tried[-1] + reach]))
    brackets.narrow_while(lambda: np.isinf(brackets.y[0]) | np.isinf(brackets.y[2]))
    if slope is None:
        brackets.narrow_while(lambda: brackets.x[2] - brackets.x[0] > scale / 100)
    step = _DIFFERENCE * scale
    step = np.where(brackets.x[2] - brackets.x[0] > step, step, 0.0)  # a narrower valley is a jump's or a kink's
    found = _level_point(brackets, slope or (lambda x, m: height(x + step[m], m) - height(x - step[m], m)), scale)
    failed = np.isnan(found)
    brackets.narrow_while(lambda: failed & (brackets.x[2] - brackets.x[0] > 1e-9 * scale))
    return np.where(failed, brackets.x[1], found)


def _brackets(height: Curve, x: Array) -> _Brackets:
    everyone = np.arange(x.shape[1])
    y = np.array([height(row, everyone) for row in x])
    if not np.isfinite(y.min(axis=0)).all():
        raise NoMinimumError("is infinite or undefined for every estimate tried")
    best = 1 + y[1:-1].argmin(axis=0)
    outside = np.minimum(y[0], y[-1]) < y[best, everyone]
    best = np.where(outside, np.where(y[0] < y[-1], 1, len(x) - 2), best)
    middle = x[best, everyone]
    places = np.array([(x < middle).sum(axis=0) - 1, best, (x <= middle).sum(axis=0)])  # past any repeated points
    brackets = _Brackets(height, x[places, everyone], y[places, everyone])
    if len(brackets.widen(np.flatnonzero(outside))) or np.isinf(brackets.y[1]).any():
        raise NoMinimumError(ENDLESS)
    return brackets


def _level_point(brackets: _Brackets, slope: Curve, scale: Array) -> Array:
    """Where the slope passes through 0, which floats locate far better than the lowest value. NaN if that misleads."""
    everyone, (left, middle, right) = np.arange(len(scale)), brackets.x
    here = slope(middle, everyone)
    end = np.where(here > 0, left, right)
    there = slope(end, everyone)
    found = np.where(here == 0, middle, np.nan)
    some = np.flatnonzero(here * np.sign(there) < 0)
    if len(some):
        x = bracketed(
            lambda x, m: slope(x, some[m]), middle[some], end[some], here[some], there[some], xtol=1e-11 * scale[some]
        )
        depth = np.ptp(brackets.y[:, some], axis=0) + np.abs(brackets.y[1, some])
        found[some] = np.where(brackets.curve(x, some) <= brackets.y[1, some] + 1e-7 * depth, x, np.nan)
    return found
