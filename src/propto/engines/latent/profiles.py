"""Coordinates in which the density of the scales is nearly Normal.

The log of an sd has a long left tail, and may have a wall on its right. As one sd nears 0 the others
settle, so the ridge bends. Each scale in turn is therefore profiled, with the later ones kept on the ridge, and is then
measured in the normal scores of its profile.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from propto.arrays import Array
from propto.engines.latent.scales import Collapsed, rivals, weighty
from propto.engines.modes.newton import Climber, Peak
from propto.engines.sampling.sample import FailedCheckError

_LADDER = np.array([1.2, 2.5, 4, 6.5, 10, 16, 26, 42, 70, 120, 200, 400])  # in widths of the peak
_DEEP, _DEEP_ENOUGH = 7.5, 6.0  # in log density, where a profile ends, and where it may if it can go no further
_SKIPPED = 2  # rungs, along a narrow axis
_IDLE, _NUDGE = 0.05, 0.3  # in widths: a ridge that has moved less by then is left; and the difference for a slope
_KNOTS, _REACH = 600, 5.0


def about_peaks(target: Collapsed, peak: Peak) -> Profiles | SeveralProfiles:
    """The map about this one, and about any other that it leads to."""
    climber = Climber(target)
    climber.peaks = [peak]
    if len(starts := rivals(target, peak)):
        climber.climb(starts, np.repeat(peak.root[None], len(starts), axis=0))
    peaks = weighty(climber.peaks)
    return SeveralProfiles(target, peaks) if peaks[1:] else Profiles(target, peaks[0])


class _Axis(NamedTuple):
    """Tables of normal scores, of distances along the axis, and of the ridge's places on all the axes."""

    scores: Array
    distances: Array
    ridge: Array

    def aside(self, along: Array) -> Array:
        return np.column_stack([np.interp(along, self.distances, each) for each in self.ridge.T])


class Profiles:
    """A triangular map from normal scores to the scales' coordinates, which takes the widest scale first."""

    def __init__(self, target: Collapsed, peak: Peak) -> None:
        order = np.argsort(-np.linalg.norm(peak.root, axis=1))
        self._centre, self._root = peak.centre, np.empty_like(peak.root)
        self._root[order] = np.linalg.cholesky(peak.root[order] @ peak.root[order].T)
        size, height = len(order), target(self._centre[None])[0]
        self.highest, self._top, self._height = self._centre, height, height  # of the points that are tried
        self._narrow = target.is_narrow(np.linalg.norm(peak.root, axis=1))[order]
        axis, sign = np.tile(np.arange(size), 2), np.repeat([-1, 1], size)
        is_narrow, is_open = self._narrow[axis], np.ones(2 * size, dtype=bool)
        follows = (axis[:, None] < np.arange(size)) & ~is_narrow[:, None]
        drops, ridge = np.full((2 * size, len(_LADDER)), np.nan), np.zeros((2 * size, len(_LADDER), size))
        for rung, distance in enumerate(_LADDER):
            if not len(going := np.flatnonzero(is_open & (~is_narrow | (rung >= _SKIPPED)))):
                continue
            if rung > 1:
                stride = (distance - _LADDER[rung - 1]) / (_LADDER[rung - 1] - _LADDER[rung - 2])
                ridge[:, rung] = ridge[:, rung - 1] + stride * (ridge[:, rung - 1] - ridge[:, rung - 2])
                follows &= ~self._narrow | (np.abs(ridge[:, 1]) > _IDLE)
            guess = ridge[going, rung] + distance * sign[going, None] * np.eye(size)[axis[going]]
            heights, steps = self._onto_ridge(target, guess, follows[going])
            drops[going, rung], ridge[going, rung] = height - heights, ridge[going, rung] + steps
            is_open[going] = drops[going, rung] < np.where(is_narrow[going], _DEEP_ENOUGH, _DEEP)
        near, far = _LADDER[:_SKIPPED], _LADDER[_SKIPPED]
        steepness = np.maximum(drops[is_narrow, _SKIPPED, None], 0.05) / (far**2 / 2)
        drops[is_narrow, :_SKIPPED] = near**2 / 2 * steepness ** (near / far)
        self._axes = [_tabulated(drops[n::size], ridge[n::size]) for n in range(size)]

    @property
    def has_higher(self) -> bool:
        """Whether a profile has met a higher peak than that from which it started."""
        return bool(self._top > self._height + 1)

    def _onto_ridge(self, target: Collapsed, guess: Array, follows: Array) -> tuple[Array, Array]:
        """A Newton step along each axis that follows, and the log mass across the ridge that it leads to."""
        line, axis = np.nonzero(follows)
        aside, wide = np.eye(guess.shape[1])[axis], ~self._narrow[axis]  # along a narrow axis the curvature stays 1
        probes = guess[line] + aside * np.where(wide, 1, _NUDGE)[:, None], (guess[line] - aside)[wide]
        points = self._centre + np.vstack([guess, *probes]) @ self._root.T
        if (heights := target(points)).max() > self._top:
            self.highest, self._top = points[heights.argmax()], heights.max()
        heights, ahead, behind = np.split(heights, [len(guess), len(guess) + len(line)])
        slope, bend = (ahead - heights[line]) / _NUDGE + _NUDGE / 2, np.ones(len(line))
        slope[wide], bend[wide] = (ahead[wide] - behind) / 2, 2 * heights[line[wide]] - behind - ahead[wide]
        bend = np.clip(np.nan_to_num(bend, nan=1.0), 0.25, 100)
        slope, steps = np.nan_to_num(slope, posinf=0.0, neginf=0.0), np.zeros(guess.shape)
        steps[line, axis] = step = np.clip(slope / bend, -3, 3)
        gains = step * (slope - bend * step / 2) - np.log(bend) / 2
        return heights + np.bincount(line, gains, len(guess)), steps

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        """The points, and the log of the Jacobian at each."""
        whitened, log_slope = np.zeros(scores.shape), np.full(len(scores), np.linalg.slogdet(self._root)[1])
        for n, axis in enumerate(self._axes):
            along, slope = _interpolated(scores[:, n], axis.scores, axis.distances)
            whitened += axis.aside(along)
            whitened[:, n] += along
            log_slope += np.log(slope)
        return self._centre + whitened @ self._root.T, log_slope

    def inverse(self, points: Array) -> tuple[Array, Array]:
        """The scores, and the same Jacobian."""
        scores = (points - self._centre) @ np.linalg.inv(self._root).T
        log_slope = np.full(len(scores), np.linalg.slogdet(self._root)[1])
        for n, axis in enumerate(self._axes):
            scores -= axis.aside(scores[:, n])
            scores[:, n], slope = _interpolated(scores[:, n], axis.distances, axis.scores)
            log_slope -= np.log(slope)
        return scores, log_slope


