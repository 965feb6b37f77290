"""Functions of several parameters, some of which have mass within rounding of a bound.

Half of a Gamma(0.001, 1) lies below the smallest float. Such a parameter is replaced by its coordinate: the log or the
logit of its distance from the bounds. The cdf at x is then the probability of the event value <= x, which
`exact_comparisons` rewrites so that rounding cannot decide it. It is found by Rao-Blackwellisation, on nodes that are
cut for that x, and quantiles by a bracketed search.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from propto.algebra.build import INF, MINUS_INF, call
from propto.algebra.node import CONDITIONS, Expr
from propto.algebra.precise import magnitude
from propto.arrays import Array
from propto.engines.conditional import Conditional
from propto.engines.coordinates import Mapped, kind_between
from propto.engines.nodes import Nodes, Resolution
from propto.engines.span import Span
from propto.engines.step import Step
from propto.errors import ProptoError
from propto.laws.approximate import event_law
from propto.laws.law import Law
from propto.marginals.exact_comparisons import in_logs
from propto.marginals.question import Question, Variable
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.change_of_variable import LEVEL, ChangeOfVariable
from propto.marginals.rao_blackwell.conditional_laws import law_along
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.moments import check_defined
from propto.marginals.rao_blackwell.product_rule import (
    evaluated,
    expanded,
    for_groups,
    law_at,
    mass_near_bounds,
    origin,
)
from propto.numerics.roots import bracketed
from propto.numerics.tolerances import INDISTINCT

_MATTERS = 1e-4  # of a parameter's mass. Two that both have less are tied with a chance of 1e-8
_NEAR, _NEAR_ZERO = 1e-12, 1e-30
_MOST_ON_NODES = 3
_LEVELS_AT_ONCE = 256
_SIZES = 10.0 ** np.array([-300, -100, -30, -10, -3, 0, 3, 10, 30, 100, 300])
_BRACKETS = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
_LOG_UNIT = np.log(1e-305)  # below this, quantiles are searched for on a plain scale, and above it on a log scale
_SETTLED = 2e-8  # in probability
_WINDOW = 1e-3  # over which the density is a difference: at most this much mass, and this share of the way to 0 or ±1


def bounded_variables(averaging: Averaging, names: frozenset[str]) -> list[Variable]:
    """The variables of these names that can give way to their coordinates, if one of them needs to."""
    question = averaging.question
    if len(names.intersection(name for each in question.variables for name in each.names)) < 2:
        return []
    found = [v for v in question.variables if _maps_of(v, names)]
    return found if averaging.last and any(_hugs(averaging, each, names) for each in found) else []


def _maps_of(variable: Variable, names: frozenset[str]) -> list[Mapped]:
    maps = () if names.isdisjoint(variable.names) else variable.maps
    return [each for each in maps if each.name in names and kind_between(each.lower, each.upper) != "line"]


def _hugs(averaging: Averaging, variable: Variable, names: frozenset[str]) -> bool:
    if len(variable.names) > 1:
        nodes = expanded(averaging.joint, variable, origin(), Resolution())
        for each in _maps_of(variable, names):
            ends = np.array(evaluated(averaging.joint, nodes, each.lower, each.upper))
            near = (np.abs(nodes.values[each.name] - ends) < _NEAR * np.abs(ends) + _NEAR_ZERO).any(axis=0)
            if np.exp(nodes.log_weight[near]).sum() > _MATTERS:
                return True
        return False
    points = averaging.probe if variable.parents else for_groups(origin(), averaging.question.keys, averaging.groups)
    law = law_at(averaging.joint, variable, points)
    law = law.take(np.arange(law.size))
    if not (mass_near_bounds(law, _NEAR, _NEAR) > _MATTERS).any():
        return False
    typical = np.fmin(np.abs(law.ppf(np.array([0.5]))), 1.0)  # a parameter that is merely small does not hug 0
    return bool((mass_near_bounds(law, _NEAR, _NEAR * typical + 1e-290) > _MATTERS).any())


@lru_cache(maxsize=256)
def _coordinate_step(step: Step) -> Conditional:
    assert step.only is not None
    integrand = step.only.integrand
    span = Span(integrand.in_coordinate, integrand.mapped.u, MINUS_INF, INF, False, step.parents)
    return Conditional(integrand.mapped.u, [span], unknowns=step.parents, keys=step.keys)


class _AtLevels(Averaging):
    """An event in coordinates, for pairs of a group and a level."""

    def __init__(self, plain: Averaging, question: Question, last: Variable) -> None:
        super().__init__(plain.joint, question, plain.groups, last)
        self.levels = np.zeros(len(self.groups))
        self.is_random |= question.dimensions > _MOST_ON_NODES
        self.first_level = int(question.dimensions == 2 and not self.is_random)

    def at(self, groups: Array, levels: Array) -> _AtLevels:
        chosen = copy.copy(self)
        chosen.groups, chosen.levels = groups, levels
        return chosen

    def randomised(self) -> _AtLevels:
        other = copy.copy(self)
        other.is_random, other.first_level = True, 0
        return other

    def nodes(
        self, variables: Sequence[Variable], expressions: list[Expr], resolution: Resolution, members: Array
    ) -> tuple[Nodes, list[Expr]]:
        shared = tuple(each for each in variables if self.is_random and not each.varies_by_group)
        points = (
            self._shared.get((shared, resolution), lambda: self._shared_nodes(shared, resolution))
            if shared
            else origin()
        )
        points = for_groups(points, self.question.keys, self.groups[members])
        points.values[LEVEL.name] = self.levels[members][points.owner]
        if self.is_random:
            points = self._grown(points, variables[len(shared) :], resolution, len(shared))
            if any(f"{name}#u" in self.question.value.free - points.values.keys() for name in points.values):
                raise ProptoError("This cannot be computed, as much of the posterior lies within rounding of a bound.")
            return points, expressions
        for variable in variables:
            points = expanded(self.joint, variable, points, resolution, self.question.kinks)
        return points, expressions

    def _along_last(self, value: Expr, points: Nodes) -> Law | ChangeOfVariable:
        assert self.last is not None
        return law_along(self.joint, value, self.last.names[0], law_at(self.joint, self.last, points), points)


class Event:
    """The chance of a condition on the parameters, which may involve `LEVEL`."""

    def __init__(self, averaging: Averaging, bounded: list[Variable], event: Expr, text: str) -> None:
        question, self._text = averaging.question, text
        maps = tuple(each for variable in bounded for each in _maps_of(variable, event.free))
        changed = {
            each: replace(each, step=_coordinate_step(each.step))
            for each in bounded
            if each.step.only and each in question.leaves  # the nodes of the others hold both
        }
        assert averaging.last is not None
        last = changed.get(averaging.last, averaging.last)
        written = in_logs(event, maps, last.names[0] if len(last.names) == 1 else "")
        variables = tuple(changed.get(each, each) for each in question.variables)
        asked = replace(question, value=written.event, variables=variables, kinks=written.kinks)
        self._doubts, self._averaging = written.doubts, _AtLevels(averaging, asked, last)
        self.errors, self.is_sampled = np.zeros(len(averaging.groups)), False  # the worst of each group's so far

    def chance(self, members: Array, levels: Array) -> Array:
        plain = self._averaging.question.dimensions <= 2 and not self._averaging.is_random
        parts = np.array_split(np.arange(len(members)), -(-len(members) // (_LEVELS_AT_ONCE if plain else 1)) or 1)
        chances = np.empty(len(members))
        for some in filter(len, parts):
            asked = RaoBlackwell(self._averaging.at(self._averaging.groups[members[some]], levels[some]), self._text)
            chances[some], errors = asked.probability()
            np.maximum.at(self.errors, members[some], errors)
            self.is_sampled |= asked.is_sampled()
        return chances

    def checked_chance(self, members: Array, levels: Array) -> Array:
        """Refused where rounding still decides the event, as it may inside a function such as a square root."""
        for n in range(len(members) if self._doubts else 0):
            one = self._averaging.at(self._averaging.groups[members[[n]]], levels[[n]]).randomised()
            points = one.nodes(one.question.variables, [], Resolution(2), np.zeros(1, dtype=np.intp))[0]
            for gap in self._doubts:
                value, size = evaluated(one.joint, points, gap, magnitude(gap))
                if np.count_nonzero(np.isfinite(value) & (np.abs(value) <= INDISTINCT * size)) > 1:
                    raise ProptoError(
                        f"{self._text} cannot be computed, as much of the posterior lies within rounding of a bound. "
                        "Compare the parameters themselves, or their ratios or logs."
                    )
        return self.chance(members, levels)


def law_near_bounds(averaging: Averaging, bounded: list[Variable], text: str) -> Law:
    """`bounded` is what `bounded_variables` gives."""
    if averaging.question.value.op not in CONDITIONS:
        return NearBounds(averaging, bounded, text)
    check_defined(averaging, text)
    event, size = Event(averaging, bounded, averaging.question.value, text), len(averaging.groups)
    chance = event.checked_chance(np.arange(size), np.zeros(size))
    return event_law(1 - chance, chance, event.errors, event.is_sampled)


class NearBounds(RaoBlackwell):
    def __init__(self, averaging: Averaging, bounded: list[Variable], text: str) -> None:
        super().__init__(averaging, text)
        self._bounded = bounded
        self._below = Event(averaging, bounded, call("le", averaging.question.value, LEVEL), text)

    def is_sampled(self) -> bool:
        return super().is_sampled() or self._below.is_sampled

    def quantile_errors(self, q: Array) -> Array:
        """How far the quantile moves as its level does by the error of a probability."""
        x = self.ppf(q)
        doubt = self._below.errors[self._members] + _SETTLED
        moved = self.ppf(np.clip(q + np.where(q < 0.5, -10, 10) * doubt, q / 2, (1 + q) / 2))
        return np.asarray(np.nan_to_num(np.abs(moved - x) / 5, posinf=0.0))

    def _chance(self, method: str, x: Array) -> Array:
        value = self._averaging.question.value
        event = {"cdf": call("le", value, LEVEL), "sf": call("lt", LEVEL, value), "pmf": call("eq", value, LEVEL)}
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        chances = np.where(np.isnan(x), np.nan, (x > 0 if method == "cdf" else x < 0) * (method != "pmf"))
        finite, asked = np.isfinite(x), Event(self._averaging, self._bounded, event[method], self._text)
        chances[finite] = asked.checked_chance(owner[finite], x[finite])
        return chances

    def for_searches(self) -> Law:
        return self

    def tabulated(self, name: str) -> None:
        return None

    def logpdf(self, x: Array) -> Array:
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        logs, finite = np.where(np.isnan(x), np.nan, -np.inf), np.isfinite(x)
        x, owner = x[finite], owner[finite]
        step = _WINDOW * np.maximum(np.minimum(np.abs(x), np.abs(np.abs(x) - 1)), 1e-10 * np.abs(x) + 1e-300)
        for _ in range(2):
            below, above = self._below.chance(np.tile(owner, 2), np.append(x - step, x + step)).reshape(2, -1)
            logs[finite] = np.log(np.maximum(above - below, 0) / (2 * step))
            if not (above - below > 2 * _WINDOW).any():
                break
            step = np.maximum(step * np.minimum(_WINDOW / np.abs(above - below), 1), 1e-13 * np.abs(x))
        return logs

    def _quantile(self, q: Array, step: int) -> Array:
        """Bracketed between powers of ten that span the floats, and then searched for in the log of its size."""
        q, owner = np.broadcast_arrays(np.asarray(q, dtype=float), self._members)
        shape, q, owner = q.shape, np.ravel(q if step == 1 else 1 - q), owner.ravel()
        settled = np.minimum(_SETTLED, 1e-4 * np.minimum(q, 1 - q))

        def excess(chance: Array, active: Array) -> Array:
            return np.where(np.abs(chance - q[active]) < settled[active], 0.0, chance - q[active])

        members, which = np.unique(owner, return_inverse=True)
        chances = self._below.chance(np.tile(members, len(_BRACKETS)), np.repeat(_BRACKETS, len(members)))
        over = excess(chances.reshape(len(_BRACKETS), -1)[:, which], np.arange(len(q)))
        first = (over < 0).sum(axis=0)
        x = np.where(first == 0, -np.inf, np.append(_BRACKETS, np.inf)[first])
        rest = np.flatnonzero((first > 0) & (first < len(_BRACKETS)))
        rest = rest[over[first[rest], rest] > 0]
        ends = np.sign(_BRACKETS) * np.logaddexp(0, np.log(np.abs(_BRACKETS)) - _LOG_UNIT)

        def sized(y: Array) -> Array:
            return np.asarray(-np.sign(y) * np.exp(np.abs(y) + _LOG_UNIT) * np.expm1(-np.abs(y)))

        def f(y: Array, active: Array) -> Array:
            return excess(self._below.chance(owner[rest[active]], sized(y)), rest[active])

        low, high = first[rest] - 1, first[rest]
        x[rest] = sized(bracketed(f, ends[low], ends[high], over[low, rest], over[high, rest], xtol=1e-9))
        return np.where(np.isnan(q), np.nan, x).reshape(shape)
