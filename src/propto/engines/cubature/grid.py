"""A trapezoid grid about one peak, grown until it holds the mass and refined until it resolves it.

Whitened coordinates are z = STRETCH * sinh(t / STRETCH), and the grid is even in t. The error falls exponentially
with the step, and shows in the alternating sum along each axis.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.numerics.refinement import OverBudgetError

STRETCH = 4.0
_FARTHEST = 64.0  # in t, which is some ten million widths
_MOST_CELLS = 12_000_000

LogDensity = Callable[[Array], Array]
"""Of whitened points, shape (count, dimensions)."""


class GridTolerances(NamedTuple):
    depth: float  # the grid ends where the log density has fallen by this
    roughness: float  # about three times the error of a quantile, in sd; that of a mean is far less
    first_step: float
    tolerance: float = 0.0  # the least difference between two levels that is worth removing


def stretched(t: Array) -> Array:
    return np.asarray(STRETCH * np.sinh(t / STRETCH))


@dataclass(frozen=True, eq=False)
class Grid:
    """Entry i of an axis is at t = (first + i) * step. `logs` includes the Jacobian, and is -inf where negligible."""

    first: Array
    step: Array
    logs: Array

    def axis(self, n: int) -> Array:
        return np.asarray((self.first[n] + np.arange(self.logs.shape[n])) * self.step[n])

    def places(self, chosen: Array) -> Array:
        """The t of the chosen entries, shape (count, dimensions)."""
        return np.asarray((np.argwhere(chosen) + self.first) * self.step)

    @property
    def log_cell(self) -> float:
        return float(np.log(self.step).sum())

    @property
    def log_mass(self) -> float:
        return float(self.logs.max() + np.log(self._density().sum())) + self.log_cell

    def _density(self) -> Array:
        """Over its greatest. Most of a box may be empty."""
        return np.asarray(np.exp(self.logs - self.logs.max(), np.zeros(self.logs.shape), where=self.logs > -np.inf))

    def thinned(self, skip: Array) -> Grid:
        """With one entry in so many along each axis."""
        start = -self.first % skip
        return Grid(
            (self.first + start) // skip,
            self.step * skip,
            self.logs[tuple(map(slice, start, [None] * len(skip), skip))],
        )

    def summed(self, axes: tuple[int, ...]) -> Grid:
        """With one entry, at the peak, for all of each of these axes."""
        top, first = self.logs.max(), self.first.copy()
        first[list(axes)] = 0
        return Grid(first, self.step, np.log(self._density().sum(axis=axes, keepdims=True)) + top)

    def interpolated(self, step: Array) -> Grid:
        """On a finer step, with no new evaluations. What is below the interpolant's ripples is left out."""
        top, first = self.logs.max(), np.ceil(self.first * self.step / step).astype(int)
        counts = (np.array(self.logs.shape) * self.step / step).astype(int)
        if counts.prod(dtype=float) > _MOST_CELLS:
            raise OverBudgetError
        density = self._density()
        for n, count in enumerate(counts):
            apart = (first[n] + np.arange(count)) * step[n] - self.axis(n)[:, None]
            density = np.tensordot(density, np.sinc(apart / self.step[n]), ([0], [0]))
        return Grid(first, step, np.log(np.where(density > -density.min(), density, 0.0)) + top)

    def roughness(self) -> Array:
        """For each axis, the part of the mass that varies too fast for the step. Far mass counts for more."""
        squares = sum(np.ix_(*[stretched(self.axis(n)) ** 2 for n in range(self.logs.ndim)]))
        density = self._density() * (1 + squares / 10)
        rough = np.zeros(density.ndim)
        for n, length in enumerate(density.shape):
            waves = np.exp(1j * np.pi * np.arange(length)[:, None] * [1.0, 0.96])  # one wave may vanish by symmetry
            along = np.tensordot(density, np.column_stack([waves.real, waves.imag]), ([n], [0]))
            rough[n] = np.abs(along).reshape(-1, 4).sum(axis=0).max()
        return np.asarray(rough / density.sum())


def dilated(mask: Array, times: int = 1) -> Array:
    for axis in list(range(mask.ndim)) * times:
        grown = mask.copy()
        near, far = mask.swapaxes(axis, 0), grown.swapaxes(axis, 0)
        far[1:] |= near[:-1]
        far[:-1] |= near[1:]
        mask = grown
    return mask


