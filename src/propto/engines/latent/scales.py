"""The density of the scales once the effects are integrated out, and the search for its peaks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from propto.arrays import Array
from propto.engines.coordinates import kind_between
from propto.engines.modes.newton import Climber, Peak
from propto.engines.sampling.sample import FailedCheckError
from propto.engines.target_density import Target

_NARROW = 0.08  # a width, in a log or logit, within which a peak is nearly Normal and no ridge bends
_RIVAL = 9.0  # a second peak matters if it has no more than this much less log mass
_HOPS = (1.5, 3.0, 5.0, 8.0)  # in a log, to look for one
_MOST_TURNS, _CLOSE = 12, 2.5  # of a sparing climb, which ends with a step of so many widths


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

    @property
    def kinds(self) -> Array:
        return np.array([kind_between(each.lower, each.upper) for each in self.density.maps], dtype=str)

    def is_narrow(self, widths: Array) -> Array:
        return np.asarray((widths < _NARROW) & (self.kinds != "line"))


def climbed(target: Collapsed, starts: Array) -> list[Peak]:
    """The peaks that matter, the heaviest first."""
    climber = Climber(target)
    climber.climb(starts)
    if not climber.peaks or any(each.height > climber.top + 0.5 for each in climber.strays):
        raise FailedCheckError("the scales have no clear peak")
    if len(further := rivals(target, climber.peaks[0])):
        climber.climb(further)
    return weighty(climber.peaks)


def sparing_peak(target: Collapsed, point: Array) -> Peak | None:
    """From as few points as may be. Until it is close, each scale moves on its own.

    An sd that is far too large moves as if its log t had the log density -n t - s exp(-2 t), as a lone sd's has.
    """
    size, is_sd, h = len(point), target.kinds == "above", np.full(len(point), 0.01)
    first, second = np.triu_indices(size, 1)
    for _ in range(_MOST_TURNS):
        heights = target(point + np.vstack([0 * h, steps := np.diag(h), -steps]))
        ahead, behind = np.split(heights[1:] - heights[0], 2)
        slope, bend = (ahead - behind) / (2 * h), -(ahead + behind) / h**2
        if not np.isfinite(heights).all():
            return None
        step = slope / np.maximum(np.abs(bend), 1e-300)
        lone = -np.log(np.clip(1 - 2 * step, 0.02, 50)) / 2
        step = np.where(is_sd, np.minimum(lone, np.maximum(step, -0.45)), step)  # Newton's, unless it is far down
        if (bend > 0).all() and step**2 @ bend < _CLOSE**2:
            across = ahead[first] + ahead[second] + heights[0] - target(point + steps[first] + steps[second])
            curvature = np.diag(bend)
            curvature[first, second] = curvature[second, first] = across / (h[first] * h[second])
            if not np.isfinite(across).all() or np.linalg.eigvalsh(curvature)[0] <= 0:
                return None
            step = np.linalg.solve(curvature, bend * step)
            if step @ curvature @ step < _CLOSE**2:
                return Peak(point + step, np.linalg.cholesky(np.linalg.inv(curvature)), heights[0] + slope @ step / 2)
        point = point + np.where(target.kinds == "line", step, np.clip(step, -2, 2))
        h = np.minimum(0.5 * np.abs(bend) ** -0.5, np.where(target.kinds == "line", 100 * h, 0.1))
    return None


def rivals(target: Target, peak: Peak, settled: Array | None = None) -> Array:
    """Places from which another peak may be reached: those along each axis at which the density has risen again.

    An sd may be small, or large enough to let the effects absorb an intercept whose prior is far from the data.
    A bounded scale is mirrored instead, since an AR1 whose gaps are mostly even hardly tells rho from -rho.
    Any `settled` axes are left out.
    """
    lines = []
    for axis in range(target.dimensions) if settled is None else np.flatnonzero(~settled):
        each, at, unit = target.density.maps[axis], peak.centre[axis], np.eye(target.dimensions)[axis]
        is_bounded = kind_between(each.lower, each.upper) == "between"
        for moves in [at * np.array([-0.5, -1, -1.5, -2])] if is_bounded else np.outer([-1, 1], _HOPS):
            lines.append(peak.centre + np.outer(moves, unit))
    points = np.reshape(lines, (len(lines), len(_HOPS), target.dimensions))
    heights = target(np.vstack(lines)).reshape(points.shape[:2]) if lines else np.empty(points.shape[:2])
    return np.asarray(points[np.diff(heights, prepend=peak.height) > 0.5])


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
