"""With a Normal likelihood the effects are exactly Normal given the scales, so only the scales are sampled.

Where one point costs much, the density of the scales is replaced by a regression on a few of them, whose error is
measured by leaving each out. The effects' laws are then mixtures over a small sample with the same low moments.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtr, ndtri

from propto import progress
from propto.algebra.build import ZERO
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.latent.profiles import Profiles
from propto.engines.latent.scales import Collapsed, check_proper, climbed, rivals, sparing_peak
from propto.engines.latent.weighted_scales import FEW_SCALES, WeightedScales
from propto.engines.latent.working_model import LatentModel, WorkingModel
from propto.engines.modes.newton import Peak
from propto.engines.nodes import Nodes, Resolution
from propto.engines.sampling.batch_means import BatchMeans
from propto.engines.sampling.importance import Stratum, by_importance
from propto.engines.sampling.proposal import Proposal
from propto.engines.sampling.sample import FailedCheckError, Sample, generator_for, resampled
from propto.engines.sampling.sinh_transform import SinhNormal
from propto.engines.target_density import Target
from propto.numerics.sobol import sobol_points
from propto.routing import Shortcut

_AIM, _ROUGH_AIM = 0.005, 0.02
_CHEAP, _COSTLY, _DEAR = 2e4, 1.5e5, 6e5  # nanoseconds for a point
_USUAL_WORK, _WORK_OF_QUESTION, _MOST_WORK = 7e8, 2e9, 2e10
_THRIFTS = 100, 25  # times the work that the general sampler is told of: a sample takes a second, or else four
_AMPLE = 2**14  # points, for a question that draws effects at each
_STRAIN = 8.0  # in log density
_SPREAD, _FARTHEST = 1.35, 3.6  # of the regression's points, in normal scores: they reach as far as the profiles


def collapsed(model: LatentModel, prior: Target, rough: bool = False) -> Collapsed:
    working = WorkingModel(model, is_rough=rough)

    def block(points: Array) -> Array:
        given = working.given(prior.values(points), np.ones((1, len(points))))
        return np.asarray(model.log_density(given.known, given.effects()) - given.log_density())

    def log_integral(points: Array) -> Array:
        return np.concatenate(model.in_blocks(lambda some: block(points[some]), len(points)))

    return Collapsed(prior.density, prior.environment, log_integral, model.cost)


def sampled_scales(
    model: LatentModel,
    target: Collapsed,
    priors: Target,
    starts: Array,
    leaps: Array,
    accuracy: float | None,
    seed: int | None,
) -> Sample:
    """Scales with several peaks, or that profiles do not suit, go to the general importance sampler.

    Each of the `leaps` leads from the first peak to a place from which another may be reached.
    """
    if target.work > _DEAR and not len(leaps):
        sparing = partial(_sparingly, model, target, priors, starts[0], accuracy, seed)
        if sample := Shortcut.SPARING_SEARCH.attempt(sparing):
            return sample
    peaks = climbed(target, starts[: 1 if target.work > _COSTLY else None])
    if len(leaps):
        peaks = climbed(target, np.vstack([*(each.centre for each in peaks), peaks[0].centre + leaps]))
    check_proper(target, priors, peaks[0])
    profiles = [Profiles(target, peak) for peak in peaks]  # which decline if rounding hides any of the mass
    try:
        if peaks[1:] or profiles[0].has_higher:
            raise FailedCheckError("the scales have several modes")
        return _about(target, target, peaks[0], profiles[0], accuracy, seed)
    except FailedCheckError:
        if target.work > _COSTLY:
            raise
    peaks = (
        climbed(target, np.vstack([*(each.centre for each in peaks), profiles[0].highest]))
        if profiles[0].has_higher
        else peaks
    )
    names = tuple(each.name for each in target.density.maps)
    hasty, patient = (Stratum(replace(target, work=thrift * target.work), peaks, names) for thrift in _THRIFTS)
    with suppress(FailedCheckError):
        return by_importance([hasty], seed, accuracy)
    return by_importance([patient], seed, accuracy)


def _sparingly(
    model: LatentModel, target: Collapsed, priors: Target, start: Array, accuracy: float | None, seed: int | None
) -> Sample | None:
    """With the peak and the profiles from few points and rough factors, if there is plainly one peak.

    A well-known sd has a second only if it can relieve a prior that the data strain, so otherwise none is sought.
    """
    rough = collapsed(model, target, rough=True)
    if not (peak := sparing_peak(rough, start)):
        return None
    given = WorkingModel(model, is_rough=True).given(target.values(peak.centre[None]), np.ones((1, 1)))
    effects, strain = given.effects(), priors(start[None]) - priors(np.maximum(start, peak.centre)[None])
    for term in (term for term in model.terms if term.precision not in (None, ZERO)):
        strain = strain + np.maximum(-term.total(term.at(given.known, effects)) - len(term.weight), 0)
    is_well_known = target.is_narrow(np.linalg.norm(peak.root, axis=1)) & (target.kinds == "above")
    if len(rivals(rough, peak, is_well_known & (strain < _STRAIN))):
        return None
    check_proper(target, priors, peak)
    try:
        profiles = Profiles(rough, peak)
    except FailedCheckError:
        return None
    return None if profiles.has_higher else _about(target, rough, peak, profiles, accuracy, seed)


def _about(
    target: Collapsed, rough: Collapsed, peak: Peak, profiles: Profiles, accuracy: float | None, seed: int | None
) -> Sample:
    if target.work > _COSTLY and Shortcut.REGRESSED_SCALES.take():
        with suppress(FailedCheckError):
            return _Regressed(target, rough, peak, profiles, accuracy, seed).checked(accuracy)
    most = int(np.clip(_MOST_WORK / (1 if accuracy else 4) / target.work, 2**14, 2**20 if accuracy else 2**17))
    fewest = 4096 if target.work < _CHEAP else 2048
    return _Scales(target, peak, profiles, (fewest // 4, fewest, most), _AIM, accuracy, seed).checked(accuracy)


class _Scales(WeightedScales):
    """A question pays for each distinct value of the scales, so beyond a budget, or the sample, they repeat."""

    def _law_of_scores(self, size: int) -> Proposal | SinhNormal:
        return SinhNormal(size) if size <= FEW_SCALES else super()._law_of_scores(size)

    @property
    def _most_distinct(self) -> int:
        return max(int(_WORK_OF_QUESTION / self._work), 8 * len(self.names), 24)

    @property
    def _work(self) -> int:
        return self._target.work

    def _is_spent(self, count: int, most: int) -> bool:
        """The usual work will do, once the error is small beside that of any chains."""
        work = 2 * count * self._target.work / _USUAL_WORK
        is_content = self.error < (_ROUGH_AIM if work < 2 else 2 * _ROUGH_AIM) and work > 1 and count >= 4096
        return 2 * count > most or (self.goal == _AIM and is_content)

    def fewer(self, count: int, resolution: Resolution) -> tuple[Nodes, BatchMeans]:
        size = len(self.points.owner)
        if size < min(count, self._most_distinct, _AMPLE):
            return self._resample(min(count, _AMPLE), resolution)
        if not self._most_distinct < count < size:
            return super().fewer(count, resolution)
        points, judge = super().fewer(self._most_distinct, Resolution())
        again = np.repeat(np.arange(self._most_distinct), copies := count // self._most_distinct)
        return replace(points[again], log_weight=points.log_weight[again] - np.log(copies)), judge.repeated(again)

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        if size <= self._most_distinct or len(self.points.owner) <= self._most_distinct:
            return super().draw(size, generator)
        points = self.fewer(self._most_distinct, Resolution())[0]
        return points[generator.permutation(resampled(points.log_weight, size, generator))].values


class _Regressed(_Scales):
    """Sampled from the profiles times a polynomial correction. The audit still sees the density itself."""

    def __init__(
        self,
        true: Collapsed,
        rough: Collapsed,
        peak: Peak,
        profiles: Profiles,
        accuracy: float | None,
        seed: int | None,
    ) -> None:
        self._true, size, aim = true, true.dimensions, min(_ROUGH_AIM, accuracy or 1)
        outside = ndtr(-_FARTHEST / _SPREAD)
        everything = _SPREAD * ndtri(outside + (1 - 2 * outside) * sobol_points(size, 12, generator_for(seed, 9)))
        count, logs = max(_USUAL_WORK // true.work // 4, 4 * size + 8), np.empty(0)
        while True:
            scores = everything[: int(count)]
            points, log_slope = profiles(scores[len(logs) :])
            logs = np.append(logs, rough(points) + log_slope + (scores[len(logs) :] ** 2).sum(axis=1) / 2)
            self._misfit, terms, slopes = min(
                (_regression(scores, logs, n) for n in range(1, 6)), key=lambda fit: fit[0]
            )
            progress.report(f"fitting the scales, {len(logs)} points, error {self._misfit:.2g} sd")
            if self._misfit < 0.8 * aim:
                break
            if (count := 3 * count // 2) > min(len(everything) / 2, _MOST_WORK / true.work) or not np.isfinite(
                logs
            ).all():
                raise FailedCheckError("no polynomial follows the density of the scales")

        def log_density(points: Array) -> Array:
            scores, log_slope = profiles.inverse(points)
            return np.asarray(_design(scores, terms) @ slopes - (scores**2).sum(axis=1) / 2 - log_slope)

        def log_integral(points: Array) -> Array:
            return log_density(points) - Target.__call__(true, points)

        stand_in, self._count = replace(true, log_integral=log_integral, work=0), len(logs)
        super().__init__(stand_in, peak, profiles, (2048, 16384, 2**17), aim / 4, None, seed)
        self.error += self._misfit
        self.batch_means = replace(self.batch_means, floor=self.error)

    @property
    def _work(self) -> int:
        return self._true.work

    def describe(self, environment: Environment) -> str:
        return f"{super().describe(environment)}, on a curve fitted to {self._count} values of their density"

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        points = self.transport(generator.uniform(-1, 1, (count, self._true.dimensions)))[0]
        return self._values(points), self._true(points) - self._true.log_jacobian(points)


def _terms(size: int, degree: int) -> list[tuple[int, ...]]:
    return [each for power in range(degree + 1) for each in combinations_with_replacement(range(size), power)]


def _design(scores: Array, terms: list[tuple[int, ...]]) -> Array:
    """Products of the scores, which level off beyond the points that were fitted."""
    bounded = 4 * np.tanh(scores.T / 4)
    return np.array([bounded[list(each)].prod(axis=0) for each in terms]).T


def _regression(scores: Array, logs: Array, degree: int) -> tuple[float, list[tuple[int, ...]], Array]:
    """The error that its misfit may leave in a mean, in sd; its terms; and their slopes.

    No mean moves by more than the misfit's root mean square, and little of that lies along any one function.
    """
    terms = _terms(scores.shape[1], degree)
    if len(scores) < 1.5 * len(terms) or not np.isfinite(logs).all():
        return np.inf, terms, np.zeros(len(terms))
    root = np.exp((logs - logs.max() - (scores**2).sum(axis=1) * (1 - _SPREAD**-2) / 2) / 2)
    basis, triangle = np.linalg.qr(_design(scores, terms) * root[:, None] ** 0.5)
    values = (logs - logs.max()) * root**0.5
    left_out = (values - basis @ (basis.T @ values)) / (1 - (basis**2).sum(axis=1))
    slopes = np.linalg.solve(triangle, basis.T @ values)
    slopes[0] += logs.max()
    misfit = np.sqrt(root @ left_out**2 / (root @ root))
    return float(misfit * np.clip(3 / np.sqrt(len(scores)), 0.25, 1)), terms, slopes
