"""The proposal for importance sampling: a mixture of t laws, fitted to the density.

It starts with a component at each mode. Rounds of weighted expectation-maximisation then move and split them. Each has
a wide, heavy-tailed copy with a small share, a defensive mixture that keeps the weights bounded.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from propto import progress
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.modes.multistart import Peak
from propto.engines.modes.symmetry import Moves
from propto.engines.sampling.diagnostics import effective_size
from propto.engines.sampling.sample import FailedCheckError, resampled
from propto.engines.sampling.sinh_transform import SinhTransform
from propto.engines.target_density import Target
from propto.numerics.sobol import ShiftedSobol
from propto.parallel import blocks_of, each_block

_GUARD_SHARE, _GUARD_DF = 1 / 8, 3.0  # of the wide part that keeps weights bounded where the others fall short
_GUARD_WIDTH = 1.5
_MOST_ROUNDS = 14
_POINTS_AT_ONCE, _NUMBERS_AT_ONCE = 8192, 2**18
_FARTHEST, _SPACING = 8.5, 1 / 256  # in normal scores
_EXTENDING_WORK = 1e7  # of a round, in rows times points
_POWERS = (0.6, 0.4, 0.25, 0.25, 0.25, 0.4, 0.4, 0.55, 0.55, 0.55, *[0.75] * 7)
_DEGREES = np.array([4.0, 8.0, 16.0, 50.0])  # of freedom
_GOOD_ENOUGH = 0.85  # effective points per point


@dataclass(frozen=True)
class Component:
    share: float
    centre: Array
    root: Array
    df: float

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.root)

    @cached_property
    def log_height(self) -> float:
        """At its centre, with its share."""
        return math.log(self.share) - float(np.linalg.slogdet(self.root)[1]) + _log_constant(self.df, len(self.root))


def _log_constant(df: float, size: int) -> float:
    return math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df * math.pi)


def _whitened(parts: list[Component], points: Array) -> tuple[Array, Array]:
    """By part, coordinate and point; and their squared lengths, in single precision, which is ample for a weight."""
    centres = np.array([part.centre for part in parts])
    z = np.array([part.inverse for part in parts]) @ (np.ascontiguousarray(points.T) - centres[:, :, None])
    return z, np.minimum(np.einsum("kin,kin->kn", z, z), 1e37).astype(np.float32)


def _log_falls(distances: Array, df: Array, size: int) -> Array:
    """Of t laws from their centres, at squared distances with a row for each."""
    df = np.asarray(df, np.float32).reshape(-1, 1)
    falls = distances / df
    falls += 1
    return np.multiply(np.log(falls, out=falls), (df + size) / -2, out=falls)


def _claims(parts: list[Component], distances: Array) -> tuple[Array, Array]:
    """Each part's density at each point over the highest there, and the log of that."""
    heights = np.array([[part.log_height] for part in parts])
    logs = _log_falls(distances, np.array([part.df for part in parts]), len(parts[0].centre))
    logs += (heights - heights.max()).astype(np.float32)
    logs -= (top := logs.max(axis=0))
    return np.exp(np.maximum(logs, -60, out=logs), out=logs), top + heights.max()


