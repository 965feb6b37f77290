"""Fitting the Normal approximation that proposes the effects of a model whose likelihood is not Normal.

The sites and the peak of the scales are fitted in turn: first by Laplace's method, and then to pilot samples. Last come
the number of nodes for each leaf, and a skew for each other effect.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from propto import progress
from propto.arrays import Array
from propto.engines.latent import sites
from propto.engines.latent.leaves import Leaves, Rule, Weighed
from propto.engines.latent.scales import Collapsed, rough_peak
from propto.engines.latent.skews import Skews
from propto.engines.latent.working_model import Given, LatentModel, WorkingModel
from propto.engines.modes.newton import Peak
from propto.engines.target_density import Target
from propto.numerics.sobol import ShiftedLattice

_MOST_TURNS, _MOST_REFITS = 40, 8
_NOISE_OF_LEAVES = 0.12  # the variance that their nodes may add to a log weight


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
            if self._refitted(*self._pilot()):
                break
        self._choose_rule(self.rule)
        self._fit_skews()

    def widened(self, points: Array, uniforms: Array) -> Approximation:
        """Fitted again to draws from the posterior itself, whose tails its own pilots do not reach."""
        other = copy.copy(self)
        other._refitted(points, uniforms)
        finer = self.leaves.rules[self.leaves.rules.index(self.rule) :][:2][-1]
        other._skews, other.rule = None, finer
        other._fit_skews()
        other._skews = other._skews and other._skews.widened()
        return other

    def _laplace(self, point: Array) -> None:
        self.working, bases = WorkingModel(self.model), None
        given = self.given(point[None])
        starts = np.hstack([np.zeros((self.model.size, 1)), given.effects()])  # the second heeds the priors' means
        x = starts[:, [np.fmax(self.model.log_density(given.known, starts), -np.inf).argmax()]]
        for _ in range(_MOST_TURNS):
            progress.report("looking for the mode")
            self.working, x = sites.at_mode(self.model, self.prior.values(point[None]), x)
            self.peak = rough_peak(self._collapsed(self._at_means), point, bases)
            if (self.peak.whitened(point) ** 2).sum() < 1:
                return
            point, bases = self.peak.centre, self.peak.root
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
        return int(self.model.size + self.leaves.places.shape[1])

    def weighed(self, points: Array, uniforms: Array, rule: Rule | None = None) -> Weighed:
        shifts = uniforms[self._others : self.model.size].reshape(*self.leaves.places.shape, len(points))
        normals = ndtri(uniforms[: self._others])
        normals, log_ratio = self._skews(normals) if self._skews else (normals, 0.0)
        weighed = self.leaves.weighed(self.given(points), rule or self.rule, normals, shifts)
        return weighed._replace(log_weight=weighed.log_weight + log_ratio)

    def drawn(self, points: Array, uniforms: Array) -> tuple[Array, Array]:
        """The log density over that of the effects' proposal, and the effects."""
        weighed, own = self.weighed(points, uniforms), self.prior(points)
        logs = np.where(own > -np.inf, own + weighed.log_weight, own)
        # A draw is as likely as its mirror image, so it may be kept with twice its share, and stay evenly spread.
        return logs, weighed.drawn(uniforms[self.model.size :] / (1 if self.rule.along else 2), self.leaves.places)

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

    def _refitted(self, points: Array, uniforms: Array) -> bool:
        """Fit the sites to a pilot, and the peak to those. True if little has changed."""
        peak, count = self.peak, len(points)
        before = self.given(peak.centre[None])
        features = np.vstack([np.ones(count), 3 * np.tanh(peak.whitened(points).T / 3)])
        basis, triangle = np.linalg.qr(features.T)

        def sums(some: slice) -> list[list[Array]]:
            return sites.pilot_sums(self.model, self.leaves, self.weighed(points[some], uniforms[:, some]), basis[some])

        self.working = sites.linearised(self.model, self.model.in_blocks(sums, count), np.linalg.inv(triangle).T)
        self._frame = peak
        self.peak = rough_peak(self.target, peak.centre, peak.root)
        after = self.given(peak.centre[None])
        moved = (after.whitened_mean - before.whitened_mean)[self.leaves.places.size :]
        return bool((peak.whitened(self.peak.centre) ** 2).sum() < 0.5 and (moved**2).sum() <= 0.05 * len(moved))

    @property
    def cost(self) -> int:
        """Roughly the nanoseconds that one weighted point takes."""
        by_node = 10 * (self.leaves.rows + 4 * self.leaves.places.size)
        return int(self.model.cost + by_node * self.leaves.nodes_of(self.rule))
