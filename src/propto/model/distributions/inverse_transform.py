"""Drawing from distributions."""

from collections.abc import Sequence

import numpy as np

from propto.algebra import build
from propto.arrays import Array
from propto.errors import ModelError
from propto.families import Family
from propto.model.distributions.distribution import Distribution, Draw
from propto.numerics.roots import first_float

_POINT = "a point`"  # no model's name ends in a lone backtick


def from_family(family: Family, arguments: Sequence[Array], draw: Draw) -> Array:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(family.sample(draw.rng, *arguments), dtype=float)
    except (ValueError, OverflowError) as error:
        raise ModelError(f"Cannot draw from {family.name} with these arguments: {error}.") from None


def by_inversion(distribution: Distribution, draw: Draw) -> Array:
    return quantiles(distribution, draw, -draw.rng.standard_exponential(draw.shape))


def quantiles(distribution: Distribution, draw: Draw, target: Array) -> Array:
    """The least float at which the log cdf reaches the target, by bisection over all floats in their order."""
    log_cdf = distribution.log_cdf(build.symbol(_POINT))
    ends = draw.values(distribution.lower), draw.values(distribution.upper)
    return first_float(lambda x: draw.values(log_cdf, **{_POINT: x}) >= target, *ends)