def grown(f: LogDensity, step: Array, depth: float, seed: Grid | None, budget: float) -> Grid:
    """The grid over the connected region where f is within `depth` of its top, starting from where `seed` has it."""
    if seed is None:
        first = np.full(len(step), -6)
        t = np.stack(np.meshgrid(*[np.arange(-6, 7)] * len(step), indexing="ij"), axis=-1) * step
        wanted = (stretched(t) ** 2).sum(axis=-1) < 2.5 * depth
    else:
        first = np.floor(seed.first * seed.step / step).astype(int)
        counts = np.ceil(np.array(seed.logs.shape) * seed.step / step).astype(int)
        if counts.prod(dtype=float) > _MOST_CELLS:
            raise OverBudgetError
        nearest = [
            np.clip(
                np.rint((first[n] + np.arange(count)) * step[n] / seed.step[n]) - seed.first[n],
                0,
                seed.logs.shape[n] - 1,
            )
            for n, count in enumerate(counts)
        ]
        wanted = (seed.logs > seed.logs.max() - depth - 12)[np.ix_(*[each.astype(int) for each in nearest])]
    logs, stride = np.full(wanted.shape, np.nan), 0
    while wanted.any():
        places = np.unravel_index(cells := np.flatnonzero(wanted), wanted.shape)
        along = [(Grid(first, step, logs).axis(n), own) for n, own in enumerate(places)]
        budget -= len(cells)
        farthest = max(max(-t[own.min()], t[own.max()]) for t, own in along)
        if budget < 0 or logs.size > _MOST_CELLS or farthest > _FARTHEST:
            raise OverBudgetError
        z = np.array([stretched(t)[own] for t, own in along]).T
        logs.flat[cells] = f(z) + sum(np.log(np.cosh(t / STRETCH))[own] for t, own in along)
        top, stride = np.fmax.reduce(logs, axis=None), min(stride + 1, 4)
        if not np.isfinite(top):
            raise OverBudgetError
        live = logs > top - depth
        margins = [
            (stride + 3) * np.array([np.take(live, end, axis).any() for end in (0, -1)]) for axis in range(live.ndim)
        ]
        if np.any(margins):
            logs, live = np.pad(logs, margins, constant_values=np.nan), np.pad(live, margins)
            first = first - np.array(margins)[:, 0]
        unknown = np.isnan(logs)
        wanted = dilated(live & dilated(unknown), stride) & unknown
    kept = dilated(live)
    spans = [np.flatnonzero(kept.any(axis=tuple(set(range(kept.ndim)) - {n}))) for n in range(kept.ndim)]
    box = tuple(slice(span[0], span[-1] + 1) for span in spans)
    return Grid(first + [span[0] for span in spans], step, np.fmax(logs[box], -np.inf))


def resolved(f: LogDensity, dimensions: int, tolerances: GridTolerances, budget: float) -> Grid:
    coarse = grown(f, np.full(dimensions, 2 * tolerances.first_step), tolerances.depth, None, budget)
    grid = grown(f, np.full(dimensions, tolerances.first_step), tolerances.depth, coarse, budget)
    while ((rough := grid.roughness()) > tolerances.roughness).any():
        if _points_needed(coarse, grid, rough, tolerances) > 2 * budget:
            raise OverBudgetError
        shrink = np.clip(0.92 * np.log(np.minimum(rough, 0.5)) / np.log(tolerances.roughness), 0.4, 0.8)
        step = grid.step * np.where(rough > tolerances.roughness, shrink, 1.0)
        coarse, grid = grid, grown(f, step, tolerances.depth, grid, budget)
    return grid


def _points_needed(coarse: Grid, fine: Grid, rough: Array, tolerances: GridTolerances) -> float:
    """A hopeful forecast, in which the digits along each axis go on growing as a power of its points."""
    before, digits = -np.log(np.minimum([coarse.roughness(), rough], 0.1))
    power = np.fmax(np.log(digits / before) / np.log(coarse.step / fine.step), 0.5)
    finer = np.maximum(-np.log(tolerances.roughness) / digits, 1) ** (1 / np.where(digits > 3, power, 1.0))
    return float((fine.logs > fine.logs.max() - tolerances.depth).sum() * finer.prod())
