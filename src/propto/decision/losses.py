"""Losses: reading one, its posterior expectation, and the estimate that makes that least, for all groups at once."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.collect import expanded, line
from propto.algebra.node import MARKERS, Expr, Intractable
from propto.algebra.program import evaluate
from propto.algebra.solve import switches
from propto.arrays import Array
from propto.decision.search import least
from propto.engines.nodes import Resolution
from propto.errors import ProptoError
from propto.inference import empirical
from propto.inference.answers import distinct_groups, law_of, question_for
from propto.inference.averaging import Averaging
from propto.inference.cloud import evaluated
from propto.inference.joint import Joint
from propto.inference.means import moments_of
from propto.kernel.ledger import group_index
from propto.language.syntax import near_miss
from propto.laws import regions
from propto.laws.law import Law
from propto.model import Query, read_query
from propto.model.checks import is_partial
from propto.model.structure import Structure

ESTIMATE = build.symbol("#estimate")
_PREDICTED = build.symbol("#predicted")
NAMED = ("quadratic", "absolute", "zero-one")
_GROUPS_AT_ONCE = 200
_TRIED = np.array([0.002, 0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97, 0.998])  # the quantiles from which a search starts


@dataclass(frozen=True)
class Loss:
    text: str  # one of `NAMED`, or as it was written
    query: Query  # its value is in `ESTIMATE` and the parameters
    target: Query  # what is estimated

    @property
    def value(self) -> Expr:
        return self.query.value

    @cached_property
    def slope(self) -> Expr | None:
        """The derivative in the estimate, unless the loss jumps: its mean is then not the slope of the mean loss."""
        try:
            marked = derivative(self.value, ESTIMATE.name, breaks=True)
        except Intractable:
            return None
        return derivative(self.value, ESTIMATE.name) if _is_unbroken(marked) else None

    def quantile(self, scalars: Mapping[str, float]) -> float | None:
        """If the loss is a line on each side of the truth, the chance whose quantile is the best estimate."""
        miss = build.symbol("#miss")
        value = build.rewrite(build.substitute(self.value, {ESTIMATE.name: self.target.value + miss}), _one_sided)
        if self.slope is None or not value.free <= {miss.name, *scalars} or any(e.op == "floor" for e in value.walk()):
            return None
        kinks = [line(switch, miss.name) for switch in switches(value)]
        bend = derivative(derivative(value, miss.name), miss.name)
        if bend is not build.ZERO or not all(kink and kink[1] is build.ZERO for kink in kinks):
            return None
        under, exact, over = np.broadcast_to(evaluate(value, {**scalars, miss.name: np.array([-1.0, 0, 1])}), 3)
        return float((under - exact) / (under + over - 2 * exact)) if under > exact < over else None


def _one_sided(e: Expr) -> Expr | None:
    """A comparison with 0, in which whatever stands on both sides cancels."""
    return build.call(e.op, e.args[0] - e.args[1], build.ZERO) if e.op in ("lt", "le") else None


def _is_unbroken(marked: Expr) -> bool:
    """Whether each marker of a jump has a factor that vanishes where it stands."""
    for marker in (e for e in marked.walk() if e.op in MARKERS and e.op != "pole"):
        found = line(marker.args[0], ESTIMATE.name)
        if not found:
            return False
        size = derivative(build.rewrite(marked, {marker: build.symbol("#jump")}.get), "#jump")
        if expanded(build.substitute(size, {ESTIMATE.name: -found[1] / found[0]})) is not build.ZERO:
            return False
    return True


def read_loss(text: str, structure: Structure, target: Query, predicted: str | None = None) -> Loss:
    """A named loss for estimating `target`, or an expression in `estimate` and the parameters.

    If the target is a prediction, the expression holds its name, `predicted`, in place of the parameters.
    """
    choices = "'quadratic', 'absolute', 'zero-one', or an expression in estimate, such as 'abs(estimate / theta - 1)'"
    if not isinstance(text, str):
        raise ProptoError(f"A loss is {choices}, not {text!r:.80}.")
    if text in NAMED:
        miss = ESTIMATE - target.value
        values = miss**2, build.call("abs", miss), build.call("not", build.call("eq", ESTIMATE, target.value))
        return Loss(text, Query(values[NAMED.index(text)], target.keys, target.picks), target)
    if "estimate" not in text:
        raise ProptoError(f"A loss is {choices}, but it is {text!r:.80}.{near_miss(text, NAMED) or ''}")
    query = read_query(text, structure, {"estimate": ESTIMATE} | ({predicted: _PREDICTED} if predicted else {}))
    if predicted:
        if query.picks or any(parameter.name in query.value.free for parameter in structure.parameters):
            raise ProptoError(f"A loss for a prediction is written in estimate and {predicted}, with no parameter.")
        query = Query(build.substitute(query.value, {_PREDICTED.name: target.value}), (), target.picks)
    if ESTIMATE.name not in query.value.free:
        raise ProptoError(f"The loss {text} does not depend on the estimate.")
    if not set(query.keys) <= set(target.keys):
        raise ProptoError(
            f"The loss {text} has a value for each {' and '.join(query.keys)}, but the estimate does not. "
            "Pick one group in it, as in p['A']."
        )
    return Loss(text, Query(query.value, target.keys, query.picks), target)


def expected_loss(joint: Joint, loss: Loss, estimates: Array, law: Law | None = None) -> Array:
    """The posterior mean of the loss, given an estimate for each group. `law` is the target's, if it is at hand."""
    with np.errstate(all="ignore"):
        law = law or law_of(joint, loss.target, "the quantity to estimate")
        estimates = np.broadcast_to(np.asarray(estimates, dtype=float), law.size)
        if loss.text == "quadratic":
            variance = law.var()
            return np.where(variance < np.inf, variance + (law.mean() - estimates) ** 2, np.inf)
        if loss.text == "zero-one":
            return 1 - law.pmf(estimates)
        means = _means(joint, loss, estimates)
        values = means.of(loss.value, estimates[means.groups], np.arange(len(means.groups)))[means.kinds]
    if np.isnan(values).any():
        at = estimates[np.isnan(values)][0]
        raise ProptoError(f"The loss {loss.text} has no expected value when the estimate is {at:.6g}.")
    return values


