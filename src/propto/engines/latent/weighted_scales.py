"""Importance sampling of the scales, by Sobol points in the normal scores of their profiles.

The proposal starts as a standard Normal with a heavy-tailed guard, and is refitted to the weights if they are uneven.
The number of points then doubles until every mean is known well enough.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.latent.scales import Collapsed, Profiles
from propto.engines.modes.newton import Peak
from propto.engines.modes.tail_probes import rays
from propto.engines.nodes import Nodes
from propto.engines.sampling.batch_means import BATCHES, BatchMeans
from propto.engines.sampling.diagnostics import caution, effective_size, has_wild_tail
from propto.engines.sampling.importance import weights_in_words
from propto.engines.sampling.proposal import Component, Proposal
from propto.engines.sampling.sample import (
    FailedCheckError,
    InaccurateError,
    Sample,
    generator_for,
    resampled,
    weighted_points,
)
from propto.numerics.sobol import ShiftedSobol

_WORST_ERROR = 0.05
_EVEN_ENOUGH, _MOST_REFITS = 0.55, 6  # effective points for each point
_MOST_LOST = 2e-3  # of the proposal's own mass, at points where rounding has taken the digits
_COLUMNS_CHECKED, _NEARLY_ALL = 128, 0.9  # of a parameter's groups


class WeightedScales(Sample):
    """`counts` are the points of a pilot, the fewest in all, and the most."""

    def __init__(
        self,
        target: Collapsed,
        peak: Peak,
        profiles: Profiles,
        counts: tuple[int, int, int],
        aim: float,
        accuracy: float | None,
        seed: int | None,
    ) -> None:
        self._target, self._peak, self._profiles, self.goal = target, peak, profiles, min(aim, 0.8 * (accuracy or 1))
        self._scales = tuple(each.name for each in target.density.maps)
        self._generator, (pilot, fewest, most) = generator_for(seed, 8), counts
        sobol, points, logs = self._adapted(pilot)
        while True:
            self._weight = np.exp(logs - logs.max())
            if (count := len(logs)) >= fewest:
                self.points, batch = weighted_points(self._values(points), logs), np.arange(count) % BATCHES
                errors = [_error_of(each, self.points.log_weight, batch) for each in self.points.values.values()]
                self.error = caution(self._weight) * max(errors)
                progress.report(f"importance sampling, {count:,} points, error {self.error:.2g} sd")
                hopeless = self.error * np.sqrt(count / most) > 1.5 * _WORST_ERROR or self._is_worth_restarting
                if (self.error <= self.goal and self._is_enough) or 2 * count > most or hopeless:
                    break
            _, more, their_logs = self._weighed(sobol.more(max(count, fewest - count) // BATCHES), count)
            points, logs = np.concatenate([points, more]), np.concatenate([logs, their_logs])
        self._coordinates = points
        self.names, self._log_total = tuple(self.points.values), float(logs.max() + np.log(self._weight.mean()))
        self.log_mass = build.const(self._log_total)
        self.points = self.points[live] if len(live := np.flatnonzero(self._weight > 0)) < count else self.points
        self.batch_means = BatchMeans(live % BATCHES, self.error, caution(self._weight))

    def checked(self, accuracy: float | None) -> Self:
        if has_wild_tail(self._weight) or not self.error <= _WORST_ERROR:
            raise FailedCheckError(f"its weights are too uneven: {weights_in_words(self._weight)}")
        if accuracy and self.error > accuracy:
            raise InaccurateError(self.error)
        return self

    def _adapted(self, count: int) -> tuple[ShiftedSobol, Array, Array]:
        """Settle on a proposal, and give its pilot, which starts the sample."""
        size, best = self._target.dimensions, 0.0
        self._proposal = kept = Proposal([Component(1.0, np.zeros(size), np.eye(size), 50.0)], None)
        for turn in range(_MOST_REFITS + 1):
            sobol = ShiftedSobol(size + 2, BATCHES, self._generator)
            scores, points, logs = self._weighed(sobol.more(count // BATCHES), 0)
            weight = np.exp(logs - logs.max())
            share = effective_size(weight) / count
            if share > _EVEN_ENOUGH or not size or turn == _MOST_REFITS or best <= share < 1.15 * best:
                break
            if share < best:
                self._proposal = kept
                sobol = ShiftedSobol(size + 2, BATCHES, self._generator)
                return sobol, *self._weighed(sobol.more(count // BATCHES), 0)[1:]
            best, kept = share, self._proposal
            self._proposal = kept.refitted(
                scores, weight, max(len(kept.parts), 1 + min(turn * 3, int(count * share / (20 * size**2))))
            )
        return sobol, points, logs

    def _weighed(self, uniforms: Array, done: int) -> tuple[Array, Array, Array]:
        """Normal scores, coordinates and log weights."""
        scores = self._proposal.points(uniforms)
        points, log_slope = self._profiles(scores)
        logs = self._log_density(points, done) + log_slope - self._proposal.log_density(scores)
        lost = np.isnan(logs) & (np.abs(scores) < 3.5).all(axis=1)
        if lost.sum() > 2 + 4 * _MOST_LOST * len(logs) or not np.isfinite(np.fmax(logs, -np.inf).max()):
            raise FailedCheckError("rounding hides the effects at some likely values of the scales")
        return scores, points, np.fmax(logs, -np.inf)

    def _log_density(self, points: Array, done: int) -> Array:
        """At the points that follow so many of the sample."""
        return self._target.unchecked(points)

    def _values(self, points: Array) -> dict[str, Array]:
        values = self._target.values(points)
        return {name: values[name] for name in self._scales}

    @property
    def _is_worth_restarting(self) -> bool:
        return False

    @property
    def _is_enough(self) -> bool:
        return True

    @cached_property
    def probes(self) -> Nodes | None:  # type: ignore[override]
        found = rays(self._target, self._peak, self._log_total)
        return replace(found, values={name: found.values[name] for name in self.names})

    def describe(self, environment: Environment) -> str:
        return f"{listed(self.names)}: importance sampling, {weights_in_words(self._weight)}"

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        chosen = resampled(self.points.log_weight, size, generator)
        return {name: values[chosen].astype(float) for name, values in self.points.values.items()}

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        points = self._profiles(generator.uniform(-1, 1, (count, self._target.dimensions)))[0]
        values = self._target.values(points)
        return {name: values[name] for name in self._scales}, self._target(points) - self._target.log_jacobian(points)


def _error_of(values: Array, log_weight: Array, batch: Array) -> float:
    """Of a parameter's mean, in sd: with groups, that which nearly all are within."""
    values, weight = values.reshape(len(values), -1), np.exp(log_weight)[:, None]
    values = np.where(weight > 0, values[:, :: 1 + values.shape[1] // _COLUMNS_CHECKED], 0.0).astype(float)
    sd = np.sqrt((weight * (values - (weight * values).sum(axis=0)) ** 2).sum(axis=0))
    errors = np.nan_to_num(BatchMeans(batch).error(weight, values) / (sd + (sd == 0)), nan=np.inf)
    return float(np.quantile(errors, _NEARLY_ALL, method="higher"))
