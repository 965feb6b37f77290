"""A predictive law whose mean, variance or support comes from formulas, not from its own integrals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.laws.repeated import Repeated
from propto.laws.sorted_columns import SLACK
from propto.numerics.roots import first_integer

_MOST_DOUBLINGS = 50


class WithKnownMoments(Repeated):
    """`facts` may give the "mean", "var", their "errors" and the "support".

    The quantiles of `counts` are sought among whole numbers.
    """

    def __init__(self, law: Law, facts: Mapping[str, Callable[[], Any]], counts: bool = False) -> None:
        super().__init__(law, np.arange(law.size))
        self._facts, self._counts = facts, counts

    def take(self, members: Array) -> Law:
        return WithKnownMoments(self.law.take(members), self._chosen(members), self._counts)

    def _chosen(self, members: Array) -> dict[str, Callable[[], Any]]:
        def of(name: str) -> Callable[[], Any]:
            return lambda: np.asarray(self._facts[name]())[..., members]

        return {name: of(name) for name in self._facts}

    def mean(self) -> Array:
        return np.asarray(self._facts.get("mean", self.law.mean)())

    def var(self) -> Array:
        return np.asarray(self._facts.get("var", self.law.var)())

    def moment_errors(self) -> Array:
        return np.asarray(self._facts.get("errors", self.law.moment_errors)())

    def support(self) -> tuple[Array, Array]:
        lower, upper = self._facts.get("support", self.law.support)()
        return lower, upper

    def ppf(self, q: Array) -> Array:
        found = self._least(lambda x: self.law.cdf(x) >= q * (1 - SLACK), q)
        return super().ppf(q) if found is None else found

    def isf(self, q: Array) -> Array:
        found = self._least(lambda x: self.law.sf(x) <= q * (1 + SLACK), q)
        return super().isf(q) if found is None else found

    def _least(self, holds: Callable[[Array], Array], q: Array) -> Array | None:
        """The least count at which this holds, in far fewer steps than a search of all floats takes."""
        if not self._counts:
            return None
        low = np.full(np.broadcast_shapes(np.shape(q), (self.size,)), -1.0)
        high = low + 16
        for _ in range(_MOST_DOUBLINGS):
            if (reached := holds(high)).all():
                break
            low, high = np.where(reached, low, high), np.where(reached, high, 2 * high)
        else:
            return None
        ends = low.astype(np.int64), high.astype(np.int64)
        return first_integer(lambda n, going: holds(n.astype(float))[going], *ends).astype(float)
