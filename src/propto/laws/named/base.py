"""What the laws with formulas share: a batch of arguments, one code for both tails, and checked quantiles."""

from __future__ import annotations

from abc import abstractmethod
from typing import Self

import numpy as np

from propto.arrays import Array, Numbers
from propto.caching import cached_property
from propto.laws.law import Law
from propto.laws.named.bulk_quantiles import Repeats, find_repeats
from propto.numerics.roots import invert

_MISS = 2e-12  # of the smaller tail; a probability next to 1 cannot show so small a miss, and never passes


class Named(Law):
    """A law given by arrays of arguments. Subclasses write each pair of tail functions once."""

    def _hold(self, *arguments: Numbers) -> list[Array]:
        arrays = [np.array(argument, dtype=float, ndmin=1, copy=None) for argument in arguments]
        self.size = len(arrays[0])
        for array in arrays:
            if len(array) != self.size:
                arrays = list(np.broadcast_arrays(*arrays))
                self.size = len(arrays[0])
                break
        self._arguments = arrays
        return arrays

    @cached_property
    def repeats(self) -> Repeats | None:
        return find_repeats(self._arguments)

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array: ...

    @abstractmethod
    def _quantile(self, q: Array, upper: bool) -> Array: ...

    def cdf(self, x: Array) -> Array:
        return self._tail(x, False)

    def sf(self, x: Array) -> Array:
        return self._tail(x, True)

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, False)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, True)

    def single_peaked(self) -> bool:
        return True

    def take(self, members: Array) -> Self:
        return type(self)(*(argument[members] for argument in self._arguments))

    def _between(self, lower: float, upper: float) -> tuple[Array, Array]:
        return np.full(self.size, lower), np.full(self.size, upper)

    def _checked(self, x: Array, q: Array, upper: bool) -> Array:
        """The quantiles x, solved afresh where they miss q: SciPy's inverses go astray at some extremes."""
        right = np.abs(self._tail(x, upper) - q) <= _MISS * np.minimum(q, 0.9999 - q)
        if np.count_nonzero(right) == right.size:
            return x
        q = np.broadcast_to(q, x.shape)
        wrong = ~right & (q > 0) & (q < 1) & np.isfinite(sum(self._arguments))
        for flipped in (False, True):
            places = np.nonzero(wrong & ((q > 0.5) == flipped))
            if len(places[0]):
                law = self if self.size == 1 else self.take(places[-1])
                x[places] = law._solved(x[places], 1 - q[places] if flipped else q[places], upper != flipped)
        return x

    def _solved(self, start: Array, q: Array, upper: bool) -> Array:
        def log_ratio(x: Array, active: Array) -> tuple[Array, Array]:
            law = self.at(active)
            tail = law.sf(x) if upper else law.cdf(x)
            ratio = np.log(tail / q[active])
            return -ratio if upper else ratio, np.exp(law.logpdf(x) - np.log(tail))

        x = start
        for _ in range(2):  # the first pass takes its scale from a start that may be far out
            scale = np.exp(np.log(q) - self.logpdf(x))
            scale = np.where((scale > 0) & (scale < np.inf), scale, 1.0)
            x = invert(log_ratio, np.zeros(len(q)), x, scale, *self.support(), tolerance=1e-12)
        return x
