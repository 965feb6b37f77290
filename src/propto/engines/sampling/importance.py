"""Importance sampling with randomised quasi-Monte Carlo points.

Sobol points are put through a mixture of t laws that was fitted to the density, and weighted by the ratio of the two.
Their number doubles until every mean is known well enough. Each combination of discrete values is a stratum with its
own proposal. A sample whose weights have too heavy a tail, by their Pareto k, is rejected.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.program import Environment
from propto.algebra.solve import is_smooth
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.modes.multistart import Peak
from propto.engines.modes.tail_probes import rays
from propto.engines.nodes import RAY_LENGTH, Nodes, joined
from propto.engines.quadrature.tails import diverges
from propto.engines.sampling.batch_means import BATCHES, BatchMeans
from propto.engines.sampling.diagnostics import (
    caution,
    effective_size,
    has_dominant_point,
    has_remote_variance,
    has_wild_tail,
    is_efficient,
    pareto_k,
)
from propto.engines.sampling.proposal import extended, fitted
from propto.engines.sampling.sample import (
    TOLERANCE,
    FailedCheckError,
    InaccurateError,
    Sample,
    generator_for,
    resampled,
    weighted_points,
)
from propto.engines.sampling.sinh_transform import stretch_about
from propto.engines.target_density import Target
from propto.numerics.sobol import ShiftedSobol

_WORK = 2e9  # in rows times points
_MOST_NUMBERS = 2**24  # that are kept
_MORE_WORK, _UTMOST_NUMBERS = 32, 2**25  # for an accuracy that is asked
_MOST_IMAGES = 2**21
_FEWEST_POINTS = 2**14
_WORST_ERROR = 0.03  # beyond it chains do as well, and are more robust
_AMPLE_WORK, _AMPLE_ERROR = 1.2e8, 0.012  # in rows times points; and the error with which a sample may stop there
_ROWS_FOR_A_PARAMETER = 30  # what it costs each point, in the proposal and in the marginals
_EXTENSIBLE = 10_000  # rows, beyond which extending a proposal would cost more than a sample does
_SPARE = 4  # effective points for each draw


@dataclass(frozen=True, eq=False)
class Stratum:
    """The continuous parameters, at one combination of values of the discrete ones."""

    target: Target
    peaks: list[Peak]
    names: tuple[str, ...]  # of all the parameters; the target's environment holds the discrete ones
    log_constant: float = 0.0

    def values(self, points: Array) -> dict[str, Array]:
        return self._named(self.target.values(points), len(points))

    def _named(self, values: dict[str, Array], count: int) -> dict[str, Array]:
        return {n: values[n] if n in values else np.full(count, self.target.environment[n]) for n in self.names}

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """Points near a peak, moved by any symmetry, which is taken on trust here as it is in the sample."""
        target, peak = self.target, self.peaks[0]
        points = peak.centre + generator.uniform(-1, 1, (count, target.dimensions)) @ peak.root.T
        logs = target(points) + self.log_constant
        if len(target.symmetry) > 1:
            points = target.symmetry.moved(points, generator.integers(len(target.symmetry), size=count))
        if target.density.maps[0].name not in self.names:  # a standard normal stands in where nothing is left
            logs += (points[:, 0] ** 2 + np.log(2 * np.pi)) / 2
        return self.values(points), logs - target.log_jacobian(points)

    @cached_property
    def probes(self) -> Nodes:
        """With weights on the scale of the density itself."""
        found = rays(self.target, self.peaks[0], -self.log_constant)
        return replace(found, values=self._named(found.values, len(found.owner)))

    @property
    def is_plain(self) -> bool:
        """Whether it is smooth and concave, so that Newton's method finds its one peak if it has any."""
        density = self.target.density
        return density.is_concave and is_smooth(density.value, frozenset(density.coordinates))

    @property
    def is_improper(self) -> bool:
        """Also if it is concave and no lower far beyond its seeming peak, as when a plane separates two classes."""
        if not self.peaks:
            return self.is_plain or bool(diverges(rays(self.target, self._anchor(), 0.0)))
        peak = self.peaks[0]
        beyond = self.target(np.outer([1e3, 1e6], peak.centre))
        plateau = np.linalg.norm(peak.whitened(1e3 * peak.centre)) > 100 and (beyond >= peak.height).all()
        return bool(diverges(self.probes) or (plateau and self.target.density.is_concave))

    def _anchor(self) -> Peak:
        """A high point to send probes from, jittered off any line along which the density is infinite."""
        generator, size = np.random.default_rng(0), self.target.dimensions
        points = self.target.scattered(64, generator) + generator.normal(0, 0.1, (64, size))
        heights = self.target(points)
        return Peak(points[heights.argmax()], np.eye(size), heights.max())


