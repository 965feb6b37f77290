"""Markov chains on the random numbers behind a corrected sample, for when its weights are too uneven to use.

A weighted point is a function of standard normals. Preconditioned Crank-Nicolson steps leave their law as it is, so a
step is accepted by the ratio of the weights alone, and the chains then follow the posterior itself. Where importance
sampling needs exponentially many points in the variance of the log weights, these need only proportionally many steps.
All the chains move together, as one batch, and their disagreement measures the error.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from propto import progress
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.conjugate.gaussian import listed
from propto.engines.latent.corrected import Corrected
from propto.engines.latent.weighted_scales import WORST_ERROR, errors_of
from propto.engines.sampling.batch_means import BATCHES, BatchMeans, in_runs
from propto.engines.sampling.sample import FailedCheckError, InaccurateError, Sample, generator_for, weighted_points

_CHAINS, _KEPT = 8 * BATCHES, 96  # and draws of each
_FIRST_STEPS, _ACCEPTED = 96, 0.3
_MOST_WORK, _WORK_OF_STEP = 2e10, 1.5e6  # in nanoseconds
_MOST_NUMBERS = 2**26
_LONGEST_STAY = 12  # of the draws that are kept


class CrankNicolson(Sample):
    def __init__(self, weighted: Corrected, accuracy: float | None, seed: int | None) -> None:
        self._weighted, self.grouped, self.aim = weighted, weighted.grouped, weighted.aim
        if weighted.effects * _CHAINS * _KEPT * (more := int(max(1, (0.04 / self.aim) ** 2))) > _MOST_NUMBERS:
            raise FailedCheckError("chains of so many effects would not fit in memory")
        self._generator, self._steps = generator_for(seed, 10), np.array([0.7, 0.5])  # for the scales; for the effects
        self._normals = self._generator.standard_normal((weighted.numbers, _CHAINS))
        self._state = weighted.at(ndtr(self._normals))
        most = _MOST_WORK * (16 if accuracy else 1) / (_WORK_OF_STEP + _CHAINS * weighted.cost)
        for _ in range(_FIRST_STEPS):
            self._steps = np.minimum(self._steps * np.exp((self._moved() - _ACCEPTED) / 2), 2)
        kept, self._thinning = self._run(_KEPT * more, 1), 1
        while not self._is_settled(kept[-_KEPT * more :]) or self._thinning == 1:
            error, steps = self._worst / 2, self._thinning * _KEPT * more * 1.5
            if 2 * steps > most or (self._thinning > 2 and error * np.sqrt(steps / most) > WORST_ERROR):
                break
            self._thinning *= 2  # the first third is always left out
            kept = kept[1::2] + self._run(_KEPT * more * 3 // 2 - len(kept) // 2, self._thinning)
        if not (self.error <= WORST_ERROR and self._worst <= 2 * WORST_ERROR and self._stay <= _LONGEST_STAY):
            raise FailedCheckError(f"its chains mix too slowly, leaving an error of {self.error:.2g} sd")
        if accuracy and self.error > accuracy:
            raise InaccurateError(self.error)
        self.names, self.batch_means = (
            tuple(self.points.values),
            BatchMeans(in_runs(len(self.points.owner)), self.error),
        )

    def _moved(self) -> Array:
        """Move the scales of some chains and the effects of the others, and give the share of each that is accepted."""
        generator, scales = self._generator, self._weighted.numbers_of_scales
        kind = (generator.random(_CHAINS) < 0.7).astype(np.intp)
        step = np.minimum(self._steps[kind] * np.exp(generator.normal(0, 0.6, _CHAINS)), 1)
        step = np.where(np.arange(len(self._normals))[:, None] < scales, step * (1 - kind), step * kind)
        step[scales + self._weighted.effects :] = 1  # these pick the leaves' nodes, and have no part in the weight
        normals = np.sqrt(1 - step * step) * self._normals + step * generator.standard_normal(step.shape)
        state = self._weighted.at(ndtr(normals))
        accepted = ~(np.log(generator.random(_CHAINS)) >= state[0] - self._state[0]) & (state[0] > -np.inf)
        self._normals[:, accepted] = normals[:, accepted]
        self._state = tuple(np.where(accepted, new, old) for new, old in zip(state, self._state, strict=True))
        return np.asarray(np.bincount(kind, accepted, 2) / np.maximum(np.bincount(kind, minlength=2), 1))

    def _run(self, draws: int, thinning: int) -> list[tuple[Array, ...]]:
        kept = []
        for draw in range(draws):
            progress.report(f"running {_CHAINS} chains, step {draw * thinning:,} of {draws * thinning:,}")
            for _ in range(thinning):
                self._moved()
            kept.append(self._state)
        return kept

    def _is_settled(self, kept: list[tuple[Array, ...]]) -> bool:
        """Take these draws as the sample, chain by chain, and measure it."""
        logs, points, effects = (np.stack(each, axis=-1) for each in zip(*kept, strict=True))
        values = self._weighted.values_at(points.reshape(len(points), logs.size).T, effects.reshape(-1, logs.size).T)
        self.points = weighted_points(values, np.zeros(logs.size))
        errors = [errors_of(each, self.points.log_weight, in_runs(logs.size)) for each in values.values()]
        self.error, self._worst = np.max(errors, axis=0).tolist()
        moves = np.flatnonzero(np.diff(logs.ravel(), prepend=np.nan, append=np.nan) != 0)
        self._stay = int(np.diff(moves).max())
        return self.error <= self.aim and self._worst <= 2 * self.aim and self._stay <= _LONGEST_STAY

    @property
    def log_mass(self) -> Expr:  # type: ignore[override]
        return self._weighted.rough_log_mass()

    def describe(self, environment: Environment) -> str:
        steps = len(self.points.owner) // _CHAINS * self._thinning
        return f"{listed(self.names)}: a Normal approximation, corrected by {_CHAINS} Markov chains of {steps:,} steps"

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        return self.points[np.resize(generator.permutation(len(self.points.owner)), size)].values

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        return self._weighted.witnesses(count, generator)
