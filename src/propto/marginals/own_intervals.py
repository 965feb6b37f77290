"""What each group's rows say without the prior: the peak of their likelihood, and the likelihood interval about it.

The interval holds the values at which twice the log likelihood is within a chi-square quantile of its peak. It is the
same on every scale, and for a normal estimate with a known standard error it is the usual confidence interval. One
other parameter of the group, such as a trial's baseline risk, is profiled out: it takes its best value at each point.
Parameters that the groups share are held at their posterior means.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.inference.joint import Joint
from propto.marginals.prior_and_likelihood import Likelihood, moved, typical
from propto.marginals.routes import law_of, pinned
from propto.model import Query
from propto.model.structure import Parameter
from propto.numerics.grid_search import maximise
from propto.numerics.roots import bracketed

_FAR = 10.0  # on the scale of `moved`: ten thousand times the spread of the groups
_LEVEL = 1e-6  # a log likelihood that falls by no more than this is still at its peak
_SPIKE = 1e-4  # of the posterior's width: an interval so narrow is about a pole, not a peak
_POINTS = 33


class OwnIntervals(NamedTuple):
    """By group. `peak` is NaN if there is none, and an end that the rows do not set is that of the support."""

    lower: Array
    peak: Array
    upper: Array
    given: tuple[str, ...] = ()  # the shared parameters that were held, other than those in the query itself


class _Line:
    """The support of a grouped parameter, as the places from -_FAR to _FAR, with each group's posterior median at 0."""

    def __init__(self, joint: Joint, parameter: Parameter) -> None:
        law = law_of(joint, Query(parameter.symbol, parameter.keys), parameter.name)
        lower, self._start, upper = law.ppf(np.array([[0.1], [0.5], [0.9]]))
        self.spread = upper - lower
        self._scale = upper.max() - lower.min() or 1.0
        self.support = [np.broadcast_to(end, law.size) for end in law.support()]

    def __call__(self, place: Array, groups: Array) -> Array:
        lower, upper = (end[groups] for end in self.support)
        return moved(place, self._start[groups], np.asarray(self._scale), lower, upper, whole=False)


class _Profile:
    def __init__(self, joint: Joint, own: list[Parameter], likelihood: Likelihood, held: Mapping[str, Array]) -> None:
        self._own, self._likelihood, self.held = own, likelihood, held
        self.lines = [_Line(joint, each) for each in own]

    def __call__(self, place: Array, groups: Array) -> Array:
        x = self.lines[0](place, groups)
        if len(self._own) == 1:
            return self._likelihood(x, groups, self.held)
        flat, among = x.ravel(), np.broadcast_to(groups, x.shape).ravel()

        def height(other: Array, some: Array) -> Array:
            held = {**self.held, self._own[1].name: self.lines[1](other, among[some])}
            return self._likelihood(np.broadcast_to(flat[some], other.shape), among[some], held)

        best = maximise(height, np.zeros(x.size), np.full(x.size, 2 * _FAR))
        return height(best, np.arange(x.size)).reshape(x.shape)


def grouped_in(joint: Joint, query: Query) -> list[Parameter]:
    return [each for each in joint.plan.structure.parameters if each.keys and each.name in query.value.free]


def _profile(joint: Joint, query: Query) -> _Profile | None:
    """None unless the likelihood is a product over these groups, each with at most one more parameter of its own."""
    parameters = {each.name: each for each in joint.plan.kernel.structure.parameters}
    own = grouped_in(joint, query)
    if len(own) != 1 or own[0].keys != query.keys or query.picks or own[0].name not in parameters:
        return None
    own += [parameters[name] for name in sorted(Likelihood(joint, own[0]).others) if parameters[name].keys]
    if len(own) > 2 or any(e.keys != query.keys or [p.kind for p in e.pieces] != ["continuous"] for e in own):
        return None
    likelihood = Likelihood(joint, own[0], beside=[each.name for each in own[1:]])
    shared = likelihood.others.difference(each.name for each in own)
    if likelihood.is_constant or not likelihood.is_separable or any(parameters[name].keys for name in shared):
        return None
    return _Profile(joint, own, likelihood, {name: typical(joint, name) for name in shared})


@np.errstate(all="ignore")
def own_intervals(joint: Joint, query: Query, prob: float) -> OwnIntervals | None:
    """For a grouped parameter, or a monotone function of one. None for anything else."""
    profile = _profile(joint, query)
    if profile is None:
        return None
    groups = np.arange(joint.labels(query.keys).size)
    line, origin = profile.lines[0], np.zeros(len(groups))
    peak = np.clip(maximise(profile, origin, origin + _FAR), -_FAR, _FAR)
    top, *falls = profile(np.array([peak, origin - _FAR, origin + _FAR]), groups)
    falls, drop = [top - each for each in falls], special.ndtri((1 + prob) / 2) ** 2 / 2
    ends = []
    for far, fall, bound in zip((-_FAR, _FAR), falls, line.support, strict=True):
        closed, end = groups[fall > drop], bound.astype(float)

        def excess(place: Array, some: Array, closed: Array = closed) -> Array:
            return np.asarray(np.minimum(top[closed[some]] - profile(place, closed[some]), 1e3) - drop)

        end[closed] = line(bracketed(excess, peak[closed], np.full(len(closed), far), xtol=1e-10), closed)
        ends.append(end)
    rising = ~(np.array(falls) > _LEVEL)
    has_peak = ~(rising.all(axis=0) | (rising & np.isinf(line.support)).any(axis=0))
    if len(profile.lines) > 1:  # with an sd of its own, the likelihood of a single row is infinite at that row
        spike = ends[1] - ends[0] < _SPIKE * line.spread
        ends = [np.where(spike, bound, end) for bound, end in zip(line.support, ends, strict=True)]
        has_peak &= ~spike
    given = tuple(sorted(profile.held.keys() - query.value.free))
    found = OwnIntervals(ends[0], np.where(has_peak, line(peak, groups), np.nan), ends[1], given)
    return _mapped(joint, query, found, line(np.linspace(-_FAR, _FAR, _POINTS)[:, None], groups))


def _mapped(joint: Joint, query: Query, found: OwnIntervals, grid: Array) -> OwnIntervals | None:
    """From the parameter's scale to the query's, if that is monotone over the grid."""
    value, name = pinned(joint, query)[0], grouped_in(joint, query)[0].name
    held = {other: typical(joint, other) for other in value.free & joint.analysis.names - {name}}
    if not value.free <= {name, *held, *joint.reduced.scalars, *joint.plan.structure.covariates}:
        return None
    lower, peak, upper, along = (
        np.broadcast_to(evaluate(value, {**joint.environment, **held, name: x}), x.shape) for x in (*found[:3], grid)
    )
    if (along[1:] >= along[:-1]).all():
        return OwnIntervals(lower, peak, upper, found.given)
    return OwnIntervals(upper, peak, lower, found.given) if (along[1:] <= along[:-1]).all() else None
