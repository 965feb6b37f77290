"""The density of the scales once the effects are integrated out, and coordinates in which it is nearly Normal.

The log of an sd has a long left tail, and may have a wall on its right. As one sd nears 0 the others
settle, so the ridge bends. Each scale in turn is therefore profiled, with the later ones kept on the ridge, and is then
measured in the normal scores of its profile.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from propto.arrays import Array
from propto.engines.coordinates import kind_between
from propto.engines.modes.newton import Climber, Peak
from propto.engines.sampling.sample import FailedCheckError
from propto.engines.target_density import Target

_LADDER = np.array([1.2, 2.5, 4, 6.5, 10, 16, 26, 42, 70, 120, 200, 400])  # in widths of the peak
_DEEP, _DEEP_ENOUGH = 7.5, 6.0  # in log density, where a profile ends, and where it may if it can go no further
_NARROW = 0.08  # a width, in a log or logit, across which no ridge bends
_KNOTS, _REACH = 600, 5.0
_RIVAL = 9.0  # a second peak matters if it has no more than this much less log mass
_HOPS = (1.5, 3.0, 5.0, 8.0)  # in a log, to look for one


@dataclass(frozen=True, eq=False)
class Collapsed(Target):
    """The scales' own terms, plus the log of the integral over the effects, which takes `work` nanoseconds a point."""

    log_integral: Callable[[Array], Array]
    work: int

    def unchecked(self, points: Array) -> Array:
        """NaN where rounding has taken the digits."""
        own = super().__call__(points)
        return np.where(own > -np.inf, own + self.log_integral(points), own) if len(points) else own

    def __call__(self, points: Array) -> Array:
        return np.asarray(np.fmax(self.unchecked(points), -np.inf))

    @property
    def cost(self) -> int:
        return 10 + self.work // 50


def climbed(target: Target, starts: Array) -> list[Peak]:
    """The peaks that matter, the heaviest first."""
    climber = Climber(target)
    climber.climb(starts)
    if not climber.peaks or any(each.height > climber.top + 0.5 for each in climber.strays):
        raise FailedCheckError("the scales have no clear peak")
    if len(further := rivals(target, climber.peaks[0])):
        climber.climb(further)
    return weighty(climber.peaks)


def rivals(target: Target, peak: Peak) -> Array:
    """Places from which another peak may be reached: those along each axis at which the density has risen again.

    An sd may be small, or large enough to let the effects absorb an intercept whose prior is far from the data.
    A bounded scale is mirrored instead, since an AR1 whose gaps are mostly even hardly tells rho from -rho.
    """
    lines = []
    for each, at, unit in zip(target.density.maps, peak.centre, np.eye(target.dimensions), strict=True):
        is_bounded = kind_between(each.lower, each.upper) == "between"
        for moves in [at * np.array([-0.5, -1, -1.5, -2])] if is_bounded else np.outer([-1, 1], _HOPS):
            lines.append(peak.centre + np.outer(moves, unit))
    points = np.reshape(lines, (len(lines), len(_HOPS), target.dimensions))
    heights = target(np.vstack(lines)).reshape(points.shape[:2]) if lines else np.empty(points.shape[:2])
    return np.asarray(points[np.diff(heights, prepend=peak.height) > 0.5])


def about_peaks(target: Collapsed, peak: Peak) -> Profiles | SeveralProfiles:
    """The map about this one, and about any other that it leads to."""
    climber = Climber(target)
    climber.peaks = [peak]
    if len(starts := rivals(target, peak)):
        climber.climb(starts, np.repeat(peak.root[None], len(starts), axis=0))
    peaks = weighty(climber.peaks)
    return SeveralProfiles(target, peaks) if peaks[1:] else Profiles(target, peaks[0])


def weighty(peaks: list[Peak]) -> list[Peak]:
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _RIVAL]


def rough_peak(target: Target, start: Array, root: Array | None) -> Peak:
    """For a proposal. Where kinks keep the climb from arriving, the highest point that it reached will do."""
    if not target.dimensions:
        return Peak(start, np.eye(0), float(target(start[None])[0]))
    climber = Climber(target)
    climber.climb(start[None], None if root is None else root[None])
    if climber.peaks:
        return climber.peaks[0]
    if not climber.strays:
        raise FailedCheckError("the scales have no clear peak")
    return replace(climber.strays[0], root=0.3 * np.eye(len(start)) if root is None else root)


def check_proper(target: Target, priors: Target, peak: Peak) -> None:
    """Where a prior has no finite mass, as 1 / sd has none near 0, the likelihood must go on falling."""
    in_logs = np.flatnonzero([kind_between(each.lower, each.upper) != "line" for each in target.density.maps])
    if not len(in_logs):
        return
    units = np.vstack([sign * np.eye(target.dimensions)[in_logs] for sign in (1, -1)])
    near, far = np.split(priors(peak.centre + np.vstack([50 * units, 60 * units])), 2)
    for unit in units[far - near > -1e-6]:
        if (np.diff(target(peak.centre + np.outer([5, 8, 11], unit))) > -1).any():
            raise FailedCheckError("the density of the scales may have no finite mass")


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
        axis, sign, going = np.tile(np.arange(size), 2), np.repeat([-1, 1], size), np.arange(2 * size)
        follows = (axis[:, None] < np.arange(size)) & (np.linalg.norm(self._root, axis=0)[axis, None] > _NARROW)
        drops, ridge = np.full((2 * size, len(_LADDER)), np.nan), np.zeros((2 * size, len(_LADDER), size))
        for rung, distance in enumerate(_LADDER):
            if not len(going):
                break
            if rung > 1:
                stride = (distance - _LADDER[rung - 1]) / (_LADDER[rung - 1] - _LADDER[rung - 2])
                ridge[:, rung] = ridge[:, rung - 1] + stride * (ridge[:, rung - 1] - ridge[:, rung - 2])
            guess = ridge[going, rung] + distance * sign[going, None] * np.eye(size)[axis[going]]
            heights, steps = self._onto_ridge(target, guess, follows[going])
            drops[going, rung], ridge[going, rung] = height - heights, ridge[going, rung] + steps
            going = going[drops[going, rung] < _DEEP]
        self._axes = [_tabulated(drops[n::size], ridge[n::size]) for n in range(size)]

    @property
    def has_higher(self) -> bool:
        """Whether a profile has met a higher peak than that from which it started."""
        return bool(self._top > self._height + 1)

    def _onto_ridge(self, target: Collapsed, guess: Array, follows: Array) -> tuple[Array, Array]:
        """A Newton step along each axis that follows, and the log mass across the ridge that it leads to."""
        line, axis = np.nonzero(follows)
        aside = np.eye(guess.shape[1])[axis]
        points = self._centre + np.vstack([guess, guess[line] - aside, guess[line] + aside]) @ self._root.T
        if (heights := target(points)).max() > self._top:
            self.highest, self._top = points[heights.argmax()], heights.max()
        heights, behind, ahead = np.split(heights, [len(guess), len(guess) + len(line)])
        bend = np.clip(np.nan_to_num(2 * heights[line] - behind - ahead, nan=1.0), 0.25, 100)
        slope, steps = np.nan_to_num((ahead - behind) / 2, posinf=0.0, neginf=0.0), np.zeros(guess.shape)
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