class Proposal:
    """The parts, and the points that they give, are in the coordinates of the stretch if there is one."""

    def __init__(self, parts: list[Component], stretch: SinhTransform | None) -> None:
        self.parts, self.stretch = parts, stretch
        self.dimensions = len(parts[0].centre) + 2  # of the uniform numbers that a point takes
        guards = [
            Component(part.share * _GUARD_SHARE, part.centre, part.root * _GUARD_WIDTH, _GUARD_DF) for part in parts
        ]
        self._guarded = [*(replace(part, share=part.share * (1 - _GUARD_SHARE)) for part in parts), *guards]

    def points(self, uniforms: Array) -> Array:
        from scipy.special import ndtri

        chosen = np.searchsorted(np.cumsum([part.share for part in self._guarded])[:-1], uniforms[:, 0])
        points, scores = ndtri(uniforms[:, 2:]), ndtri(uniforms[:, 1])
        for n, part in enumerate(self._guarded):
            own = np.flatnonzero(chosen == n)
            radius = _radii(part.df, scores[own])
            points[own] = part.centre + (points[own] * radius[:, None]) @ part.root.T
        return np.asarray(points)

    def log_density(self, points: Array) -> Array:
        blocks = blocks_of(len(points), _NUMBERS_AT_ONCE // len(self.parts) // self.dimensions + 64)
        return np.concatenate(each_block(lambda rows: self._log_density(points[rows]), blocks, 4))

    def _log_density(self, points: Array) -> Array:
        distances = _whitened(self.parts, points)[1]
        claims, top = _claims(self._guarded, np.vstack([distances, distances / _GUARD_WIDTH**2]))
        return np.asarray(top + np.log(claims.sum(axis=0)))

    def refitted(self, points: Array, weight: Array, most_parts: int) -> Proposal:
        """Moved towards these weighted points, with its heaviest parts split if it may have more."""
        parts = _split(self.parts, most_parts)
        turns = 4 if len(parts) == 1 else 16
        weight = tempered(weight, len(weight) / 10)
        if len(weight) > 2 * _POINTS_AT_ONCE:  # most are light, and a resample holds what the heavy ones tell
            chosen = resampled(np.log(weight), _POINTS_AT_ONCE, np.random.default_rng(0))
            chosen, repeats = np.unique(chosen, return_counts=True)
            points, weight = points[chosen], repeats / repeats.sum()
        return Proposal(_refitted(parts, points, weight, turns), self.stretch)

    def _log_density_over(self, group: Moves, points: Array) -> Array:
        """The mean of the density at each point's images: that of a point which is then moved at random."""
        plain, own = (
            (self.stretch(points), self.stretch.inverse(self.stretch(points))[1]) if self.stretch else (points, 0.0)
        )
        total = np.full(len(points), -np.inf)
        for image in group.each_image(plain):
            seen, log_slope = self.stretch.inverse(image) if self.stretch else (image, 0.0)
            total = np.logaddexp(total, self.log_density(seen) + own - log_slope)
        return np.asarray(total - np.log(len(group)))

    def weighed(self, target: Target, uniforms: Array, power: float = 1.0) -> tuple[Array, Array]:
        """Points and their log weights. Each stands for all its images under the target's symmetries."""

        def block(some: slice) -> tuple[Array, Array]:
            points = self.points(uniforms[some])
            logs = power * (self.stretch.log_density(target, points) if self.stretch else target(points))
            if len(target.symmetry) > 1:
                return points, np.fmax(logs - self._log_density_over(target.symmetry, points), -np.inf)
            return points, logs - self.log_density(points)

        if len(uniforms) < 4 * _POINTS_AT_ONCE:  # and the target shares out its own work
            points, log_weight = block(slice(None))
        else:
            blocks = each_block(block, blocks_of(len(uniforms), _POINTS_AT_ONCE), 2)
            points, log_weight = map(np.concatenate, zip(*blocks, strict=True))
        if not np.isfinite(log_weight.max()):
            raise FailedCheckError("the density is infinite or undefined at the points that were tried")
        return points, log_weight


def _radii(df: float, scores: Array) -> Array:
    """What turns normal points into Student's, at these normal scores of its law."""
    logs, place = _log_radii(df), (np.clip(scores, -_FARTHEST, _FARTHEST) + _FARTHEST) / _SPACING
    cell = place.astype(np.intp)
    return np.asarray(np.exp(logs[cell] + (place - cell) * (logs[cell + 1] - logs[cell])))


@cache
def _log_radii(df: float) -> Array:
    """A table, between whose entries a straight line is off by under 1e-6."""
    from scipy.special import gammainccinv, gammaincinv, ndtr

    z = np.arange(-_FARTHEST, _FARTHEST + 1.5 * _SPACING, _SPACING)
    halves = np.append(gammainccinv(df / 2, ndtr(z[z < 0])), gammaincinv(df / 2, ndtr(-z[z >= 0])))
    return np.asarray(np.log(df / 2 / halves) / 2)


def fitted(
    target: Target, peaks: list[Peak], stretch: SinhTransform | None, count: int, generator: np.random.Generator
) -> tuple[Proposal, float]:
    """The best proposal from some rounds of `count` points each, and the rough log mass of the density."""
    peaks = list(map(stretch.seen, peaks)) if stretch else peaks
    shares = np.exp([peak.log_mass - peaks[0].log_mass for peak in peaks]) + min(0.02, 0.2 / len(peaks))
    parts = [
        Component(share, peak.centre, peak.root, 8.0) for share, peak in zip(shares / shares.sum(), peaks, strict=True)
    ]
    proposal, sobol = Proposal(parts, stretch), ShiftedSobol(target.dimensions + 2, 1, generator)
    most_parts = len(peaks) + min(7, count // (8 * target.dimensions**2))
    best, best_size, log_mass, idle = proposal, 0.0, 0.0, 0
    for turn in range(_MOST_ROUNDS):
        progress.report(f"fitting a proposal, round {turn + 1}")
        points, log_weight = proposal.weighed(target, sobol.more(count))
        weight = np.exp(log_weight - log_weight.max())
        size = effective_size(weight)
        idle = 0 if size > 1.05 * best_size else idle + 1
        if size > best_size or (turn == 1 and size > best_size / 2):  # the first may look good only by being narrow
            best, best_size, log_mass = proposal, size, float(log_weight.max() + np.log(weight.mean()))
        if turn and (size > _GOOD_ENOUGH * count or idle > (1 if best_size > count / 2 else 3)):
            break
        proposal = proposal.refitted(points, weight, most_parts if turn else len(proposal.parts))
    if len(target.density.moves) and best_size < _GOOD_ENOUGH * count:
        best = extended(best, target, generator)
    return best, log_mass


def extended(proposal: Proposal, target: Target, generator: np.random.Generator) -> Proposal:
    """With parts added where weights are largest (Raftery and Bao, 2010).

    A density may have long thin arms, as where a mixture's component is nearly empty and is free to wander, or a
    curve's parameters trade off. So the parts are fitted to roots of it, in which those are heavy enough to be met.
    """
    count = 2 ** int(np.clip(np.log2(_EXTENDING_WORK / target.cost), 11, 14))
    sobol = ShiftedSobol(target.dimensions + 2, 1, generator)
    for turn, power in enumerate(_POWERS):
        progress.report(f"extending a proposal, round {turn + 1}")
        points, log_weight = proposal.weighed(target, sobol.more(count), power)
        weight = np.exp(log_weight - log_weight.max())
        heaviest = points[[weight.argmax()]]
        nearest = proposal.parts[_claims(proposal.parts, _whitened(proposal.parts, heaviest)[1])[0].argmax()]
        parts = [*proposal.parts, Component(0.02, heaviest[0], nearest.root * _GUARD_WIDTH, 8.0)]
        chosen = resampled(np.log(tempered(weight, count / 10)), count // 3, generator)
        chosen, repeats = np.unique(chosen, return_counts=True)
        proposal = Proposal(_refitted(parts, points[chosen], repeats / repeats.sum(), 3), proposal.stretch)
    return proposal


def tempered(weight: Array, least_size: float) -> Array:
    """The weights, flattened until enough of them count, which moves the proposal only part of the way."""
    for _ in range(12):
        if effective_size(weight) >= least_size:
            break
        weight = weight**0.7
    return np.asarray(weight / weight.sum())


def _split(parts: list[Component], most: int) -> list[Component]:
    """The heaviest parts as two each, a little apart, for the next fit to pull into shape."""
    parts = sorted(parts, key=lambda part: -part.share)
    count = min(most - len(parts), len(parts))
    halves = [
        replace(part, share=part.share / 2, centre=part.centre + side * part.root.sum(axis=1) / len(part.root) ** 0.5)
        for part in parts[:count]
        for side in (-0.5, 0.5)
    ]
    return halves + parts[count:]


def _refitted(parts: list[Component], points: Array, weight: Array, turns: int) -> list[Component]:
    """Expectation-maximisation. Each part's old shape counts as a few points, which keeps it from collapsing."""
    size, inertia = points.shape[1], points.shape[1] / effective_size(weight)
    for left in reversed(range(turns)):
        (z, distances), df = _whitened(parts, points), np.array([part.df for part in parts])
        claims = _claims(parts, distances)[0]
        claims = claims * (weight / claims.sum(axis=0))
        totals = claims.sum(axis=1)
        shares = totals + min(0.005, 0.1 / len(parts))
        pull = claims * (df[:, None] + size) / (df[:, None] + distances)
        masses = pull.sum(axis=1)[:, None, None] + inertia
        z -= (shifts := z @ pull[:, :, None] / masses)
        shapes = np.linalg.cholesky(((z * pull[:, None]) @ z.mT + inertia * np.eye(size)) / masses)
        if left % 4 == 0:
            fits = [
                np.einsum("kn,kn->k", claims, _log_falls(distances, each, size)) + totals * _log_constant(each, size)
                for each in _DEGREES
            ]
            df = _DEGREES[np.argmax(fits, axis=0)]
        parts = [
            Component(share, part.centre + part.root @ shift[:, 0], part.root @ shape, own)
            for part, share, shift, shape, own in zip(parts, shares / shares.sum(), shifts, shapes, df, strict=True)
        ]
    return parts
