"""Highest-density regions, which may be several intervals.

The density is surveyed, with its peaks and valleys, so that it is monotone between known points. The crossings of any
level are then bracketed, and the level is the root at which the probability above it is the one asked for.
"""

from itertools import pairwise

import numpy as np

from propto.arrays import Array, offsets_of
from propto.errors import ProptoError
from propto.laws.affine import Affine
from propto.laws.law import Law
from propto.laws.modes import as_listed, atom_masses, climb, height, summits, survey
from propto.laws.shortest_interval import hdi
from propto.laws.sorted_columns import SLACK, distinct, pick, search
from propto.numerics.roots import bracketed

Intervals = list[tuple[float, float]]

_FLAT = 1e-11  # log densities this close are one level


def regions(law: Law, prob: float) -> list[Intervals]:
    """Each member's highest-density set, as sorted disjoint intervals. Atoms outrank any density."""
    with np.errstate(all="ignore"):
        if isinstance(law, Affine):
            inner = regions(law.law, prob) * (law.size // law.law.size)
            return [
                sorted((min(c + s * a, c + s * b), max(c + s * a, c + s * b)) for a, b in intervals)
                for intervals, c, s in zip(inner, law.shift.tolist(), law.scale.tolist(), strict=True)
            ]
        if listed := as_listed(law):
            return _runs(listed.table[0], _heaviest(listed.table[1], prob))
        if law.single_peaked():
            lower, upper = hdi(law, prob)
            return [[ends] for ends in zip(lower.tolist(), upper.tolist(), strict=True)]
        if law.kind == "mixed" and not len(law.atoms()):
            raise ProptoError("This distribution has a density and too many point masses to list its densest regions.")
        return _LevelSets(law).densest(prob)


def _heaviest(masses: Array, prob: float) -> Array:
    """Marks the fewest entries of each column that total `prob`, or all that have mass."""
    order = np.argsort(-masses, axis=0, kind="stable")
    ranked = np.take_along_axis(masses, order, 0)
    chosen = np.empty(masses.shape, dtype=bool)
    np.put_along_axis(chosen, order, (np.cumsum(ranked, axis=0) - ranked < prob * (1 - SLACK)) & (ranked > 0), 0)
    return chosen


def _edges(chosen: Array) -> tuple[Array, Array, Array]:
    """The runs of chosen entries, member by member: the member, the first row and the last row of each."""
    members, rows = np.nonzero(np.diff(chosen.T, prepend=False, append=False))
    return members[::2], rows[::2], rows[1::2] - 1


def _runs(values: Array, chosen: Array) -> list[Intervals]:
    members, first, last = _edges(chosen)
    return _by_member(members, values[first, members], values[last, members], values.shape[1])


def _by_member(members: Array, lower: Array, upper: Array, size: int) -> list[Intervals]:
    intervals = list(zip(lower.tolist(), upper.tolist(), strict=True))
    return [intervals[start:stop] for start, stop in pairwise(offsets_of(members, size).tolist())]


def _joined(intervals: Intervals, gap: float) -> Intervals:
    """Sorted, with those that are within `gap` of each other made one."""
    joined: Intervals = []
    for lower, upper in sorted(intervals):
        if joined and lower <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(upper, joined[-1][1])
        else:
            joined.append((lower, upper))
    return joined


class _LevelSets:
    """A density known at points between which it is monotone, so that any level's crossings are bracketed."""

    def __init__(self, law: Law) -> None:
        self.law, self.whole = law, law.kind == "discrete"
        points = survey(law, 128)
        heights = height(law, points)
        tables = [points]
        for sign in (1.0, -1.0):
            rows, members = np.nonzero(summits(np.round(sign * heights, 11)) & np.isfinite(heights))
            tables.append(np.full(points.shape, np.nan))
            tables[-1][rows, members] = climb(law, points, rows, members, sign)
        self.points = distinct(np.concatenate(tables))
        self.heights = height(law, self.points)
        self.atoms = distinct(np.concatenate([law.atoms(), np.full((1, law.size), np.inf)]))
        self.masses = np.where(np.isfinite(self.atoms), atom_masses(law, self.atoms), 0.0)
        self.atoms_before = np.cumsum(self.masses, axis=0) - self.masses

    def densest(self, prob: float) -> list[Intervals]:
        size = self.law.size
        chosen = _heaviest(self.masses, prob)
        sets = [[(atom, atom) for atom in self.atoms[chosen[:, member], member].tolist()] for member in range(size)]
        need = prob - self.masses.sum(axis=0)
        members = np.flatnonzero(need > SLACK)
        if len(members):
            need = need[members]
            level = self._level(members, need)
            place, lower, upper, mass = self._above(level - 2 * _FLAT, members)
            spare = np.bincount(place, mass, len(members)) - need
            if not (spare > -1e-7).all():
                raise ProptoError("The densest regions of this distribution reach beyond what floats can represent.")
            for index, intervals in enumerate(_by_member(place, lower, upper, len(members))):
                if spare[index] > 1e-9:
                    intervals = self._trimmed(intervals, members[index : index + 1], level[index], spare[index])
                sets[members[index]] += intervals
        return [_joined(intervals, float(self.whole)) for intervals in sets]

    def _spread_below(self, x: Array, members: Array) -> Array:
        """The probability of x or less, without the listed atoms."""
        atoms = pick(self.atoms_before[:, members], search(self.atoms[:, members], x, "right"))
        return np.asarray(self.law.at(members).cdf(x) - atoms)

    def _level(self, members: Array, need: Array) -> Array:
        """The log density above which these members have the needed probability."""
        points, heights = self.points[:, members], self.heights[:, members]
        cells = np.diff(self._spread_below(np.nan_to_num(points), members), axis=0)
        cells = np.where(np.isnan(points[1:]), 0.0, cells)
        bounds = []
        for side, margin in ((np.minimum, -1e-3), (np.maximum, 1e-3)):
            cell_heights = side(heights[1:], heights[:-1])
            order = np.argsort(-cell_heights, axis=0)
            row = (np.cumsum(pick(cells, order), axis=0) < need).sum(axis=0)
            bounds.append(np.clip(pick(cell_heights, pick(order, row)) + margin, -2000.0, 2000.0))

        def shortfall(level: Array, active: Array) -> Array:
            place, _, _, mass = self._above(level, members[active])
            return np.asarray(need[active] - np.bincount(place, mass, len(active)))

        return bracketed(shortfall, bounds[0], bounds[1], xtol=_FLAT)

    def _above(self, level: Array, members: Array) -> tuple[Array, Array, Array, Array]:
        """The intervals where the log density reaches the level: their place in `members`, ends and probability."""
        place, first, last = _edges(self.heights[:, members] >= level)
        owner, levels = np.tile(members[place], 2), np.tile(level[place], 2)
        inside = np.concatenate([first, last])
        outside = np.clip(np.concatenate([first - 1, last + 1]), 0, len(self.points) - 1)
        outside = np.where(np.isnan(self.points[outside, owner]), inside, outside)
        rows = np.minimum(inside, outside), np.maximum(inside, outside)
        low, high = (self.points[row, owner] for row in rows)
        f_low, f_high = (levels - self.heights[row, owner] for row in rows)
        xtol = 0.25 if self.whole else 1e-12 * np.minimum(high - low, np.minimum(np.abs(low), np.abs(high)))

        def depth(x: Array, active: Array) -> Array:
            below = levels[active] - height(self.law.at(owner[active]), x)
            return np.where(below == 0, -5e-324, below) if self.whole else below

        ends = bracketed(depth, low, high, f_low, f_high, xtol=xtol).reshape(2, -1)
        lower, upper = (np.ceil(ends[0]), np.floor(ends[1])) if self.whole else ends
        below = self._spread_below(np.array([lower - self.whole, upper]), members[place]) if len(place) else ends
        return place, lower, upper, below[1] - below[0]

    def _trimmed(self, outer: Intervals, member: Array, level: float, spare: float) -> Intervals:
        """Gives up spare probability, from the right, where the density is flat at the level."""
        _, lower, upper, _ = self._above(np.array([level + 2 * _FLAT]), member)
        inner = list(zip(lower.tolist(), upper.tolist(), strict=True))
        starts, stops = np.array(outer).T - [[self.whole], [0]]

        def surplus(cut: Array, _: Array) -> Array:
            def beyond(a: Array, b: Array) -> float:
                ends = np.maximum(np.array([a, b]), cut).reshape(2, -1, 1)
                return float(np.diff(self._spread_below(ends, member), axis=0).sum()) if len(a) else 0.0

            return np.array([beyond(starts, stops) - beyond(lower - self.whole, upper) - spare - SLACK * self.whole])

        cut = float(bracketed(surplus, starts[:1], stops[-1:])[0])
        return inner + [(a, min(b, cut)) for a, b in outer if a <= cut]
