"""Laws on a list of values."""

from __future__ import annotations

import numpy as np

from propto.arrays import Array, offsets_of
from propto.caching import cached_property
from propto.laws.law import Law
from propto.laws.sorted_columns import SLACK, normalised, pick, search


class Atoms(Law):
    """Values, shape (count, size), in any order and perhaps repeated, with weights that need not total 1."""

    kind = "discrete"

    def __init__(self, values: Array, log_weights: Array) -> None:
        columns = [np.asarray(table, dtype=float) for table in (values, log_weights)]
        self._values, self._log_weights = np.broadcast_arrays(
            *(t if t.ndim == 2 else t.reshape(-1, 1) for t in columns)
        )
        self.size = self._values.shape[1]

    def take(self, members: Array) -> Atoms:
        return Atoms(self._values[:, members], self._log_weights[:, members])

    @cached_property
    def _weights(self) -> Array:
        return normalised(self._log_weights)

    @cached_property
    def table(self) -> tuple[Array, Array]:
        """Each member's distinct possible values, sorted and padded with NaN, and their probabilities."""
        values, weights, possible = self._values, self._weights, self._log_weights > -np.inf
        if not possible.all():
            values = np.where(possible, values, np.nan)
        if (values[1:] > values[:-1]).all():
            return values, weights
        order = np.argsort(values, axis=0)
        return _merged(np.take_along_axis(values, order, 0), np.take_along_axis(weights, order, 0))

    @cached_property
    def _below(self) -> Array:
        """Row i is the probability of the first i values."""
        return _running_share(self.table[1])

    @cached_property
    def _minus_above(self) -> Array:
        """Row i is minus the probability of all but the first i values, so that it too is sorted."""
        return -_running_share(self.table[1][::-1])[::-1]

    def support(self) -> tuple[Array, Array]:
        return self.table[0][0], np.fmax.reduce(self.table[0], axis=0)

    def atoms(self) -> Array:
        return self.table[0]

    def logpdf(self, x: Array) -> Array:
        return np.full(np.broadcast_shapes(np.shape(x), (self.size,)), -np.inf)

    def pmf(self, x: Array) -> Array:
        values, masses = self.table
        place = search(values, x)
        return np.where(pick(values, place) == x, pick(masses, place), 0.0)

    def cdf(self, x: Array) -> Array:
        return np.where(np.isnan(x), np.nan, pick(self._below, search(self.table[0], x, "right")))

    def sf(self, x: Array) -> Array:
        return np.where(np.isnan(x), np.nan, -pick(self._minus_above, search(self.table[0], x, "right")))

    def ppf(self, q: Array) -> Array:
        return pick(self.table[0], search(self._below[1:], q * (1 - SLACK)))

    def isf(self, q: Array) -> Array:
        return pick(self.table[0], search(self._minus_above[1:], -q * (1 + SLACK)))

    def _average(self, values: Array) -> Array:
        return np.asarray(np.where(self._weights == 0, 0.0, self._weights * values).sum(axis=0))

    def mean(self) -> Array:
        rough = self._average(self._values)
        return np.where(np.isfinite(rough), rough + self._average(self._values - rough), rough)

    def var(self) -> Array:
        mean = self.mean()
        return np.where(np.isfinite(mean), self._average((self._values - mean) ** 2), np.inf)

    def mode(self) -> Array:
        return pick(self.table[0], self.table[1].argmax(axis=0))


def _merged(values: Array, weights: Array) -> tuple[Array, Array]:
    """Sorted columns with each run of equal values made one, and the NaNs that follow them trimmed."""
    size = values.shape[1]
    present = ~np.isnan(values.T)
    starts = present.copy()
    starts[:, 1:] &= values.T[:, 1:] != values.T[:, :-1]
    member = np.nonzero(starts)[0]
    row = np.arange(len(member)) - offsets_of(member, size)[member]
    shape = (row.max(initial=0) + 1, size)
    merged, masses = np.full(shape, np.nan), np.zeros(shape)
    merged[row, member] = values.T[starts]
    masses[row, member] = np.add.reduceat(weights.T[present], np.flatnonzero(starts[present]))
    return merged, masses


def _running_share(masses: Array) -> Array:
    """Running totals from 0 to 1. The masses are split so that the sum of their leading parts has no rounding."""
    leading = (masses + 1.0) - 1.0
    totals = np.zeros((len(masses) + 1, masses.shape[1]))
    np.cumsum(leading, axis=0, out=totals[1:])
    totals[1:] += np.cumsum(masses - leading, axis=0)
    np.maximum.accumulate(totals, axis=0, out=totals)
    return np.asarray(totals / totals[-1])
