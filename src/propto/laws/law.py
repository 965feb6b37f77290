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
        """The values, shape (count, size), that have mass in a law of mixed kind or with a short list of values.

        A member with fewer values is padded with NaN. A discrete law that lists none is on the integers.
        """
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

    def moment_errors(self) -> Array:
        """Bounds on the errors that its own averages make in the mean and in the sd: shape (2, size)."""
        return np.zeros((2, self.size))

    def quantile_errors(self, q: Array) -> Array:
        """The same for `ppf`, at a column of levels."""
        return np.zeros((len(q), self.size))

    def is_sampled(self) -> bool:
        """Whether any answer so far has rested on random or quasi-random points."""
        return False

    def mode(self) -> Array | None:
        """The point of highest density, or of highest mass, if the law can tell without a search."""
        return None

    def landmarks(self) -> Array:
        """Points, shape (count, size), that a search of the density must visit besides quantiles; NaN for none."""
        return np.empty((0, self.size))

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        """Both at once, as Newton's method needs them."""
        return self.cdf(x), np.exp(self.logpdf(x))

    def witness(self, q: Array) -> tuple[Array, Array]:
        """A value near each quantile, and there the log of its probability if it has one, or else of the density."""
        x = self.ppf(q)
        if self.kind == "continuous":
            return x, self.logpdf(x)
        return x, np.where((mass := self.pmf(x)) > 0, np.log(mass), self.logpdf(x))

    def for_searches(self) -> Law:
        """The same law in a form whose density is cheap enough to be searched or drawn."""
        return self

    def single_peaked(self) -> bool:
        """Whether every member's density is known to have no valley, which spares a search for other peaks."""
        return False

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        """Random values, of shape `shape + (size,)`."""
        return self.ppf(np.maximum(generator.random((*shape, self.size)), 2.0**-54))

    @abstractmethod
    def take(self, members: Array) -> Law:
        """The laws at these places in the batch, which may repeat."""

    def at(self, members: Array) -> Law:
        """Like `take`, but a single law stays single, since it broadcasts."""
        return self if self.size == 1 else self.take(members)

    def draw_for(self, size: int, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        """Independent draws for each member of a batch of `size`, to which this law broadcasts."""
        return self.draw(shape, generator) if self.size == size else self.draw((*shape, size), generator)[..., 0]
