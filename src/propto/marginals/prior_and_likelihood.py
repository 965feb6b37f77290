"""The two factors of a posterior, each by itself, for pictures and for groups' raw estimates.

The prior of an expression comes from fitting its parameters' ancestors to no data. One parameter's likelihood is the
sum of the kernel's terms that involve it, with any others held fixed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.data.request import Reduced
from propto.errors import ProptoError
from propto.inference.analysis import Analysis
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.laws.law import Law
from propto.marginals.routes import law_of
from propto.model import Query
from propto.model.structure import Parameter, Simplex
from propto.numerics.grid_search import maximise

_MOST_ANCESTORS = 3  # with more, a prior would cost more than the posterior that it stands beside
_FAR = 16.0  # on the scale of `moved`: millions of times the spread of the groups


def parameter_of(joint: Joint, query: Query) -> Parameter | None:
    """The parameter, if the query is just one, or one group's value of one."""
    if query.value.op != "sym":
        return None
    name = query.picks[query.value.name].parameter if query.picks else query.value.name
    return next((each for each in joint.plan.kernel.structure.parameters if each.name == name), None)


def _prior_uses(parameter: Parameter) -> frozenset[str]:
    parts = [e for p in parameter.pieces for e in (p.log_weight, p.log_density, p.lower, p.upper)]
    return frozenset().union(*[e.free for e in parts]) - {parameter.name}


@lru_cache(maxsize=64)
def _before_data(analysis: Analysis, names: frozenset[str]) -> Analysis | None:
    """The model of these parameters and their ancestors alone, with one group standing for all."""
    joints = tuple(replace(j, keys=()) if isinstance(j, Simplex) else j for j in analysis.structure.joints)
    joints = tuple(each for each in joints if names.intersection(each.names))
    together = frozenset().union(*[each.names for each in joints])
    if any(not isinstance(j, Simplex) or any(a.free & analysis.names for a in j.alpha) for j in joints):
        return None
    kept: list[Parameter] = []
    for parameter in reversed(analysis.structure.parameters):
        if parameter.name in names | together:
            if parameter.of or parameter.columns or parameter.process:
                return None
            names |= _prior_uses(parameter)
            kept.insert(0, replace(parameter, keys=()))
    if len(kept) - len(together) > _MOST_ANCESTORS:
        return None
    return Analysis(replace(analysis.structure, parameters=tuple(kept), observations=(), rules=(), joints=joints))


def law_before_data(analysis: Analysis, scalars: Mapping[str, float], value: Expr) -> Law | None:
    """The law of an expression under the prior. None if that is improper or costly."""
    try:
        before = _before_data(analysis, value.free & analysis.names)
        if before is None or before.remainders or value.free & analysis.structure.covariates.keys():
            return None
        return law_of(Joint(before, Reduced(scalars, {}, (), {})), Query(value, ()), "the prior")
    except ProptoError:
        return None


def prior_law(joint: Joint, query: Query) -> Law | None:
    """The same for a query, unless it compares groups."""
    parameter = parameter_of(joint, query)
    if query.picks and not parameter:
        return None
    return law_before_data(joint.analysis, joint.reduced.scalars, parameter.symbol if parameter else query.value)


def log_prior_shape(joint: Joint, parameter: Parameter) -> Callable[[Array], Array] | None:
    """The log density up to a constant, which even an improper prior has, unless it depends on other parameters."""
    piece, *others = parameter.pieces
    is_joint = any(parameter.name in each.names for each in joint.plan.structure.joints)
    is_tied = is_joint or parameter.process or parameter.of or _prior_uses(parameter) & joint.analysis.names
    if others or is_tied or parameter.columns or piece.kind == "atom":
        return None
    lower, upper = (evaluate(end, joint.environment) for end in (piece.lower, piece.upper))

    def at(x: Array) -> Array:
        inside = evaluate(piece.log_density, {**joint.environment, parameter.name: x})
        return np.where((lower <= x) & (x <= upper), inside, -np.inf)

    return at


