"""Posterior means of expressions in the estimate, such as a loss and its slope, for all groups at once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.decision.loss.loss import ESTIMATE, Loss, cusps
from propto.engines.nodes import Resolution
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.marginals import from_samples
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.moments import moments_of
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.marginals.routes import distinct_groups, question_for
from propto.model import Query
from propto.model.distributions.requirements import is_partial

_GROUPS_AT_ONCE = 200
_WIDTHS = [6.0**power for power in range(-10, 6)]  # of the panels about a cusp


def means_for(joint: Joint, loss: Loss, first: Array) -> Means | DrawnMeans:
    return (DrawnMeans if from_samples.needs_draws(joint, loss.query) else Means)(joint, loss, first)


class DrawnMeans:
    """The same as `Means`, for groups that were sampled."""

    def __init__(self, joint: Joint, loss: Loss, first: Array) -> None:
        self._query, self._draws, self._estimates = loss.query, from_samples.chain_draws(joint), np.array(first)
        self._joint = joint.given({ESTIMATE.name: self._estimates})
        self.groups = self.kinds = np.arange(len(first))

    def of(self, e: Expr, estimates: Array, members: Array) -> Array:
        self._estimates[members] = estimates
        values = from_samples.values_at(self._joint, replace(self._query, value=e), self._draws)
        return np.asarray(values.mean(axis=0)[members])


class Means:
    """Posterior means of expressions in the estimate, for one group of each kind, by `first` and the data."""

    def __init__(self, joint: Joint, loss: Loss, first: Array) -> None:
        self._loss, self._estimates = loss, np.array(first)
        self._joint = joint.given({"#estimates": self._estimates})
        self._in_group = build.at("#estimates", group_index(loss.query.keys))
        self.groups, kinds = distinct_groups(self._joint, question_for(self._joint, self._query(loss.value)))
        self.kinds = np.arange(len(self.groups)) if kinds is None else kinds

    def _query(self, e: Expr) -> Query:
        query = self._loss.query
        value = build.substitute(e, {ESTIMATE.name: self._in_group}) if query.keys else e
        return Query(value, query.keys, query.picks)

    def of(self, e: Expr, estimates: Array, members: Array) -> Array:
        groups = self.groups[members]
        self._estimates[groups] = estimates
        self._joint.environment[ESTIMATE.name] = float(estimates[0])
        question, means = question_for(self._joint, self._query(e)), np.full(len(groups), np.nan)
        closing_in = [build.call("lt", cusp.args[0], width) for cusp in cusps(question.value) for width in _WIDTHS]
        question = replace(question, kinks=(*question.kinks, *closing_in))
        defined = ~self._is_undefined(Averaging(self._joint, question, groups))
        if defined.any():
            averaging = Averaging(self._joint, question, groups[defined])
            means[defined] = moments_of(averaging, f"the loss {self._loss.text}").mean
        return means

    def _is_undefined(self, averaging: Averaging) -> Array:
        """In which groups the value is undefined, as the log of a negative estimate is, with some probability."""
        question, size = averaging.question, len(averaging.groups)
        shares = np.zeros(size)
        if any(map(is_partial, question.value.walk())):
            for members in np.array_split(np.arange(size), 1 + size // _GROUPS_AT_ONCE):
                points = averaging.nodes(question.variables, [], Resolution(), members)[0]
                undefined = np.isnan(evaluated(self._joint, points, question.value)[0])
                shares[members] = np.bincount(points.owner, np.exp(points.log_weight) * undefined, len(members))
        return shares > 1e-12
