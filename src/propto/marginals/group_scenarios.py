"""Every group's law given the shared parameters, for questions that compare groups.

Groups are independent once the shared parameters are given. A scenario is one weighted set of values of those, from a
quadrature rule or a Sobol sequence. A comparison is made exactly within each scenario, and then averaged over them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array, ragged
from propto.caching import cached_property
from propto.engines.coordinates import LEAST_SCALE
from propto.engines.nodes import Nodes, Resolution
from propto.engines.step import Numerical, Step
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.from_samples import needs_draws
from propto.marginals.question import Question, Variable, needed_for
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.conditional_laws import ConditionalLaws
from propto.marginals.rao_blackwell.product_rule import evaluated, expanded, for_groups, origin, sampled
from propto.model import Query
from propto.numerics.refinement import OverBudgetError
from propto.numerics.sobol import sobol_points
from propto.numerics.tolerances import NEGLIGIBLE_MASS

_MOST_OWN_VARIABLES = 3
_PROBES = 32


class Scenarios:
    def __init__(self, joint: Joint, query: Query) -> None:
        self.joint, self.keys = joint, query.keys
        self._value = build.substitute(query.value, joint.plan.fixed)
        variables = needed_for(self._value, [Variable(step) for step in joint.steps])
        self.own = tuple(variable for variable in variables if variable.step.keys)
        self.are_exact = (  # whether each group has a law that can be computed in each scenario
            not (query.picks or needs_draws(joint, query))
            and 0 < len(self.own) <= _MOST_OWN_VARIABLES
            and all(v.step.has_exact_law and v.step.keys == query.keys for v in self.own)
        )
        self.shared: list[Variable] = []
        self._blocks: dict[str, Expr] = {}
        for variable in variables if self.are_exact else ():
            if variable not in self.own:
                self._express(variable.step, self._value.free.union(*[each.parents for each in variables]))
        self.are_exact &= all(variable.parents.isdisjoint(self._blocks) for variable in self.shared)
        self._averaging = Averaging(joint, Question(build.ZERO, tuple(self.shared), ()), np.zeros(1, dtype=np.intp))

    def _express(self, step: Step, wanted: frozenset[str]) -> None:
        """Write a step's parameters in variables that have nodes: all at once, so that they share those variables."""
        symbols = [self.joint.plan.structure.symbols[name] for name in step.names if name in wanted]
        packed, steps = step.express(build.opaque(np.stack, *symbols))
        self._blocks |= {old.name: new for old, new in zip(symbols, packed.args, strict=True) if new is not old}
        self.shared += map(Variable, steps)

    @property
    def has_grid(self) -> bool:
        return not self._averaging.is_random

    @property
    def can_compress(self) -> bool:
        return bool(self.shared) and all(variable.maps for variable in self.shared)

    def _completed(self, points: Nodes) -> Nodes:
        values = dict(zip(self._blocks, evaluated(self.joint, points, *self._blocks.values()), strict=True))
        return replace(points, values=points.values | values)

    def grid(self, level: int) -> Nodes:
        """Below level 0, a Gauss rule with few points."""
        if not self.shared:
            return origin()
        points = self._averaging.nodes(self.shared, [], Resolution(level), np.zeros(1, dtype=np.intp))[0]
        return self._completed(points[(points.probe < 0) & (points.log_weight > np.log(NEGLIGIBLE_MASS))])

    def scattered(self, log_count: int, generator: np.random.Generator) -> Nodes:
        """Equally weighted points of a scrambled Sobol sequence."""
        points = origin(2**log_count)
        uniforms = sobol_points(len(self.shared), log_count, generator).T
        for variable, u in zip(self.shared, uniforms, strict=True):
            if isinstance(variable.step, Numerical):
                nodes = variable.step.nodes(Resolution(level=1))
                reached = np.cumsum(np.exp(nodes.log_weight))
                points.values.update(nodes[np.searchsorted(reached, u * reached[-1])].values)
            else:
                points = sampled(self.joint, variable, points, u)
        return self._completed(points)

    def laws(self, scenarios: Nodes, level: int) -> Law | AveragedLaws:
        """The law of group g in scenario s is member g * scenarios + s, up to a shift for each scenario."""
        groups = np.arange(self.joint.labels(self.keys).size)
        points = for_groups(scenarios, self.keys, groups)
        points = Nodes.plain(np.arange(len(points.owner)), points.values, np.zeros(len(points.owner)))
        given = _WithinScenarios(self.joint, Question(self._value, self.own, self.keys), groups, points)
        conditionals = given.conditionals(Resolution(max(level, 0)), points.owner)
        if isinstance(conditionals.law, Law) and conditionals.law.size == len(conditionals.weight) == len(points.owner):
            return _centred(conditionals.law, len(scenarios.owner))
        return AveragedLaws(conditionals, points.owner)


