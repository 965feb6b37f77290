"""Climbing to the peaks of a density in several dimensions, by Newton's method from many starts at once.

Derivatives are differences in a basis that is whitened as the climb goes, so that it needs only values and copes
with any scale.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.modes.symmetry import Moves
from propto.engines.quadrature.tails import is_trusted
from propto.engines.target_density import Target

NEGLIGIBLE = 30.0  # a peak with this much less log mass than another
_STRIDES = np.array([1, 2, 4, 16, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5])
_MOST_TURNS = 120
_ACROSS_CREASES = 1.0  # in widths: a shorter difference would see the curvature of one crease, or of none
_COSTLY = 2000  # rows for every four climbs, from which a stride is tried only if the plain step disappoints


@dataclass(frozen=True, eq=False)
class Peak:
    centre: Array
    root: Array  # times its transpose, the inverse of the curvature
    height: float

    @cached_property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.root)[1])

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.root)

    def whitened(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ self.inverse.T)

    def images(self, group: Moves) -> list[Peak]:
        """Itself first, and then each other peak that the group makes of it."""
        found = [self]
        if len(group) > 1:
            for centre, *ends in group.images(self.centre + np.vstack([0 * self.centre, 0.01 * self.root.T])):
                found.append(Peak(centre, (np.array(ends) - centre).T / 0.01, self.height))
        centres, repeated = np.array([peak.centre for peak in found]), np.zeros(len(found), dtype=bool)
        for n, peak in enumerate(found):
            if not repeated[n]:
                repeated[n + 1 :] |= np.linalg.norm(peak.whitened(centres[n + 1 :]), axis=1) < 1
        return [peak for peak, is_repeat in zip(found, repeated, strict=True) if not is_repeat]


class Climber:
    """Keeps the peaks that it has reached: one of each set that the target's symmetries make alike."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.peaks: list[Peak] = []  # the heaviest first
        self.strays: list[Peak] = []  # where climbs ended that reached no peak

    def climb(self, points: Array, bases: Array | None = None) -> list[Peak]:
        """The new peaks that these starts lead to."""
        target, heights, new = self.target, self.target(points), []
        bases = first_bases(points) if bases is None else bases
        points, heights, bases = (each[np.isfinite(heights)] for each in (points, heights, bases))
        for turn in range(_MOST_TURNS):
            keep = ~self._is_near(points, heights, 8**0.5) & (
                turn <= 1 or len(points) < 2 or _leading(points, heights, bases)
            )
            points, heights, bases = points[keep], heights[keep], bases[keep]
            if not len(points):
                break
            bases, slope, arrived = _newton(target, points, heights, bases)
            step = np.einsum("nij,nj->ni", bases, slope)
            for n in np.flatnonzero(arrived):
                if not self._is_near(points[[n]], heights[[n]] - 1, 1)[0]:
                    new.append(Peak(points[n] + step[n], bases[n], heights[n]))
                    self.peaks = sorted([*self.peaks, new[-1]], key=lambda peak: -peak.log_mass)
            points, heights, bases, step, slope = (each[~arrived] for each in (points, heights, bases, step, slope))
            if not len(points):
                break
            gain = _line_search(target, points, heights, step, slope)
            lost = ~(np.abs(bases).max(axis=(1, 2), initial=0) < 1e60) | (np.abs(bases).max(axis=1).min(axis=1) < 1e-60)
            if self.peaks:  # far below a known peak, and hardly climbing
                lost |= (turn > 5) & (heights + 30 * np.maximum(gain, 0) < self.top - 2 * NEGLIGIBLE)
            if len(ended := np.flatnonzero(lost | (turn == _MOST_TURNS - 1))):
                ended = ended[is_trusted(heights[ended], target.noise(points[ended]))]  # rounding proves nothing
                self.strays += [Peak(points[n], bases[n], heights[n]) for n in ended]
            points, heights, bases = points[~lost], heights[~lost], bases[~lost]
        return new

    @property
    def top(self) -> float:
        return max(peak.height for peak in self.peaks)

    def _is_near(self, points: Array, heights: Array, widths: float) -> Array:
        """Which points are within so many widths of a known peak or of an image of one, and no higher."""
        near = np.zeros(len(points), dtype=bool)
        images = self.target.symmetry.images(points) if len(self.target.symmetry) > 1 else points[None]
        for peak in self.peaks:
            near |= ((peak.whitened(images) ** 2).sum(axis=2) < widths**2).any(axis=0) & (heights < peak.height + 0.01)
        return near


