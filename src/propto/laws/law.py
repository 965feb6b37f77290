"""The interface that every distribution of one variable offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from propto.arrays import Array


class Law(ABC):
    """A batch of `size` distributions.

    Methods take arrays whose last axis has length `size` (or 1) and give the broadcast shape; those without an
    argument give shape (size,). A moment that diverges is infinite, and NaN if it diverges on both sides. Callers
    silence NumPy's warnings.
    """

    size: int
    kind: Literal["continuous", "discrete", "mixed"] = "continuous"

    @abstractmethod
    def support(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def logpdf(self, x: Array) -> Array:
        """The log density of the continuous part, which totals less than 1 where there are atoms."""

    def pmf(self, x: Array) -> Array:
        """The probability of exactly x."""
        return np.zeros(np.broadcast_shapes(np.shape(x), (self.size,)))

    def atoms(self) -> Array:
        """The values, shape (count, size), that have mass in a law of mixed kind or with a short list of values."""
        return np.empty((0, self.size))

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """The probability of x or less."""

    @abstractmethod
    def sf(self, x: Array) -> Array:
        """The probability of more than x, with relative accuracy however small it is."""

    @abstractmethod
    def ppf(self, q: Array) -> Array:
        """The least x with cdf(x) >= q, for 0 < q < 1."""

    @abstractmethod
    def isf(self, q: Array) -> Array:
        """The least x with sf(x) <= q, for 0 < q < 1."""

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def var(self) -> Array:
        """Infinite wherever the mean is not finite."""

    def mode(self) -> Array | None:
        """The point of highest density, or of highest mass, if the law can tell without a search."""
        return None

    def landmarks(self) -> Array:
        """Points, shape (count, size), that a search of the density must visit besides quantiles."""
        return np.empty((0, self.size))

    def take(self, members: Array) -> Law:
        """The laws at these places in the batch, which may repeat."""
        raise NotImplementedError
