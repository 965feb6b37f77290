"""A covariance or precision matrix by its modified Cholesky (LDL') decomposition.

That is a chain of regressions, each component on those before it, so a multivariate Normal becomes a product of
ordinary ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment, cache_of, evaluate
from propto.arrays import Array
from propto.model.structure import Matrix

_ASYMMETRY = 1e-8  # as a correlation; a matrix that was inverted numerically is not quite symmetric
_LEAST_PIVOT = 1e-13  # of its diagonal entry; less is the rounding of a singular matrix


class RegressionChain(NamedTuple):
    """`rows` is lower triangular with 1 on its diagonal, and turns deviations into independent residuals."""

    rows: Matrix
    variances: tuple[Expr, ...]  # of the residuals

    def scaled(self, factor: Expr) -> RegressionChain:
        return RegressionChain(self.rows, tuple(factor * variance for variance in self.variances))

    def stretched(self, sds: Sequence[Expr]) -> RegressionChain:
        """Of the components, each times its own factor."""
        rows = square(len(sds), lambda i, j: self.rows[i][j] * sds[i] / sds[j])
        return RegressionChain(rows, tuple(sd**2 * variance for sd, variance in zip(sds, self.variances, strict=True)))

    def mean_given(self, earlier: Sequence[Expr], means: Sequence[Expr]) -> Expr:
        """The mean of the component that follows these."""
        i = len(earlier)
        return build.add(means[i], *[-self.rows[i][j] * (x - means[j]) for j, x in enumerate(earlier)])

    def matrix(self, precision: bool) -> Matrix:
        if precision:
            return gram(transposed(self.rows), [1 / variance for variance in self.variances])
        return gram(inverse(self.rows), self.variances)


def square(size: int, entry: Callable[[int, int], Expr]) -> Matrix:
    return tuple(tuple(entry(i, j) for j in range(size)) for i in range(size))


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def product(left: Matrix, right: Matrix) -> Matrix:
    columns = transposed(right)
    return square(len(left), lambda i, j: build.add(*map(build.mul, left[i], columns[j])))


def gram(rows: Matrix, weights: Sequence[Expr]) -> Matrix:
    """The weighted products of each row with each."""
    return square(len(rows), lambda i, j: build.add(*map(build.mul, rows[i], rows[j], weights)))


def inverse(lower: Matrix) -> Matrix:
    """Of a lower triangular matrix with 1 on its diagonal."""
    rows: list[tuple[Expr, ...]] = []
    for i, row in enumerate(lower):
        below = [-build.add(*[row[k] * rows[k][j] for k in range(j, i)]) for j in range(i)]
        rows.append((*below, *row[i:]))
    return tuple(rows)


def symbolic_chain(matrix: Matrix, precision: bool) -> RegressionChain:
    """By elimination, which takes a covariance from its first row and a precision from its last."""
    size = len(matrix)
    rest, rows, pivots = matrix, {}, {}
    for k in reversed(range(size)) if precision else range(size):
        pivots[k] = rest[k][k]
        rows[k] = tuple(ONE if j == k else ZERO if j in rows else rest[k][j] / pivots[k] for j in range(size))
        rest = tuple(tuple(e - row[k] * rows[k][j] for j, e in enumerate(row)) for row in rest)
    ordered = tuple(rows[k] for k in range(size))
    if precision:
        return RegressionChain(ordered, tuple(1 / pivots[k] for k in range(size)))
    return RegressionChain(inverse(transposed(ordered)), tuple(pivots[k] for k in range(size)))


def numeric_chain(matrix: Matrix, precision: bool) -> RegressionChain:
    """For a matrix that is known once the data are. Its variances are NaN unless it is positive definite."""
    factors = build.opaque(_Factors(len(matrix), precision), *(entry for row in matrix for entry in row))
    numbers = None if factors.free else evaluate(factors, {})
    # One symbol marks an entry as depending on the data. With all of them, the work would grow as the size^4.
    mark = next((part for part in factors.walk() if part.op == "sym"), ZERO)

    def entry(i: int, j: int) -> Expr:
        return build.opaque(_Entry(factors, i, j), mark) if numbers is None else build.const(numbers[i, j])

    rows = square(len(matrix), lambda i, j: entry(i, j) if j < i else ONE if j == i else ZERO)
    return RegressionChain(rows, tuple(build.call("abs", entry(i, i)) for i in range(len(matrix))))


def symmetry(matrix: Matrix) -> Expr:
    """The condition that a matrix with no parameters is symmetric."""
    return build.call("le", build.opaque(_asymmetry, *(entry for row in matrix for entry in row)), _ASYMMETRY)


def _asymmetry(_: Any, *entries: float) -> float:
    matrix = np.reshape(entries, (round(len(entries) ** 0.5), -1))
    scale = np.sqrt(np.abs(matrix.diagonal())) + 1e-150
    return np.max(np.abs(matrix - matrix.T) / np.outer(scale, scale))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Factors:
    """A chain's rows, with its variances on their diagonal."""

    size: int
    precision: bool

    def __call__(self, _: Any, *entries: float) -> Array:
        order = slice(None, None, -1 if self.precision else 1)
        matrix = np.reshape(entries, (self.size, self.size))[order, order]
        try:
            root = np.linalg.cholesky((matrix + matrix.T) / 2)
        except np.linalg.LinAlgError:
            return np.full(matrix.shape, np.nan)
        pivots, unit = root.diagonal() ** 2, root / root.diagonal()
        rows = unit.T[order, order] if self.precision else np.linalg.inv(unit)
        np.fill_diagonal(rows, 1 / pivots[order] if self.precision else pivots)
        return rows if (pivots > _LEAST_PIVOT * matrix.diagonal()).all() else rows * np.nan


@dataclass(frozen=True)
class _Entry:
    factors: Expr
    row: int
    column: int

    def __call__(self, environment: Environment, _: Any) -> Any:
        factors = cache_of(environment).get(self.factors, lambda: evaluate(self.factors, environment))
        return factors[self.row, self.column]