def bayes_estimate(joint: Joint, loss: Loss, law: Law | None = None) -> Array:
    """For each group, the estimate with the least expected loss. `law` is the target's, if it is at hand."""
    with np.errstate(all="ignore"):
        law = law or law_of(joint, loss.target, "the quantity to estimate")
        if loss.text not in NAMED:
            chance = loss.quantile(joint.reduced.scalars)
            return law.ppf(np.full(1, chance)) if chance else _searched(joint, loss, law)
        if loss.text != "quadratic":
            return law.ppf(np.full(1, 0.5)) if loss.text == "absolute" else regions.mode(law)
        mean = law.mean()
    if not np.isfinite(mean).all():
        raise ProptoError(
            "There is no Bayes estimate under quadratic loss, as the mean is not finite. Use loss='absolute'."
        )
    return mean


def _searched(joint: Joint, loss: Loss, law: Law) -> Array:
    tried = law.ppf(_TRIED[:, None])
    means, slope = _means(joint, loss, tried[len(_TRIED) // 2]), loss.slope
    best = least(
        partial(means.of, loss.value),
        None if slope is None else partial(means.of, slope),
        tried[:, means.groups],
        f"Bayes estimate under the loss {loss.text}",
    )[means.kinds]
    whole = np.round(best)  # a search stops within rounding of a kink, where a count's best estimate often is
    return np.where(np.abs(best - whole) < 1e-8, whole, best) + 0.0 if law.kind == "discrete" else best


def _means(joint: Joint, loss: Loss, first: Array) -> _Means | _DrawnMeans:
    return (_DrawnMeans if empirical.needs_draws(joint, loss.query) else _Means)(joint, loss, first)


class _DrawnMeans:
    """The same as `_Means`, for groups that were sampled."""

    def __init__(self, joint: Joint, loss: Loss, first: Array) -> None:
        self._joint, self._query, self._draws = copy.copy(joint), loss.query, empirical.chain_draws(joint)
        self._estimates = np.array(first)
        self._joint.environment = {**joint.environment, ESTIMATE.name: self._estimates}
        self.groups = self.kinds = np.arange(len(first))

    def of(self, e: Expr, estimates: Array, members: Array) -> Array:
        self._estimates[members] = estimates
        values = empirical.values_at(self._joint, replace(self._query, value=e), self._draws)
        return np.asarray(values.mean(axis=0)[members])


class _Means:
    """Posterior means of expressions in the estimate, for one group of each kind, by `first` and the data."""

    def __init__(self, joint: Joint, loss: Loss, first: Array) -> None:
        self._loss, self._estimates = loss, np.array(first)
        self._joint = copy.copy(joint)
        self._joint.environment = {**joint.environment, "#estimates": self._estimates}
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
                cloud = averaging.cloud(question.variables, [], Resolution(), members)[0]
                undefined = np.isnan(evaluated(self._joint, cloud, question.value)[0])
                shares[members] = np.bincount(cloud.owner, np.exp(cloud.log_weight) * undefined, len(members))
        return shares > 1e-12
