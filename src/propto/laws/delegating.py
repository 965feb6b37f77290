"""A law that passes each question to other laws."""

from abc import abstractmethod

from propto.arrays import Array
from propto.laws.law import Law


class Forwarding(Law):
    @abstractmethod
    def _each(self, method: str, *arguments: Array) -> Array:
        """What the method of this name gives for every member, with the members along the last axis."""

    def support(self) -> tuple[Array, Array]:
        lower, upper = self._each("support")
        return lower, upper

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
        return self._each("mean")

    def var(self) -> Array:
        return self._each("var")

    def moment_errors(self) -> Array:
        return self._each("moment_errors")

    def quantile_errors(self, q: Array) -> Array:
        return self._each("quantile_errors", q)