def tail_probes_of(strata: list[Stratum], log_mass: float) -> Nodes:
    stride = RAY_LENGTH * 4 * (len(strata[0].names) + 1)
    found = joined([replace(each.probes, probe=each.probes.probe + n * stride) for n, each in enumerate(strata)])
    return replace(found, log_weight=found.log_weight - log_mass)


def by_importance(strata: list[Stratum], seed: int | None, accuracy: float | None = None) -> Importance:
    """In the plain coordinates, and then in stretched ones if long tails may have held the first sample back."""
    if not all(each.peaks for each in strata):
        raise FailedCheckError("the density has no clear peak")
    try:
        plain = Importance(strata, seed, accuracy, is_stretched=False)
    except FailedCheckError:
        return Importance(strata, seed, accuracy, is_stretched=True)
    if plain.error > TOLERANCE and plain.may_be_bettered:
        with suppress(FailedCheckError):
            stretched = Importance(strata, seed, accuracy, is_stretched=True, rival=plain.error)
            return min(plain, stretched, key=lambda each: each.error)
    return plain


class Importance(Sample):
    def __init__(
        self,
        strata: list[Stratum],
        seed: int | None,
        accuracy: float | None,
        *,
        is_stretched: bool,
        rival: float = np.inf,
    ) -> None:
        """It must reach any `accuracy`, and may do more work for that. It stops if it cannot better a `rival` error."""
        self._accuracy, self._rival = accuracy or np.inf, rival
        self.aim = min(TOLERANCE, self._accuracy)
        self._strata, self.names, self.is_stretched = strata, strata[0].names, is_stretched
        generator, cost = generator_for(seed, 1), max(each.target.cost for each in strata)
        self._most = max(_FEWEST_POINTS, min(_WORK / cost, _MOST_NUMBERS / max(len(self.names), 16)))
        images = max(len(each.target.symmetry.core) for each in strata)  # of each point that is kept
        self._most = min(self._most, _MOST_IMAGES / images)
        self._utmost = min(_MORE_WORK * self._most, _UTMOST_NUMBERS / max(len(self.names), 4) / images)
        self._ample = _AMPLE_WORK / (cost + _ROWS_FOR_A_PARAMETER * len(self.names) * images)
        self._is_cheap = cost * self._most < _WORK / 4
        pilot = _power_of_two(max(2048 if len(strata) == 1 else 512, min(32 * len(self.names) ** 2, self._most / 64)))
        pilot *= 4 if is_stretched and self._is_cheap else 1
        fits = [
            fitted(each.target, each.peaks, stretch_about(each.peaks[0]) if is_stretched else None, pilot, generator)
            for each in strata
        ]
        self._proposals = [proposal for proposal, _ in fits]
        masses = np.array([mass + each.log_constant for (_, mass), each in zip(fits, strata, strict=True)])
        self.probes: Nodes = tail_probes_of(strata, float(np.logaddexp.reduce(masses)))
        self._heaviest = strata[masses.argmax()]
        shares = np.exp((masses - masses.max()) / 1.5)  # rare strata get more than their share
        self._first_counts = [_power_of_two(max(4, 512 * share / shares.sum())) for share in shares]
        may_extend = not is_stretched and len(strata) == 1 and cost < _EXTENSIBLE
        if not self._refine(generator, is_last=not may_extend):
            self._proposals = [extended(self._proposals[0], strata[0].target, generator)]
            self._refine(generator, is_last=True)

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        return self._heaviest.witnesses(count, generator)

    @property
    def may_be_bettered(self) -> bool:
        """Not if only the cost of the density has kept it small, so that its weights are even or have no tail."""
        is_widened = any(len(each.target.density.moves) for each in self._strata)  # its proposal, on purpose
        if is_widened or self.error < _AMPLE_ERROR:
            return caution(self._weight) > 1 and (is_widened or not is_efficient(self._weight))
        return self._is_cheap or not is_efficient(self._weight)

    def describe(self, environment: Environment) -> str:
        modes = max(sum(len(peak.images(each.target.symmetry)) for peak in each.peaks) for each in self._strata)
        about = f" about {modes} modes" if modes > 1 else ""
        summed = f" in each of {len(self._strata)} discrete cases" if len(self._strata) > 1 else ""
        return f"{listed(self.names)}: importance sampling{about}{summed}, {weights_in_words(self._weight)}"

    def _batch(self, uniforms: list[Array], multiple: int = 1) -> list[tuple[Array, Array]]:
        """Each stratum's points and log weights.

        Weights total the mass, if each stratum has `multiple` times its first count of points in every batch.
        """
        batch = []
        for stratum, proposal, first, own in zip(
            self._strata, self._proposals, self._first_counts, uniforms, strict=True
        ):
            points, log_weight = proposal.weighed(stratum.target, own)
            log_weight += stratum.log_constant - np.log(first * BATCHES * multiple)
            batch.append((proposal.stretch(points) if proposal.stretch else points, log_weight))
        return batch

    def _labelled(
        self, batch: list[tuple[Array, Array]], generator: np.random.Generator, *, evenly: bool
    ) -> tuple[dict[str, Array], Array]:
        """Values and log weights, with each point moved at random by a symmetry, and `evenly` with images of that."""
        values: list[dict[str, Array]] = []
        logs = []
        for stratum, (points, log_weight) in zip(cycle(self._strata), batch, strict=False):
            group, images = stratum.target.symmetry, [points]
            if len(group) > 1:
                moved = group.moved(points, generator.integers(len(group), size=len(points)))
                images = list(group.core.each_image(moved)) if evenly else [moved]
            values += map(stratum.values, images)
            logs += [log_weight - np.log(len(images))] * len(images)
        return _concatenated(values), np.concatenate(logs)

    def _refine(self, generator: np.random.Generator, *, is_last: bool) -> bool:
        """False if it stops for a wider proposal, since the weights have a long tail.

        The error is that of the points as drawn, so that it holds within one labelling.
        """
        sequences = [ShiftedSobol(proposal.dimensions, BATCHES, generator) for proposal in self._proposals]
        drawn: list[tuple[Array, Array]] = []
        values: list[dict[str, Array]] = []
        logs: list[Array] = []
        done = 0
        while True:
            batch = self._batch([s.more(n * max(done, 1)) for s, n in zip(sequences, self._first_counts, strict=True)])
            drawn += batch
            fresh = [stratum.values(points) for stratum, (points, _) in zip(self._strata, batch, strict=True)]
            values, logs = [_concatenated(values + fresh)], [np.concatenate(logs + [each for _, each in batch])]
            done, count, top = max(2 * done, 1), len(logs[0]), logs[0].max()
            self._weight = np.exp(logs[0] - top)
            spread = max(self._error_of(name, column) for name, column in values[0].items())
            self.error = caution(self._weight) * spread
            progress.report(f"importance sampling, {count:,} points, error {self.error:.2g} sd")
            hopeless = count >= 4 * _FEWEST_POINTS and spread * np.sqrt(count / self._most) > _WORST_ERROR
            hopeless |= count >= 4 * _FEWEST_POINTS and spread * count / self._utmost > self._accuracy
            most = self._utmost if self.error > self._accuracy else self._most
            is_ample = 2 * count > max(self._ample, 4 * _FEWEST_POINTS) and not has_wild_tail(self._weight)
            aim = min(_AMPLE_ERROR, self._accuracy) if is_ample else self.aim
            hopeless |= count >= 4 * _FEWEST_POINTS and spread * np.sqrt(count / self._most) > self._rival
            is_held_back = self.error > self.aim and (caution(self._weight) > 1 or has_dominant_point(self._weight))
            if not is_last and count >= 2 * _FEWEST_POINTS and (is_held_back or has_wild_tail(self._weight)):
                return False
            if (self.error < aim and count >= _FEWEST_POINTS) or 2 * count > most or hopeless:
                break
        if has_wild_tail(self._weight) or not self.error <= _WORST_ERROR:
            raise FailedCheckError(f"its weights are too uneven: {weights_in_words(self._weight)}")
        if self.error > self._accuracy:
            raise InaccurateError(self.error * min(np.sqrt(count / self._utmost), 1))
        self.log_mass = build.const(float(top + np.log(self._weight.sum() / done)))
        kept, log_weight = (
            self._labelled(drawn, generator, evenly=True)
            if any(len(each.target.symmetry) > 1 for each in self._strata)
            else (values[0], logs[0])
        )
        live = np.flatnonzero(log_weight > top - 700)
        self.points = weighted_points(kept, log_weight)[live]
        self.batch_means = BatchMeans(live % BATCHES, self.error, caution(self._weight))
        return True

    def _error_of(self, name: str, column: Array) -> float:
        """Three standard errors of the mean, in sd; where there is no sd, those of the median in half the IQR."""
        weight = self._weight / self._weight.sum()
        column = np.where(weight > 0, column, 0.0)
        if self._has_no_variance(name) or (self.is_stretched and has_remote_variance(column, weight)):
            column = np.sign(column - np.quantile(column, 0.5, weights=weight, method="inverted_cdf")) * 1.9
            scale = 1.0
        else:
            scale = float(np.sqrt(weight @ (column - weight @ column) ** 2)) or 1.0
        error = BatchMeans(np.arange(len(weight)) % BATCHES).error(weight[:, None], column[:, None])[0]
        return float(np.nan_to_num(error / scale, nan=np.inf, posinf=np.inf))

    def _has_no_variance(self, name: str) -> bool:
        squares = self.probes.log_weight + 2 * np.log(np.abs(self.probes.values[name]))
        return bool(diverges(replace(self.probes, log_weight=squares)[np.isfinite(squares)]))

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        values, log_weight = self.points.values, self.points.log_weight
        shortfall = _SPARE * size / effective_size(self._weight)
        shortfall = min(shortfall, self._most / len(self._weight) / 2)
        if shortfall > 1:
            multiple = int(shortfall * len(self._weight) / (BATCHES * sum(self._first_counts))) + 1
            shapes = zip(self._first_counts, self._proposals, strict=True)
            uniforms = [generator.random((first * BATCHES * multiple, each.dimensions)) for first, each in shapes]
            values, log_weight = self._labelled(self._batch(uniforms, multiple), generator, evenly=False)
        chosen = resampled(log_weight, size, generator)
        return {name: column[chosen] for name, column in values.items()}


def weights_in_words(weight: Array) -> str:
    return f"{len(weight):,} points ({effective_size(weight):,.0f} effective, Pareto k {float(pareto_k(weight)):.2f})"


def _concatenated(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _power_of_two(least: float) -> int:
    return 1 << (int(least) - 1).bit_length()
