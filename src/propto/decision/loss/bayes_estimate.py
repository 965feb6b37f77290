"""The posterior expected loss, and the Bayes estimate that minimises it, for all groups at once.

Quadratic, absolute, zero-one and pinball losses give the mean, the median, the mode and a quantile. Any other is
minimised numerically, after a scan for local minima unless it is proved to have only one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.solve import switches
from propto.arrays import Array
from propto.decision.loss.from_density import TabledMeans
from propto.decision.loss.from_moments import TermMeans
from propto.decision.loss.local_minima import Valleys, valleys
from propto.decision.loss.loss import ESTIMATE, NAMED, Loss
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws import modes
from propto.laws.law import Law
from propto.numerics.golden_section import ENDLESS, Curve, NoMinimumError, minimise
from propto.queries import Expectation, law_of

_TRIED = np.array([0.002, 0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97, 0.998])  # the quantiles from which a search starts
_ROUNDING, _NOISE = 1e-14, 1e-7  # of an expected loss. Valleys within the second of each other are equally deep
_MeanOf = Callable[[Expr, Array, Array], Array]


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
        means = Expectation(joint, loss.query, ESTIMATE.name, estimates, f"the loss {loss.text}")
        own, kinked = estimates[means.groups], not means.from_draws and switches(loss.value)
        tables = TabledMeans.found(joint, loss, means.groups) if kinked else None
        source = tables if tables and tables.vouches_for(own) else means
        values = source.of(loss.value, own, np.arange(len(own)))[means.kinds]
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
            return law.ppf(np.full(1, 0.5)) if loss.text == "absolute" else modes.mode(law)
        mean = law.mean()
    if not np.isfinite(mean).all():
        raise ProptoError(
            "There is no Bayes estimate under quadratic loss, as the mean is not finite. Use loss='absolute'."
        )
    return mean


def _searched(joint: Joint, loss: Loss, law: Law) -> Array:
    tried, scalars = law.ppf(_TRIED[:, None]), joint.reduced.scalars
    means = Expectation(joint, loss.query, ESTIMATE.name, tried[len(_TRIED) // 2], f"the loss {loss.text}")
    one_valley = loss.is_convex(scalars) or (loss.is_window(scalars) and law.single_peaked())
    own = law if len(means.groups) == law.size == 1 else law.take(means.groups)
    search = partial(
        _least, loss, own, tried[:, means.groups], None if one_valley else partial(valleys, loss, own, scalars)
    )
    found = None
    mean_of: _MeanOf = means.of
    if not means.from_draws and (terms := TermMeans.found(joint, loss, means, tried[len(_TRIED) // 2])):
        mean_of = terms.of
    elif not means.from_draws and (tables := TabledMeans.found(joint, loss, means.groups)):
        with suppress(ProptoError, NoMinimumError):  # the tails, which a table leaves out, may make a valley
            found = search(tables.of)
            found = found if tables.vouches_for(found) else None
    try:
        return (search(mean_of) if found is None else found)[means.kinds] + 0.0
    except NoMinimumError as why:
        raise ProptoError(f"There is no Bayes estimate under the loss {loss.text}: the expected loss {why}.") from None


def _least(loss: Loss, law: Law, tried: Array, scan: Callable[[Curve], Valleys] | None, mean_of: _MeanOf) -> Array:
    """The lowest of the valley among the quantiles `tried` and of those that a scan finds."""
    curve, everyone = partial(mean_of, loss.value), np.arange(law.size)
    rivals, (lower, upper) = (
        scan(curve) if scan else (np.empty((0, 5, law.size)), np.outer([-np.inf, np.inf], np.ones(law.size)))
    )
    scale = tried[-2] - tried[1]
    scale = np.where(scale > 0, scale, np.where(tried[1] == 0, 1, np.abs(tried[1])))

    def search(points: Array, members: Array) -> Array:
        def height(x: Array, some: Array) -> Array:
            return np.where((x < lower[members[some]]) | (x > upper[members[some]]), np.inf, curve(x, members[some]))

        def slope(x: Array, some: Array) -> Array:
            assert loss.slope is not None
            return mean_of(loss.slope, x, members[some])

        return minimise(height, slope if loss.slope else None, points, scale[members])

    best = search(np.sort(np.concatenate([tried, *rivals[:1]]), axis=0), everyone)
    if scan is None and law.kind != "discrete":
        return best
    lowest = curve(best, everyone)

    def offer(x: Array, members: Array, allowance: float) -> None:
        values = curve(x, members)
        taken = values <= lowest[members] + allowance * np.abs(lowest[members])
        best[members[taken]], lowest[members[taken]] = x[taken], values[taken]

    for points in rivals[1:]:
        members = np.flatnonzero(~np.isnan(points[2]))
        if len(members) and len(members := members[np.isfinite(curve(points[2, members], members))]):
            offer(search(points[:, members], members), members, -_NOISE)
    # A search stops within rounding of a jump or a kink, where the best estimate often is.
    for points in rivals[:1]:
        offer(points[2], everyone, 0.0)
        outermost = (points[2] == points[0]) & np.isinf(lower) | (points[2] == points[4]) & np.isinf(upper)
        if (outermost & (best == points[2])).any():  # it is level there only because floats have run out
            raise NoMinimumError(ENDLESS)
    if law.kind == "discrete":
        offer(np.round(best), everyone, _ROUNDING)
    return best
