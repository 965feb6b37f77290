"""The peaks of a density in several dimensions, by Newton's method from many starts at once.

Derivatives are differences in a basis that is whitened as the search goes, so that it needs only values and copes
with any scale.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from propto.arrays import Array
from propto.engines.tails import is_trusted
from propto.engines.target import Target

_STRIDES = np.array([1, 2, 4, 16, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5])
_MOST_TURNS = 120
_COSTLY = 2000  # rows, from which a stride is tried only if the plain step disappoints
_NEGLIGIBLE = 30.0  # a peak with this much less log mass than another


@dataclass(frozen=True)
class Peak:
    centre: Array
    root: Array  # times its transpose, the inverse of the curvature
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + float(np.linalg.slogdet(self.root)[1])

    def whitened(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ np.linalg.inv(self.root).T)


def find_peaks(target: Target) -> list[Peak]:
    """Those that matter, the heaviest first. None if the search ran away uphill, as it does on an improper density."""
    peaks = _searched(target.rough) if target.is_costly else []
    if peaks:
        points, bases = np.array([peak.centre for peak in peaks]), np.array([peak.root for peak in peaks])
        peaks, stray = _climbed(target, points, [], bases)
        peaks = peaks if stray == -np.inf else []
    peaks = peaks or _searched(target)
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]


def _searched(target: Target) -> list[Peak]:
    generator, size = np.random.default_rng(0), target.dimensions
    starts = np.zeros((1, size))
    if not target.density.is_concave:
        count = int(np.clip(1e4 / target.cost, 4 if target.density.is_opaque else 10, 32))
        scattered = target.scattered(8 * count, generator)
        heights = target(scattered)
        best, anywhere = np.argsort(-heights)[: count // 2 + 1], np.flatnonzero(np.isfinite(heights))[: count // 2]
        starts = np.concatenate([starts, scattered[np.union1d(best, anywhere)]])
    peaks, stray = _climbed(target, starts, [])
    if peaks and not target.density.is_concave:
        images = _images(peaks[0].centre)
        peaks, _ = _climbed(target, images[target(images) > peaks[0].height - _NEGLIGIBLE], peaks)
    return peaks if peaks and stray < max(peak.height for peak in peaks) + 0.5 else []


def _images(centre: Array) -> Array:
    """Where symmetry would put another peak: with signs changed, two coordinates exchanged, or both."""
    size = len(centre)
    orders = [np.arange(size)]
    for a, b in combinations(range(size), 2) if size <= 12 else ():
        orders.append(np.arange(size))
        orders[-1][[a, b]] = b, a
    signs = np.vstack([np.ones(size), -np.ones(size), 1 - 2 * np.eye(size)])
    return np.asarray((centre[np.array(orders)][:, None] * signs).reshape(-1, size)[1:])


def _climbed(target: Target, points: Array, known: list[Peak], bases: Array | None = None) -> tuple[list[Peak], float]:
    """The peaks reached, with those already known, and the greatest height of a search that reached none."""
    peaks, heights = list(known), target(points)
    bases = np.eye(target.dimensions) * (0.3 + 1e-4 * np.abs(points))[:, None] if bases is None else bases
    points, heights, bases = (each[np.isfinite(heights)] for each in (points, heights, bases))
    stray = -np.inf
    for turn in range(_MOST_TURNS):
        keep = _distinct(points, heights, bases, peaks, turn)
        points, heights, bases = points[keep], heights[keep], bases[keep]
        if not len(points):
            break
        bases, step, arrived = _newton(target, points, heights, bases)
        for n in np.flatnonzero(arrived):
            if all(np.linalg.norm(peak.whitened(points[n])) > 1 for peak in peaks):
                peaks.append(Peak(points[n] + step[n], bases[n], heights[n]))
        points, heights, bases, step = (each[~arrived] for each in (points, heights, bases, step))
        gain = _strode(target, points, heights, step, np.einsum("nij,nj->ni", np.linalg.pinv(bases), step))
        lost = ~(np.abs(bases).max(axis=(1, 2), initial=0) < 1e60) | (np.abs(bases).max(axis=1).min(axis=1) < 1e-60)
        if peaks:  # far below a known peak, and hardly climbing
            lost |= (turn > 5) & (heights + 30 * np.maximum(gain, 0) < max(p.height for p in peaks) - 2 * _NEGLIGIBLE)
        if (ended := lost | (turn == _MOST_TURNS - 1)).any():  # a height that is only rounding noise proves nothing
            stray = heights[ended][is_trusted(heights[ended], target.noise(points[ended]))].max(initial=stray)
        points, heights, bases = points[~lost], heights[~lost], bases[~lost]
    return sorted(peaks, key=lambda peak: -peak.log_mass), stray


def _strode(target: Target, points: Array, heights: Array, step: Array, whitened: Array) -> Array:
    """Move the points, in place, to the best of several multiples of their steps, and give the gains in height."""
    start, before = points.copy(), heights.copy()
    expected, active = (whitened**2).sum(axis=1) / 2, np.arange(len(points))
    for strides in (_STRIDES[:1], _STRIDES[1:]) if target.cost > _COSTLY else (_STRIDES,):
        tried = start[active, None] + strides[:, None] * step[active, None]
        values = target(tried.reshape(-1, target.dimensions)).reshape(len(active), len(strides))
        values[values == np.inf] = -np.inf
        rows = np.flatnonzero(values.max(axis=1, initial=-np.inf) > heights[active])
        best = values[rows].argmax(axis=1)
        points[active[rows]], heights[active[rows]] = tried[rows, best], values[rows, best]
        active = np.flatnonzero(~(np.abs(heights - before - expected) < 0.15 * expected))  # not as a parabola would
    return np.asarray(heights - before)


def _distinct(points: Array, heights: Array, bases: Array, peaks: list[Peak], turn: int) -> Array:
    """Which searches are neither on top of a known peak nor just behind another search."""
    keep = np.ones(len(points), dtype=bool)
    for peak in peaks:
        distance = (peak.whitened(points) ** 2).sum(axis=1) / 2
        keep &= ~((distance < 4) & (heights < peak.height + 0.01))
    if turn > 1 and len(points) > 1:
        apart = np.linalg.norm((points - points[:, None]) @ np.linalg.pinv(bases).transpose(0, 2, 1), axis=2)
        keep &= ~((np.maximum(apart, apart.T) < 1) & (heights[:, None] > heights)).any(axis=0)
    return keep


def _newton(target: Target, points: Array, heights: Array, bases: Array) -> tuple[Array, Array, Array]:
    """Better bases, a step uphill, and whether each point is a peak."""
    count, size = points.shape
    first, second = np.triu_indices(size, 1)
    unit = np.eye(size)
    stencil = np.concatenate([unit, -unit, unit[first] + unit[second]])
    h = np.maximum(0.03, np.sqrt(1e-11 * np.abs(heights)))[:, None]  # large enough to stand clear of rounding
    probes = points[:, None] + h[:, None] * (stencil @ bases.transpose(0, 2, 1))
    rises = target(probes.reshape(-1, size)).reshape(count, -1) - heights[:, None]
    usable = np.isfinite(rises).all(axis=1)
    ahead, behind, across = np.split(np.where(usable[:, None], rises, 0.0), [size, 2 * size], axis=1)
    curvature = -((ahead + behind) / h**2)[:, None] * unit
    curvature[:, first, second] = curvature[:, second, first] = (ahead[:, first] + ahead[:, second] - across) / h**2
    bends, axes = np.linalg.eigh(curvature)
    scales = np.where(usable[:, None], np.clip(np.abs(bends), 1e-3, 1e8) ** -0.5, 0.03)
    slope = np.einsum("ni,nij->nj", (ahead - behind) / (2 * h), axes) * scales
    arrived = usable & ((slope**2).sum(axis=1) < 0.01) & (bends > 0.2).all(axis=1) & (bends < 5).all(axis=1)
    slope = np.where(bends < -1e-3, np.copysign(np.maximum(np.abs(slope), 1), slope), slope)  # off a saddle
    bases = bases @ axes * scales[:, None]
    return bases, np.einsum("nij,nj->ni", bases, slope), arrived
