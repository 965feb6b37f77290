"""Importance sampling of the scales, by Sobol points in the normal scores of their profiles.

The scores are nearly standard Normal, with heavier tails. If the weights are uneven, a map that is fitted to them takes
the profiles' place, and the sample starts again. Otherwise it grows until every mean is known well enough.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.latent.scales import Collapsed
from propto.engines.latent.total_variance import fitted_map
from propto.engines.modes.newton import Peak
from propto.engines.modes.tail_probes import rays
from propto.engines.nodes import Nodes
from propto.engines.sampling.batch_means import BATCHES, BatchMeans
from propto.engines.sampling.diagnostics import caution, effective_size, has_wild_tail
from propto.engines.sampling.importance import weights_in_words
from propto.engines.sampling.proposal import Component, Proposal, tempered
from propto.engines.sampling.sample import (
    FailedCheckError,
    InaccurateError,
    Sample,
    generator_for,
    resampled,
    weighted_points,
)
from propto.engines.sampling.sinh_transform import SinhNormal
from propto.numerics.sobol import ShiftedSobol

Transport = Callable[[Array], tuple[Array, Array]]  # from normal scores to coordinates, with its log Jacobian

WORST_ERROR = 0.05
_EVEN_ENOUGH, _MOST_REFITS = 0.45, 10  # effective points for each point
FEW_SCALES = 5  # beyond which a fitted map nearly always does better than the profiles
_WARY = 1.5  # a caution that calls for a new start, unless it is mild and new
_MOST_LOST = 2e-3  # of the proposal's own mass, at points where rounding has taken the digits
_COLUMNS_CHECKED, _NEARLY_ALL = 128, 0.9  # of a parameter's groups


class WeightedScales(Sample):
    """`counts` are the points of a pilot, the fewest in all, and the most."""

    def __init__(
        self,
        target: Collapsed,
        peak: Peak,
        profiles: Transport,
        counts: tuple[int, int, int],
        aim: float,
        accuracy: float | None,
        seed: int | None,
    ) -> None:
        self._target, self._peak, self.transport, self.goal = target, peak, profiles, min(aim, 0.8 * (accuracy or 1))
        self._scales = tuple(each.name for each in target.density.maps)
        self._generator, size = generator_for(seed, 8), target.dimensions
        self._proposal = self._law_of_scores(size)
        self._samples: list[tuple[Array, Array]] = []
        best, idle = 0.0, 0
        while not self._sampled(*counts, may_refit=idle < size.bit_length() and len(self._samples) < _MOST_REFITS):
            share = effective_size(self._weight) / len(self._weight) / caution(self._weight)
            best, idle = max(share, best), 0 if share > 1.2 * best else idle + 1
            self.transport = self._refitted()
            counts = max(counts[0], 2 ** min(100 * size, counts[2] // 8).bit_length()), *counts[1:]
        points, logs = self._samples.pop()
        self._samples.clear()
        self._coordinates = points
        self.names, self._log_total = tuple(self.points.values), float(logs.max() + np.log(self._weight.mean()))
        self.log_mass = build.const(self._log_total)
        self.batch_means = BatchMeans(self._without_weightless() % BATCHES, self.error, caution(self._weight))

    def _law_of_scores(self, size: int) -> Proposal | SinhNormal:
        return Proposal([Component(1.0, np.zeros(size), np.eye(size), 50.0)], None)

    def _without_weightless(self) -> Array:
        """The last points take their places, so that the draws need no copy. Gives where each point was."""
        live = np.flatnonzero(self._weight > 0)
        places, dead = np.arange(len(live)), np.flatnonzero(~(self._weight[: len(live)] > 0))
        places[dead] = live[live >= len(live)]
        for each in (self.points.log_weight, *self.points.values.values()) if len(dead) else ():
            each[dead] = each[places[dead]]
        self.points = self.points[: len(live)]
        return places

    def checked(self, accuracy: float | None) -> Self:
        if has_wild_tail(self._weight) or not self.error <= WORST_ERROR:
            raise FailedCheckError(f"its weights are too uneven: {weights_in_words(self._weight)}")
        if accuracy and self.error > accuracy:
            raise InaccurateError(self.error)
        return self

    def _sampled(self, count: int, fewest: int, most: int, *, may_refit: bool) -> bool:
        """Add a sample, from a pilot of `count` points. False if it stops short, for a better map to be fitted."""
        sobol = ShiftedSobol(self._proposal.dimensions, BATCHES, self._generator)
        (points, logs), self._caution = self._weighed(sobol.more(count // BATCHES), 0), 1.0
        while True:
            self._weight, count = np.exp(logs - logs.max()), len(logs)
            share = _EVEN_ENOUGH + 0.2 * (not self._samples and self._target.dimensions > FEW_SCALES)
            is_uneven, is_done = effective_size(self._weight) < share * count, False
            if count >= fewest:
                self.points, judge = weighted_points(self._values(points), logs), BatchMeans(np.arange(count) % BATCHES)
                errors = [_error_of(each, self.points.log_weight, judge) for each in self.points.values.values()]
                before, self._caution = self._caution, caution(self._weight)
                self.error = self._caution * max(errors)
                hopeless, is_spent = self.error * np.sqrt(count / most) > 1.5 * WORST_ERROR, self._is_spent(count, most)
                may_be_chance = before <= _WARY and self._caution < 2.2 and not (is_uneven or hopeless or is_spent)
                self._has_long_tail = self._caution > _WARY and not may_be_chance
                progress.report(f"importance sampling, {count:,} points, error {self.error:.2g} sd")
                is_done = self.error <= self.goal and self._is_enough and not has_wild_tail(self._weight)
                is_uneven |= self._has_long_tail
                is_done |= (hopeless or is_spent or self._is_worth_restarting) and not (is_uneven and may_refit)
            if is_done or (is_uneven and may_refit):
                self._samples.append((points, logs))
                return is_done
            more = self._weighed(self._more(sobol, count, fewest), count)
            points, logs = np.concatenate([points, more[0]]), np.concatenate([logs, more[1]])

    def _more(self, sobol: ShiftedSobol, count: int, fewest: int) -> Array:
        return sobol.more(max(count, fewest - count) // BATCHES)

    def _is_spent(self, count: int, most: int) -> bool:
        return 2 * count > most

    def _refitted(self) -> Transport:
        """To the last few samples, each flattened if few of its points count, and each by its effective size."""
        parts, kinds = self._samples[-3:], self._target.kinds
        weights = [tempered(np.exp(logs - logs.max()), min(len(logs) / 8, 15 * len(kinds))) for _, logs in parts]
        weight = np.concatenate([each * effective_size(each) for each in weights])
        points = np.concatenate([points for points, _ in parts])[weight > 0]
        order = np.lexsort((-np.linalg.norm(self._peak.root, axis=1), kinds != "above"))
        return fitted_map(points, weight[weight > 0] / weight.sum(), order, np.flatnonzero(kinds != "line"))

    def _weighed(self, uniforms: Array, done: int) -> tuple[Array, Array]:
        """Coordinates and log weights."""
        scores = self._proposal.points(uniforms)
        points, log_slope = self.transport(scores)
        logs = self._log_density(points, done) + log_slope - self._proposal.log_density(scores)
        lost = np.isnan(logs) & (np.abs(scores) < 3.5).all(axis=1)
        if lost.sum() > 2 + 4 * _MOST_LOST * len(logs) or not np.isfinite(np.fmax(logs, -np.inf).max()):
            raise FailedCheckError("rounding hides the effects at some likely values of the scales")
        return points, np.fmax(logs, -np.inf)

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
        points = self.transport(generator.uniform(-1, 1, (count, self._target.dimensions)))[0]
        values = self._target.values(points)
        return {name: values[name] for name in self._scales}, self._target(points) - self._target.log_jacobian(points)


def _error_of(values: Array, log_weight: Array, judge: BatchMeans) -> float:
    """Of a parameter's mean, in sd: with groups, that which nearly all are within."""
    values, weight = values.reshape(len(values), -1), np.exp(log_weight)[:, None]
    values = values[:, :: 1 + values.shape[1] // _COLUMNS_CHECKED].astype(float)
    values[weight[:, 0] == 0] = 0.0
    values -= weight.T @ values
    sd = np.sqrt(weight[:, 0] @ values**2)
    errors = np.nan_to_num(judge.error(weight, values) / (sd + (sd == 0)), nan=np.inf)
    return float(np.quantile(errors, _NEARLY_ALL, method="higher"))
