"""Posterior means of expressions that also involve a given value, such as a loss at an estimate.

`Expectation` integrates over the parameters afresh for each value, for all groups at once, with nodes that close in
on any cusp. `DensityTable` does so once, for a function of one quantity, and leaves only a rule in one dimension.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.solve import cusps
from propto.arrays import Array
from propto.engines.quadrature.gauss_rules import VALUE
from propto.engines.quadrature.panel_law import PanelLaw
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.marginals import from_samples
from propto.marginals.question import Question
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.moments import moments_of, undefined_shares
from propto.marginals.routes import distinct_groups, law_of, question_for
from propto.model import Query
from propto.model.distributions.requirements import is_partial

_BY_GROUP = "#given values"
_WIDTHS = [6.0**power for power in range(-10, 6)]  # of the panels about a cusp


class Expectation:
    """For expressions like the query's, in which `name` has a value for each group, at first `values`.

    Groups that are alike, in their data and first values, are of one kind. `groups` has one of each, which is a member.
    """

    def __init__(self, joint: Joint, query: Query, name: str, values: Array, text: str) -> None:
        self._query, self._name, self._values, self._text = query, name, np.array(values), text
        self.from_draws = from_samples.needs_draws(joint, query)
        self._joint = joint.given({name if self.from_draws else _BY_GROUP: self._values})
        self.groups, kinds = np.arange(len(values)), None
        if not self.from_draws:
            self.groups, kinds = distinct_groups(self._joint, self._question(query.value))
        self.kinds = np.arange(len(self.groups)) if kinds is None else kinds

    def _question(self, e: Expr) -> Question:
        if keys := self._query.keys:
            e = build.substitute(e, {self._name: build.at(_BY_GROUP, group_index(keys))})
        return question_for(self._joint, replace(self._query, value=e))

    def of(self, e: Expr, values: Array, members: Array) -> Array:
        """The mean for each of these members at its value; NaN where the expression may be undefined."""
        groups, joint = self.groups[members], self._joint
        self._values[groups] = values
        if self.from_draws:
            draws, log_weight, _ = from_samples.joint_sample(joint)
            drawn = from_samples.values_at(joint, replace(self._query, value=e), draws)
            return np.asarray(np.exp(log_weight[:, 0]) @ drawn[:, members])
        joint = joint.given({self._name: float(values[0])})
        question, means = self._question(e), np.full(len(groups), np.nan)
        closing_in = [build.call("lt", cusp.args[0], width) for cusp in cusps(question.value) for width in _WIDTHS]
        question, defined = replace(question, kinks=(*question.kinks, *closing_in)), np.ones(len(groups), dtype=bool)
        if any(map(is_partial, question.value.walk())):
            defined = undefined_shares(Averaging(joint, question, groups)) == 0
        if defined.any():
            means[defined] = moments_of(Averaging(joint, question, groups[defined]), self._text).mean
        return means


@dataclass(frozen=True)
class DensityTable:
    """One group's marginal density, as a piecewise polynomial."""

    law: PanelLaw

    @classmethod
    def of(cls, joint: Joint, query: Query, text: str, group: int) -> DensityTable | None:
        """None if there is no such table, or if the query has only one variable, so that it would save nothing."""
        if question_for(joint, query).dimensions < 2:
            return None
        law = law_of(joint, query, text, np.array([group])).for_searches()
        return cls(law) if isinstance(law, PanelLaw) else None

    def rule(self, level: int, cuts: list[float]) -> tuple[Array, Array]:
        """Nodes and weights, from Gauss rules on panels that do not straddle the cuts."""
        nodes = self.law.plain_nodes(level, np.array(cuts, dtype=float)[:, None] if cuts else None)
        return nodes.values[VALUE], np.exp(nodes.log_weight)
