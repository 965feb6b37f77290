"""The terms of a log density that reach the effects through linear predictors, bound to their rows.

Arrays have a row for each of a term's rows, and a column for each set of values of the scales. "Scales" stands for all
the parameters that are not effects or coefficients: sds, correlations, a dispersion, cutpoints.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from propto.algebra.build import ONE, ZERO
from propto.algebra.calculus import derivative
from propto.algebra.collect import partition
from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.arrays import Array, ragged
from propto.caching import cached_property
from propto.engines.latent import predictor_symbol


def value_of(e: Expr, known: Environment) -> Any:
    return 1.0 if e is ONE else compiled(e)(known)[0]


@dataclass(frozen=True, eq=False)
class Predictor:
    """The offset, plus the shift, plus the sum of each multiplier times its design times the effects."""

    designs: Mapping[Expr, Any]  # sparse matrices by their multipliers, which involve the scales or are 1
    offset: Array
    shift: Expr

    def linear(self, known: Environment, x: Array) -> Array:
        parts = [design @ x if by is ONE else (design @ x) * value_of(by, known) for by, design in self.designs.items()]
        return np.asarray(sum(parts[1:], parts[0]))

    def intercept(self, known: Environment) -> Array:
        return self.offset[:, None] if self.shift is ZERO else self.offset[:, None] + value_of(self.shift, known)

    @cached_property
    def _transposes(self) -> dict[Expr, Any]:
        return {by: design.T for by, design in self.designs.items()}

    def gathered(self, known: Environment, values: Array, factor: Expr = ONE) -> Any:
        """The transpose of `linear`, applied to values by row times a factor."""
        total = 0.0
        for by, back in self._transposes.items():
            multiplier = value_of(by * factor, known)
            total = total + (back @ (values * multiplier) if np.ndim(multiplier) > 1 else back @ values * multiplier)
        return total


@dataclass(frozen=True, eq=False)
class RowTerm:
    """The weighted sum over some rows of an expression of the scales, the columns and the predictors' symbols."""

    summand: Expr
    predictors: Sequence[Predictor]
    weight: Array
    columns: Mapping[str, Array]  # each of shape (rows, 1)
    precision: Expr | None = None  # if it is linear in its one predictor, 0; if a square, its curvature
    leaf: Array | None = None  # each row's group in the leaves, if it involves them
    outer: Array | None = None  # likewise in the outer grouping

    def at(self, known: Environment, x: Array) -> dict[str, Any]:
        """With the columns, and the predictors' values at these effects."""
        known = {**known, **self.columns}
        for number, each in enumerate(self.predictors):
            known[predictor_symbol(number).name] = values = each.linear(known, x)
            if each.shift is not ZERO or each.offset.any():
                values += each.intercept(known)
        return known

    def values(self, wanted: Sequence[Expr], known: Environment) -> Array:
        """Shape (expressions, rows, points), from what `at` gives."""
        shape = known[predictor_symbol(0).name].shape
        return np.array([np.broadcast_to(each, shape) for each in compiled(*wanted)(known)])

    def total(self, known: Environment) -> Any:
        values = value_of(self.summand, known)
        return self.weight @ values if np.ndim(values) == 2 else self.weight.sum() * values

    @cached_property
    def factor(self) -> Expr:
        """What multiplies the whole summand and is the same in every row, as a Gamma's shape is."""
        inside = {*self.columns, *(predictor_symbol(n).name for n in range(len(self.predictors)))}
        return partition(self.summand, lambda e: bool(e.free) and e.nonnegative and e.free.isdisjoint(inside))[0]

    def slopes(self, unit: Expr = ONE) -> list[Expr]:
        return [derivative(self.summand / unit, predictor_symbol(n).name) for n in range(len(self.predictors))]


class Quadratic(NamedTuple):
    """On a term's rows, `factor` times: pull times the predictors, less half their quadratic form in `curvature`."""

    term: RowTerm
    curvature: Array | None  # shape (predictors, predictors, rows)
    factor: Expr = ONE
    pull: Array | None = None  # shape (predictors, rows, features): it may vary with features of the scales

    def entries(self) -> Iterator[tuple[Expr, Array, Array, Array, Array | None]]:
        """Of the precision: a multiplier, both unknowns, a value, and the row if the multiplier varies by row."""
        if self.curvature is None:
            return
        for (j, first), (k, second) in product(enumerate(self.term.predictors), repeat=2):
            for (one, left), (other, right) in product(first.designs.items(), second.designs.items()):
                multiplier, weight = self.factor * one * other, self.curvature[j, k]
                if multiplier.free.isdisjoint(self.term.columns):
                    weighted = right.data * np.repeat(weight, np.diff(right.indptr))
                    both = left.T @ sparse.csr_array((weighted, right.indices, right.indptr), right.shape)
                    yield multiplier, both.indices, ragged(np.diff(both.indptr))[0], both.data, None
                else:
                    row = ragged(np.diff(left.indptr))[0]
                    a, place = ragged(np.diff(right.indptr)[row])
                    row, b = row[a], right.indptr[row[a]] + place
                    yield multiplier, left.indices[a], right.indices[b], left.data[a] * right.data[b] * weight[row], row

    def gradient(self, known: Environment, features: Array) -> Any:
        """In the effects, where they are all 0."""
        known, predictors = {**known, **self.term.columns}, self.term.predictors
        total = 0.0
        shifted = [k for k, each in enumerate(predictors) if each.shift is not ZERO or each.offset.any()]
        for j, each in enumerate(predictors):
            parts = [] if self.pull is None else [self.pull[j] @ features[: self.pull.shape[2]]]
            if self.curvature is not None:
                parts += [-self.curvature[j, k, :, None] * predictors[k].intercept(known) for k in shifted]
            if parts:
                total = total + each.gathered(known, sum(parts[1:], parts[0]), self.factor)
        return total
