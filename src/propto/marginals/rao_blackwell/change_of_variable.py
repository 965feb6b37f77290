"""Change of variable: the law of g(t), for a batch of laws of t.

P(g(t) <= x) is the mass of t between the points where g crosses x. Those come from a formula where g can be solved, and
otherwise from root finding on a grid between whose points g is monotone. The density sums f(t) / |g'(t)| over them.
"""

from __future__ import annotations

import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from propto.algebra import build
from propto.algebra.build import call
from propto.algebra.calculus import derivative
from propto.algebra.node import Expr, Intractable
from propto.algebra.program import Environment, compiled
from propto.algebra.solve import crossings, switches
from propto.arrays import Array, offsets_of
from propto.caching import cached_property
from propto.engines.quadrature.panel_law import PanelLaw
from propto.errors import ProptoError
from propto.laws.law import Law
from propto.numerics.roots import bracketed

LEVEL = build.symbol("#level")
_ASKEW = 2**0.5 - 1  # an exact middle might be a special point, as 0 is for sin(t) / t
_UNLISTED = 1e-12  # of a discrete variable's mass, at each end
_MOST_MISSED = 3e-5
_SURVEYED = 400_000  # values of g, in all, from which crossings that have no formula are bracketed


def denominators(e: Expr) -> list[Expr]:
    """The expressions at whose zeros `e` may have a pole."""
    bound = {name for p in e.walk() for name in p.bound}
    bases = [p.args[0] for p in e.walk() if p.op == "pow" and not p.args[1].nonnegative and p.free & bound <= e.free]
    return [base.args[0] if base.op == "abs" else base for base in bases]


@lru_cache(maxsize=512)
def _equations(event: Expr, name: str) -> tuple[list[Expr], list[Expr]]:
    """Where the event may switch: formulas for some places, and expressions whose zeros are the others."""
    if (roots := crossings(event, name)) is not None:
        return roots, []
    solved = {switch: crossings(switch, name) for switch in switches(event) if name in switch.free}
    return [root for each in solved.values() for root in each or ()], [s for s, each in solved.items() if each is None]


def _slope_of(e: Expr, name: str) -> Expr | None:
    try:
        return derivative(e, name)
    except Intractable:
        return None


