"""Finding every place where a log density has mass, by branch and bound.

A cell is set aside only when a bound shows that it holds no mass worth having, and is accepted only when a bound on
the curvature shows that no peak can hide between the nodes that will be put in it. Where there are no bounds, as
around an inner integral, or they prove useless, the curvature is estimated from values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from propto.arrays import Array, ragged, segment_max
from propto.engines.quadrature.log_density import Curves
from propto.engines.quadrature.tails import TailProfile

_SLACK = 8.0  # how far the log density may rise above a cell's ends: a Gaussian cell is then 8 sd wide
_BLIND_SLACK = 0.05  # the same, where nothing is known of the curvature
_MOST_PIECES = 8
_MOST_CUTS_AT_ONCE = 64
_COARSE_ROUNDS = 10
_MOST_ROUNDS = 60
_PATIENCE = 4  # rounds of splitting a cell whose bound is infinite, as overflow makes it
_CROWD, _LEAST_CROWD = 2000, 50  # unsettled cells: of a whole batch, and of each member of a large one
_SHORT_LATTICE, _SHORT_ROUGH_LATTICE = 1024, 20_000
_MOST_INTEGERS = 1_000_000  # of a whole batch, where each must be visited
MOST_CELLS = 40_000


class Status(IntEnum):
    FINE = 0
    IMPROPER = 1
    IMPOSSIBLE = 2
    UNRESOLVED = 3


@dataclass(frozen=True)
class Cover:
    """Intervals of the coordinate, in no order, that hold all of each member's mass."""

    owner: Array
    left: Array
    right: Array
    peak: Array  # for each member, a point near its highest
    width: Array  # and roughly the width of that peak
    status: Array
    log_beyond: Array
    values: Array | None = None  # the log density, if the intervals are single integers, in order


class _Cells(NamedTuple):
    owner: Array
    left: Array
    right: Array
    at_left: Array
    at_right: Array
    upper: Array  # a bound on the log density inside
    excess: Array  # above 1 until the cell is fine enough

    def joined(self, keep: Array, other: _Cells) -> _Cells:
        return _Cells(*[np.concatenate([own[keep], more]) for own, more in zip(self, other, strict=True)])


