"""The mean of a sum with floors in it, by the tail-sum formula.

Nodes converge slowly across jumps. But the mean of floor(x) is its least value plus the sum of P(x > k) over the whole
numbers above that, and each of those is smooth to average.
"""

from __future__ import annotations

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.errors import ProptoError
from propto.marginals.independence import about
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.moments import moments_of

_BEYOND = 1e-9  # the mass left out at each end
_MOST_STEPS = 300
_ERROR = 1e-6


def floor_terms(averaging: Averaging) -> list[Expr]:
    """Those of the value's terms that are multiples of floors, unless the nodes can be cut at all their jumps."""
    question = averaging.question
    if averaging.is_random or question.dimensions == 1 or len(averaging.groups) > 1:
        return []
    return [term for term in question.value.terms if build.split_coefficient(term)[1].op == "floor"]


class Floored(RaoBlackwell):
    def _part(self, value: Expr) -> Averaging:
        return self._whole.asking(about(self._whole.question, value))

    def _mean_of_floor(self, inside: Expr) -> float | None:
        part = self._part(inside)
        if not part.last or (law := RaoBlackwell(part, self._text)).kind != "continuous":
            return None
        first, last = np.floor(law.ppf(np.array([[_BEYOND], [1 - _BEYOND]]))[:, 0])
        if not last - first <= _MOST_STEPS:
            return None
        return float(first + law.sf(np.arange(first + 1, last + 2)[:, None]).sum())

    def mean(self) -> Array:
        floors = floor_terms(self._whole)
        rest, total = self._whole.question.value - build.add(*floors), 0.0
        for number, floor in map(build.split_coefficient, floors):
            if (mean := self._mean_of_floor(floor.args[0])) is None:
                return super().mean()
            total += float(number) * mean
        others = float(rest.value) if rest.op == "const" else moments_of(self._part(rest), self._text).mean[0]
        return np.full(self.size, total + others)

    def moment_errors(self) -> Array:
        try:
            return np.maximum(super().moment_errors(), [[_ERROR], [0.0]])
        except ProptoError:  # the sd is refused, so only the mean has an error
            return np.repeat([[_ERROR], [0.0]], self.size, axis=1)
