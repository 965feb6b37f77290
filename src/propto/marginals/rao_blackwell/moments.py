"""The mean and variance of an expression of the parameters, including the ways in which they fail to exist.

Independent terms or factors are taken one at a time. Otherwise the value is summed over nodes, with the exact
variable's own mean and variance put in if it enters linearly. A pole inside the support makes a moment infinite
according to its order, which is measured on each side.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from propto import progress
from propto.algebra.build import log_size
from propto.algebra.collect import line
from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.arrays import Array, segment_max
from propto.engines.coordinates import Mapped
from propto.engines.moments import NodeValues, Schedule, moments
from propto.engines.nodes import Nodes, Resolution
from propto.engines.target_density import in_coordinates
from propto.errors import NotSettledError, ProptoError
from propto.laws.law import Law
from propto.marginals.independence import independent_operands
from propto.marginals.question import Variable
from propto.marginals.rao_blackwell.averaging import ORIGIN, Averaging
from propto.marginals.rao_blackwell.change_of_variable import denominators
from propto.marginals.rao_blackwell.product_rule import evaluated, law_at
from propto.model.distributions.requirements import is_partial
from propto.numerics.refinement import OverBudgetError
from propto.numerics.roots import bracketed
from propto.numerics.tolerances import MOMENT, NEGLIGIBLE_MASS, QUADRATURE, RANDOM_MOMENT, ErrorLimits
from propto.routing import Shortcut

_USUAL_LEVELS, _MOST_PRINTED = 8, 8000  # beyond those levels, the integrals that a print will wait for


class Averaged(NamedTuple):
    """Errors are in sd."""

    mean: Array
    variance: Array
    error: Array  # that refinement shows
    noise: Array  # of the mean and of the sd, from the spread of random points: shape (2, size)
    bare_noise: Array  # of the mean, in its own units, for where there is no sd


def _chunks(averaging: Averaging) -> list[Array]:
    size, variables = len(averaging.groups), averaging.question.variables
    inner = sum(variable.varies_by_group for variable in variables) - (_linear_part(averaging) is not None)
    shared = (
        1 if len(variables) == sum(v.varies_by_group for v in variables) else 30 if averaging.first_level < 0 else 3000
    )
    points = shared * (30_000 if averaging.is_random else 150 ** max(inner, 0))
    points = averaging.sample_size if averaging.is_sampled else points
    large_grid = any(len(variable.names) > 2 and not variable.varies_by_group for variable in variables)
    if large_grid and averaging.first_level >= 0 and not averaging.is_random:
        points *= 30
    return np.array_split(np.arange(size), min(size, 1 + size * points // 600_000))


def _linear_part(averaging: Averaging) -> tuple[Expr, Expr] | None:
    """The value's slope and intercept in the last variable, whose own mean and variance then serve."""
    last = averaging.last
    return line(averaging.question.value, last.names[0]) if last and len(last.names) == 1 else None


def _everything(averaging: Averaging, members: Array) -> Nodes:
    return averaging.nodes(averaging.question.variables, [], Resolution(probes=True), members)[0]


def _maps(averaging: Averaging, variables: Sequence[Variable]) -> list[Mapped]:
    """To the coordinates that the points hold, which keep their digits near a bound."""
    return [] if averaging.is_random else [each for variable in variables for each in variable.maps]