def allowance(size: int, most: int) -> int:
    """How many intervals of one member may await splitting, if a whole batch may have about `most`."""
    return max(most // size, min(most, 450))


def keyed(owner: Array, position: Array) -> Array:
    """Keys that sort by owner and then by position, for one search over a whole batch."""
    keys = np.empty(np.broadcast_shapes(np.shape(owner), np.shape(position)), dtype=complex)
    keys.real, keys.imag = owner, position
    return keys


def split_at(owner: Array, left: Array, right: Array, cuts: Array) -> tuple[Array, Array, Array]:
    """Intervals cut at the sorted `keyed` points inside them: each piece's interval, and its ends."""
    first, count = _cuts_inside(owner, left, right, cuts)
    parent, place = ragged(count + 1)
    inside = np.append(cuts.imag, 0.0)
    lefts = np.where(place == 0, left[parent], inside[first[parent] + place - 1])
    return parent, lefts, np.where(place == count[parent], right[parent], inside[first[parent] + place])


def _cuts_inside(owner: Array, left: Array, right: Array, cuts: Array) -> tuple[Array, Array]:
    first = np.searchsorted(cuts, keyed(owner, left), side="right")
    return first, np.maximum(np.searchsorted(cuts, keyed(owner, right)) - first, 0)


def cover(batch: Curves, profile: TailProfile, cuts: Array, depth: float, probes: Array) -> Cover:
    """Leaves out only what is below exp(-depth) of the whole.

    `cuts` are the `keyed` kinks and jumps, and `probes` more points at which the profile's cells are cut.
    """
    lattice = batch.curve.kind == "lattice"
    status = np.where(profile.improper, Status.IMPROPER, np.where(profile.undefined, Status.UNRESOLVED, Status.FINE))
    owner, place = ragged(np.where(status == Status.FINE, profile.last - profile.first, 0))
    place += profile.first[owner]
    left, right = profile.u[owner, place], profile.u[owner, place + 1]
    if lattice:  # a cell holds the integers between its ends
        left, right = left - 0.5, right + np.where(place + 1 == profile.last[owner], 0.5, -0.5)
    wide = right > left
    search = _BranchAndBound(batch, cuts)
    ends = profile.values[owner, place][wide], profile.values[owner, place + 1][wide]
    owner, left, right = owner[wide], left[wide], right[wide]
    cells = (
        search.divided(owner, left, right, *ends, probes) if len(probes) else search.examine(owner, left, right, *ends)
    )
    for turn in range(_MOST_ROUNDS + 1):
        highest, log_width = np.maximum(cells.at_left, cells.at_right), np.log(cells.right - cells.left)
        level = segment_max(highest + log_width, cells.owner, batch.size)
        live = cells.upper + log_width > level[cells.owner] - depth
        rough = live & (cells.excess > 1)
        counts = np.bincount(cells.owner[rough], minlength=batch.size)
        hopeless = counts > (0 if turn == _MOST_ROUNDS else allowance(batch.size, MOST_CELLS))
        status[hopeless] = Status.UNRESOLVED
        status[search.endless & batch.curve.is_opaque] = Status.IMPROPER
        rough &= status[cells.owner] == Status.FINE
        if not rough.any():
            break
        crowd = max(_LEAST_CROWD, _CROWD // batch.size)
        search.unaided |= (counts > crowd) & (not search.coarse or not batch.curve.tables)
        search.turn, search.coarse = turn + 1, turn < _COARSE_ROUNDS and counts.max() < min(crowd, 500) / 4
        cells = cells.joined(~rough, search.split(cells, np.flatnonzero(rough)))
    status[(level == -np.inf) & (status != Status.IMPROPER) & ~profile.undefined] = Status.IMPOSSIBLE
    best = np.flatnonzero(highest == segment_max(highest, cells.owner, batch.size)[cells.owner])
    peak, width = np.zeros(batch.size), np.ones(batch.size)
    side, span = np.where(cells.at_left[best] >= cells.at_right[best], 1, -1), cells.right[best] - cells.left[best]
    edge = np.where(side == 1, cells.left[best], cells.right[best])
    peak[cells.owner[best]], width[cells.owner[best]] = edge + side * search.inset(edge, span), span / 4
    live &= status[cells.owner] == Status.FINE
    return Cover(cells.owner[live], cells.left[live], cells.right[live], peak, width, status, profile.log_beyond)


def every_integer(batch: Curves) -> Cover | None:
    """For a lattice that is short enough, a cover with no search."""
    counts = np.maximum(batch.high - batch.low + 1, 0)
    short = counts.max() <= (_SHORT_LATTICE if batch.curve.is_smooth else _SHORT_ROUGH_LATTICE)
    if not (short or (batch.curve.repeats and counts.sum() <= _MOST_INTEGERS)):
        return None
    owner, place = ragged(counts.astype(np.intp))
    u = batch.low[owner] + place
    values = batch.values(u, owner)
    top = segment_max(values, owner, batch.size)
    status = np.where(top == np.inf, Status.IMPROPER, np.where(top == -np.inf, Status.IMPOSSIBLE, Status.FINE))
    peak = np.zeros(batch.size)
    peak[owner[values == top[owner]]] = u[values == top[owner]]
    kept = (status[owner] == Status.FINE) & ((values > -np.inf) | (np.isnan(values) & batch.curve.is_opaque))
    nothing = np.full(batch.size, -np.inf)
    return Cover(owner[kept], u[kept] - 0.5, u[kept] + 0.5, peak, np.ones(batch.size), status, nothing, values[kept])


def one_by_one(found: Cover) -> Cover:
    """A cover of a lattice with an interval for each integer. A member that has too many is unresolved."""
    size, counts = len(found.status), np.rint(found.right - found.left)
    many = np.bincount(found.owner, counts, size) > max(_MOST_INTEGERS // size, _SHORT_ROUGH_LATTICE)
    cell, place = ragged(np.where(many[found.owner], 0, counts).astype(np.intp))
    left, status = found.left[cell] + place, np.where(many, Status.UNRESOLVED, found.status)
    return replace(found, owner=found.owner[cell], left=left, right=left + 1, status=status)


class _BranchAndBound:
    def __init__(self, batch: Curves, cuts: Array) -> None:
        self._batch, self._cuts = batch, cuts
        self._lattice = batch.curve.kind == "lattice"
        self._shares_ends = batch.curve.is_smooth and not self._lattice
        self.turn = 0
        self.endless = np.zeros(batch.size, dtype=bool)  # members that are infinite on a whole stretch
        self.coarse = True  # whether runs of rows are bounded together
        # Members that go by values alone: a concave one can hide no peak, and some bounds prove too loose to prune.
        self.unaided = batch.bends_down() if len(cuts) else np.zeros(batch.size, dtype=bool)

    def inset(self, edge: Array, width: Array) -> Array | float:
        """How far inside an end a cell is examined: a jump at the end itself, within rounding, is not its concern."""
        if self._lattice or self._shares_ends:
            return 0.5 * self._lattice
        rounding = 1e-13 * np.abs(edge) + 1e-300 if self._batch.curve.kind == "line" else 1e-11 * (1 + np.abs(edge))
        return np.asarray(np.minimum(rounding, 1e-3 * width))

    def examine(self, owner: Array, left: Array, right: Array, at_left: Array, at_right: Array) -> _Cells:
        a, b = left + self.inset(left, right - left), right - self.inset(right, right - left)
        if not self._shares_ends:
            at_left, at_right = self._batch.values(np.stack([a, b], axis=1), owner).T
        self.endless[owner[(at_left == np.inf) & (at_right == np.inf) & (right - left > 1e-9 * np.abs(left))]] = True
        at_left, at_right = (np.where(values < np.inf, values, -np.inf) for values in (at_left, at_right))
        upper, excess = np.full((2, len(owner)), np.inf)
        blind = np.ones(len(owner), dtype=bool)
        if not self._batch.curve.is_blind and not self.unaided.all():
            upper, excess = self._bounded(owner, a, b, at_left, at_right)
            blind = self.unaided[owner] | ((upper == np.inf) & (self.turn >= _PATIENCE))
        if blind.any():
            upper[blind], excess[blind] = self._guessed(*[each[blind] for each in (owner, a, b, at_left, at_right)])
        fall = np.abs(at_left - at_right)  # a cell that is steep, or spans orders of magnitude, is not yet a panel
        uneven = np.maximum(fall / 50, (np.arcsinh(b) - np.arcsinh(a)) / 1.4) ** 2
        excess = np.where((fall > 4) & (fall < np.inf), np.maximum(excess, uneven), excess)
        if len(self._cuts):
            excess[_cuts_inside(owner, left, right, self._cuts)[1] > 0] = np.inf
        narrowest = np.maximum(float(self._lattice), 1e-14 * np.maximum(np.abs(left), np.abs(right)) + 1e-40)
        return _Cells(owner, left, right, at_left, at_right, upper, np.where(right - left > narrowest, excess, 0.0))

    def _bounded(self, owner: Array, a: Array, b: Array, at_a: Array, at_b: Array) -> tuple[Array, Array]:
        highest = np.maximum(at_a, at_b)
        ceiling, bend = self._batch.bounds(a, b, owner, self.coarse)
        rise = np.where(bend >= 0, 0.0, np.fmin(-bend * (b - a) ** 2 / 8, np.inf))
        rise[np.minimum(at_a, at_b) == -np.inf] = np.inf
        upper = np.fmax(np.fmin(np.fmin(ceiling, highest + rise), np.inf), highest)
        return upper, np.fmin(rise / _SLACK, (upper - highest) / _BLIND_SLACK)

    def _guessed(self, owner: Array, a: Array, b: Array, at_a: Array, at_b: Array) -> tuple[Array, Array]:
        """Without usable bounds, the value at the middle shows how much the log density bends."""
        middle = self._batch.values(np.floor((a + b) / 2) if self._lattice else (a + b) / 2, owner)
        bulge = np.abs(middle - (at_a + at_b) / 2)
        highest, rise = np.maximum(at_a, at_b), np.where(np.isfinite(bulge), 2 * bulge, 0.0)
        if len(walls := np.flatnonzero((rise > 2 * _SLACK) & (middle <= highest) & (middle >= np.minimum(at_a, at_b)))):
            near_top = np.where(at_a > at_b, a + 1e-3 * (b - a), b - 1e-3 * (b - a))[walls]
            rise[walls[self._batch.values(near_top, owner[walls]) < highest[walls]]] = (
                _SLACK  # it climbs to the very end
            )
        upper = np.fmax(highest, middle) + rise
        return upper, np.where(np.isfinite(bulge), bulge / _SLACK, np.inf)

    def split(self, cells: _Cells, chosen: Array) -> _Cells:
        owner, left, right = cells.owner[chosen], cells.left[chosen], cells.right[chosen]
        pieces = np.clip(np.ceil(np.sqrt(cells.excess[chosen])), 2, _MOST_PIECES).astype(np.intp)
        cuts = self._cuts
        if len(cuts):
            first, count = _cuts_inside(owner, left, right, cuts)
            count[count > _MOST_CUTS_AT_ONCE] = 0
            pieces[count > 0] = 1
            cell, place = ragged(count)
            cuts = cuts[first[cell] + place]
        cell, place = ragged(pieces - 1)
        a, b, share = left[cell], right[cell], (place + 1) / pieces[cell]
        spread = np.sinh(np.arcsinh(a) * (1 - share) + np.arcsinh(b) * share)
        inner = np.where(b - a > np.maximum(1.0, np.minimum(np.abs(a), np.abs(b))), spread, a + (b - a) * share)
        inner = np.floor(inner) + 0.5 if self._lattice else inner
        points = np.unique(np.append(cuts, keyed(owner[cell], inner)))
        return self.divided(owner, left, right, cells.at_left[chosen], cells.at_right[chosen], points)

    def divided(
        self, owner: Array, left: Array, right: Array, at_left: Array, at_right: Array, points: Array
    ) -> _Cells:
        parent, lefts, rights = split_at(owner, left, right, points)
        at_left, at_right = at_left[parent], at_right[parent]
        if self._shares_ends:
            new = np.flatnonzero(lefts > left[parent])
            at_left[new] = at_right[new - 1] = self._batch.values(lefts[new], owner[parent[new]])
        return self.examine(owner[parent], lefts, rights, at_left, at_right)
