"""The posterior of a multilevel model whose likelihood is not Normal: the working model, corrected by weights.

The working model proposes all the effects at each point of the scales, and each point is weighted by the model's own
density. So the approximation leaves no bias, and the batches of the sample measure the error that there is. The
effects' random numbers come from randomly shifted lattices, so that each one's are evenly spread within every batch.
"""

from __future__ import annotations

import numpy as np

from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.conjugate.gaussian import listed
from propto.engines.latent.approximation import Approximation
from propto.engines.latent.weighted_scales import FEW_SCALES, WORST_ERROR, Transport, WeightedScales
from propto.engines.sampling.batch_means import BATCHES
from propto.engines.sampling.diagnostics import effective_size
from propto.engines.sampling.importance import weights_in_words
from propto.engines.sampling.proposal import tempered
from propto.engines.sampling.sample import FailedCheckError, generator_for, resampled
from propto.numerics.sobol import ShiftedSobol
from propto.routing import Shortcut

_AIM = 0.04  # which leaves room for the noise in each marginal's own estimate of its error
_UNEVEN = 0.3  # effective points for each point
_FEWEST_EFFECTIVE = 1200  # for the ends of intervals
_USUAL_WORK, _AMPLE_WORK, _MOST_WORK = 2.5e8, 1.5e9, 8e9  # in nanoseconds
_CHECKS, _ROUNDING = 6, 0.125  # points; and the share of the goal by which rounding may vary among log weights
_TRIFLING = 1.2e4  # nanoseconds for a point
_MOST_POINTS, _MOST_NUMBERS, _DOUBLE_NUMBERS = 2**20, 2**28, 2**23


