"""Drawing from distributions."""

from collections.abc import Sequence

import numpy as np

from propto.algebra import build
from propto.arrays import Array
from propto.errors import ModelError
from propto.families import Family
from propto.model.distributions.distribution import Distribution, Draw

_POINT = "a point`"  # no model's name ends in a lone backtick
_MAGNITUDE = np.int64(2**63 - 1)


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
    low, high = _rank(draw.values(distribution.lower)) - 1, _rank(draw.values(distribution.upper))
    while np.any(low + 1 < high):
        middle = np.where(low + 1 < high, (low >> 1) + (high >> 1) + (low & high & 1), high)
        reached = draw.values(log_cdf, **{_POINT: _reflected(middle).view(float)}) >= target
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    drawn: Array = _reflected(high).view(float) + 0.0
    return drawn


def _rank(values: Array) -> Array:
    return _reflected(np.array(values).view(np.int64))


def _reflected(bits: Array) -> Array:
    """Turns the bits of floats into integers that sort as the floats do, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)
