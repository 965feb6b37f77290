"""Mixtures of many Normal laws, with the same weights for every member of a batch."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from propto.arrays import Array
from propto.caching import cached_property
from propto.laws.law import Law
from propto.numerics.roots import invert
from propto.parallel import blocks_of, each_block

_ROOT_TAU = np.sqrt(2 * np.pi)


class NormalMixture(Law):
    """`means` and `sds` have shape (size, parts)."""

    def __init__(self, weight: Array, means: Array, sds: Array) -> None:
        self.weight, self.means, self.sds, self.size = weight, means, sds, len(means)

    def take(self, members: Array) -> NormalMixture:
        return NormalMixture(self.weight, self.means[members], self.sds[members])

    def support(self) -> tuple[Array, Array]:
        return np.full(self.size, -np.inf), np.full(self.size, np.inf)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        mean = self.means @ self.weight
        return mean, ((self.means - mean[:, None]) ** 2 + self.sds**2) @ self.weight

    def mean(self) -> Array:
        return self._moments[0]

    def var(self) -> Array:
        return self._moments[1]

    def _flat(self, x: Array) -> tuple[Array, Array, tuple[int, ...]]:
        x, members = np.broadcast_arrays(x, np.arange(self.size))
        return x.ravel(), members.ravel(), x.shape

    def _tail_and_density(self, x: Array, members: Array, side: int) -> tuple[Array, Array]:
        """The mass below x, or on side -1 above it."""

        def work(some: slice) -> Array:
            sds = self.sds[members[some]]
            z = (side * x[some, None] - side * self.means[members[some]]) / sds
            return np.array([ndtr(z) @ self.weight, (np.exp(z * z / -2) / sds) @ self.weight / _ROOT_TAU])

        tail, density = np.hstack(each_block(work, blocks_of(len(x), 1 + 2**15 // len(self.weight)), 4))
        return tail, density

    def cdf(self, x: Array) -> Array:
        x, members, shape = self._flat(x)
        return np.minimum(self._tail_and_density(x, members, 1)[0], 1).reshape(shape)

    def sf(self, x: Array) -> Array:
        x, members, shape = self._flat(x)
        return np.minimum(self._tail_and_density(x, members, -1)[0], 1).reshape(shape)

    def logpdf(self, x: Array) -> Array:
        x, members, shape = self._flat(x)
        logs = np.log(self._tail_and_density(x, members, 1)[1])
        if len(far := np.flatnonzero(logs < -600)):
            z = (x[far, None] - self.means[members[far]]) / self.sds[members[far]]
            logs[far] = logsumexp(z * z / -2, b=self.weight / self.sds[members[far]] / _ROOT_TAU, axis=1)
        return np.asarray(logs.reshape(shape))

    def _quantile(self, q: Array, side: int) -> Array:
        """Newton's method on the normal score of the tail, which is nearly linear."""
        q, members, shape = self._flat(q)

        def score_and_slope(x: Array, active: Array) -> tuple[Array, Array]:
            tail, density = self._tail_and_density(side * x, members[active], side)
            score = ndtri(np.minimum(tail, 1))
            return score, density * _ROOT_TAU * np.exp(score * score / 2)

        mean, sd, score = self.mean()[members], np.sqrt(self.var())[members], ndtri(q)
        found = invert(score_and_slope, score, side * mean + sd * score, sd, -np.inf, np.inf, tolerance=1e-5)
        return side * found.reshape(shape)

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, 1)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, -1)

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        part = generator.choice(len(self.weight), (*shape, self.size), p=self.weight / self.weight.sum())
        members = np.arange(self.size)
        return np.asarray(generator.normal(self.means[members, part], self.sds[members, part]))
