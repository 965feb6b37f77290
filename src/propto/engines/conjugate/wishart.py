"""The Normal-inverse-Wishart posterior of the covariance or precision of normal rows, and perhaps their mean.

The scale matrix is updated through its triangular root, by QR. Bartlett's decomposition gives draws, and writes an
expression of the entries in independent Normal and chi-squared variables.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, ONE, ZERO
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import Environment, Program, cache_of
from propto.arrays import Array
from propto.engines.conditional import Conditional, standard_normal
from propto.engines.conjugate.gaussian import listed
from propto.engines.span import Span
from propto.engines.step import Block, Step
from propto.errors import ProptoError
from propto.kernel.kernel import Scattered
from propto.model import matrices
from propto.model.structure import Covariance, Matrix

_MOST_ROWS_ASKED = 8
_MOST_ROWS_WRITTEN = 4


@dataclass(frozen=True)
class _Posterior:
    """The covariance is InverseWishart(df, root' root), and the mean is normal with that covariance over `weight`."""

    df: Any
    root: Array
    centre: Array
    weight: Any
    log_mass: Any


class Wishart(Block):
    method = "closed form"
    may_be_improper = False

    def __init__(self, prior: Covariance, data: Sequence[Scattered]) -> None:
        self._prior, self._data, self._size = prior, data, len(prior.matrix)
        self.names = prior.names
        self._count = build.add(*[each.count for each in data])
        self.parts = [prior.df, self._count, prior.weight, *prior.centre, *(e for row in prior.scale for e in row)]
        self._inputs = Program(self.parts)
        self.log_mass = self._number("log_mass")

    def _number(self, field: str, *index: int) -> Expr:
        return build.opaque(lambda environment: np.asarray(getattr(self._posterior(environment), field))[index])

    def _posterior(self, environment: Environment) -> _Posterior:
        posterior: _Posterior = cache_of(environment).get(self, partial(self._updated, environment))
        return posterior

    def _updated(self, environment: Environment) -> _Posterior:
        from scipy.special import gammaln

        size, (df, count, first_weight, *entries) = self._size, self._inputs(environment)
        centre, scale = np.array(entries[: -size * size]), np.reshape(entries[-size * size :], (size, size))
        root = np.linalg.cholesky((scale + scale.T) / 2)
        rows, weight = [np.linalg.inv(root) if self._prior.precision else root.T], first_weight
        log_determinant = np.log(root.diagonal()).sum() * (-1 if self._prior.precision else 1)
        for each in self._data:
            own_weight, mean, spread = each.moments.values(environment)
            if each.about_mean:
                share = own_weight / (weight + own_weight)
                rows += [spread, np.sqrt(weight * share) * (mean - centre)[None]]
                centre, weight = centre + share * (mean - centre), weight + own_weight
            else:
                rows += [spread, np.sqrt(own_weight) * mean[None]]
        root = np.asarray(np.linalg.qr(np.concatenate(rows), mode="r"))
        shapes = (df - np.arange(size)) / 2
        log_mass = (gammaln(shapes + count / 2) - gammaln(shapes)).sum() + size / 2 * np.log(first_weight / weight)
        log_mass += df * log_determinant - (df + count) * np.log(np.abs(root.diagonal())).sum()
        return _Posterior(df + count, root, centre, weight, log_mass + count * size / 2 * np.log(2))

    def _scale_root(self, environment: Environment, inverted: bool) -> Array:
        """Rows whose sums of products are the covariance's scale, or the precision's."""
        root = self._posterior(environment).root
        return np.asarray(np.linalg.inv(root).T) if inverted else root

    def describe(self, environment: Environment) -> str:
        prior, posterior = self._prior, self._posterior(environment)
        root = self._scale_root(environment, prior.precision)
        scale = f"[{', '.join(map(_written, root.T @ root))}]" if self._size <= _MOST_ROWS_WRITTEN else "[...]"
        text = f"{prior.name} ~ {'' if prior.precision else 'Inverse'}Wishart(df={posterior.df:.12g}, scale={scale})"
        if not prior.mean:
            return text
        spread = f"precision={prior.name} *" if prior.precision else f"cov={prior.name} /"
        return (
            f"{text}; {prior.mean_name} ~ MvNormal(mean={_written(posterior.centre)}, {spread} {posterior.weight:.12g})"
        )

    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """Any rows and columns of the matrix have a law of the same family, so only those in `e` are built."""
        prior, every = self._prior, range(self._size)
        in_matrix = [i for i in every if any(entry.name in e.free for entry in prior.matrix[i])]
        in_mean = [i for i, component in enumerate(prior.mean) if component.name in e.free]
        steps: list[Step] = []
        if not in_matrix:
            return build.substitute(e, self._mean_alone(in_mean, steps)), steps
        used = list(every) if prior.precision and in_mean else in_matrix + [i for i in in_mean if i not in in_matrix]
        if len(used) > _MOST_ROWS_ASKED:
            raise ProptoError(f"An expression may involve at most {_MOST_ROWS_ASKED} rows of {prior.name}. Use draws.")
        if prior.precision and not in_mean:
            matrix = self._precision(used, steps)
        else:
            root, inverse, variances = self._covariance_chain(used, steps)
            matrix = matrices.gram(root, variances)
            if prior.precision:
                matrix = matrices.gram(matrices.transposed(inverse), [1 / variance for variance in variances])
            if in_mean:
                e = build.substitute(e, self._mean(used, root, variances, steps))
        values = {prior.matrix[i][j].name: matrix[m][n] for m, i in enumerate(used) for n, j in enumerate(used)}
        return build.substitute(e, values), steps

    def _factors(self, used: list[int], inverted: bool) -> tuple[Matrix, list[Expr]]:
        """These rows of the scale as L diag(d) L', where L is lower triangular with 1 on its diagonal."""
        entry = partial(self._factor_entry, used, inverted)
        size = len(used)
        lower = matrices.square(size, lambda i, j: build.opaque(partial(entry, i, j)) if j < i else ONE * (i == j))
        return lower, [build.call("abs", build.opaque(partial(entry, i, i))) for i in range(size)]

    def _factor_entry(self, used: list[int], inverted: bool, i: int, j: int, environment: Environment) -> Any:
        root = cache_of(environment).get(
            (self, inverted, *used), lambda: np.linalg.qr(self._scale_root(environment, inverted)[:, used], mode="r")
        )
        return root[j, i] ** 2 if i == j else root[j, i] / root[j, j]

    def _normal(self, steps: list[Step]) -> Expr:
        steps.append(step := standard_normal(f"{self.names[0]}#normal{len(steps)}"))
        return step.variable

    def _chi_squared(self, fewer: int, power: int, steps: list[Step]) -> Expr:
        """A new variable that, to this power, is chi-squared with so many fewer degrees of freedom than the matrix."""
        x, shape = build.symbol(f"{self.names[0]}#gamma{len(steps)}", True), (self._prior.df + self._count - fewer) / 2
        span = Span((power * shape - 1) * ln(x) - x**power / 2, x, ZERO, INF, False, frozenset())
        steps.append(Conditional(x, [span]))
        return x

    def _slopes(self, size: int, sd: Any, steps: list[Step]) -> Matrix:
        return matrices.square(size, lambda i, j: sd(i, j) * self._normal(steps) if j < i else ONE * (i == j))

    def _precision(self, used: list[int], steps: list[Step]) -> Matrix:
        """Bartlett's decomposition."""
        lower, scales = self._factors(used, inverted=True)
        pivots = [scale * self._chi_squared(i, 1, steps) for i, scale in enumerate(scales)]
        slopes = self._slopes(len(used), lambda i, j: (scales[i] / pivots[j]) ** 0.5, steps)
        return matrices.gram(matrices.product(lower, slopes), pivots)

    def _covariance_chain(self, used: list[int], steps: list[Step]) -> tuple[Matrix, Matrix, list[Expr]]:
        """L, its inverse and d, where these rows of the covariance are L diag(d) L'."""
        lower, scales = self._factors(used, inverted=False)
        variances = [scale * self._chi_squared(self._size - 1 - i, -1, steps) for i, scale in enumerate(scales)]
        slopes = self._slopes(len(used), lambda i, j: (variances[i] / scales[j]) ** 0.5, steps)
        root = matrices.product(lower, matrices.inverse(slopes))
        return root, matrices.product(slopes, matrices.inverse(lower)), variances

    def _mean_alone(self, used: list[int], steps: list[Step]) -> dict[str, Expr]:
        """A multivariate t."""
        lower, scales = self._factors(used, inverted=False)
        shared = self._chi_squared(self._size - 1, -1, steps)
        return self._mean(used, lower, [scale * shared for scale in scales], steps)

    def _mean(self, used: list[int], root: Matrix, variances: list[Expr], steps: list[Step]) -> dict[str, Expr]:
        noise = [(variance / self._number("weight")) ** 0.5 * self._normal(steps) for variance in variances]
        return {
            self._prior.mean[i].name: build.add(self._number("centre", i), *map(build.mul, row, noise))
            for i, row in zip(used, root, strict=True)
        }

    def log_density(self, environment: Environment) -> Array:
        """Less its own kernel, which the plain log joint density leaves out too."""
        return np.asarray(-self._posterior(environment).log_mass)

    def draw(self, environment: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        prior, posterior, every = self._prior, self._posterior(environment), np.arange(self._size)
        bartlett = np.tril(generator.standard_normal((size, self._size, self._size)))
        bartlett[:, every, every] = np.sqrt(generator.chisquare(posterior.df - every, (size, self._size)))
        spread = np.linalg.solve(bartlett, posterior.root[None]).mT  # times its transpose, it is the covariance
        root = np.linalg.inv(posterior.root) @ bartlett if prior.precision else spread
        matrix = root @ root.mT
        drawn = {entry.name: matrix[:, i, j] for i, row in enumerate(prior.matrix) for j, entry in enumerate(row)}
        if prior.mean:
            noise = (spread @ generator.standard_normal((size, self._size, 1)))[:, :, 0] / np.sqrt(posterior.weight)
            drawn |= {each.name: posterior.centre[i] + noise[:, i] for i, each in enumerate(prior.mean)}
        return drawn


def _written(vector: Array) -> str:
    return f"[{listed([f'{value:.12g}' for value in vector])}]"
