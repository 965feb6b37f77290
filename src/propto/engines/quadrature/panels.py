"""Densities held as piecewise polynomials, so that probabilities and quantiles never touch the data.

Each panel holds the density at Gauss-Legendre nodes. A panel is halved until the last coefficients of its Legendre
series, and the polynomial's misses at its ends, are a negligible part of the whole mass. On the integers the same
polynomials are summed by the Euler-Maclaurin formula, and short runs term by term.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from propto.algebra.tables import BLOCK
from propto.arrays import Array, offsets_of, ragged, segment_log_sum
from propto.caching import cached_property
from propto.engines.quadrature.mass_search import MOST_CELLS, allowance, keyed
from propto.numerics.gauss_legendre import (
    ORDER,
    gauss,
    probes,
    summable,
    to_misfits,
    to_powers,
    to_running_totals,
    to_series,
)
from propto.numerics.subdivision import subdivide
from propto.numerics.tolerances import INDISTINCT
from propto.parallel import blocks_of, each_block

Answer = TypeVar("Answer")
LogDensity = Callable[[Array, Array], Array]
"""(positions of shape (n, k), owners of shape (n,)) -> log densities."""

_NARROWEST_LATTICE_PANEL = 256  # fewer integers than this are summed one by one
_MOST_ROUNDS = 101
_QUERIES_AT_ONCE = 2048
_AT_ONCE = BLOCK // (ORDER + 2)
_POWERS = np.arange(1, ORDER + 1)


@dataclass(frozen=True, eq=False)
class Panels:
    """Intervals sorted by owner and position, each with the density at its nodes. Each owner's total is 1.

    On a lattice, a panel's ends lie halfway between integers.
    """

    size: int
    owner: Array
    middle: Array
    half: Array
    density: Array  # (panels, ORDER)
    lattice: bool = False

    @cached_property
    def starts(self) -> Array:
        return offsets_of(self.owner, self.size)

    def weights(self, rows: slice) -> Array:
        return np.asarray(self.density[rows] * weights_in(self.half[rows], self.lattice))

    @cached_property
    def _mass(self) -> Array:
        return np.asarray(
            self.weights(slice(None)).sum(axis=1) if self.lattice else self.density @ gauss()[1] * self.half
        )

    def _running(self, step: int) -> Array:
        """The mass of its owner's panels that come before each one (step 1), or after it (step -1)."""
        mass, owner = self._mass[::step], self.owner[::step]
        previous = np.concatenate([[0.0], mass[:-1]])
        if self.size == 1:
            return np.cumsum(previous)[::step]
        first = np.flatnonzero(np.diff(owner, prepend=-1))
        previous[first[1:]] -= np.add.reduceat(mass, first)[:-1]  # so that the running total stays small
        running = np.cumsum(previous)
        return np.asarray(running - np.repeat(running[first], np.diff(first, append=len(mass))))[::step]

    @cached_property
    def _before(self) -> Array:
        return self._running(1)

    @cached_property
    def _after(self) -> Array:
        return self._running(-1)

    @cached_property
    def _lefts(self) -> Array:
        return keyed(self.owner, self.middle - self.half)

    @cached_property
    def _rising(self) -> Array:
        return keyed(self.owner, self._before)

    @cached_property
    def _falling(self) -> Array:
        return keyed(self.owner, -self._after)

    def _within(self, place: Array, owner: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(place, self.starts[owner]), self.starts[owner + 1] - 1))

    def _values(self, panel: Array, step: int) -> Array:
        """The density on [-1, 1], read from the left (step 1) or from the right."""
        values = self.density[panel][:, ::step] * self.half[panel, None]
        return summable(values, self.half[panel]) if self.lattice else values

    def locate(self, position: Array, owner: Array) -> tuple[Array, Array]:
        """The panel at or before each position, and the place in it, which is beyond ±1 outside."""
        panel = self._within(np.searchsorted(self._lefts, keyed(owner, position), side="right") - 1, owner)
        return panel, (position - self.middle[panel]) / self.half[panel]

    def tail(self, position: Array, owner: Array, step: int) -> tuple[Array, Array]:
        """The mass below (step 1) or above (step -1) each position, and the density there."""
        if len(owner) > _QUERIES_AT_ONCE:
            mass, density = np.hstack(_in_blocks(self.tail, position, owner, step))
            return mass, density
        panel, place = self.locate(position, owner)
        series = self._values(panel, step) @ to_series() @ to_powers()
        mass, density = _integral_and_value(series, np.clip(step * place, -1, 1))
        outside = (self._before if step == 1 else self._after)[panel]
        mass = np.where(step * place <= -1, 0.0, mass)
        return np.clip(outside + mass, 0, 1), np.where(np.abs(place) <= 1 + 1e-12, density / self.half[panel], 0.0)

    def node_near(self, q: Array, owner: Array) -> tuple[Array, Array]:
        """The position of a node with about mass q below it, and the density there."""
        panel = self._within(np.searchsorted(self._rising, keyed(owner, q)) - 1, owner)
        below = self.density[panel] @ to_running_totals() < ((q - self._before[panel]) / self.half[panel])[:, None]
        node = np.minimum(np.count_nonzero(below, axis=1), ORDER - 1)
        return self.middle[panel] + self.half[panel] * gauss()[0][node], self.density[panel, node]

    def quantile(self, q: Array, owner: Array, step: int) -> Array:
        """The position with mass q below it (step 1) or above it (step -1)."""
        if len(owner) > _QUERIES_AT_ONCE:
            return np.concatenate(_in_blocks(self.quantile, q, owner, step))
        outside = self._before if step == 1 else self._after
        panel = np.searchsorted(self._rising if step == 1 else self._falling, keyed(owner, step * q))
        panel = self._within(panel - (step == 1), owner)
        values, wanted = self._values(panel, step), q - outside[panel]
        totals = np.column_stack([np.zeros(len(q)), values @ to_running_totals(), self._mass[panel]])
        grid, rows = np.concatenate([[-1.0], gauss()[0], [1.0]]), np.arange(len(q))
        cell = (totals[:, 1:-1] < wanted[:, None]).sum(axis=1)
        low, high, below, above = grid[cell], grid[cell + 1], totals[rows, cell], totals[rows, cell + 1]
        place = low + (high - low) * np.clip(np.nan_to_num((wanted - below) / (above - below)), 0, 1)
        series = values @ to_series() @ to_powers()
        for _ in range(12):
            mass, density = _integral_and_value(series, place)
            move = np.clip(place + np.where(density > 0, (wanted - mass) / density, 0.0), low, high) - place
            place = place + move
            if not np.abs(move).max(initial=0) > 3e-7:
                break
        return np.asarray(self.middle[panel] + step * place * self.half[panel])


