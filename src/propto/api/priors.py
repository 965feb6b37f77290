"""Choosing priors and comparing them: `elicit`, `sensitivity` and `bayes_factor`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

from propto.api.guard import guarded
from propto.api.model import Model, as_model
from propto.api.options import checked_probability
from propto.api.posterior import Posterior
from propto.decision.priors.comparable_fits import check_comparable
from propto.decision.priors.elicitation import Beliefs, elicited, written
from propto.errors import ProptoError
from propto.families import FAMILIES
from propto.language.syntax import near_miss
from propto.model.distributions.signatures import distribution_name

if TYPE_CHECKING:
    from propto.api.sensitivity import Sensitivity

_LARGEST_LOG = 708  # beyond which a float cannot hold the number with all its digits


class Prior(str):
    """Model text for a distribution, which also has its `family` and its `arguments`."""

    family: str
    arguments: dict[str, float]

    def __repr__(self) -> str:
        return str(self)


def _finite(name: str, value: Any, positive: bool = False) -> float:
    if not isinstance(value, Real) or value < -1e300 or not value < 1e300 or (positive and value <= 0):
        raise ProptoError(f"{name} must be a {'positive' if positive else 'finite'} number, but it is {value!r:.80}.")
    return float(value)


def _quantiles(quantiles: Any) -> dict[float, float]:
    if not isinstance(quantiles, Mapping):
        raise ProptoError(f"quantiles maps chances to values, as {{0.05: 1, 0.95: 8}} does, but is {quantiles!r:.80}.")
    pairs = sorted(
        (checked_probability(q, "A quantile's chance"), _finite("A quantile", x)) for q, x in quantiles.items()
    )
    for (q, x), (later, y) in pairwise(pairs):
        if y <= x:
            raise ProptoError(f"Quantiles must rise with their chances, but {q:g} has {x:g} and {later:g} has {y:g}.")
    return dict(pairs)


@guarded
def elicit(
    family: str,
    /,
    quantiles: Mapping[float, float] | None = None,
    *,
    mean: float | None = None,
    sd: float | None = None,
    rows: float | None = None,
    **fixed: float,
) -> Prior:
    """The member of a family with these quantiles, or this mean and either an sd or a worth in `rows` of data.

    Other keywords fix some of the family's arguments. The result is model text.

    >>> elicit("Beta", mean=0.2, rows=10)
    Beta(alpha=2, beta=8)
    """
    name = distribution_name(family) if isinstance(family, str) else None
    if name not in FAMILIES:
        advice = near_miss(str(family), FAMILIES) or f" They are {', '.join(FAMILIES)}."
        raise ProptoError(f"{family!r:.80} is not a family of one number.{advice}")
    beliefs = Beliefs(
        _quantiles({} if quantiles is None else quantiles),
        None if mean is None else _finite("mean", mean),
        None if sd is None else _finite("sd", sd, positive=True),
        None if rows is None else _finite("rows", rows, positive=True),
    )
    arguments = elicited(FAMILIES[name], beliefs, {key: _finite(key, value) for key, value in fixed.items()})
    prior = Prior(written(FAMILIES[name], arguments))
    prior.family, prior.arguments = name, arguments
    return prior


def sensitivity(
    model: str | Model,
    data: Any = None,
    /,
    *,
    of: str | Sequence[str] = (),
    prob: float = 0.95,
    weights: Any = None,
    seed: int | None = None,
    encoding: str = "utf-8",
    **values: Any,
) -> Sensitivity:
    """The summary of the posterior under each of several priors, with any further expressions `of`.

    Give a list for a constant in a prior, or for a name that stands after `~`. Every combination is fitted. With no
    such list, the model's own priors go from 100 times vaguer to 100 times more informative.
    """
    from propto.api.sensitivity import PriorSweep, Sensitivity

    prob, of = checked_probability(prob), list(of) if isinstance(of, list | tuple) else [str(of)]
    fits, notes = PriorSweep(as_model(model), data, values, seed, weights=weights, encoding=encoding).fits()
    for text in of:
        fits[0][1]._query(text)
    return Sensitivity(fits, of, prob, notes)


def bayes_factor(post1: Posterior, post0: Posterior, /, *, log: bool = False) -> float:
    """How many times more probable the data are under the first fit's model; with `log`, the natural log of that.

    A hypothesis is a prior: `Point(0.5)`, `Truncated(D, lower=0.5)`, or another model altogether.
    """
    from propto.api.updating import determines

    evidences = []
    for which, post in (("first", post1), ("second", post0)):
        if not isinstance(post, Posterior):
            raise ProptoError(f"A Bayes factor compares two results of fit, but the {which} is {post!r:.80}.")
        if post.history.discounted:
            raise ProptoError(f"The {which} fit has discounted rows, so its evidence is not a probability of the data.")
        try:
            evidences.append(post.log_evidence)
        except ProptoError as refusal:
            raise refusal.after(f"The {which} fit gives no Bayes factor.") from None
    check_comparable(post1.joint, post0.joint, lambda: determines(post1, post0) or determines(post0, post1))
    difference = evidences[0] - evidences[1]
    if log:
        return difference
    if abs(difference) > _LARGEST_LOG:
        raise ProptoError(
            f"The Bayes factor is about 10^{difference / math.log(10):.0f}, which no float can hold. Pass log=True."
        )
    return math.exp(difference)
