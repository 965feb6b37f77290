"""Searching a density in several dimensions for every peak that matters.

A concave density takes one climb. Any other is climbed from scattered starts, and that is all if they meet at one peak
and nothing in the model's form can make a narrow or a mirrored one. Otherwise the search goes on in rounds. Each round
climbs from fresh scattered starts, from the new peaks with their components exchanged, and from the highest summits
along lines through the best peaks, swept as finely as the likelihood can ripple. A round has more starts the more
peaks are known. The search has settled when two rounds in a row add no peak with over exp(-20) of the heaviest's mass;
one round will do if only one peak has ever been met, and the model has no wave or bump.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from propto import progress
from propto.arrays import Array
from propto.engines.conjugate.gaussian import listed
from propto.engines.coordinates import kind_between
from propto.engines.modes.newton import NEGLIGIBLE, Climber, Peak, first_bases
from propto.engines.target_density import Target
from propto.errors import NotSettledError
from propto.routing import Shortcut

__all__ = ["Peak", "find_peaks"]

_MATTERS = 20.0
_QUIET_ROUNDS, _MOST_ROUNDS = 2, 24
_MOST_PEAKS, _FEW_DIMENSIONS = 300, 3
_STARTS_FOR_A_PEAK, _MOST_STARTS = 3, 300  # of each kind, in a round
_SWEPT_PEAKS = 2  # in a round
_LINES_WORK = 1e7  # in rows times points: past it, a round sweeps a parameter only twice
_TOWARDS_BOUNDS = np.array([-12, -9, -7, -5, -3.5, -2, -1, 0, 1, 2, 3.5, 5, 7, 9, 12])


def find_peaks(target: Target) -> list[Peak]:
    """Those that matter, the heaviest first, and without their images under the target's symmetries.

    There are none if a climb ran away uphill, as it does on an improper density.
    """
    progress.report("looking for modes")
    search = _Multistart(target)
    thins = target.is_costly and not target.density.has_fine_ripples and Shortcut.THINNED_ROWS.take()
    if thins and (rough := _Multistart(target.rough).settled()):
        points, bases = np.array([peak.centre for peak in rough]), np.array([peak.root for peak in rough])
        search.climb(points, bases)
    if search.peaks and not search.strays:  # a few rows that the thinning left out may hold a peak of their own
        peaks = search.widened(quiet_rounds=1, scattering=False)
    else:
        peaks = _Multistart(target).settled()
    if not peaks and target.density.has_moving_end:
        peaks = _Multistart(Target(target.density.tapered, target.environment)).settled()
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - NEGLIGIBLE]


class _Multistart(Climber):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._generator = np.random.default_rng(0)
        most = 32 if target.density.is_rugged or target.dimensions > 2 else 16
        self._count = int(np.clip(1e4 / target.cost, 4 if target.density.is_opaque else 10, most))

    def settled(self) -> list[Peak]:
        starts = np.zeros((1, self.target.dimensions))
        self.climb(starts if self.target.density.is_concave else np.vstack([starts, self._scattered(self._count)]))
        if not self.peaks or (not self.target.density.is_rugged and self._is_outclimbed(-np.inf)):
            return self._crest() if self.target.density.has_creases and self.target.dimensions > _FEW_DIMENSIONS else []
        return self.widened(_QUIET_ROUNDS, scattering=True)

    def _crest(self) -> list[Peak]:
        """Among many creases a climb may never arrive. The highest end will do for a proposal, if it is a summit."""
        end = max(self.strays, key=lambda each: each.height, default=None)
        if end is None or self.target.density.is_rugged or not np.isfinite(end.log_mass):
            return []
        is_heaviest = all(end.log_mass > peak.log_mass + _MATTERS for peak in self.peaks)
        around = end.centre + 3 * np.vstack([end.root.T, -end.root.T])
        return [end] if is_heaviest and (self.target(around) < end.height).all() else []

    def widened(self, quiet_rounds: int, *, scattering: bool) -> list[Peak]:
        density, swept, quiet = self.target.density, set[Peak](), 0
        if density.is_concave:
            return self.peaks
        new = self.peaks + self.climb(self._mirrored(self.peaks[:1]))
        if len(self.peaks) == 1 and not density.is_rugged:
            return self.peaks
        for _ in range(_MOST_ROUNDS):
            known = self._mattering(self.peaks)
            progress.report(f"looking for modes, {len(known)} so far")
            if len(known) > _MOST_PEAKS:
                break
            count = min(self._count // 2 + _STARTS_FOR_A_PEAK * len(known), _MOST_STARTS)
            through = [peak for peak in known if peak not in swept][:_SWEPT_PEAKS]
            swept.update(through)
            starts = [self._mirrored(self._mattering(new)), *([self._scattered(count)] if scattering else [])]
            points = np.concatenate(starts)
            summits = [(points, first_bases(points)), *self._summits(through, count)]
            new = self.climb(*map(np.concatenate, zip(*summits, strict=True)))
            quiet = 0 if self._mattering(new) else quiet + 1
            if quiet >= (quiet_rounds if len(self.peaks) > 1 or density.has_fine_ripples else 1):
                return [] if self._is_outclimbed(self.peaks[0].log_mass - _MATTERS) else self.peaks
        raise NotSettledError(
            f"The posterior of {listed([each.name for each in density.maps])} has at least {len(known)} separate "
            "modes, and the search for them keeps finding more. Narrow the priors, above all that of a period or a "
            "position, or remove parts of the model that the data do not support."
        )

    def _mattering(self, peaks: list[Peak]) -> list[Peak]:
        return [peak for peak in peaks if peak.log_mass > self.peaks[0].log_mass - _MATTERS]

    def _is_outclimbed(self, least_log_mass: float) -> bool:
        """Whether a climb that reached no peak ended above them all, and not on a ridge too thin to matter.

        Where creases meet, the density rises a little above a peak that was measured across them.
        """
        margin = 0.5 * (self.target.dimensions if self.target.density.has_creases else 1)
        return any(each.height >= self.top + margin and not each.log_mass < least_log_mass for each in self.strays)

    def _scattered(self, count: int) -> Array:
        """Random starts: half are the highest of many points, and half are taken whatever their height."""
        points = self.target.scattered(8 * count, self._generator)
        heights = self.target(points)
        best, anywhere = np.argsort(-heights)[: count // 2 + 1], np.flatnonzero(np.isfinite(heights))[: count // 2]
        return np.asarray(points[np.union1d(best, anywhere)])

    def _mirrored(self, peaks: list[Peak]) -> Array:
        """Where peaks would lie but for the priors, or if one sign or all of them hardly mattered."""
        size = self.target.dimensions
        centres = np.reshape([peak.centre for peak in peaks], (-1, size))
        signs = np.vstack([-np.ones(size), 1 - 2 * np.eye(size)])
        points = np.concatenate([*self.target.density.moves.images(centres), *(centres * signs[:, None])])
        heights = np.where(self._is_near(points, np.full(len(points), -np.inf), 1), -np.inf, self.target(points))
        best = np.argsort(-heights)[:_MOST_STARTS]
        return np.asarray(points[best[heights[best] > self.top - 2 * NEGLIGIBLE]])

    def _summits(self, through: list[Peak], count: int) -> Iterator[tuple[Array, Array]]:
        """For each parameter that ripples, the highest local maxima of lines along it, with bases to climb them in."""
        for axis, sweep in enumerate(self.target.density.sweeps):
            if not sweep.ripples:
                continue
            bases = [base for peak in through for base in (peak.centre, self._shaken(peak))]
            bases += [self._shaken(self.peaks[0]) for _ in range(4 if sweep.has("wave", "bump") else not through)]
            lines: list[tuple[Array, Array, Array]] = []
            work = 0
            for base in bases:
                if len(lines) < 2 or work < _LINES_WORK:
                    probes = self.target.probes(base, axis)
                    if probes.are_outermost(
                        np.array([peak.centre[axis] for peak in self._mattering(self.peaks)])
                    ).any():
                        raise sweep.too_fast()
                    lines.append(self._line(base, axis, probes.values))
                    work += len(probes.values) * self.target.cost
            points, heights, widths = map(np.concatenate, zip(*lines, strict=True))
            fresh = np.flatnonzero(heights > -np.inf)
            fresh = fresh[np.argsort(-heights[fresh])[: 8 * count]]
            fresh = fresh[~self._is_near(points[fresh], heights[fresh], 3)][
                : count if sweep.has("wave") else count // 2
            ]
            steps = first_bases(points[fresh])
            steps[:, axis, axis] = np.minimum(steps[:, axis, axis], widths[fresh])
            yield points[fresh], steps

    def _shaken(self, peak: Peak) -> Array:
        """The peak with some coordinates drawn afresh, and some with their signs changed."""
        signs = [-1 if kind_between(each.lower, each.upper) == "line" else 1 for each in self.target.density.maps]
        choices = [peak.centre, peak.centre * signs, self.target.scattered(1, self._generator)[0]]
        return np.asarray(np.choose(self._generator.integers(3, size=len(signs)), choices))

    def _line(self, base: Array, axis: int, u: Array) -> tuple[Array, Array, Array]:
        """The local maxima along an axis, their heights, and the spacing at each."""
        each = self.target.density.maps[axis]
        u = np.union1d(u, _TOWARDS_BOUNDS) if kind_between(each.lower, each.upper) == "between" else u
        points = np.tile(base, (len(u), 1))
        points[:, axis] = u
        heights = np.concatenate([[-np.inf], self.target(points), [-np.inf]])
        tops = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
        return points[tops], heights[tops + 1], (np.gradient(u) if len(u) > 1 else np.ones(len(u)))[tops]
