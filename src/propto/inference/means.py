"""The mean and variance of an expression of the parameters, including the ways in which they fail to exist."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from propto import progress
from propto.algebra.collect import line
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.arrays import Array, segment_max
from propto.engines.conditional import Conditional
from propto.engines.expectation import Moments, Valued, moments
from propto.engines.nodes import Nodes, OverBudgetError, Resolution
from propto.engines.target import in_coordinates
from propto.errors import ProptoError
from propto.inference.averaging import Averaging
from propto.inference.cloud import evaluated, law_at
from propto.inference.transformed import denominators
from propto.laws.roots import bracketed
from propto.model.checks import is_partial

_NEGLIGIBLE = 1e-12
_WORST, _RANDOM_WORST = 1e-4, 3e-3


def _chunks(averaging: Averaging) -> list[Array]:
    size, variables = len(averaging.groups), averaging.question.variables
    inner = sum(variable.varies_by_group for variable in variables) - (_linear_part(averaging) is not None)
    shared = 1 if len(variables) == sum(v.varies_by_group for v in variables) else 30 if averaging.first_level else 3000
    points = shared * (30_000 if averaging.is_random else 150 ** max(inner, 0))
    points = averaging.sample_size if averaging.is_sampled else points
    return np.array_split(np.arange(size), min(size, 1 + size * points // 600_000))


def _linear_part(averaging: Averaging) -> tuple[Expr, Expr] | None:
    """The value's slope and intercept in the last variable, whose own mean and variance then serve."""
    last = averaging.last
    return line(averaging.question.value, last.names[0]) if last and isinstance(last.step, Conditional) else None


def _everything(averaging: Averaging, members: Array) -> Nodes:
    return averaging.cloud(averaging.question.variables, [], Resolution(scouts=True), members)[0]


