"""Expected losses from a few posterior means, found once, as for LINEX and polynomial losses.

The loss is expanded about the median into a sum of functions of the estimate times functions of the parameters.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from math import comb

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.collect import line
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.decision.loss.loss import ESTIMATE, Loss
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.queries import Expectation

_STEP = build.symbol("#step")  # from the median, about which no large terms cancel
_HIGHEST_POWER, _MOST_TERMS = 8, 24

Terms = list[tuple[Expr, Expr]]
"""Products of a factor with no parameter and a factor with no step."""


@dataclass(frozen=True)
class TermMeans:
    """Stands in for `Expectation`, for the loss and its slope."""

    terms: Mapping[Expr, list[tuple[Expr, Array]]]
    centres: Array
    scalars: Mapping[str, float]

    @classmethod
    def found(cls, joint: Joint, loss: Loss, means: Expectation, medians: Array) -> TermMeans | None:
        """None unless the loss falls into such terms, and each has a finite mean."""
        centres, scalars = medians[means.groups], joint.reduced.scalars
        known = frozenset((_STEP.name, ESTIMATE.name, *scalars))
        mean_of = cache(lambda e: np.ones(len(centres)) if e is ONE else means.of(e, centres, np.arange(len(centres))))
        terms = {}
        for e in filter(None, (loss.value, loss.slope)):
            split = _split(build.substitute(e, {ESTIMATE.name: ESTIMATE + _STEP}), known)
            if split is None:
                return None
            scaled = [(factor, *build.split_coefficient(unknown)) for factor, unknown in split]
            try:
                terms[e] = [(number * factor, mean_of(unknown)) for factor, number, unknown in scaled]
            except ProptoError:  # the whole may be easier than a part
                return None
        finite = all(np.isfinite(mean).all() for each in terms.values() for _, mean in each)
        return cls(terms, centres, scalars) if finite else None

    def of(self, e: Expr, estimates: Array, members: Array) -> Array:
        centres = self.centres[members]
        known = {**self.scalars, ESTIMATE.name: centres, _STEP.name: estimates - centres}
        return np.asarray(sum(evaluate(factor, known) * mean[members] for factor, mean in self.terms[e]))


def _split(e: Expr, known: frozenset[str]) -> Terms | None:
    if e.free <= known:
        return [(e, ONE)]
    if _STEP.name not in e.free:
        return [(ONE, e)]
    if e.op in ("add", "mul"):
        parts = [part for arg in e.args if (part := _split(arg, known))]
        if len(parts) < len(e.args) or (e.op == "mul" and np.prod([*map(len, parts)]) > _MOST_TERMS):
            return None
        return [term for part in parts for term in part] if e.op == "add" else reduce(_product, parts)
    if e.op not in ("exp", "pow") or not (found := line(e.args[0], _STEP.name)):
        return None
    slope, intercept = found
    if e.op == "exp":
        return [(build.exp(slope * _STEP), build.exp(intercept))] if slope.free <= known else None
    if not build.is_whole(e.args[1]) or not 0 < (power := int(e.args[1].value)) <= _HIGHEST_POWER:
        return None
    return [(comb(power, k) * _STEP**k, slope**k * intercept ** (power - k)) for k in range(power + 1)]


def _product(first: Terms, second: Terms) -> Terms:
    return [(a * c, b * d) for a, b in first for c, d in second]