def undefined_shares(averaging: Averaging) -> Array:
    """Each group's probability that the value is undefined, as the log of a negative number is; 0 if negligible."""
    value = in_coordinates(averaging.question.value, _maps(averaging, averaging.question.variables))
    sides = value.args if value.op in ("lt", "le", "eq") else (value,)  # a comparison with NaN is merely false
    shares = np.zeros(len(averaging.groups))
    for members in np.array_split(np.arange(len(shares)), 1 + len(shares) // 200):
        points = _everything(averaging, members)
        undefined = np.isnan(evaluated(averaging.joint, points, *sides)).any(axis=0) & (points.probe < 0)
        shares[members] = np.bincount(points.owner[undefined], np.exp(points.log_weight[undefined]), len(members))
    return np.where(shares > NEGLIGIBLE_MASS, shares, 0.0)


def check_defined(averaging: Averaging, text: str) -> None:
    names = {name for variable in averaging.question.variables for name in variable.names}
    if any(is_partial(e) and e.free & names for e in averaging.question.value.walk()):
        refuse_undefined(undefined_shares(averaging), text)


def refuse_undefined(shares: Array, text: str) -> None:
    if (most := shares.max()) > 0:
        raise ProptoError(
            f"{text} is undefined with posterior probability about {most:.1g}, so it has no distribution."
        )


@progress.task()
def moments_of(averaging: Averaging, text: str) -> Averaged:
    result = Shortcut.INDEPENDENT_MOMENTS.attempt(lambda: _from_independent_parts(averaging, text)) or _by_nodes(
        averaging
    )
    vague = not (result.error <= _worst(averaging)).all() or np.isnan(result.variance).any()
    if vague and not averaging.is_random and averaging.question.dimensions > 2:
        averaging, first = averaging.randomised(), result
        result = _by_nodes(averaging)
        result = result._replace(mean=np.where(first.error < result.error, first.mean, result.mean))
    if not (result.error <= _worst(averaging)).all():
        raise NotSettledError(
            f"The mean and sd of {text} could not be computed accurately. Use its median and quantiles."
        )
    return result


def _worst(averaging: Averaging) -> float:
    if averaging.is_sampled:  # the sample's own error is known, and no refinement can lessen it
        return np.inf
    may_be_rough = averaging.is_random or (averaging.is_coarse and averaging.question.dimensions > 2)
    return max(RANDOM_MOMENT.worst if may_be_rough else MOMENT.worst, averaging.tolerance * (not averaging.is_random))


def _from_independent_parts(averaging: Averaging, text: str) -> Averaged | None:
    operands = independent_operands(averaging.question)
    if len(operands) < 2 or averaging.is_sampled:
        return None
    parts = [moments_of(averaging.asking(operand), text) for operand in operands]
    if averaging.question.value.op == "add":
        return Averaged(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]
    if not all(np.isfinite(part.mean).all() for part in parts):  # whether it then diverges one way depends on signs
        signed = not all(operand.value.nonnegative or (-operand.value).nonnegative for operand in operands)
        if signed:
            return None
    mean, variance, error, noise, bare = parts[0]
    for part in parts[1:]:
        variance = variance * (part.variance + part.mean**2) + np.where(mean == 0, 0.0, part.variance * mean**2)
        bare = bare * np.abs(part.mean) + part.bare_noise * np.abs(mean)
        mean, error, noise = mean * part.mean, error + part.error, noise + part.noise
    return Averaged(mean, variance, error, noise, bare)


def _by_nodes(averaging: Averaging) -> Averaged:
    exact = averaging.question.dimensions == 1
    wanted_accuracy = RANDOM_MOMENT if averaging.is_random else QUADRATURE if exact else MOMENT
    tolerance = np.inf if averaging.is_sampled else max(wanted_accuracy.tolerance, averaging.tolerance)
    if averaging.is_coarse:  # the last digit of a print, or a tenth of it where digits are cheap
        tolerance = max(tolerance, MOMENT.worst * (10 if averaging.is_random else 1))
    value, variables = averaging.question.value, averaging.question.variables
    last, linear = averaging.last, _linear_part(averaging)
    summed = [v.step for v in variables if not (linear and v == last and v.step.is_standard_normal)]
    is_spectral = len(summed) == 1 and summed[0].is_spectral and is_smooth(value, value.free)
    if averaging.is_coarse:
        is_spectral = bool(linear) and averaging.is_over_cube and variables[0].step.is_spectral
    limits = ErrorLimits(tolerance, _worst(averaging))
    aim = Schedule(limits, averaging.first_level, is_spectral=is_spectral, is_coarse=averaging.is_coarse)
    parts = []
    for members in _chunks(averaging):
        mean_poles, variance_poles = _poles(averaging, members)
        wanted = np.flatnonzero(mean_poles == 0)
        mean, variance, error = np.array([mean_poles, np.full(len(members), np.inf), np.zeros(len(members))])
        noise, own_noise = np.zeros((2, len(members))), np.zeros((2, len(wanted)))
        valued = partial(_valued, averaging, members[wanted], variance_poles[wanted], own_noise)
        found = moments(valued, len(wanted), aim)
        mean[wanted], variance[wanted], error[wanted] = found
        noise[:, wanted] = own_noise
        if averaging.is_sampled:
            error = np.where((noise[0] < 0) & np.isfinite(mean), np.nan, 0.0)
            variance[(noise[1] < 0) & (variance < np.inf)] = np.nan
        noise = np.maximum(noise, 0)
        parts.append((mean, variance, error, np.nan_to_num(noise / np.sqrt(variance), posinf=0.0), noise[0]))
    return Averaged(*map(np.hstack, zip(*parts, strict=True)))


def _valued(
    averaging: Averaging, chunk: Array, no_variance: Array, noise: Array, resolution: Resolution, active: Array
) -> NodeValues:
    """Random points also leave the errors of their mean and sd in `noise`: -1 if there is no telling."""
    joint, question, last = averaging.joint, averaging.question, averaging.last
    linear = _linear_part(averaging)
    variables = [variable for variable in question.variables if not (linear and variable == last)]
    parts = [in_coordinates(e, _maps(averaging, variables)) for e in linear or [question.value]]
    points, expressions = averaging.nodes(variables, [*parts, *map(log_size, parts)], resolution, chunk[active])
    is_integrated = linear and last and last.step.method == "quadrature"
    if is_integrated and averaging.is_coarse and resolution.level > _USUAL_LEVELS and len(points.owner) > _MOST_PRINTED:
        raise OverBudgetError
    values = evaluated(joint, points, *expressions)
    valued = (
        _affine_in(law_at(joint, last, points), points, *values)
        if linear and last
        else NodeValues(points, values[0], values[1])
    )
    if no_variance.any():
        valued = replace(valued, log_sd=np.where(no_variance[active][points.owner], np.inf, valued.log_sd))
    lost = (
        (np.isnan(valued.value) | np.isnan(valued.log_sd))
        & (points.probe < 0)
        & (points.log_weight < np.log(NEGLIGIBLE_MASS))
    )
    valued = replace(valued, nodes=replace(points, log_weight=np.where(lost, -np.inf, points.log_weight)))
    if averaging.is_random and last:
        batch_means, weight = (
            averaging.batch_means(resolution.level),
            np.exp(valued.nodes.log_weight) * (points.probe < 0),
        )
        tables = batch_means.tabled(
            points.values[ORIGIN], points.owner, weight, valued.value, np.exp(2 * valued.log_sd)
        )
        noise[:, active] = batch_means.moment_errors(*tables)
        if averaging.is_sampled and is_smooth(question.value, question.value.free):
            noise[:, active] = np.where(_rest_on_one_point(*tables), -1.0, noise[:, active])
    return valued


def _rest_on_one_point(weight: Array, mean: Array, variance: Array) -> Array:
    """Whether a sample's mean, and whether its variance, owes so much to one point that it tells nothing.

    So it is with a new group's rate, which is the exponential of an sd that has a long tail.
    """
    apart = np.where(weight > 0, mean - np.where(weight > 0, weight * mean, 0.0).sum(axis=0), 0.0)
    first, second = weight * np.abs(apart), weight * (apart**2 + np.where(weight > 0, variance, 0.0))
    spread = first.sum(axis=0) + np.sqrt(np.nanmedian(variance, axis=0))
    return np.array([first.max(axis=0) > 0.1 * spread, second.max(axis=0) > 0.25 * second.sum(axis=0)])


def _affine_in(
    law: Law, points: Nodes, slope: Array, intercept: Array, log_slope: Array, log_intercept: Array
) -> NodeValues:
    mean, flat = law.mean(), log_slope == -np.inf
    value = intercept + np.where(flat | (mean == 0), 0.0, slope * mean)
    overflow = np.logaddexp(log_intercept, log_slope + np.log(np.abs(mean)))
    log_sd = np.where(flat, -np.inf, log_slope + np.log(law.var()) / 2)
    two_sided = bool(np.isinf(np.array(law.support())).all())
    return NodeValues(points, value, np.where(np.isinf(value), overflow, np.log(np.abs(value))), log_sd, two_sided)


def _poles(averaging: Averaging, members: Array) -> tuple[Array, Array]:
    """What poles inside the support make of each mean (0 if they leave it finite), and whether of each variance."""
    question, size = averaging.question, len(members)
    bases = [base for base in denominators(question.value) if not base.nonnegative and base.free & question.continuous]
    mean, variance = np.zeros(size), np.zeros(size, dtype=bool)
    try:
        points = _everything(averaging, members) if bases else None
    except OverBudgetError:
        return mean, variance
    for base in bases:
        assert points is not None
        signs = evaluated(averaging.joint, points, base)[0]
        sides = [_heaviest(points, chosen & np.isfinite(signs), size) for chosen in (signs < 0, signs > 0)]
        crossed = np.flatnonzero((sides[0] >= 0) & (sides[1] >= 0))
        if not len(crossed):
            continue
        order, near = _order(averaging, base, points[sides[0][crossed]], points[sides[1][crossed]])
        mean[crossed] += np.where(order > 0.99, np.inf * np.sign(near), 0.0).sum(axis=0)
        variance[crossed] |= (order > 0.495).any(axis=0)
    return mean, variance


def _heaviest(points: Nodes, chosen: Array, size: int) -> Array:
    """Each owner's heaviest chosen point, or -1."""
    weight = np.where(chosen, np.maximum(points.log_weight, -1e300), -np.inf)
    best = np.flatnonzero(chosen & (weight == segment_max(weight, points.owner, size)[points.owner]))
    places = np.full(size, -1)
    places[points.owner[best]] = best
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
