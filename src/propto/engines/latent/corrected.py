"""The posterior of a multilevel model whose likelihood is not Normal: the working model, corrected by weights.

The sites and the peak of the scales are fitted in turn. The working model then proposes all the effects at each point
of the scales, and each point is weighted by the model's own density. So the approximation leaves no bias, and the
batches of the sample measure the error that there is. The effects' random numbers come from randomly shifted lattices,
so that each one's are evenly spread within every batch.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from propto import progress
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.conjugate.gaussian import listed
from propto.engines.latent import sites
from propto.engines.latent.leaves import Leaves, Rule, Weighed
from propto.engines.latent.scales import Collapsed, Profiles, climbed
from propto.engines.latent.skews import Skews
from propto.engines.latent.weighted_scales import WeightedScales
from propto.engines.latent.working_model import Given, LatentModel
from propto.engines.modes.newton import Peak
from propto.engines.sampling.batch_means import BATCHES
from propto.engines.sampling.diagnostics import effective_size
from propto.engines.sampling.importance import weights_in_words
from propto.engines.sampling.sample import FailedCheckError
from propto.engines.target_density import Target
from propto.numerics.sobol import ShiftedLattice

_AIM = 0.04  # which leaves room for the noise in each marginal's own estimate of its error
_FEWEST_EFFECTIVE = 1200  # for the ends of intervals
_MOST_TURNS, _MOST_REFITS = 40, 8
_NOISE_OF_LEAVES = 0.12  # the variance that their nodes may add to a log weight
_USUAL_WORK, _MOST_WORK = 1.2e8, 2e10  # in nanoseconds
_MOST_POINTS, _MOST_NUMBERS, _DOUBLE_NUMBERS = 2**20, 2**28, 2**25


class Approximation:
    """The working model, the peak of the scales, and the leaves' rule."""

    def __init__(self, model: LatentModel, prior: Target, start: Array) -> None:
        self.model, self.prior, self.leaves = model, prior, Leaves(model)
        self._frame: Peak | None = None  # in which the sites vary with the scales
        self._skews: Skews | None = None
        self._others = model.size - self.leaves.places.size
        self._laplace(start)
        self._choose_rule(self.leaves.rules[0])
        for _ in range(_MOST_REFITS):
            progress.report("fitting the Normal approximation")
            if self._refitted():
                break
        self._choose_rule(self.rule)
        self._fit_skews()

    def _laplace(self, point: Array) -> None:
        x, bases = np.zeros((self.model.size, 1)), None
        for _ in range(_MOST_TURNS):
            progress.report("looking for the mode")
            self.working, x = sites.at_mode(self.model, self.prior.values(point[None]), x)
            self.peak = climbed(self._collapsed(self._at_means), point[None], bases)[0]
            if (self.peak.whitened(point) ** 2).sum() < 1:
                return
            point, bases = self.peak.centre, self.peak.root[None]
            x = self.given(point[None]).effects()

    def _collapsed(self, log_integral: Callable[[Array], Array]) -> Collapsed:
        def in_blocks(points: Array) -> Array:
            return np.concatenate(self.model.in_blocks(lambda some: log_integral(points[some]), len(points)))

        return Collapsed(self.prior.density, self.prior.environment, in_blocks, self.model.cost)

    def _features(self, points: Array) -> Array:
        ones = np.ones((1, len(points)))
        return ones if self._frame is None else np.vstack([ones, 3 * np.tanh(self._frame.whitened(points).T / 3)])

    def given(self, points: Array) -> Given:
        return self.working.given(self.prior.values(points), self._features(points))

    def _at_means(self, points: Array) -> Array:
        given = self.given(points)
        return np.asarray(self.model.log_density(given.known, given.effects()) - given.log_density())

    @property
    def numbers(self) -> int:
        """How many uniform ones a point takes: one for each effect, and one to pick each group's node."""
        return self.model.size + self.leaves.places.shape[1]

    def weighed(self, points: Array, uniforms: Array, rule: Rule | None = None) -> Weighed:
        shifts = uniforms[self._others : self.model.size].reshape(*self.leaves.places.shape, len(points))
        normals = ndtri(uniforms[: self._others])
        normals, log_ratio = self._skews(normals) if self._skews else (normals, 0.0)
        weighed = self.leaves.weighed(self.given(points), rule or self.rule, normals, shifts)
        return weighed._replace(log_weight=weighed.log_weight + log_ratio)

    def _fixed_uniforms(self, count: int) -> Array:
        """The same at every turn, so that the turns can settle."""
        half = ShiftedLattice(self.model.size, 1, np.random.default_rng(0)).at(np.arange(count // 2))
        return np.hstack([half, 1 - half])

    @property
    def target(self) -> Collapsed:
        """Smooth in the scales, since every point has the same two opposite draws of the effects."""
        uniforms = self._fixed_uniforms(2)

        def averaged(points: Array) -> Array:
            weighed = self.weighed(np.repeat(points, 2, axis=0), np.tile(uniforms, len(points)))
            return np.asarray(weighed.log_weight.reshape(-1, 2).mean(axis=1))

        return self._collapsed(averaged)

    def _choose_rule(self, least: Rule) -> None:
        points, generator = np.tile(self.peak.centre, (8, 1)), np.random.default_rng(0)
        uniforms = np.vstack([np.full((self._others, 8), 0.5), generator.random((self.leaves.places.size, 8))])
        rules, noise = self.leaves.rules, np.inf
        for rule in rules[rules.index(least) :]:
            blocks = self.model.in_blocks(lambda n: self.weighed(points[n], uniforms[:, n], rule).by_group, 8)  # noqa: B023
            if (own := np.hstack(blocks).var(axis=1, ddof=1).sum()) < noise or rule == least:
                self.rule, noise = rule, own
            if noise < _NOISE_OF_LEAVES:
                break

    def _pilot(self) -> tuple[Array, Array]:
        """Points of the scales about their peak, and uniform numbers for the effects."""
        count = 16 * (2 + self.prior.dimensions // 3)
        normals = np.random.default_rng(0).standard_normal((count // 2, self.prior.dimensions))
        return self.peak.centre + np.vstack([normals, -normals]) @ self.peak.root.T, self._fixed_uniforms(count)

    def _fit_skews(self) -> None:
        points, uniforms = self._pilot()

        def scores(some: slice) -> Array:
            gradient = self.leaves.gradient(weighed := self.weighed(points[some], uniforms[:, some]))
            return weighed.given.factor.whitened(gradient[:, None])[self.leaves.places.size :, 0]

        found = np.hstack(self.model.in_blocks(scores, len(points)))
        self._skews = Skews.fitted(ndtri(uniforms[: self._others]), found)

    def _refitted(self) -> bool:
        """Fit the sites to a pilot, and the peak to those. True if little has changed."""
        peak, (points, uniforms) = self.peak, self._pilot()
        count = len(points)
        before = self.given(peak.centre[None])
        features = np.vstack([np.ones(count), 3 * np.tanh(peak.whitened(points).T / 3)])
        basis, triangle = np.linalg.qr(features.T)

        def sums(some: slice) -> list[list[Array]]:
            return sites.pilot_sums(self.model, self.leaves, self.weighed(points[some], uniforms[:, some]), basis[some])

        self.working = sites.linearised(self.model, self.model.in_blocks(sums, count), np.linalg.inv(triangle).T)
        self._frame = peak
        self.peak = climbed(self.target, peak.centre[None], peak.root[None])[0]
        after = self.given(peak.centre[None])
        moved = (after.whitened_mean - before.whitened_mean)[self.leaves.places.size :]
        return bool((peak.whitened(self.peak.centre) ** 2).sum() < 0.5 and (moved**2).mean() < 0.05)

    @property
    def cost(self) -> int:
        """Roughly the nanoseconds that one weighted point takes."""
        by_node = 10 * (self.leaves.rows + 4 * self.leaves.places.size)
        return int(self.model.cost + by_node * self.leaves.nodes_of(self.rule))


class Corrected(WeightedScales):
    probes = None

    def __init__(self, fitted: Approximation, accuracy: float | None, seed: int | None) -> None:
        self._fitted, self._model, self.grouped = fitted, fitted.model, fitted.model.grouped
        size, target = self._model.size, fitted.target
        most = min(max(_MOST_WORK * (32 if accuracy else 1) / fitted.cost, 4096), _MOST_POINTS, _MOST_NUMBERS / size)
        if most < 2048:
            raise FailedCheckError("its draws of so many effects would not fit in memory")
        fewest = 2 ** int(np.clip(np.log2(_USUAL_WORK / fitted.cost), 10, 13))
        self._draws = np.empty((int(most), size), dtype=float if fewest * size * 8 < _DOUBLE_NUMBERS else np.float32)
        counts = fewest // 4, fewest, int(most)
        super().__init__(target, fitted.peak, Profiles(target, fitted.peak), counts, _AIM, accuracy, seed)

    def _log_density(self, points: Array, done: int) -> Array:
        fitted = self._fitted
        if not done:
            self._lattice = ShiftedLattice(fitted.numbers, BATCHES, self._generator)
            first, groups = self._model.size - fitted.leaves.places.size, fitted.leaves.places.shape[1]
            self._lattice.pair(slice(first, first + groups), slice(self._model.size, None))

        def work(some: slice) -> Array:
            places = np.arange(done, done + len(points))[some]
            uniforms = self._lattice.at(places)
            weighed = fitted.weighed(points[some], uniforms)
            self._draws[places] = weighed.drawn(uniforms[self._model.size :], fitted.leaves.places).T
            return weighed.log_weight

        own = fitted.prior(points)
        return np.where(own > -np.inf, own + np.concatenate(self._model.in_blocks(work, len(points))), own)

    def _values(self, points: Array) -> dict[str, Array]:
        effects = self._model.named(self._draws[: len(points)].T)
        return super()._values(points) | {n: v if n in self.grouped else v.astype(float) for n, v in effects.items()}

    @property
    def _is_enough(self) -> bool:
        return effective_size(self._weight) >= _FEWEST_EFFECTIVE

    def describe(self, environment: Environment) -> str:
        leaves = f", with {listed(tuple(self._model.leaves))} integrated group by group" * bool(self._model.leaves)
        return (
            f"{listed(self.names)}: a Normal approximation, corrected by importance sampling{leaves}; "
            f"{weights_in_words(self._weight)}"
        )

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        points, prior = (
            self._profiles(generator.uniform(-1, 1, (count, self._target.dimensions)))[0],
            self._fitted.prior,
        )
        given = self._fitted.given(points)
        x = given.effects(generator.uniform(-1, 1, (self._model.size, count)))
        logs = prior(points) - prior.log_jacobian(points) + self._model.log_density(given.known, x)
        return super()._values(points) | self._model.named(x), logs
