"""The posterior expected loss, and the estimate that makes it least, for all groups at once."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.solve import switches
from propto.arrays import Array
from propto.decision.loss_means import Means, means_for
from propto.decision.loss_tables import TabledMeans
from propto.decision.loss_terms import TermMeans
from propto.decision.losses import NAMED, Loss
from propto.decision.search import least
from propto.errors import ProptoError
from propto.inference.answers import law_of
from propto.inference.joint import Joint
from propto.laws import regions
from propto.laws.law import Law

_TRIED = np.array([0.002, 0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97, 0.998])  # the quantiles from which a search starts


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
        means = means_for(joint, loss, estimates)
        own, kinked = estimates[means.groups], isinstance(means, Means) and switches(loss.value)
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
            return law.ppf(np.full(1, 0.5)) if loss.text == "absolute" else regions.mode(law)
        mean = law.mean()
    if not np.isfinite(mean).all():
        raise ProptoError(
            "There is no Bayes estimate under quadratic loss, as the mean is not finite. Use loss='absolute'."
        )
    return mean


def _searched(joint: Joint, loss: Loss, law: Law) -> Array:
    tried = law.ppf(_TRIED[:, None])
    means = means_for(joint, loss, tried[len(_TRIED) // 2])
    search = partial(_least, loss, tried[:, means.groups])
    found = None
    if isinstance(means, Means) and (terms := TermMeans.found(joint, loss, means, tried[len(_TRIED) // 2])):
        found = search(terms.of)
    elif isinstance(means, Means) and (tables := TabledMeans.found(joint, loss, means.groups)):
        with suppress(ProptoError):  # the tails, which a table leaves out, may be what makes a valley
            found = search(tables.of)
            found = found if tables.vouches_for(found) else None
    best = (search(means.of) if found is None else found)[means.kinds]
    whole = np.round(best)  # a search stops within rounding of a kink, where a count's best estimate often is
    return np.where(np.abs(best - whole) < 1e-8, whole, best) + 0.0 if law.kind == "discrete" else best


def _least(loss: Loss, tried: Array, mean_of: Callable[[Expr, Array, Array], Array]) -> Array:
    slope = None if loss.slope is None else partial(mean_of, loss.slope)
    return least(partial(mean_of, loss.value), slope, tried, f"Bayes estimate under the loss {loss.text}")
