"""Sums over an unknown count that is small, for a large batch, with no search.

The first integers of each member's range are evaluated, and that is all if the range ends among them, or if the log
density is proved concave beyond them and a geometric series bounds the rest. Each term is evaluated once for each
distinct set of its own coefficients, so a group's rows are not summed again at every value of the shared parameters.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.arrays import Array, distinct_rows
from propto.engines.quadrature.integral import DEPTH, IntegralSpec
from propto.engines.quadrature.log_density import Curves
from propto.laws.law import Law
from propto.laws.sorted_columns import SLACK
from propto.numerics.tolerances import PANEL, ROUNDING
from propto.routing import Shortcut

_LENGTHS = (48, 192, 768)
_MOST_TERMS = 20_000_000


def short_sums(problem: IntegralSpec) -> tuple[list[tuple[Array, FirstIntegers]], Array]:
    """Some sets of members, each with their laws, and the members that are left."""
    found, batch = [], problem.batch
    suited = np.isfinite(batch.low) & (batch.high >= batch.low) & (batch.curve.is_smooth and not batch.curve.is_opaque)
    for most in _LENGTHS:
        rest = np.flatnonzero(suited)
        if not (0 < len(rest) * most <= _MOST_TERMS and Shortcut.SHORT_SUMS.take()):
            break
        some = batch.take(rest)
        logs, size = _first_terms(some, int(min(most, (some.high - some.low).max() + 2)))
        top, fall = logs.max(axis=1), logs[:, -2] - logs[:, -1]
        ended = some.high - some.low < logs.shape[1]
        fading = np.flatnonzero(~ended & (logs[:, -1] - 3 * np.log(-np.expm1(-fall)) < top - DEPTH))
        ended[fading] = replace(some, low=some.low + logs.shape[1] - 2).take(fading).bends_down()
        done = ended & np.isfinite(top) & (ROUNDING * size < PANEL)
        if done.any():
            found.append((rest[done], FirstIntegers(problem.take(rest[done]), logs[done])))
        suited[rest[ended | (fall > 0) & (logs[:, -1] < top - 2 * DEPTH)]] = False  # more terms would not help
    left = np.ones(batch.size, dtype=bool)
    for members, _ in found:
        left[members] = False
    return found, np.flatnonzero(left)


def _first_terms(batch: Curves, count: int) -> tuple[Array, Array]:
    """The log density, shape (members, count), and the size of the terms that may cancel in it."""
    together: dict[frozenset[str], list[Expr]] = {}
    for term in batch.curve.value.terms:
        together.setdefault(term.free.intersection(batch.coefficients), []).append(term)
    logs, size, steps = np.zeros((batch.size, count)), np.zeros(batch.size), np.arange(count)
    for names, terms in together.items():
        first, which = distinct_rows([batch.low, *(batch.coefficients[name] for name in sorted(names))])
        program, integers = compiled(*terms, build.add(*terms)), batch.low[first, None] + steps
        *parts, total = batch.run(program, first, {batch.curve.name: integers})
        logs += total[which]
        size += np.abs(parts).max(axis=2, where=np.isfinite(parts), initial=0.0).sum(axis=0)[which]
    return np.where(steps <= (batch.high - batch.low)[:, None], np.fmax(logs, -np.inf), -np.inf), size


class FirstIntegers(Law):
    """Laws with all their mass on the first integers of their ranges, whose log densities are the rows of `logs`."""

    kind = "discrete"

    def __init__(self, problem: IntegralSpec, logs: Array) -> None:
        self._problem, self.size, self._members = problem, len(logs), np.arange(len(logs))
        top = logs.max(axis=1)
        masses = np.exp(logs - top[:, None])
        total = masses.sum(axis=1)
        self._masses, self.log_mass = masses / total[:, None], top + np.log(total)
        self._tails: dict[int, Array] = {}  # shared with the laws taken from this one

    def take(self, members: Array) -> Self:
        chosen = copy.copy(self)
        chosen._members, chosen.size = self._members[members], len(members)
        return chosen

    def _running(self, step: int) -> Array:
        """Column i is the mass of the first i integers (step 1), or of all but those (step -1)."""
        if step not in self._tails:
            totals = np.cumsum(np.pad(self._masses[:, ::step], ((0, 0), (1, 0))), axis=1)
            self._tails[step] = (totals / totals[:, -1:])[:, ::step]
        return self._tails[step]

    def _tail(self, x: Array, step: int) -> Array:
        passed = np.clip(np.floor(np.nan_to_num(x)) + 1 - self.support()[0], 0, self._masses.shape[1])
        return np.where(np.isnan(x), np.nan, self._running(step)[self._members, passed.astype(np.intp)])

    def support(self) -> tuple[Array, Array]:
        return self._problem.lower[self._members], self._problem.upper[self._members]

    def logpdf(self, x: Array) -> Array:
        return np.full(np.broadcast_shapes(np.shape(x), (self.size,)), -np.inf)

    def pmf(self, x: Array) -> Array:
        """From the kernel, so that it holds beyond the first integers too."""
        x, owner, lower, upper = np.broadcast_arrays(x, self._members, *self.support())
        possible, logs = (x == np.floor(x)) & (x >= lower) & (x <= upper) & np.isfinite(x), np.full(x.shape, -np.inf)
        logs[possible] = self._problem.log_kernel(x[possible] + 0.0, owner[possible]) - self.log_mass[owner[possible]]
        return np.asarray(np.exp(np.fmax(logs, -np.inf)))

    def cdf(self, x: Array) -> Array:
        return self._tail(x, 1)

    def sf(self, x: Array) -> Array:
        return self._tail(x, -1)

    def ppf(self, q: Array) -> Array:
        short = self._running(1)[self._members, 1:] < np.expand_dims(q * (1 - SLACK), -1)
        return np.asarray(self.support()[0] + short.sum(axis=-1))

    def isf(self, q: Array) -> Array:
        short = self._running(-1)[self._members, 1:] > np.expand_dims(q * (1 + SLACK), -1)
        return np.asarray(self.support()[0] + short.sum(axis=-1))

    def mean(self) -> Array:
        return np.asarray((self._problem.lower + self._masses @ np.arange(self._masses.shape[1]))[self._members])

    def var(self) -> Array:
        steps = np.arange(self._masses.shape[1])
        return np.asarray((self._masses * (steps - (self._masses @ steps)[:, None]) ** 2).sum(axis=1)[self._members])
