"""What every sampled step offers: weighted points, and the batches that measure their Monte Carlo error.

Where each point is costly to use, a small resample stands for them all. Its weights are tilted exponentially until its
low moments equal the whole sample's.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np

from propto.algebra.build import ZERO
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.nodes import Nodes, Resolution, joined
from propto.engines.sampling.batch_means import BATCHES, BatchMeans, in_runs
from propto.engines.step import Numerical, Pins, Step, pinned_name

TOLERANCE = 0.003  # of three standard errors of a mean, in sd
_FEW_POINTS = 128
_POINTS_PER_MOMENT, _MOST_MOMENTS = 6, 300


class FailedCheckError(Exception):
    """A sample failed a check. The message says which, as a clause."""


class InaccurateError(FailedCheckError):
    """A sample is sound, but cannot be made large enough for the accuracy that was asked."""

    def __init__(self, error: float) -> None:
        super().__init__(f"the largest sample that it can take leaves an error of about {error:.2g} sd")


class Sample(Numerical):
    method = "sampling"
    aim = np.inf  # the error that it sets out to reach, if it is not content with passing its checks
    is_stretched = False  # whether its points reach far into heavy tails
    points: Nodes  # the whole sample; a `grouped` parameter has a column for each group
    probes: Nodes | None = None  # if there is a peak to send them from

    @cached_property
    def batch_means(self) -> BatchMeans:
        """What judges an average over `points`."""
        return BatchMeans(in_runs(len(self.points.owner)), self.error)

    def nodes(self, resolution: Resolution) -> Nodes:
        """A sample has one resolution."""
        return self._probed if resolution.probes else self.points

    @cached_property
    def _probed(self) -> Nodes:
        return self._with_probes(self.points, Resolution(probes=True))

    def held_sample(self) -> tuple[Nodes, Array] | None:
        """A sample of all the groups at once is never drawn afresh."""
        return (self.points, self.batch_means.batch) if self.grouped else None

    def fewer(self, count: int, resolution: Resolution) -> tuple[Nodes, BatchMeans]:
        """About `count` points with the same low moments as the whole, for averaging smooth but costly functions."""
        if count >= len(self.points.owner):
            return self.nodes(resolution), self.batch_means
        return self._resample(count, resolution)

    def _resample(self, count: int, resolution: Resolution) -> tuple[Nodes, BatchMeans]:
        points, batch_means = self._fewer.get(count, lambda: _calibrated(self.points, self.batch_means, count))
        return self._with_probes(points, resolution), batch_means

    def reaching(self, count: int) -> tuple[Nodes, BatchMeans]:
        """As `fewer`, but with more of them in the tails, from which much of a variance may come."""
        if 3 * count >= len(self.points.owner):  # a resample would lose their evenness, for little gain
            return self.points, self.batch_means
        return _calibrated(self.points, self.batch_means, count, to_tails=True)

    @cached_property
    def _fewer(self) -> Cache[int, tuple[Nodes, BatchMeans]]:
        return Cache()

    def picked(self, pins: Pins) -> Step:
        return self._picks.get(pins, lambda: self._picked(pins)) if self.grouped else self

    @cached_property
    def _picks(self) -> Cache[Pins, Step]:
        return Cache(most=4)

    def _picked(self, pins: Pins) -> Step:
        values = self.points.values
        picks = sorted((name, group) for name, own in self.grouped.items() for keys, group in pins if keys == own)
        seen = {name: each for name, each in values.items() if name not in self.grouped}
        seen |= {pinned_name(name, group): values[name][:, group] for name, group in picks}
        return _Picked(replace(self.points, values=seen), self.batch_means)

    def _with_probes(self, points: Nodes, resolution: Resolution) -> Nodes:
        return joined([points, self.probes]) if resolution.probes and self.probes else points


class _Picked(Sample):
    """A sample's shared parameters and a few of its groups, as a question about those sees it."""

    def __init__(self, points: Nodes, batch_means: BatchMeans) -> None:
        self.points, self.batch_means = points, batch_means
        self.names, self.error, self.log_mass = tuple(points.values), batch_means.floor, ZERO

    def describe(self, environment: Environment) -> str:
        return f"{', '.join(self.names)}: sampling"

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        return self.points[resampled(self.points.log_weight, size, generator)].values

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """Their density is not known."""
        return self.draw(count, generator), np.full(count, np.nan)


def generator_for(seed: int | None, stream: int) -> np.random.Generator:
    """Each use has a stream of its own, so that no answer depends on which were asked for before it."""
    return np.random.default_rng([seed or 0, stream])


