"""The law of a linear form of nearly normal parameters, or of an odds ratio or a chance, from cumulants alone."""

from __future__ import annotations

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.collect import affine, separate
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.engines.sampling.sample import Sample
from propto.laws import scored
from propto.laws.affine import Affine
from propto.laws.law import Law

_RANGES = {"exp": (0.0, np.inf), "expit": (0.0, 1.0), "Phi": (0.0, 1.0)}
_WIDEST = 0.6  # sd of a link's argument; beyond it the tails, which cumulants do not give, weigh on the moments
_FARTHEST = {"exp": 300.0, "expit": 15.0, "Phi": 2.0}  # mean of the argument, beyond which floats lose the tails


def law_from_cumulants(value: Expr, step: Sample, environment: Environment) -> Law | None:
    """None if the value needs the whole sample."""
    if value.op not in ("lt", "le"):
        return _linear(value, step, environment) or _linked(value, step, environment)
    gap, zero = law_from_cumulants(value.args[1] - value.args[0], step, environment), np.zeros(1)
    return gap and laws.Atoms(np.array([[0.0], [1.0]]), np.log([gap.cdf(zero), gap.sf(zero)]))


def _linear(value: Expr, step: Sample, environment: Environment) -> Law | None:
    found = affine(value, frozenset(step.names))
    if found is None:
        return None
    numbers = step.cumulants({name: float(evaluate(slope, environment)) for name, slope in found[0].items()})
    if numbers is None:
        return None
    return scored.from_cumulants(numbers[0] + float(evaluate(found[1], environment)), *numbers[1:])


def _linked(value: Expr, step: Sample, environment: Environment) -> Law | None:
    """For shift + scale * link(linear form)."""
    parts = separate(value, frozenset(step.names))
    shift = parts.pop(build.ONE, build.ZERO)
    if len(parts) != 1:
        return None
    ((link, scale),) = parts.items()
    inner = _linear(link.args[0], step, environment) if link.op in _RANGES else None
    if inner is None or inner.var()[0] > _WIDEST**2 or abs(inner.mean()[0]) > _FARTHEST[link.op]:
        return None

    def linked(x: Array) -> Array:
        return np.asarray(evaluate(build.call(link.op, build.symbol("x")), {"x": x}))

    numbers = [float(evaluate(each, environment)) for each in (shift, scale)]
    return Affine(scored.through(inner, linked, _RANGES[link.op]), *numbers) if numbers[1] else None
