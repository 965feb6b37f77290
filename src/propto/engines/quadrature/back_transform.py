"""The law of a bounded variable, from that of its coordinate."""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.engines.coordinates import Coordinate
from propto.laws.law import Law

_ONLY = np.zeros((), dtype=np.intp)


class BackTransformed(Law):
    """`coordinate` has one member, which serves all of the law's. Its moments are not to be had this way."""

    def __init__(self, law: Law, coordinate: Coordinate) -> None:
        self._law, self._coordinate = law, coordinate
        self.size = law.size

    def take(self, members: Array) -> Law:
        return BackTransformed(self._law.take(members), self._coordinate)

    def support(self) -> tuple[Array, Array]:
        return np.full(self.size, self._coordinate.lower[0]), np.full(self.size, self._coordinate.upper[0])

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        u = self._coordinate.offset(x, _ONLY)
        below, density = self._law.cdf_and_pdf(u)
        return below, np.where(density > 0, density * np.exp(-self._coordinate.log_slope(u, _ONLY)), 0.0)

    def logpdf(self, x: Array) -> Array:
        return np.asarray(np.log(self.cdf_and_pdf(x)[1]))

    def cdf(self, x: Array) -> Array:
        return self._law.cdf(self._coordinate.offset(x, _ONLY))

    def sf(self, x: Array) -> Array:
        return self._law.sf(self._coordinate.offset(x, _ONLY))

    def ppf(self, q: Array) -> Array:
        return self._coordinate.value(self._law.ppf(q), _ONLY)

    def isf(self, q: Array) -> Array:
        return self._coordinate.value(self._law.isf(q), _ONLY)

    def mean(self) -> Array:
        return np.full(self.size, np.nan)

    var = mean