def first_bases(points: Array) -> Array:
    return np.asarray(np.eye(points.shape[1]) * (0.3 + 1e-4 * np.abs(points))[:, None])


def _line_search(target: Target, points: Array, heights: Array, step: Array, whitened: Array) -> Array:
    """Move the points, in place, to the best of several multiples of their steps, and give the gains in height."""
    start, before = points.copy(), heights.copy()
    expected, active = (whitened**2).sum(axis=1) / 2, np.arange(len(points))
    for strides in (_STRIDES[:1], _STRIDES[1:]) if target.cost * max(len(points) / 4, 1) > _COSTLY else (_STRIDES,):
        if not len(active):
            break
        tried = start[active, None] + strides[:, None] * step[active, None]
        values = target(tried.reshape(-1, target.dimensions)).reshape(len(active), len(strides))
        values[values == np.inf] = -np.inf
        rows = np.flatnonzero(values.max(axis=1, initial=-np.inf) > heights[active])
        best = values[rows].argmax(axis=1)
        points[active[rows]], heights[active[rows]] = tried[rows, best], values[rows, best]
        active = np.flatnonzero(~(np.abs(heights - before - expected) < 0.15 * expected))  # not as a parabola would
    return np.asarray(heights - before)


def _leading(points: Array, heights: Array, bases: Array) -> Array:
    """Which climbs are not within a width of a higher one, and so are worth continuing."""
    apart = np.linalg.norm((points - points[:, None]) @ np.linalg.pinv(bases).transpose(0, 2, 1), axis=2)
    return np.asarray(~((np.maximum(apart, apart.T) < 1) & (heights[:, None] > heights)).any(axis=0))


@cache
def _stencil(size: int) -> tuple[Array, Array, Array, Array]:
    """Each pair of axes, the unit steps, and the steps from which slopes and curvatures follow."""
    (first, second), unit = np.triu_indices(size, 1), np.eye(size)
    return first, second, unit, np.concatenate([unit, -unit, unit[first] + unit[second]])


def _newton(target: Target, points: Array, heights: Array, bases: Array) -> tuple[Array, Array, Array]:
    """Better bases, a step uphill in them, and whether each point is a peak."""
    count, size = points.shape
    first, second, unit, stencil = _stencil(size)
    creased = target.density.has_creases
    h = np.maximum(_ACROSS_CREASES if creased else 0.03, np.sqrt(1e-11 * np.abs(heights)))[
        :, None
    ]  # large enough to stand clear of rounding
    probes = points[:, None] + h[:, None] * (stencil @ bases.transpose(0, 2, 1))
    rises = target(probes.reshape(-1, size)).reshape(count, -1) - heights[:, None]
    usable = (np.abs(rises) < 1e100).all(axis=1)  # a greater rise overflows in the eigenvalues
    ahead, behind, across = np.split(np.where(usable[:, None], rises, 0.0), [size, 2 * size], axis=1)
    curvature = -((ahead + behind) / h**2)[:, None] * unit
    curvature[:, first, second] = curvature[:, second, first] = (ahead[:, first] + ahead[:, second] - across) / h**2
    bends, axes = np.linalg.eigh(curvature)
    scales = np.where(usable[:, None], np.clip(np.abs(bends), 1e-3, 1e8) ** -0.5, 0.03)
    slope = np.einsum("ni,nij->nj", (ahead - behind) / (2 * h), axes) * scales
    level = (slope**2).sum(axis=1) < (0.1 * size if creased else 0.01)
    arrived = usable & level & (bends > 0.2).all(axis=1) & (bends < 5).all(axis=1)
    slope = np.where(bends < -1e-3, np.copysign(np.maximum(np.abs(slope), 1), slope), slope)  # off a saddle
    return bases @ axes * scales[:, None], slope, arrived
