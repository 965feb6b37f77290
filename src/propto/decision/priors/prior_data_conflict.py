"""Noticing data that the prior made very unlikely.

On the scale where a parameter's prior is standard normal, let its posterior have centre m and variance v. Before the
data, m has mean 0 and variance about 1 - v, so m / sqrt(1 - v) is a prior predictive score. That is exact for a
normal mean, and does not depend on how the parameter is written.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.special import ndtr, ndtri

from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.model.structure import Parameter
from propto.queries import RoughQuantiles, prior_law

_RARE = 1e-3  # a two-sided prior predictive probability
_LEAST_FALL = 2.0  # of the log prior density, for that side of the prior to count as a tail
_QUANTILES = ndtr(np.array([[-1.0], [0.0], [1.0]]))
_MOST_PARAMETERS = 12
# Floors under 1 - v. A likelihood with heavy tails can move a posterior without narrowing it, and draws blur v.
_FLOORS = {"formulas": 1e-4, "nodes": 0.1, "draws": 0.3}


def remarks(joint: Joint) -> list[str]:
    """A sentence for each parameter whose prior the data contradict. Priors that involve others are not judged."""
    if not any(statistics.weight > 0 for statistics in joint.reduced.statistics):
        return []
    posterior, names = RoughQuantiles(joint), joint.analysis.names
    fixed = [
        parameter
        for parameter in joint.plan.structure.parameters
        if [piece.kind for piece in parameter.pieces] == ["continuous"]
        and not (parameter.of or parameter.columns)
        and parameter.pieces[0].log_density.free & names == {parameter.name}
        and names.isdisjoint(parameter.pieces[0].lower.free | parameter.pieces[0].upper.free)
    ]
    found = []
    for parameter in fixed[:_MOST_PARAMETERS]:
        with np.errstate(all="ignore"), suppress(ProptoError):  # a notice must never cost the user a result
            found += _remarks(joint, parameter, posterior)
    return found


def _remarks(joint: Joint, parameter: Parameter, posterior: RoughQuantiles) -> list[str]:
    if not (prior := prior_law(joint, parameter)) or not (found := posterior.of(parameter, _QUANTILES)):
        return []
    quantiles, groups, source = found
    below, above = prior.cdf(quantiles[..., None])[..., 0], prior.sf(quantiles[..., None])[..., 0]
    low, centre, high = np.clip(np.where(below < above, ndtri(below), -ndtri(above)), -30, 30)
    scores = centre / np.sqrt(np.maximum(1 - ((high - low) / 2) ** 2, _FLOORS[source]))
    worst = int(np.argmax(np.abs(scores)))
    if not 2 * ndtr(-abs(scores[worst])) * len(scores) < _RARE or not _has_tail(prior, scores[worst]):
        return []
    name = parameter.name
    if parameter.keys:
        name += f"[{joint.labels(parameter.keys).written(int(groups[worst]))}]"
    lower, upper = prior.ppf(np.array([[0.025], [0.975]]))[:, 0]
    return [
        f"The prior and the data conflict: the prior puts {name} between {lower:.4g} and {upper:.4g} (95%), and "
        f"gives data that point this far {'above' if scores[worst] > 0 else 'below'} it a chance of under about "
        f"1 in {1 / _RARE:,.0f}. Check the prior and the units of the data."
    ]


def _has_tail(prior: Law, score: float) -> bool:
    """Whether the density has fallen away at this score, both as written and on a log or logit scale.

    A vague prior is level on one of those, and objects to no value there, however little mass lies beyond it.
    """
    tail = np.full(1, ndtr(-min(abs(score), 6)))
    x = np.array([prior.ppf(np.full(1, 0.5)), prior.isf(tail) if score > 0 else prior.ppf(tail)])
    stretch = sum(np.log(np.abs(x - end)) for end in prior.support() if np.isfinite(end).all())
    plain = prior.logpdf(x)
    return all(height[0, 0] - height[1, 0] > _LEAST_FALL for height in (plain, plain + stretch))
