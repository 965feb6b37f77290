"""Adaptive quadrature of a batch of kernels in one variable: where their mass is, and how much there is.

First come intervals that cover all the mass: by Newton's method if the log density is concave, and otherwise by branch
and bound. Those are halved until a polynomial fits the density on each. Where rounding would show, the log density is
evaluated as a difference from an anchor near its peak. Each member gets an error and a status.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.coordinates import Coordinate
from propto.engines.quadrature.log_concave import concave_cover
from propto.engines.quadrature.log_density import Curves
from propto.engines.quadrature.mass_search import Cover, Status, cover, every_integer, keyed, one_by_one
from propto.engines.quadrature.panels import LogDensity, refined
from propto.engines.quadrature.tails import TailProfile, tail_profile
from propto.numerics.gauss_legendre import ORDER, probes, to_powers, to_series
from propto.numerics.special.elementary import polynomial
from propto.numerics.tolerances import PANEL, PANEL_AROUND_INTEGRAL, QUADRATURE, ROUNDING
from propto.routing import Shortcut

DEPTH = 36.0  # mass below exp(-DEPTH) of the whole is left out
_TOLERABLE_NOISE = 2e-10
_MANY_ROWS, _MOST_CELLS = 500, 8  # for a surrogate
_NOWHERE = np.empty(0, dtype=complex)


@dataclass(frozen=True, eq=False)
class IntegralSpec:
    """What to integrate."""

    batch: Curves
    lower: Array  # of the variable itself
    upper: Array
    cuts: Callable[[Array], tuple[Array, Array]]  # for some members: the place among them and value of each kink
    log_kernel: Callable[[Array, Array], Array]  # at values of the variable itself, for their owners
    probes: Callable[[], Array]  # values of the variable near which any member may have a narrow peak

    def take(self, members: Array) -> IntegralSpec:
        return IntegralSpec(
            self.batch.take(members),
            self.lower[members],
            self.upper[members],
            lambda some: self.cuts(members[some]),
            lambda x, owner: self.log_kernel(x, members[owner]),
            self.probes,
        )


def _listed(found: Cover, anchor: Array, offset: Array, owner: Array) -> Array:
    """The log density at integers that the search has been to already."""
    assert found.values is not None
    places = np.searchsorted(keyed(found.owner, found.right), keyed(owner[:, None], anchor[owner, None] + offset))
    return np.asarray(found.values[places])


class _Surrogate(NamedTuple):
    """One polynomial for the log density over all its mass, which much data make nearly quadratic."""

    middle: float
    half: float
    powers: Array  # its coefficients
    error: float

    @classmethod
    def of(cls, f: LogDensity, left: float, right: float, noise: float) -> _Surrogate | None:
        middle, half = (left + right) / 2, (right - left) / 2
        logs = f(middle + half * probes()[None], np.zeros(1, dtype=np.intp))[0]
        series = (logs[:ORDER] - logs.max()) @ to_series()
        powers = series @ to_powers()
        powers[0] += logs.max()
        misses = np.append(series[-3:], polynomial(probes()[ORDER:], powers) - logs[ORDER:])
        return cls(middle, half, powers, error) if (error := np.abs(misses).max()) < PANEL + 3 * noise else None


class Integral:
    """Members whose `status` is not fine have a log mass of inf, -inf or NaN, and perhaps no panels."""

    def __init__(self, problem: IntegralSpec, depth: float = DEPTH) -> None:
        self.problem, self.batch = problem, problem.batch
        batch, everyone = self.batch, np.arange(self.batch.size)
        self.lattice, opaque = batch.curve.kind == "lattice", batch.curve.is_opaque
        found, self.concave = self._cover(depth)
        fine = found.status == Status.FINE
        anchor = np.where(fine, found.peak, 0.0)
        noise = batch.noise(anchor, everyone) + (0.0 if self.lattice else ROUNDING * np.abs(anchor) / found.width)
        noise = np.where(np.isfinite(noise), noise, 0.0)
        searchable = fine & (noise < 1)  # else the search itself saw only rounding
        self.anchored = not opaque and bool((noise[searchable] > _TOLERABLE_NOISE).any())
        self.coordinate = Coordinate(batch.curve.kind, problem.lower, problem.upper, anchor, self.anchored)
        error = np.sqrt(noise * ROUNDING) if self.anchored else noise
        tolerance = np.maximum(PANEL_AROUND_INTEGRAL if opaque else PANEL, error / 10)
        owner, left, right = (each[searchable[found.owner]] for each in (found.owner, found.left, found.right))
        self._surrogate = None
        if self._is_worth_a_surrogate(left, right):
            self._surrogate = Shortcut.SURROGATE.attempt(
                partial(_Surrogate.of, self.log_density, left.min() - anchor[0], right.max() - anchor[0], error[0])
            )
            error = error + (self._surrogate.error if self._surrogate else 0.0)
        f = partial(_listed, found, anchor) if opaque and found.values is not None else self.log_density
        self.panels, self.log_rise, misfit = refined(
            f, batch.size, owner, left - anchor[owner], right - anchor[owner], tolerance, self.lattice
        )
        self.error = np.where(searchable, 30 * misfit + error, noise + 30)
        log_mass = self.log_rise
        if self.anchored or not searchable[fine].all():
            height = batch.values(anchor, everyone)
            log_mass = np.where(searchable, self.log_rise + height if self.anchored else self.log_rise, height)
        self.error += np.exp(found.log_beyond - log_mass)
        vague = fine & ~(self.error < QUADRATURE.worst)
        self.status = np.where(vague, Status.UNRESOLVED, found.status)
        self.log_mass = np.choose(self.status, [log_mass, np.inf, -np.inf, np.nan])
        # Far out in an outer integral's tail, a log mass is huge and its decimals do not matter.
        self.rough_log_mass = np.where(vague & (self.error < 1e-3 * np.abs(log_mass)), log_mass, self.log_mass)

    @cached_property
    def profile(self) -> TailProfile:
        return tail_profile(self.batch)

    def _is_worth_a_surrogate(self, left: Array, right: Array) -> bool:
        """For one smooth curve of many rows, in so few cells that the bounds which accepted them hold for one rule."""
        curve = self.batch.curve
        if self.batch.size > 1 or not 0 < len(left) <= _MOST_CELLS or self.lattice or curve.is_blind:
            return False
        rows = sum(len(self.batch.environment[name].weight) for name in curve.tables)
        return rows > _MANY_ROWS and curve.is_smooth and bool((left[:, None] == right).sum() == len(left) - 1)

    def _cover(self, depth: float) -> tuple[Cover, Array]:
        """The cover, and which members are concave."""
        batch = self.batch
        concave = batch.is_concave() & (depth == DEPTH)
        if not (concave.any() and Shortcut.LOG_CONCAVE.take()):
            if self.lattice and (whole := every_integer(batch)):
                return whole, concave
            found = cover(batch, self.profile, self._cuts(), depth, self._probes())
            return one_by_one(found) if self.lattice and batch.curve.repeats else found, concave
        quick, concave = concave_cover(batch, concave, depth)
        if concave.all():
            return quick, concave
        rest = np.flatnonzero(~concave)
        others = batch.take(rest)
        slow = cover(others, tail_profile(others), _NOWHERE, depth, _NOWHERE)
        for name in ("peak", "width", "status", "log_beyond"):
            getattr(quick, name)[rest] = getattr(slow, name)
        left, right = np.append(quick.left, slow.left), np.append(quick.right, slow.right)
        return replace(quick, owner=np.append(quick.owner, rest[slow.owner]), left=left, right=right), concave

    def _cuts(self) -> Array:
        problem, curve = self.problem, self.batch.curve
        if curve.is_smooth or self.lattice:
            return _NOWHERE
        return self._keyed(*problem.cuts(np.arange(self.batch.size)))

    def _probes(self) -> Array:
        x = self.problem.probes()
        if not len(x):
            return _NOWHERE
        keys = self._keyed(np.repeat(np.arange(self.batch.size), len(x)), np.tile(x, self.batch.size))
        whole = np.rint(keys.imag)  # where cells end already: a sliver beside one would pass for a narrow peak
        return np.unique(keyed(keys.real, np.where((whole != 0) & (abs(keys.imag - whole) < 1e-7), whole, keys.imag)))

    def _keyed(self, owner: Array, x: Array) -> Array:
        problem, curve = self.problem, self.batch.curve
        u = Coordinate(curve.kind, problem.lower, problem.upper, np.zeros(self.batch.size)).offset(x, owner)
        return np.unique(keyed(owner, u)[np.isfinite(u)])

    def log_density(self, offset: Array, owner: Array) -> Array:
        """At offsets of shape (n, k) from the anchors. Its integral is exp(log_rise)."""
        if self._surrogate and (np.abs(place := (offset - self._surrogate.middle) / self._surrogate.half) <= 1).all():
            return np.asarray(polynomial(place, self._surrogate.powers))
        anchor = self.coordinate.anchor[owner, None]
        logs = self.batch.rises(offset, anchor, owner) if self.anchored else self.batch.values(anchor + offset, owner)
        logs = np.where(logs == np.inf, -np.inf, logs) if self.batch.curve.is_opaque else logs  # a pole's very tip
        between_integers = self.lattice and offset.shape[1] > 1
        return logs if self.batch.curve.is_opaque or between_integers else np.fmax(logs, -np.inf)

    def normalised(self, offset: Array, owner: Array) -> Array:
        return np.asarray(self.log_density(offset, owner) - self.log_rise[owner, None])
