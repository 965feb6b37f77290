"""The Monte Carlo error of a weighted average, by batch means.

The points fall into batches that are independent, or nearly so: separate randomisations of a Sobol sequence, or long
stretches of a chain. The spread of the batches' own averages gives a standard error, and an error is three of those.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property

BATCHES = 16
STANDARD_ERRORS = 3.0


def in_runs(count: int) -> Array:
    """Batches of consecutive points."""
    return np.arange(count) * BATCHES // count


@dataclass(frozen=True, eq=False)
class BatchMeans:
    """Points whose weights were tilted to give some `controls` the means of a larger sample share its error in those.

    `controls` then holds their values less those means, and `drift` the same for each of that sample's batches.
    """

    batch: Array  # of each point
    floor: float = 0.0  # in sd of what is averaged: so few batches can agree by luck
    caution: float = 1.0
    controls: Array | None = None
    drift: Array | None = None
    untilted: Array | None = None  # the weights before that

    @cached_property
    def _regression(self) -> Array:
        assert self.controls is not None
        weighted = self.controls.T * self.untilted
        return np.asarray(np.linalg.pinv(weighted @ self.controls, rcond=1e-10, hermitian=True) @ weighted)

    def repeated(self, again: Array) -> BatchMeans:
        """For these of its points."""
        tilting = {name: getattr(self, name)[again] for name in ("controls", "untilted") if self.controls is not None}
        return replace(self, batch=self.batch[again], **tilting)

    def _totals(self, values: Array) -> Array:
        """Of each column, by batch."""
        if values.shape[1] < BATCHES / 2:
            return np.array([np.bincount(self.batch, each, BATCHES) for each in values.T]).reshape(-1, BATCHES).T
        return np.asarray(np.equal(self.batch, np.arange(BATCHES)[:, None]).astype(float) @ values)

    def tabled(self, point: Array, column: Array, weight: Array, *values: Array) -> list[Array]:
        """Weights and values by point and column, from a list in which a point may have many entries, or none."""
        width = int(column.max()) + 1
        cell, shape = point * width + column, (len(self.batch), width)
        mass, *sums = (
            np.bincount(cell, np.where(weight > 0, np.nan_to_num(weight * each), 0.0), math.prod(shape)).reshape(shape)
            for each in (1.0, *values)
        )
        return [mass / mass.sum(axis=0), *(each / mass for each in sums)]

    def error(self, weight: Array, values: Array) -> Array:
        """Of each column's average. Both have shape (points, columns), and a column's weights total 1."""
        values = values if weight.min() > 0 else np.where(weight > 0, values, 0.0)
        values = values - np.einsum("ij,ij->j", weight, values)
        floor, variance = self.floor * np.sqrt(np.einsum("ij,ij,ij->j", weight, values, values)), 0.0
        if self.controls is not None and self.drift is not None:
            slopes = self._regression @ values
            values, variance = values - self.controls @ slopes, (self.drift @ slopes).var(axis=0, ddof=1)
            values *= np.sqrt(len(values) / (len(values) - len(slopes)))
        variance = variance + (BATCHES * self._totals(weight * values)).var(axis=0, ddof=1)
        return np.asarray(np.maximum(STANDARD_ERRORS * self.caution * np.sqrt(variance / BATCHES), floor))

    def moment_errors(self, weight: Array, values: Array, variances: Array | float = 0.0) -> Array:
        """Of each column's mean and sd, if each point stands for a law with this mean and variance."""
        values, variances = (np.where(weight > 0, each, 0.0) for each in (values, variances))
        squares = (values - (weight * values).sum(axis=0)) ** 2 + variances
        sd = np.sqrt((weight * squares).sum(axis=0))
        return np.array([self.error(weight, values), self.error(weight, squares) / (2 * sd + (sd == 0))])