class SeveralProfiles:
    """A map for several peaks. The first score picks one, which answers only for the points that are nearest to it."""

    def __init__(self, target: Collapsed, peaks: list[Peak]) -> None:
        self._peaks, self._profiles = peaks, [Profiles(target, peak) for peak in peaks]
        self._shares = 0.8 * softmax([peak.log_mass for peak in peaks]) + 0.2 / len(peaks)

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        starts, level = np.cumsum(self._shares) - self._shares, ndtr(scores[:, 0])
        chosen, own = np.searchsorted(starts, level, "right") - 1, scores.copy()
        own[:, 0] = ndtri(np.clip((level - starts[chosen]) / self._shares[chosen], 1e-15, 1 - 1e-15))
        points, log_slope = np.empty(scores.shape), np.empty(len(scores))
        for number, profiles in enumerate(self._profiles):
            points[chosen == number], log_slope[chosen == number] = profiles(own[chosen == number])
        log_slope += (own[:, 0] ** 2 - scores[:, 0] ** 2) / 2 - np.log(self._shares[chosen])
        nearest = np.argmin([np.linalg.norm(peak.whitened(points), axis=1) for peak in self._peaks], axis=0)
        return points, np.where(nearest == chosen, log_slope, -np.inf)


def _interpolated(x: Array, knots: Array, values: Array) -> tuple[Array, Array]:
    """Linearly, and beyond the ends too; with the slopes."""
    cell = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    slope = (np.diff(values) / np.diff(knots))[cell]
    return values[cell] + slope * (x - knots[cell]), slope


def _tabulated(drops: Array, ridge: Array) -> _Axis:
    """From how far the log density has dropped, and where the ridge lies, at the rungs on either side."""
    from scipy.interpolate import Akima1DInterpolator

    (back, behind), (forth, ahead) = map(_side, drops)
    places, drops = np.concatenate([-back[::-1], forth]), np.concatenate([behind[::-1], ahead])
    ridge = np.vstack([ridge[0, : len(back)][::-1], ridge[1, : len(forth)]])
    smooth = np.column_stack([np.log(2 * drops / places**2), ridge / places[:, None]])
    ends = [_extended(back, behind), _extended(forth, ahead)]
    t = np.sinh(np.linspace(-np.arcsinh(ends[0][0] / 2), np.arcsinh(ends[1][0] / 2), _KNOTS)) * 2
    inside = np.clip(t, places[0], places[-1])
    smooth = Akima1DInterpolator(places, smooth, method="makima")(inside)
    beyond = np.where(t < 0, ends[0][1], ends[1][1]) * abs(t - inside)
    density = np.exp(-np.exp(smooth[:, 0]) * inside**2 / 2 - beyond)
    mass = np.concatenate([[0], np.cumsum(np.diff(t) * (density[1:] + density[:-1]))])
    kept = np.abs(scores := ndtri(mass / mass[-1])) < _REACH
    return _Axis(scores[kept], t[kept], (smooth[:, 1:] * t[:, None])[kept])


def _side(drops: Array) -> tuple[Array, Array]:
    """The rungs of the ladder as far as the first that is deep, and the drops at them."""
    count = int(np.argmax(np.append(~(drops < _DEEP), True)))
    count += count < len(drops) and bool(np.isfinite(drops[count]))
    if not count or drops[count - 1] < _DEEP_ENOUGH:
        raise FailedCheckError("the density of the scales does not fall away before rounding hides it")
    return _LADDER[:count], np.maximum(drops[:count], 0.05)


def _extended(places: Array, drops: Array) -> tuple[float, float]:
    """How far a tail reaches if it goes on falling as it last did, and that slope."""
    slope = max((drops[-1] - np.append(0, drops)[-2]) / (places[-1] - np.append(0, places)[-2]), 0.1)
    return places[-1] + max(20 - drops[-1], 0) / slope, slope