def weighted_points(values: dict[str, Array], log_weight: Array) -> Nodes:
    log_weight = log_weight - log_weight.max()
    return Nodes.plain(np.zeros(len(log_weight), dtype=np.intp), values, log_weight - np.log(np.exp(log_weight).sum()))


def resampled(log_weight: Array, size: int, generator: np.random.Generator) -> Array:
    """The places of `size` points in random order. None is taken twice unless its weight is over 1 / size."""
    order = generator.permutation(len(log_weight))
    totals = np.cumsum(np.exp(log_weight[order] - log_weight.max()))
    ranks = (np.arange(size) + generator.random()) / max(size, 1) * totals[-1]
    return np.asarray(order[np.searchsorted(totals, ranks)])


def _calibrated(points: Nodes, whole: BatchMeans, count: int, *, to_tails: bool = False) -> tuple[Nodes, BatchMeans]:
    """A resample, with its weights tilted until its moments are those of all the points."""
    weight, generator = np.exp(points.log_weight), np.random.default_rng(0)
    favour = _remoteness(points) if to_tails and count >= _FEW_POINTS else 0 * weight
    chosen = resampled(points.log_weight + favour, max(count, _FEW_POINTS), generator)
    scaled = []
    for column in points.values.values():
        some = column[chosen]
        if np.ptp(some) > 0:
            middle = np.median(some)
            spread = np.median(np.abs(some - middle)) or some.std()
            scaled.append((spread / (spread + abs(middle)), np.arcsinh((column - middle) / spread / 3)))
    widths, columns = [width for width, _ in scaled], [column for _, column in scaled]
    places = range(len(columns))
    products = [*((n,) * power for power in (1, 2) for n in places), *combinations(places, 2)]
    products += [(n,) * power for power in (3, 4) for n in places]
    if count < _FEW_POINTS:  # functions of a scale that is known to a few per cent are nearly linear in it
        products[len(places) :] = sorted(products[len(places) :], key=lambda each: -np.prod([widths[n] for n in each]))
    moments = min(len(products), count // (_POINTS_PER_MOMENT if count >= _FEW_POINTS else 3), _MOST_MOMENTS)
    features = np.empty((len(chosen), moments))
    drift = np.empty((BATCHES, features.shape[1]))
    for feature, by_batch, factors in zip(features.T, drift.T, products, strict=False):
        values = np.prod([columns[n] for n in factors], axis=0)
        values -= weight @ values
        feature[:], by_batch[:] = values[chosen], BATCHES * np.bincount(whole.batch, weight * values, BATCHES)
    if count < _FEW_POINTS:  # of many resamples, that which needs the least tilting
        tried = generator.permuted(np.tile(np.arange(_FEW_POINTS), (4 * _FEW_POINTS, 1)), axis=1)[:, :count]
        gaps = features[tried].mean(axis=1)
        best = tried[np.einsum("ti,ti->t", gaps @ np.linalg.pinv(features.T @ features), gaps).argmin()]
        chosen, features = chosen[best], features[best]
    caution = whole.caution * np.sqrt(1 + count * (weight @ weight))  # the whole has its own noise in what is left
    batch_means = BatchMeans(in_runs(count), whole.floor, caution, features, drift, np.exp(-favour[chosen]))
    return replace(points[chosen], log_weight=_tilted(features, -favour[chosen])), batch_means


def _remoteness(points: Nodes) -> Array:
    """The log of a factor that spreads each column's levels by the arcsine law."""
    weight, factor = np.exp(points.log_weight), np.zeros(len(points.owner))
    for order in map(np.argsort, points.values.values()):
        level = np.cumsum(weight[order]) - weight[order] / 2
        factor[order] += np.maximum(level * (1 - level), 1e-6) ** -0.5
    return np.asarray(np.log(factor))


def _tilted(features: Array, logs: Array) -> Array:
    """The log weights nearest to these under which each column has mean 0, by Newton's method."""
    logs = logs - np.log(np.exp(logs).sum())
    for _ in range(30):
        weight = np.exp(logs)
        mean = weight @ features
        centred = features - mean
        step = centred @ np.linalg.lstsq((centred.T * weight) @ centred, mean, rcond=1e-10)[0]
        logs -= step / max(1.0, np.abs(step).max())
        logs -= np.log(np.exp(logs).sum())
        if np.abs(step).max() < 1e-6:
            break
    return np.asarray(logs)
