"""Coordinates in which normal effects with an unknown spread have no funnel.

The likelihood's pull on the effects is stood in for by a quadratic, fitted at typical values of the other parameters.
With the effects' normal priors, that gives a normal law for them at any values of the others, and the effects are
written as its mean plus its root times standard coordinates. The quadratic only shapes a proposal: importance weights
use the true density. Each other coordinate is replaced by its normal score under that approximation.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Program, with_cache
from propto.arrays import Array
from propto.engines.modes.multistart import Peak, find_peaks
from propto.engines.modes.symmetry import Moves
from propto.engines.sampling.sample import FailedCheckError
from propto.engines.target_density import Density, Target

_AT_ONCE = 1024
_LINE = np.linspace(-5, 5, 41)  # in widths
_TABLE = np.sinh(np.linspace(-4.5, 4.5, 1001))
_FLATTENING = 0.85  # a power of the density, since the quadratic is too narrow far from where it was fitted
_MOST_FITS, _MOST_SWEEPS = 4, 40


@dataclass(frozen=True, eq=False)
class ConditionalLaplace(Target):
    """A point holds standard coordinates on the axes of the `effects`, and plain ones or `scores` on the others."""

    plain: Target
    effects: Array
    priors: Program  # the effects' means, then their sds
    precision: Array  # the quadratic is slope @ x - x @ precision @ x / 2
    slope: Array
    peak: Peak  # in these coordinates
    scores: tuple[tuple[int, Array, Array], ...] = ()  # other axes, each with normal scores and its values at them

    def prior(self, points: Array) -> Array:
        """The means and the sds, each of shape (effects, points)."""
        values = self.priors({**self.environment, **self.plain.values(points)})
        return np.array([np.broadcast_to(each, len(points)) for each in values]).reshape(2, len(self.effects), -1)

    def placed(self, v: Array) -> tuple[Array, Array]:
        """The plain points, and the log of the Jacobian at each."""
        points, log_slope, size = v.copy(), np.zeros(len(v)), len(self.effects)
        for axis, scores, values in self.scores:
            piece = np.clip(np.searchsorted(scores, v[:, axis]) - 1, 0, len(scores) - 2)
            slope = (np.diff(values) / np.diff(scores))[piece]
            points[:, axis] = values[piece] + slope * (v[:, axis] - scores[piece])
            log_slope += np.log(slope)
        for start in range(0, len(v), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            mean, sd = self.prior(points[some])
            sd = np.clip(np.nan_to_num(sd, nan=1.0), 1e-100, 1e100)
            sd = np.minimum(sd, 1e5 / np.sqrt(np.diag(self.precision) + 1e-300)[:, None])  # so that the factor exists
            scaled = sd.T[:, :, None] * sd.T[:, None, :]
            scaled *= self.precision
            scaled.reshape(-1, size * size)[:, :: size + 1] += 1
            factor = np.linalg.cholesky(scaled).transpose(1, 2, 0)
            x = sd * (self.slope[:, None] - self.precision @ mean)
            for n in range(size):
                x[n] = (x[n] - np.einsum("ij,ij->j", factor[n, :n], x[:n])) / factor[n, n]
            x += v[some, self.effects].T
            for n in reversed(range(size)):
                x[n] = (x[n] - np.einsum("ij,ij->j", factor[n + 1 :, n], x[n + 1 :])) / factor[n, n]
            points[some, self.effects] = (mean + sd * x).T
            log_slope[some] += np.log(sd / np.einsum("iij->ij", factor)).sum(axis=0)
        return points, log_slope

    def __call__(self, points: Array) -> Array:
        plain, log_slope = self.placed(points)
        return np.asarray(np.fmax(self.plain(plain) + log_slope, -np.inf))

    def log_jacobian(self, points: Array) -> Array:
        plain, log_slope = self.placed(points)
        return np.asarray(self.plain.log_jacobian(plain) + log_slope)

    def noise(self, points: Array) -> Array:
        return self.plain.noise(self.placed(points)[0])

    def values(self, points: Array) -> dict[str, Array]:
        return self.plain.values(self.placed(points)[0])


def conditional_laplace(target: Target, priors: Mapping[str, tuple[Expr, Expr]]) -> ConditionalLaplace:
    """`priors` has each effect's mean and sd, in the target's order. They involve no effect."""
    density, size = target.density, len(priors)
    effects = np.array([n for n, each in enumerate(density.maps) if each.name in priors])
    others = np.setdiff1d(np.arange(target.dimensions), effects)
    given = Density(
        density.value, [density.maps[n] for n in effects], [density.sweeps[n] for n in effects], Moves(size)
    )
    program = Program([each[part] for part in (0, 1) for each in priors.values()])
    start = Peak(np.zeros(target.dimensions), np.eye(target.dimensions), 0.0)
    found = ConditionalLaplace(
        density, target.environment, target, effects, program, np.zeros((size, size)), np.zeros(size), start
    )
    for _ in range(_MOST_FITS):
        centre = found.peak.centre
        held = {density.coordinates[n]: centre[n] for n in others}
        peaks = find_peaks(Target(given, with_cache({**target.environment, **held})))
        if len(peaks) != 1:
            raise FailedCheckError("the effects have no single peak, given their spread")
        mean, sd = found.prior(centre[None])[..., 0]
        whitening = np.linalg.inv(peaks[0].root)
        values, vectors = np.linalg.eigh(sd[:, None] * (whitening.T @ whitening) * sd - np.eye(size))
        precision = (vectors * np.maximum(values, 0)) @ vectors.T / sd[:, None] / sd
        slope = precision @ peaks[0].centre + (peaks[0].centre - mean) / sd**2
        found = replace(found, precision=precision, slope=slope)
        found = replace(found, peak=_middle(found, others))
        if np.abs(found.peak.whitened(centre)).max() < 0.5:
            break
    found = replace(found, scores=tuple(_normal_scores(found, axis) for axis in others))
    return replace(found, peak=replace(start, height=float(found(start.centre[None])[0])))


def _normal_scores(found: ConditionalLaplace, axis: int) -> tuple[int, Array, Array]:
    """A table that makes the law along an axis nearly normal. The log of a spread has a long tail towards 0."""
    from scipy.special import ndtri

    centre = found.peak.centre
    edges = centre[axis] + found.peak.root[axis, axis] * _TABLE
    points = np.tile(centre, (len(edges) - 1, 1))
    points[:, axis] = (edges[1:] + edges[:-1]) / 2
    logs = found(points)
    mass = np.exp(_FLATTENING * (logs - logs.max())) * np.diff(edges)
    below = np.cumsum(mass) / mass.sum()
    kept = np.flatnonzero((below > 1e-10) & (below < 1 - 1e-10) & (mass > 1e-14 * mass.sum()))
    if len(kept) < 2:
        raise FailedCheckError("the spread of the effects has no clear peak")
    scores, values = ndtri(below[kept]), edges[1:][kept]
    step = min(found.peak.root[axis, axis], 0.5)  # beyond the table, so that probes of the tails do not underflow
    return axis, np.r_[scores[0] - 1, scores, scores[-1] + 1], np.r_[values[0] - step, values, values[-1] + step]


def _middle(found: ConditionalLaplace, others: Array) -> Peak:
    """The mean and sd along each of the other axes in turn, with the effects at their conditional means."""
    centre, width = found.peak.centre.copy(), np.diag(found.peak.root).copy()
    for _ in range(_MOST_SWEEPS):
        settled = True
        for axis in others:
            logs = found(centre + np.outer(_LINE * width[axis], np.eye(len(centre))[axis]))
            if not np.isfinite(logs.max()):
                raise FailedCheckError("no values were found at which the data are possible")
            weight = np.exp(logs - np.logaddexp.reduce(logs))
            shift = weight @ _LINE
            spread = 3.0 if abs(shift) > 4 else max(np.sqrt(weight @ (_LINE - shift) ** 2), 0.2)
            centre[axis], width[axis] = centre[axis] + shift * width[axis], width[axis] * spread
            settled &= abs(shift) < 0.2 and 0.7 < spread < 1.4
        if settled:
            return Peak(centre, np.diag(width), float(found(centre[None])[0]))
    raise FailedCheckError("the spread of the effects has no clear peak")
