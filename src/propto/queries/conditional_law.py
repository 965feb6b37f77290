"""The law of a new observation at many values of the parameters, straight from its distribution's formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conditional import Conditional, Solution
from propto.laws.law import Law


class Formulas(NamedTuple):
    """Each is written in the variable, and is right for any finite value of it."""

    log_density: Expr
    log_cdf: Expr
    log_sf: Expr
    lower: Expr
    upper: Expr


class WithFormulas(Conditional):
    """One span, whose probabilities need no quadrature."""

    def __init__(self, plain: Conditional, formulas: Formulas) -> None:
        super().__init__(plain.variable, plain.spans, (), plain.parents, plain.keys)
        self.own_law = lambda environment, size: _FormulaLaw(plain, formulas, environment, size)


class _FormulaLaw(Law):
    def __init__(self, step: Conditional, formulas: Formulas, environment: Environment, size: int) -> None:
        self._step, self._formulas, self._environment, self.size = step, formulas, environment, size
        self.kind = "discrete" if step.is_discrete else "continuous"

    def take(self, members: Array) -> Law:
        names = frozenset().union(*[e.free for e in self._formulas]) - {self._step.name}
        chosen = {name: self._environment[name][members] for name in names if np.ndim(self._environment[name])}
        return _FormulaLaw(self._step, self._formulas, {**self._environment, **chosen}, len(members))

    def _at(self, e: Expr, x: Array, ends: Sequence[float]) -> Array:
        values: Any = evaluate(e, {**self._environment, self._step.name: x})
        return np.asarray(np.where(np.isinf(x), np.where(x < 0, *ends), values) + np.zeros(self.size))

    def support(self) -> tuple[Array, Array]:
        lower, upper = (evaluate(end, self._environment) + np.zeros(self.size) for end in self._formulas[-2:])
        return lower, upper

    def logpdf(self, x: Array) -> Array:
        values = self._at(self._formulas.log_density, x, (-np.inf, -np.inf))
        return values if self.kind == "continuous" else np.full(values.shape, -np.inf)

    def pmf(self, x: Array) -> Array:
        if self.kind == "continuous":
            return super().pmf(x)
        return np.asarray(np.exp(self._at(self._formulas.log_density, x, (-np.inf, -np.inf))))

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.exp(self._at(self._formulas.log_cdf, x, (-np.inf, 0))))

    def sf(self, x: Array) -> Array:
        return np.asarray(np.exp(self._at(self._formulas.log_sf, x, (0, -np.inf))))

    @cached_property
    def _integrated(self) -> Law:
        return Solution(self._step, self._environment, self.size).law

    def ppf(self, q: Array) -> Array:
        return self._integrated.ppf(q)

    def isf(self, q: Array) -> Array:
        return self._integrated.isf(q)

    def mean(self) -> Array:
        return self._integrated.mean()

    def var(self) -> Array:
        return self._integrated.var()
