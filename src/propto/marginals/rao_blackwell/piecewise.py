"""The law of an expression with branches, such as max(a, b), whose value on some branch ignores the exact variable.

Its distribution function then jumps in the other variables, at places that depend on the level asked about, so each
level needs a set of points that is cut for it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.engines.cubature.step import Cubature
from propto.laws.law import Law
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.rough_quantiles import rough_quantile
from propto.numerics.roots import invert

_STEP = 1e-3  # of the scale, for the density as a difference


def idle_branches(averaging: Averaging) -> list[Expr]:
    """The value on each branch on which it involves continuous variables, but not the one that is treated exactly."""
    question, last = averaging.question, averaging.last
    if last is None or len(last.names) > 1:
        return []
    forks = [e for e in question.value.walk() if e.op in ("min", "max", "where") and last.names[0] in e.free]
    branches = [build.rewrite(question.value, {e: arg}.get) for e in forks for arg in e.args[e.op == "where" :]]
    return [branch for branch in branches if last.names[0] not in branch.free and branch.free & question.continuous]


def can_be_cut(averaging: Averaging) -> bool:
    """Whether no idle branch involves a grid, whose points cannot be placed about a jump."""
    idle = frozenset().union(*[each.free for each in idle_branches(averaging)])
    return not any(isinstance(v.step, Cubature) and not idle.isdisjoint(v.names) for v in averaging.question.variables)


class Piecewise(RaoBlackwell):
    def __init__(self, averaging: Averaging, text: str, whole: Averaging | None = None) -> None:
        super().__init__(averaging, text, whole)
        self._doubt = np.zeros(self.size)  # the largest error of any of each member's probabilities so far

    def _chance(self, method: str, x: Array) -> Array:
        if method not in ("cdf", "sf"):
            return super()._chance(method, x)
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        return self._tail(x, owner, method == "sf")

    def for_searches(self) -> Law:
        return self

    def _tail(self, x: Array, owner: Array, upper: bool) -> Array:
        averaging, chances = self._averaging, np.full(x.shape, np.nan)
        for level in np.unique(x[~np.isnan(x)]):
            value, limit = averaging.question.value, build.const(float(level))
            event = build.call("lt", limit, value) if upper else build.call("le", value, limit)
            kinks = tuple(build.call("lt", branch, limit) for branch in idle_branches(averaging))
            at_level = averaging.asking(replace(averaging.question, value=event, kinks=kinks), owner[x == level])
            chances[x == level], errors = RaoBlackwell(at_level, self._text).probability()
            np.maximum.at(self._doubt, owner[x == level], errors)
        return chances

    def _start(self, q: Array, owner: Array, step: int) -> tuple[Array, Array]:
        members, which = np.unique(owner, return_inverse=True)
        return rough_quantile(self._conditionals_at(0, members), which, q, step)

    def logpdf(self, x: Array) -> Array:
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        step = _STEP * self._start(np.full(x.size, 0.5), owner.ravel(), 1)[1].reshape(x.shape)
        return np.asarray(
            np.log(np.maximum(self._tail(x + step, owner, False) - self._tail(x - step, owner, False), 0) / (2 * step))
        )

    def quantile_errors(self, q: Array) -> Array:
        if not self._doubt[self._members].all():
            self.ppf(q)
        scale = self._start(np.full(self.size, 0.5), self._members, 1)[1]
        return np.asarray(self._doubt[self._members] * scale / np.minimum(q, 1 - q))

    def _quantile(self, q: Array, step: int) -> Array:
        q, owner = np.broadcast_arrays(np.asarray(q, dtype=float), self._members)
        shape, q, owner = q.shape, q.ravel(), owner.ravel()

        def tail(x: Array, active: Array) -> tuple[Array, Array]:
            ahead = x + _STEP * scale[active]
            here, there = (step * self._tail(each, owner[active], step == -1) for each in (x, ahead))
            return here, (there - here) / (ahead - x)

        start, scale = self._start(q, owner, step)
        return invert(tail, step * q, start, scale, -np.inf, np.inf, tolerance=1e-10).reshape(shape)