class Likelihood:
    """The log likelihood as a function of one parameter, up to a constant; for a grouped one, each group's own."""

    def __init__(self, joint: Joint, parameter: Parameter, beside: Sequence[str] = ()) -> None:
        """It also has the terms of the parameters `beside`."""
        self._joint, self._parameter = joint, parameter
        kernel, name = joint.plan.kernel, parameter.name
        names = {name, *beside}
        terms, constraints = ([t for t in ts if names & t.value.free] for ts in (kernel.terms, kernel.constraints))
        is_tied = any(names.intersection(each.names) for each in kernel.structure.joints)
        is_tied |= any(each.of and names & {each.of, each.name} for each in kernel.structure.parameters)
        self.is_separable = not is_tied and all(term.keys == parameter.keys for term in (*terms, *constraints))
        """False if it cannot move alone, or its terms run over other groups. Then it cannot be evaluated."""
        self._value = self._settled(build.add(*[term.value for term in terms]))
        self._constraints = [self._settled(constraint.value) for constraint in constraints]
        used = self._value.free.union(*[constraint.free for constraint in self._constraints])
        self.others = (used & joint.analysis.names) - {name}
        self.is_constant = name not in used

    def _settled(self, e: Expr) -> Expr:
        return build.substitute(e, self._joint.plan.fixed)

    def __call__(self, x: Array, groups: Array | int = 0, others: Mapping[str, Any] | None = None) -> Array:
        parameter = self._parameter
        environment = {**self._joint.environment, **(others or {}), parameter.name: x}
        environment[group_index(parameter.keys).name] = np.broadcast_to(groups, x.shape)
        value = np.broadcast_to(evaluate(self._value, environment), x.shape)
        for constraint in self._constraints:
            value = np.where(evaluate(constraint, environment) >= 0, value, -np.inf)
        return np.asarray(np.fmax(value, -np.inf))

    def peaks(self, start: Array, scale: Array, support: tuple[Array, Array]) -> Array:
        """Where each group's likelihood is highest, climbing from `start`; NaN if it is level or rises for ever.

        Any other parameter in it is held at its posterior mean, or its median if there is no mean.
        """
        others = {name: typical(self._joint, name) for name in self.others}
        groups, origin = np.arange(len(start)), np.zeros(len(start))
        integer = self._parameter.pieces[0].kind == "integer"

        def at(place: Array, some: Array) -> Array:
            return moved(place, start[some], scale[some], support[0][some], support[1][some], integer)

        def height(place: Array, some: Array) -> Array:
            return self(at(place, some), some, {n: v[some] if len(v) > 1 else v for n, v in others.items()})

        place = maximise(height, origin, origin + 2 * _FAR)
        top, *ends = height(np.array([place, origin - _FAR, origin + _FAR]), groups)
        rising = (np.array(ends) >= top) | np.array([place <= -_FAR, place >= _FAR])
        return np.where(rising.all(axis=0) | (rising & np.isinf(support)).any(axis=0), np.nan, at(place, groups))


def typical(joint: Joint, name: str) -> Array:
    return centres(law_of(joint, joint.analysis.query(name), name))[0]


def centres(law: Law) -> tuple[Array, str]:
    """The means, or the medians if any mean is not finite, and the word for them."""
    mean = law.mean()
    return (mean, "mean") if np.isfinite(mean).all() else (law.ppf(np.array([0.5])), "median")


def raw_estimates(law: Law, joint: Joint, query: Query) -> Array | None:
    """What each group's own rows say: the peak of its likelihood. None unless the query is a grouped parameter."""
    parameter = parameter_of(joint, query)
    likelihood = parameter and Likelihood(joint, parameter)
    if not likelihood or likelihood.is_constant or not likelihood.is_separable:
        return None
    centre, _ = centres(law)
    start = np.round(centre) if law.kind == "discrete" else centre
    raw = likelihood.peaks(start, np.full(len(start), np.ptp(start) or abs(start[0]) or 1.0), law.support())
    return raw if np.isfinite(raw).any() else None


def moved(place: Array, start: Array, scale: Array, lower: Array, upper: Array, whole: bool) -> Array:
    """A rising map from the reals onto the support, with 0 at `start` and steps that grow with the distance."""
    room = np.where(place < 0, start - lower, upper - start)
    x = start + np.sign(place) * room * -np.expm1(-scale * np.abs(np.sinh(place)) / room)
    x = np.where(np.isinf(room), start + scale * np.sinh(place), np.where(room > 0, x, start))
    return np.round(x) if whole else np.clip(x, lower, upper)