def _centred(law: Law, count: int) -> Law:
    """About the first group in each scenario, since a spread near 0 would be lost in rounding beside the location."""
    if isinstance(law, laws.Normal):
        return laws.Normal(law.loc - np.resize(law.loc[:count], law.size), law.scale + LEAST_SCALE)
    if isinstance(law, laws.Affine) and law.kind == "continuous":
        return laws.Affine(law.law, law.shift - np.resize(law.shift[:count], law.size), law.scale)
    return law


class _WithinScenarios(Averaging):
    """Averages over each group's own variables alone, starting from points that hold the shared ones."""

    def __init__(self, joint: Joint, question: Question, groups: Array, points: Nodes) -> None:
        self._points = points
        super().__init__(joint, question, groups)

    @cached_property
    def probe(self) -> Nodes:
        generator, count = np.random.default_rng(0), len(self._points.owner)
        points = self._points[np.repeat(np.linspace(0, count - 1, 1 + 2 * (count > 1)).astype(np.intp), _PROBES)]
        points = points[np.linspace(0, len(points.owner) - 1, _PROBES).astype(np.intp)]
        for variable in self.question.variables:
            points = sampled(self.joint, variable, points, generator.random(_PROBES))
        return points

    def nodes(
        self, variables: Sequence[Variable], expressions: list[Expr], resolution: Resolution, members: Array
    ) -> tuple[Nodes, list[Expr]]:
        points = self._points
        for variable in variables:
            points = expanded(self.joint, variable, points, resolution, [self.question.value])
        return points, expressions


class AveragedLaws:
    """Weighted means of laws at one fixed resolution, so that each is smooth and its methods agree to rounding."""

    def __init__(self, conditionals: ConditionalLaws, members: Array) -> None:
        self._conditionals, self._members = conditionals, members
        self.points = len(conditionals.weight) / (len(conditionals.starts) - 1)  # for each member, on average

    def take(self, members: Array) -> AveragedLaws:
        return AveragedLaws(self._conditionals, self._members[members])

    def _mean(self, method: str, x: Array) -> Array:
        x, owner = np.broadcast_arrays(x, self._members)
        flat, owner, result = x.ravel(), owner.ravel(), np.empty(x.size)
        if x.size * self.points > 3e7:
            raise OverBudgetError
        for some in np.array_split(np.arange(x.size), 1 + int(x.size * self.points / 2e5)):
            result[some] = self._conditionals.averaged(owner[some], flat[some], method)[0]
        return result.reshape(x.shape)

    def cdf(self, x: Array) -> Array:
        return self._mean("cdf", x)

    def sf(self, x: Array) -> Array:
        return self._mean("sf", x)

    def pmf(self, x: Array) -> Array:
        return self._mean("pmf", x)

    def logpdf(self, x: Array) -> Array:
        return np.asarray(np.log(self._mean("logpdf", x)))

    def ppf(self, q: Array) -> Array:
        """Rough: the quantiles, shape (count, 1), at each member's heaviest point."""
        starts = self._conditionals.starts
        heaviest = np.lexsort((self._conditionals.weight, ragged(np.diff(starts))[0]))[starts[self._members + 1] - 1]
        return self._conditionals.law.at(heaviest).ppf(q + np.zeros(len(heaviest)))
