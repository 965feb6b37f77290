"""The law of a linear form of nearly normal parameters, by the Cornish-Fisher expansion.

Control variates give the form's first four cumulants from a small sample, and the expansion turns them into quantiles.
A monotone link of the form, such as an odds ratio or a chance, has the link of those quantiles.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri

from propto.algebra import build
from propto.algebra.collect import affine, separate
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.engines.step import Step
from propto.laws import quantile_table
from propto.laws.affine import Affine
from propto.laws.approximate import Approximate, event_law
from propto.laws.law import Law

_RANGES = {"exp": (0.0, np.inf), "expit": (0.0, 1.0), "Phi": (0.0, 1.0)}
_WIDEST = 0.6  # sd of a link's argument; beyond it the tails, which cumulants do not give, weigh on the moments
_FARTHEST = {"exp": 300.0, "expit": 15.0, "Phi": 2.0}  # mean of the argument, beyond which floats lose the tails


def law_from_cumulants(value: Expr, step: Step, environment: Environment) -> Law | None:
    """None if the value needs the whole sample."""
    if value.op not in ("lt", "le"):
        return _linear(value, step, environment) or _linked(value, step, environment)
    gap, zero = law_from_cumulants(value.args[1] - value.args[0], step, environment), np.zeros(1)
    if gap is None:
        return None
    level = np.clip(gap.cdf(zero), 1e-5, 1 - 1e-5)[:, None]  # no cumulants tell of tails beyond this
    error = gap.quantile_errors(level)[0] * np.exp(gap.logpdf(gap.ppf(level)[0])) + 1e-5
    return event_law(gap.cdf(zero), gap.sf(zero), error, by_sampling=True)


def _cumulants(value: Expr, step: Step, environment: Environment) -> Array | None:
    found = affine(value, frozenset(step.names))
    numbers = found and step.cumulants({name: float(evaluate(slope, environment)) for name, slope in found[0].items()})
    if found is None or numbers is None:
        return None
    numbers[0, 0] += float(evaluate(found[1], environment))
    return numbers


def _linear(value: Expr, step: Step, environment: Environment) -> Law | None:
    numbers = _cumulants(value, step, environment)
    return None if numbers is None else _estimated(quantile_table.from_cumulants(*numbers[0]), numbers, lambda x: x)


def _linked(value: Expr, step: Step, environment: Environment) -> Law | None:
    """For shift + scale * link(linear form)."""
    parts = separate(value, frozenset(step.names))
    shift = parts.pop(build.ONE, build.ZERO)
    if len(parts) != 1:
        return None
    ((link, scale),) = parts.items()
    numbers = _cumulants(link.args[0], step, environment) if link.op in _RANGES else None
    if numbers is None or numbers[0, 1] > _WIDEST**2 or abs(numbers[0, 0]) > _FARTHEST[link.op]:
        return None

    def linked(x: Array) -> Array:
        return np.asarray(evaluate(build.call(link.op, build.symbol("x")), {"x": x}))

    start, slope = (float(evaluate(each, environment)) for each in (shift, scale))
    law = quantile_table.through(quantile_table.from_cumulants(*numbers[0]), linked, _RANGES[link.op])
    return _estimated(Affine(law, start, slope), numbers, lambda x: slope * linked(x), slope < 0) if slope else None


def _estimated(law: Law, numbers: Array, link: Callable[[Array], Array], falling: bool = False) -> Law:
    """The law with its errors: those of the cumulants by the delta method, and that of truncating the expansion."""
    (_, variance, skew, kurtosis), errors = numbers
    sd = np.sqrt(variance)

    def moved(z: Array) -> tuple[Array, Array]:
        """The quantiles at these normal scores, and how far each source of error moves them."""
        x = quantile_table.from_cumulants(*numbers[0]).ppf(ndtr(z)[:, None])[:, 0]
        shifts = errors[:, None] * [np.ones(len(z)), z, sd * (z**2 - 1) / 6, sd * (z**3 - 3 * z) / 24]
        left_out = sd * abs(skew) * (skew**2 + abs(kurtosis)) * np.maximum(1, z**4 / 16) / 5
        return link(x), link(x + np.vstack([shifts, left_out])) - link(x)

    def of_moments() -> Array:
        z, weight = hermegauss(12)
        (x, shifts), weight = moved(z), weight / weight.sum()
        standardised = (x - weight @ x) / np.sqrt(weight @ (x - weight @ x) ** 2)
        return np.asarray(np.linalg.norm(shifts[:-1] @ np.array([weight, weight * standardised]).T, axis=0)[:, None])

    def of_quantiles(q: float) -> Array:
        shifts = moved(ndtri([1 - q if falling else q]))[1]
        return np.asarray(np.linalg.norm(shifts[:-1], axis=0) + np.abs(shifts[-1]))

    return Approximate(law, of_moments, of_quantiles, by_sampling=True)