def _in_blocks(method: Callable[[Array, Array, int], Answer], x: Array, owner: Array, step: int) -> list[Answer]:
    return each_block(lambda rows: method(x[rows], owner[rows], step), blocks_of(len(owner), _QUERIES_AT_ONCE), 4)


def _integral_and_value(series: Array, place: Array) -> tuple[Array, Array]:
    powers = np.vander(place, ORDER, increasing=True)
    integral = np.einsum("ij,ij,j->i", series, powers, 1 / _POWERS) * place - series @ ((-1.0) ** _POWERS / _POWERS)
    return integral, np.einsum("ij,ij->i", series, powers)


def nodes_in(middle: Array, half: Array, lattice: bool, order: int = ORDER) -> Array:
    return np.asarray(middle[:, None] + (np.where(half > 1, half, 0.0) if lattice else half)[:, None] * gauss(order)[0])


def weights_in(half: Array, lattice: bool, order: int = ORDER) -> Array:
    weights = half[:, None] * gauss(order)[1]
    return summable(weights, half, transposed=True) if lattice else weights


def singled_out(owner: Array, left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Lattice intervals, with each narrow one replaced by its integers."""
    narrow = right - left < _NARROWEST_LATTICE_PANEL
    parent, place = ragged(np.where(narrow, np.rint(right - left), 1).astype(np.intp))
    return owner[parent], left[parent] + place, np.where(narrow[parent], left[parent] + place + 1, right[parent])


def at_nodes(f: LogDensity, owner: Array, middle: Array, half: Array, lattice: bool, nodes: Array) -> Array:
    """At these points of [-1, 1] in each panel. A panel of one integer is evaluated once."""
    if not lattice:
        return f(middle[:, None] + half[:, None] * nodes, owner)
    logs, single = np.empty((len(owner), len(nodes))), half <= 1
    logs[single] = f(middle[single, None], owner[single])
    logs[~single] = f(middle[~single, None] + half[~single, None] * nodes, owner[~single])
    return logs


def _examined(f: LogDensity, owner: Array, middle: Array, half: Array, lattice: bool, rows: slice) -> tuple[Array, ...]:
    """For some panels: the density divided by its maximum, and the logs of that maximum, the mass and its error."""
    half = half[rows]
    logs = at_nodes(f, owner[rows], middle[rows], half, lattice, probes())
    top = logs.max(axis=1, initial=-1e308)
    probed = np.exp(logs - top[:, None])
    shape = probed[:, :ORDER]
    mass = (shape * weights_in(half, lattice)).sum(axis=1) if lattice else shape @ gauss()[1] * half
    return shape, top, top + np.log(mass), top + np.log(np.abs(probed @ to_misfits()) @ np.ones(5) * half)


class _Intervals(NamedTuple):
    owner: Array
    left: Array
    right: Array


def refined(
    f: LogDensity,
    size: int,
    owner: Array,
    left: Array,
    right: Array,
    tolerance: Array,
    lattice: bool,
    most: int = MOST_CELLS,
) -> tuple[Panels, Array, Array]:
    """Halve intervals until a polynomial fits exp(f) on each. Gives each owner's log mass and relative error too."""
    found: list[tuple[Array, ...]] = []  # for each round: every interval, and whether it was kept
    shapes: list[Array] = []  # their densities, left in blocks, since for a million owners these are large
    log_kept, log_error = np.full(size, -np.inf), np.full(size, -np.inf)

    def intervals(*ends: Array) -> _Intervals:
        return _Intervals(*(singled_out(*ends) if lattice else ends))

    def examine(at: _Intervals) -> tuple[tuple[Array, ...], Array, Array]:
        owner, middle, half = at.owner, (at.left + at.right) / 2, (at.right - at.left) / 2
        parts = each_block(partial(_examined, f, owner, middle, half, lattice), blocks_of(len(owner), _AT_ONCE), 4)
        shapes.extend([part[0] for part in parts])
        top, log_mass, misfit = (np.concatenate([part[n] for part in parts]) for n in (1, 2, 3))
        total = np.logaddexp(log_kept, segment_log_sum(np.fmax(log_mass, -np.inf), owner, size))
        rough = ~(misfit <= (total + np.log(tolerance))[owner]) & (half > np.maximum(lattice, INDISTINCT * abs(middle)))
        allowed = np.full(size, float(allowance(size, most) // 4))
        allowed[owner[np.isnan(top)]] = np.inf if lattice else 0  # the integers themselves may be defined
        return (middle, half, top, log_mass, misfit), rough, allowed[owner]

    def halve(at: _Intervals, examined: tuple[Array, ...], rough: Array) -> _Intervals:
        centre = np.floor(examined[0][rough]) + 0.5 if lattice else examined[0][rough]
        return intervals(
            np.tile(at.owner[rough], 2), np.append(at.left[rough], centre), np.append(centre, at.right[rough])
        )

    rounds = subdivide(intervals(owner, left, right), examine, halve, _MOST_ROUNDS)
    for at, (middle, half, top, log_mass, misfit), keep in rounds:
        found.append((at.owner, middle, half, top, keep))
        log_kept = np.logaddexp(log_kept, segment_log_sum(log_mass[keep], at.owner[keep], size))
        log_error = np.logaddexp(log_error, segment_log_sum(misfit[keep], at.owner[keep], size))
    owner, middle, half, top, keep = (np.concatenate(each) for each in zip(*found, strict=True))
    order = np.flatnonzero(keep)[np.argsort(keyed(owner[keep], middle[keep]), kind="stable")]
    density = _gathered(shapes, np.exp(top - log_kept[owner]), order)
    panels = Panels(size, owner[order], middle[order], half[order], density, lattice)
    return panels, log_kept, np.exp(log_error - log_kept)


def _gathered(blocks: list[Array], factors: Array, order: Array) -> Array:
    """The rows of the blocks, times the factors, in this order. Each block is let go once it is copied."""
    result, place, start = np.empty((len(order), ORDER)), np.full(len(factors), -1), len(factors)
    place[order] = np.arange(len(order))
    while blocks:
        block = blocks.pop()
        start -= len(block)
        rows = np.flatnonzero(place[start : start + len(block)] >= 0)
        result[place[start + rows]] = block[rows] * factors[start + rows, None]
    return result
