"""A function of discrete variables whose ranges run on beyond the values that have any mass to speak of."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto import laws
from propto.arrays import Array
from propto.laws.law import Law

_FAR_TAIL, _MOST_FAR_TAILS = 1e-9, 16


class ListedValues(laws.Atoms):
    """The list gives most probabilities, and quantiles. Whatever hangs on the far tails comes from `whole`."""

    def __init__(self, values: Array, log_weights: Array, whole: Law) -> None:
        super().__init__(values, log_weights)
        self._whole = whole

    def take(self, members: Array) -> ListedValues:
        return ListedValues(self._values[:, members], self._log_weights[:, members], self._whole.take(members))

    def support(self) -> tuple[Array, Array]:
        return self._whole.support()

    def _with_far_tail(self, listed: Array, exact: Callable[[Array], Array], x: Array) -> Array:
        far = listed < _FAR_TAIL
        return np.where(far, exact(x), listed) if 0 < far.sum() <= _MOST_FAR_TAILS else listed

    def cdf(self, x: Array) -> Array:
        return self._with_far_tail(super().cdf(x), self._whole.cdf, x)

    def sf(self, x: Array) -> Array:
        return self._with_far_tail(super().sf(x), self._whole.sf, x)

    def mean(self) -> Array:
        return self._whole.mean()

    def var(self) -> Array:
        return self._whole.var()

    def moment_errors(self) -> Array:
        return self._whole.moment_errors()