class ChangeOfVariable:
    """Methods take one number for each member, or none; there is no broadcasting."""

    def __init__(self, value: Expr, name: str, law: Law, environment: Environment, varying: dict[str, Array]) -> None:
        self._value, self._name, self._whole_law = value, name, law
        self._environment, self._varying = environment, varying
        self._members, self._law = np.arange(law.size), law
        self._shared: dict[str, Array] = {}  # with the selections taken from it

    def at(self, members: Array) -> Self:
        chosen = copy.copy(self)
        chosen._members, chosen._law = members, self._whole_law.at(members)
        return chosen

    def _run(self, expressions: list[Expr], members: Array, more: dict[str, Any]) -> list[Array]:
        values = {name: each[members] for name, each in self._varying.items()}
        shape = np.broadcast_shapes(members.shape, *map(np.shape, more.values()))
        return [
            np.broadcast_to(each, shape) for each in compiled(*expressions)({**self._environment, **values, **more})
        ]

    def values(self, t: Array) -> Array:
        return self._run([self._value], self._members, {self._name: t})[0]

    def atoms(self) -> Array:
        """Where the point masses that the law of t lists are taken."""
        return self.values(self._law.atoms())

    def _zeros(self, e: Expr, grid: Array, members: Array, level: Array | float) -> Array:
        """Where `e` changes sign between neighbours of a grid (points, members); padded with NaN."""
        level = np.broadcast_to(level, members.shape)
        values = self._run([e], members, {self._name: grid, LEVEL.name: level})[0]
        changes = ((values[:-1] > 0) != (values[1:] > 0)) & ~np.isnan(values[:-1] + 0 * np.sign(values[1:]))
        changes |= ((values[:-1] < 0) != (values[1:] < 0)) & ((values[:-1] == 0) | (values[1:] == 0))
        column, row = np.nonzero(changes.T)
        flip = np.where(np.maximum(values[row, column], values[row + 1, column]) > 0, 1.0, -1.0)

        def f(t: Array, active: Array) -> Array:
            more = {self._name: t, LEVEL.name: level[column[active]]}
            return np.asarray(flip[active] * self._run([e], members[column[active]], more)[0])

        found = bracketed(
            f, grid[row, column], grid[row + 1, column], flip * values[row, column], flip * values[row + 1, column]
        )
        place = np.arange(len(column)) - offsets_of(column, len(members))[column]
        zeros = np.full((place.max(initial=-1) + 1, len(members)), np.nan)
        zeros[place, column] = found
        return zeros

    @property
    def _grid(self) -> Array:
        """Points for every member, between which g is continuous and monotone."""
        if "grid" not in self._shared:
            law, everyone = self._whole_law, np.arange(self._whole_law.size)
            count = int(np.clip(_SURVEYED // law.size, 25, 4000))
            if isinstance(law, PanelLaw):
                grid = law.spread(count)
            else:
                tails = ndtr(np.linspace(-8.2, 0, count // 2))[:, None]
                grid = np.concatenate([law.ppf(tails), law.isf(tails[::-1])])
            steps = [call("sin", np.pi * e.args[0]) for e in self._value.walk() if e.op == "floor"]
            marks = [self._zeros(e, grid, everyone, 0.0) for e in (*self._marks, *steps)]
            nudged = [mark + side * (1e-12 * np.abs(mark) + 1e-100) for mark in marks for side in (-1, 1)]
            self._shared["grid"] = np.sort(np.concatenate([grid, *nudged]), axis=0)
        return self._shared["grid"]

    @cached_property
    def _slope(self) -> Expr | None:
        return _slope_of(self._value, self._name)

    @property
    def _marks(self) -> list[Expr]:
        """Expressions that change sign where g turns, jumps or has a pole."""
        sides = switches(self._value)
        turning = [_slope_of(e, self._name) for e in sides] if self._slope is build.ZERO else [self._slope]
        return [e for e in (*sides, *denominators(self._value), *turning) if e and self._name in e.free]

    @property
    def _phases(self) -> list[Expr]:
        """Angles such that g may turn or jump each time that one of them gains pi."""
        repeating = [e for e in self._value.walk() if e.op in ("floor", "sin", "cos") and self._name in e.free]
        return [np.pi * e.args[0] if e.op == "floor" else e.args[0] for e in repeating]

    @property
    def _fine_grid(self) -> Array:
        """The grid, if no mass that matters lies where g repeats itself between neighbours."""
        grid = self._grid
        if "missed" not in self._shared and self._phases:
            phases = self._run(self._phases, np.arange(grid.shape[1]), {self._name: grid})
            coarse = (np.abs(np.diff(phases, axis=1)) > 1.01 * np.pi).any(axis=0)
            masses = np.diff(self._whole_law.cdf(grid), axis=0) if coarse.any() else 0.0
            self._shared["missed"] = np.median(np.where(coarse, masses, 0.0).sum(axis=0))
        if self._shared.get("missed", 0) > _MOST_MISSED:
            raise ProptoError("This expression repeats itself too often over the posterior to follow. Use draws.")
        return grid[:, self._members]

    @property
    def _every_value(self) -> Array:
        """All that a discrete variable is likely to be, for every member; nothing if that is too many."""
        if "values" not in self._shared:
            law = self._whole_law
            values = law.atoms() if law.kind == "discrete" else np.empty((0, law.size))
            if law.kind == "discrete" and not len(values):
                first, last = law.ppf(np.array([_UNLISTED])), law.isf(np.array([_UNLISTED]))
                if (width := np.max(last - first) + 1) * law.size <= _SURVEYED:
                    values = first + np.arange(width)[:, None]
            self._shared["values"] = values
        return self._shared["values"]

    def _cuts(self, event: Expr, level: Array | float) -> Array:
        """Sorted points of the support, shape (count, members), between which the event keeps its truth."""
        formulas, equations = _equations(event, self._name)
        cuts = [np.array(self._run(formulas, self._members, {LEVEL.name: level})).reshape(-1, len(self._members))]
        if equations and len(self._every_value):
            cuts.append(self._every_value[:, self._members])
        else:
            cuts += [self._zeros(e, self._fine_grid, self._members, level) for e in equations]
        if self._law.kind != "continuous":
            whole = np.concatenate(cuts)
            atoms = self._law.atoms()
            cuts = [np.where(np.abs(whole - np.rint(whole)) <= 1e-13 * np.abs(whole), np.rint(whole), whole)]
            cuts.append(np.broadcast_to(atoms, (len(atoms), len(self._members))))
        lower, upper = self._law.support()
        return np.sort(np.fmin(np.fmax(np.concatenate(cuts), lower), upper), axis=0)

    def probability(self, event: Expr, level: Array | float = 0.0) -> Array:
        return self._probability(event, level, self._cuts(event, level))

    def _probability(self, event: Expr, level: Array | float, cuts: Array) -> Array:
        law, count = self._law, len(self._members)
        lower, upper = (np.broadcast_to(end, (1, count)) for end in law.support())
        left, right = np.concatenate([lower, cuts]), np.concatenate([cuts, upper])
        inner = np.where(np.isfinite(left), left + 1e-3 * np.abs(left) + 1e-3, right - 1e-3 * np.abs(right) - 1e-3)
        inner = np.where(np.isfinite(right - left), left + (right - left) * _ASKEW, inner)
        inner = np.nan_to_num(inner, nan=_ASKEW, posinf=_ASKEW, neginf=_ASKEW)
        if _equations(event, self._name)[1] and not len(self._every_value):
            # Only at the grid's points is the truth known to be that of the interval.
            grid = self._grid[:, self._members]
            after = np.array([(grid <= end).sum(axis=0) for end in left])
            before = np.array([(grid < end).sum(axis=0) for end in right])
            middle = np.take_along_axis(grid, np.minimum((after + before - 1) // 2, len(grid) - 1), 0)
            inner = np.where((before > after) & ~np.isnan(self.values(middle)), middle, inner)
        if law.kind == "discrete":
            inner = np.where((np.floor(inner) > left) & (len(law.atoms()) == 0), np.floor(inner), inner)
        holds = self._run([event], self._members, {self._name: inner, LEVEL.name: level})[0] > 0
        place, member = np.nonzero(holds & (right > left))
        total = np.bincount(member, _between(law.at(member), left[place, member], right[place, member]), count)
        if law.kind != "continuous":
            points = np.concatenate([lower, cuts, upper])
            holds = self._run([event], self._members, {self._name: points, LEVEL.name: level})[0] > 0
            fresh = np.diff(points, axis=0, prepend=np.nan) != 0
            total = total + np.where(holds & fresh & np.isfinite(points), law.pmf(points), 0.0).sum(axis=0)
        return np.asarray(np.minimum(total, 1.0))

    def holds(self) -> Array:
        """The chance that g, which must be a condition, is true."""
        return self.probability(self._value)

    def cdf(self, x: Array) -> Array:
        return self.probability(call("le", self._value, LEVEL), x)

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        cuts = self._cuts(event := call("le", self._value, LEVEL), x)
        return self._probability(event, x, cuts), np.exp(self._log_density(x, cuts))

    def sf(self, x: Array) -> Array:
        return self.probability(call("lt", LEVEL, self._value), x)

    def pmf(self, x: Array) -> Array:
        return self.probability(call("eq", self._value, LEVEL), x)

    def logpdf(self, x: Array) -> Array:
        return self._log_density(x, self._cuts(call("le", self._value, LEVEL), x))

    def _log_density(self, x: Array, cuts: Array) -> Array:
        if self._slope is None or self._law.kind == "discrete":
            return np.full(len(self._members), np.nan if self._slope is None else -np.inf)
        value, slope = self._run([self._value, self._slope], self._members, {self._name: cuts})
        attained = np.abs(value - x) <= 1e-9 * (np.abs(x) + np.abs(slope * cuts)) + 1e-13 * np.abs(slope)
        attained &= np.isfinite(x)
        attained &= (
            (np.diff(cuts, axis=0, prepend=np.nan) != 0) & np.isfinite(value) & np.isfinite(slope) & (slope != 0)
        )
        return np.asarray(np.log(np.where(attained, np.exp(self._law.logpdf(cuts)) / np.abs(slope), 0.0).sum(axis=0)))

    def ppf(self, q: Array) -> Array:
        """A rough quantile, for a start: right if g is monotone. `q` may have a leading axis."""
        ends = self.values(self._law.ppf(np.array([[0.3], [0.7]])))
        return self.values(self._law.ppf(np.where(ends[1] >= ends[0], q, 1 - q)))

    def isf(self, q: Array) -> Array:
        return self.ppf(np.minimum(1 - q, 1 - 1e-16))

    def support(self) -> tuple[Array, Array]:
        marks = self._cuts(call("eq", build.mul(*self._marks), 0) if self._marks else build.ZERO, 0.0)
        lower, upper = (np.broadcast_to(end, (1, len(self._members))) for end in self._law.support())
        near = [np.nextafter(marks, side) for side in (-np.inf, np.inf)]
        inside = np.clip(np.concatenate([lower, upper, marks, *near]), lower, upper)
        points = np.concatenate([inside, np.clip(inside[:2], -1e300, 1e300), self._grid[:, self._members]])
        if self._law.kind == "discrete" and not len(self._law.atoms()):
            points = np.clip(np.concatenate([np.floor(points), np.ceil(points)]), lower, upper)
        values = self.values(points)
        return np.fmin.reduce(values), np.fmax.reduce(values)


def _between(law: Law, left: Array, right: Array) -> Array:
    """The mass strictly between, from whichever tail keeps its digits."""
    lower, upper = law.support()
    if law.kind != "continuous":
        right = np.nextafter(right, -np.inf)
    mass, from_start, to_end = np.ones(len(left)), left <= lower, right >= upper
    if law.kind != "continuous":
        from_start, to_end = left == -np.inf, right >= np.finfo(float).max
    for chosen, tail, x in ((from_start & ~to_end, "cdf", right), (to_end & ~from_start, "sf", left)):
        if chosen.any():
            mass[chosen] = getattr(law.at(np.flatnonzero(chosen)), tail)(x[chosen])
    if (inside := ~from_start & ~to_end).any():
        some, ends = law.at(np.flatnonzero(inside)), np.array([left[inside], right[inside]])
        below, above = some.cdf(ends), some.sf(ends)
        mass[inside] = np.maximum(np.where(below[1] < above[0], below[1] - below[0], above[0] - above[1]), 0)
    return mass