class Corrected(WeightedScales):
    """Its draws are kept in single precision if they are many."""

    probes = None

    def __init__(
        self,
        fitted: Approximation,
        accuracy: float | None,
        seed: int | None,
        transport: Transport,
        *,
        is_last: bool,
    ) -> None:
        self._is_last = is_last
        self._fitted, self._model, self.grouped, self._cost = fitted, fitted.model, fitted.model.grouped, fitted.cost
        self._size, self._single = self._model.size, fitted.in_single_precision()
        more = 2 * (_AIM / accuracy) ** 2 if accuracy and accuracy < _AIM else 1
        most = min(np.clip(_MOST_WORK / self._cost, 2**14, _MOST_POINTS) * min(more, 64), _MOST_NUMBERS / self._size)
        if most < 2048:
            raise FailedCheckError("its draws of so many effects would not fit in memory")
        fewest, target = 2 ** int(np.clip(np.log2(_USUAL_WORK / self._cost), 10, 12)), fitted.target
        fewest *= 2 if self._cost < _TRIFLING else 1  # which spares a leave-one-out its refits
        is_large = fewest * self._size > _DOUBLE_NUMBERS and self._fits_single_precision()
        self._draws = np.empty((int(most), self._size), np.float32 if is_large else float)
        counts = fewest // 4, fewest, int(most)
        super().__init__(target, fitted.peak, transport, counts, _AIM, accuracy, seed)

    def _fits_single_precision(self) -> bool:
        """Whether no effect is so far from 0, beside its sd, that seven digits would blur it."""
        given = self._fitted.given(self._fitted.peak.centre[None])
        spread = given.factor.coloured(generator_for(0, 0).standard_normal((self._size, 8, 1))).std(axis=1)
        return bool((np.abs(given.effects()) < 1e4 * spread).all())

    def _log_density(self, points: Array, done: int) -> Array:
        if not done:
            self._lattice = self._fitted.lattice(BATCHES, self._generator)
        logs = Shortcut.SINGLE_PRECISION.attempt(lambda: self._quickly(points, done))
        return self._drawn(self._fitted, points, done) if logs is None else logs

    def _quickly(self, points: Array, done: int) -> Array | None:
        """In single precision, for as long as the highest point and some typical ones agree with double."""
        if self._single:
            logs = self._drawn(self._single, points, done)
            some = np.argsort(np.fmax(logs, -np.inf))[np.linspace(len(logs) / 4, len(logs) - 1, _CHECKS, dtype=int)]
            true = self._fitted.drawn(points[some], self._lattice.at(done + some), self._fitted.given(points[some]))[0]
            if np.ptp(misses := true - logs[some]) < _ROUNDING * self.goal and np.abs(misses).max() < self.goal:
                return logs
        self._single = None
        return None

    def _drawn(self, fitted: Approximation, points: Array, done: int) -> Array:
        logs, places = np.empty(len(points)), np.arange(len(points)).reshape(self._copies if done else 1, -1)

        def work(some: slice) -> None:
            given = fitted.given(own := points[places[0, some]])
            for each in places[:, some]:
                logs[each], effects = fitted.drawn(own, self._lattice.at(done + each), given)
                self._draws[done + each] = effects.T

        self._model.in_blocks(work, places.shape[1])
        return logs

    def _values_at(self, points: Array, effects: Array) -> dict[str, Array]:
        named = self._model.named(effects.T).items()
        return super()._values(points) | {name: v if name in self.grouped else v.astype(float) for name, v in named}

    def _values(self, points: Array) -> dict[str, Array]:
        return self._values_at(points, self._draws[: len(points)])

    @property
    def _is_worth_restarting(self) -> bool:
        is_uneven = self._has_long_tail or effective_size(self._weight) < _UNEVEN * len(self._weight)
        return not self._is_last and is_uneven and self.error > self.goal

    def better(self) -> Approximation | None:
        """An approximation that is fitted to this sample, if that has stopped short."""
        if not self._is_worth_restarting:
            return None
        count = int(np.clip(_USUAL_WORK / 4 / self._cost, 96, 1024))
        chosen = resampled(np.log(tempered(self._weight, min(count, len(self._weight) / 8))), count, self._generator)
        return self._fitted.widened(self._coordinates[chosen], self._lattice.at(chosen))

    def coordinates(self, count: int) -> dict[str, Array]:
        """Of a few typical points, from which another sampler can learn the posterior's shape."""
        chosen = resampled(np.log(tempered(self._weight, 4 * count)), count, generator_for(0, 0))
        scales = dict(zip(self._scales, self._coordinates[chosen].T, strict=True))
        return scales | self._model.named(self._draws[chosen].T.astype(float))

    def _more(self, sobol: ShiftedSobol, count: int, fewest: int) -> Array:
        """Up to the next power of 2, or half way if that should do.

        Where a few scales are proposed well the noise is in the effects, so two draws of those share each factor.
        """
        more = max(2 ** count.bit_length(), fewest) - count
        more //= 2 if more == count >= fewest and self.goal < self.error < 1.2 * self.goal else 1
        self._copies = 1 + (self._target.dimensions <= FEW_SCALES and effective_size(self._weight) > count / 2)
        return np.tile(sobol.more(more // BATCHES // self._copies), (self._copies, 1))

    def _is_spent(self, count: int, most: int) -> bool:
        """Beyond ample work it goes on only to escape the chains, which would take far longer."""
        is_ample = self.goal == _AIM and count >= 2**14 and 2 * count * self._cost > _AMPLE_WORK
        return 2 * count > most or (is_ample and self.error <= WORST_ERROR)

    @property
    def _is_enough(self) -> bool:
        return effective_size(self._weight) >= _FEWEST_EFFECTIVE

    def describe(self, environment: Environment) -> str:
        leaves = f", with {listed(self._fitted.group_by_group)} integrated group by group" * bool(self._model.leaves)
        return (
            f"{listed(self.names)}: a Normal approximation, corrected by importance sampling{leaves}; "
            f"{weights_in_words(self._weight)}"
        )

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        points, prior = (
            self.transport(generator.uniform(-1, 1, (count, self._target.dimensions)))[0],
            self._fitted.prior,
        )
        given = self._fitted.given(points)
        x = given.effects(generator.uniform(-1, 1, (self._model.size, count)))
        logs = prior(points) - prior.log_jacobian(points) + self._model.log_density(given.known, x)
        return self._values_at(points, x.T), logs