def check_defined(averaging: Averaging, text: str) -> None:
    """Refuse a value that is undefined, as the log of a negative number is, on a part of the posterior that matters."""
    value = averaging.question.value
    names = {name for variable in averaging.question.variables for name in variable.names}
    if not any(is_partial(e) and e.free & names for e in value.walk()):
        return
    for members in np.array_split(np.arange(len(averaging.groups)), 1 + len(averaging.groups) // 200):
        cloud = _everything(averaging, members)
        undefined = np.isnan(evaluated(averaging.joint, cloud, value)[0]) & (cloud.scout < 0)
        share = np.bincount(cloud.owner[undefined], np.exp(cloud.log_weight[undefined]), 1).max()
        if share > _NEGLIGIBLE:
            raise ProptoError(
                f"{text} is undefined with posterior probability about {share:.1g}, so it has no distribution."
            )


@progress.task()
def moments_of(averaging: Averaging, text: str) -> Moments:
    exact = averaging.question.dimensions == 1
    tolerance = np.inf if averaging.is_sampled else 1e-4 if averaging.is_random else 1e-9 if exact else 5e-7
    tolerance = 2e-5 if averaging.converges_fast else tolerance
    parts = []
    for members in _chunks(averaging):
        mean_poles, variance_poles = _poles(averaging, members)
        wanted = np.flatnonzero(mean_poles == 0)
        mean, variance, error = np.array([mean_poles, np.full(len(members), np.inf), np.zeros(len(members))])
        valued = partial(_valued, averaging, members[wanted], variance_poles[wanted])
        mean[wanted], variance[wanted], error[wanted] = moments(valued, len(wanted), tolerance, averaging.first_level)
        error *= np.minimum(100 * error, 1) ** 0.5 if averaging.converges_fast else 1
        parts.append((mean, variance, np.zeros(len(error)) if averaging.is_sampled else error))
    result = Moments(*map(np.concatenate, zip(*parts, strict=True)))
    if not (result.error <= (_RANDOM_WORST if averaging.is_random else _WORST)).all():
        raise ProptoError(f"The mean and sd of {text} could not be computed accurately. Use its median and quantiles.")
    return result


def _valued(averaging: Averaging, chunk: Array, no_variance: Array, resolution: Resolution, active: Array) -> Valued:
    joint, question, last = averaging.joint, averaging.question, averaging.last
    linear = _linear_part(averaging)
    variables = [variable for variable in question.variables if not (linear and variable == last)]
    expressions = list(linear or [question.value])
    if not averaging.is_random:
        expressions = [
            in_coordinates(e, [each for variable in variables for each in variable.maps or ()]) for e in expressions
        ]
    cloud, expressions = averaging.cloud(
        variables, expressions if linear else [*expressions, ln(*expressions)], resolution, chunk[active]
    )
    first, second = evaluated(joint, cloud, *expressions)
    if linear and last:
        law = law_at(joint, last, cloud)
        value, variance = (
            second + np.where(first == 0, 0.0, first * law.mean()),
            np.where(first == 0, 0.0, first**2 * law.var()),
        )
        two_sided = bool(np.isinf(np.array(law.support())).all())
        valued = Valued(cloud, value, np.log(np.abs(value)), variance, two_sided)
    else:
        valued = Valued(cloud, first, second)
    if no_variance.any():
        valued = replace(
            valued,
            variance=np.where(
                no_variance[active][cloud.owner], np.inf, 0.0 if valued.variance is None else valued.variance
            ),
        )
    lost = np.isnan(valued.value) & (cloud.scout < 0) & (cloud.log_weight < np.log(_NEGLIGIBLE))
    return replace(valued, nodes=replace(cloud, log_weight=np.where(lost, -np.inf, cloud.log_weight)))


def _poles(averaging: Averaging, members: Array) -> tuple[Array, Array]:
    """What poles inside the support make of each mean (0 if they leave it finite), and whether of each variance."""
    question, size = averaging.question, len(members)
    smooth = {
        n for v in question.variables if not (isinstance(v.step, Conditional) and v.step.is_discrete) for n in v.names
    }
    bases = [base for base in denominators(question.value) if not base.nonnegative and base.free & smooth]
    mean, variance = np.zeros(size), np.zeros(size, dtype=bool)
    try:
        cloud = _everything(averaging, members) if bases else None
    except OverBudgetError:
        return mean, variance
    for base in bases:
        assert cloud is not None
        signs = evaluated(averaging.joint, cloud, base)[0]
        sides = [_heaviest(cloud, chosen & np.isfinite(signs), size) for chosen in (signs < 0, signs > 0)]
        crossed = np.flatnonzero((sides[0] >= 0) & (sides[1] >= 0))
        order, near = _order(averaging, base, cloud[sides[0][crossed]], cloud[sides[1][crossed]])
        mean[crossed] += np.where(order > 0.99, np.inf * np.sign(near), 0.0).sum(axis=0)
        variance[crossed] |= (order > 0.495).any(axis=0)
    return mean, variance


def _heaviest(cloud: Nodes, chosen: Array, size: int) -> Array:
    """Each owner's heaviest chosen point, or -1."""
    weight = np.where(chosen, np.maximum(cloud.log_weight, -1e300), -np.inf)
    best = np.flatnonzero(chosen & (weight == segment_max(weight, cloud.owner, size)[cloud.owner]))
    places = np.full(size, -1)
    places[cloud.owner[best]] = best
    return places


def _order(averaging: Averaging, base: Expr, negative: Nodes, positive: Nodes) -> tuple[Array, Array]:
    """The order of the pole on each side of where `base` vanishes between two points, and the value close to it."""

    def between(e: Expr, share: Array, chosen: Array) -> Array:
        start, end = negative[chosen], positive[chosen]
        values = {n: v if v.dtype.kind == "i" else v + share * (end.values[n] - v) for n, v in start.values.items()}
        return evaluated(averaging.joint, replace(start, values=values), e)[0]

    everyone = np.arange(len(negative.owner))
    zero = bracketed(partial(between, base), np.zeros(len(everyone)), np.ones(len(everyone)))
    room = np.minimum(zero, 1 - zero)
    far, near = (
        np.array([between(averaging.question.value, zero + side * room * distance, everyone) for side in (-1, 1)])
        for distance in (1e-5, 1e-8)
    )
    return np.log(np.abs(near / far)) / np.log(1e3), near
