"""A function of discrete variables whose ranges run on beyond the values that have any mass to speak of."""

from __future__ import annotations

from propto import laws
from propto.arrays import Array
from propto.laws.law import Law


class Listed(laws.Atoms):
    """The list gives probabilities and quantiles. Moments and support can hang on the far tails, which `whole` has."""

    def __init__(self, values: Array, log_weights: Array, whole: Law) -> None:
        super().__init__(values, log_weights)
        self._whole = whole

    def take(self, members: Array) -> Listed:
        return Listed(self._values[:, members], self._log_weights[:, members], self._whole.take(members))

    def support(self) -> tuple[Array, Array]:
        return self._whole.support()

    def mean(self) -> Array:
        return self._whole.mean()

    def var(self) -> Array:
        return self._whole.var()
