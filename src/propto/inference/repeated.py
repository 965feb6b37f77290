"""A batch of laws in which many members are the same, so that what holds for all is computed once for each kind."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law


class Repeated(Law):
    def __init__(self, law: Law, kinds: Array) -> None:
        self.law, self.kinds = law, kinds
        self.size, self.kind = len(kinds), law.kind

    def _each(self, method: str, x: Array) -> Array:
        if np.shape(x)[-1:] in ((), (1,)):
            function: Callable[[Array], Array] = getattr(self.law, method)
            return function(x)[..., self.kinds]
        return np.asarray(getattr(self.law.take(self.kinds), method)(x))

    def take(self, members: Array) -> Law:
        return self.law.take(self.kinds[members])

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.law.support()
        return lower[self.kinds], upper[self.kinds]

    def logpdf(self, x: Array) -> Array:
        return self._each("logpdf", x)

    def pmf(self, x: Array) -> Array:
        return self._each("pmf", x)

    def cdf(self, x: Array) -> Array:
        return self._each("cdf", x)

    def sf(self, x: Array) -> Array:
        return self._each("sf", x)

    def ppf(self, q: Array) -> Array:
        return self._each("ppf", q)

    def isf(self, q: Array) -> Array:
        return self._each("isf", q)

    def mean(self) -> Array:
        return self.law.mean()[self.kinds]

    def var(self) -> Array:
        return self.law.var()[self.kinds]

    def atoms(self) -> Array:
        return self.law.atoms()[:, self.kinds]

    def landmarks(self) -> Array:
        return self.law.landmarks()[:, self.kinds]

    def single_peaked(self) -> bool:
        return self.law.single_peaked()
