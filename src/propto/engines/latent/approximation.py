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
from propto.algebra.functions import PLAIN
from propto.arrays import Array
from propto.engines.latent import sites
from propto.engines.latent.leaves import Leaves, Rule, Weighed
from propto.engines.latent.outer_groups import OuterGroups
from propto.engines.latent.scales import Collapsed, rough_peak
from propto.engines.latent.skews import Skews
from propto.engines.latent.working_model import Given, LatentModel, WorkingModel
from propto.engines.modes.newton import Peak
from propto.engines.target_density import Target
from propto.numerics.sobol import ShiftedLattice

_MOST_TURNS, _MOST_REFITS = 40, 8
_NOISE_OF_LEAVES = 0.12  # the variance that their nodes may add to a log weight
_NOISE_OF_DRAWS = 1.0  # and that of single draws of the outer groups
_DRAW, _TRIALS = Rule(1), 8


class Approximation:
    """The working model, the peak of the scales, and the leaves' rule."""

    def __init__(self, model: LatentModel, prior: Target, start: Array) -> None:
        self.model, self.prior, self.leaves = model, prior, Leaves(model)
        self.outer, self.outer_rule = OuterGroups(model, self.leaves), _DRAW
        self._frame: Peak | None = None  # in which the sites vary with the scales
        self._skews: Skews | None = None
        self._others = model.size - self.leaves.places.size
        self._laplace(start)
        self._choose_rules(self.leaves.rules[0])
        for _ in range(_MOST_REFITS):
            progress.report("fitting the Normal approximation")
            if self._refitted(*self._pilot()):
                break
        self._choose_rules(self.rule)
        self._fit_skews()

    def widened(self, points: Array, uniforms: Array) -> Approximation:
        """Fitted again to draws from the posterior itself, whose tails its own pilots do not reach."""
        other = copy.copy(self)
        other._refitted(points, uniforms)
        finer = self.leaves.rules[self.leaves.rules.index(self.rule) :][:2][-1]
        other._skews, other.rule = None, finer
        other._choose_outer_rule(_NOISE_OF_LEAVES)
        other._fit_skews()
        other._skews = other._skews and other._skews.widened()
        return other

    def in_single_precision(self) -> Approximation | None:
        """The same with quicker leaves, unless their terms need special functions."""
        used = {each.op for term in self.model.terms if term.leaf is not None for each in term.summand.walk()}
        if not used or not used <= PLAIN | {"const", "pi", "sym", "at", "add", "mul", "pow"}:
            return None
        other = copy.copy(self)
        other.leaves = Leaves(self.model, np.float32)
        other.outer = OuterGroups(self.model, other.leaves)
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
        return int(self.model.size + self.outer.groups + self.leaves.places.shape[1])

    def lattice(self, copies: int, generator: np.random.Generator) -> ShiftedLattice:
        """Of those numbers, with each pick spread evenly against the shift of the same group's nodes."""
        lattice, size, outer = ShiftedLattice(self.numbers, copies, generator), self.model.size, self.outer.groups
        lattice.pair(slice(outer), slice(size, size + outer))
        lattice.pair(slice(self._others, self._others + self.leaves.places.shape[1]), slice(size + outer, None))
        return lattice

    @property
    def _integrated(self) -> int:
        """How many of the outer groups' effects are integrated out, which is all or none."""
        return self.outer.places.size * (self.outer_rule != _DRAW)

    def weighed(self, points: Array, uniforms: Array, given: Given | None = None) -> Weighed:
        size, given = self.model.size, given or self.given(points)
        shifts = uniforms[self._others : size].reshape(*self.leaves.places.shape, len(points))
        normals = ndtri(uniforms[self._integrated : self._others])
        normals, log_ratio = self._skews(normals) if self._skews else (normals, 0.0)
        if self._integrated:
            weighed = self._by_outer_group(given, self.outer_rule, normals, shifts, uniforms)
        else:
            weighed = self.leaves.weighed(given, self.rule, normals, shifts)
        return weighed._replace(log_weight=weighed.log_weight + log_ratio)

    def _by_outer_group(self, given: Given, rule: Rule, normals: Array, shifts: Array, uniforms: Array) -> Weighed:
        own, picks = uniforms[: self.outer.places.size], uniforms[self.model.size :][: self.outer.groups]
        return self.outer.weighed(
            given, (self.rule, rule), normals, (shifts, own.reshape(*self.outer.places.shape, -1)), picks
        )

    def drawn(self, points: Array, uniforms: Array, given: Given) -> tuple[Array, Array]:
        """The log density over that of the effects' proposal, and the effects."""
        weighed, own = self.weighed(points, uniforms, given), self.prior(points)
        logs = np.where(own > -np.inf, own + weighed.log_weight, own)
        # A draw is as likely as its mirror image, so it may be kept with twice its share, and stay evenly spread.
        picks = uniforms[self.model.size + self.outer.groups :] / (1 if self.rule.along else 2)
        return logs, weighed.drawn(picks, self.leaves.places)

    def _fixed_uniforms(self, count: int) -> Array:
        """The same at every turn, so that the turns can settle."""
        half = ShiftedLattice(self.model.size + self.outer.groups, 1, np.random.default_rng(0)).at(
            np.arange(count // 2)
        )
        return np.hstack([half, 1 - half])

    @property
    def target(self) -> Collapsed:
        """Smooth in the scales, since every point has the same two opposite draws of the effects."""
        uniforms = self._fixed_uniforms(2)

        def averaged(points: Array) -> Array:
            weighed = self.weighed(np.repeat(points, 2, axis=0), np.tile(uniforms, len(points)))
            return np.asarray(weighed.log_weight.reshape(-1, 2).mean(axis=1))

        return self._collapsed(averaged)

    def _choose_rules(self, least: Rule) -> None:
        normals, rules = np.zeros((self._others, _TRIALS)), self.leaves.rules
        shifts = np.random.default_rng(0).random((*self.leaves.places.shape, _TRIALS))
        self.rule = self._quietest(
            rules[rules.index(least) :],
            lambda given, rule, n: self.leaves.weighed(given, rule, normals[:, n], shifts[..., n]),
            lambda rule: _NOISE_OF_LEAVES,
        )
        self._choose_outer_rule(_NOISE_OF_DRAWS)

    def _choose_outer_rule(self, of_draws: float) -> None:
        """Nodes cost several times what a draw does, so a draw may be that much noisier."""
        if self.outer.groups:
            normals = np.zeros((self._others - self.outer.places.size, _TRIALS))
            shifts = np.full((*self.leaves.places.shape, _TRIALS), 0.5)
            uniforms = np.random.default_rng(0).random((self.numbers, _TRIALS))
            self.outer_rule = self._quietest(
                self.outer.rules,
                lambda given, rule, n: self._by_outer_group(given, rule, normals[:, n], shifts[..., n], uniforms[:, n]),
                lambda rule: of_draws if rule == _DRAW else 2 * _NOISE_OF_LEAVES,
            )

    def _quietest(
        self, rules: list[Rule], weigh: Callable[[Given, Rule, slice], Weighed], allowed: Callable[[Rule], float]
    ) -> Rule:
        """The first that adds little variance to a log weight at the peak, or else the one that adds least."""
        points, noises = np.tile(self.peak.centre, (_TRIALS, 1)), []
        for rule in rules:
            blocks = self.model.in_blocks(lambda n: weigh(self.given(points[n]), rule, n).by_group, _TRIALS)  # noqa: B023
            noises.append(np.fmin(np.hstack(blocks).var(axis=1, ddof=1).sum(), np.inf))
            if noises[-1] < allowed(rule):
                break
        return rules[np.argmin(noises)]

    def _pilot(self) -> tuple[Array, Array]:
        """Points of the scales about their peak, and uniform numbers for the effects."""
        count = 16 * (2 + self.prior.dimensions // 3)
        normals = np.random.default_rng(0).standard_normal((count // 2, self.prior.dimensions))
        return self.peak.centre + np.vstack([normals, -normals]) @ self.peak.root.T, self._fixed_uniforms(count)

    def _fit_skews(self) -> None:
        points, uniforms = self._pilot()

        def scores(some: slice) -> Array:
            gradient = self.leaves.gradient(weighed := self.weighed(points[some], uniforms[:, some]))
            return weighed.given.factor.whitened(gradient[:, None])[self.leaves.places.size + self._integrated :, 0]

        found = np.hstack(self.model.in_blocks(scores, len(points)))
        self._skews = Skews.fitted(ndtri(uniforms[self._integrated : self._others]), found)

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
    def group_by_group(self) -> tuple[str, ...]:
        """The effects that are integrated out."""
        return (*self.model.leaves, *(self.model.outer if self._integrated else ()))

    @property
    def cost(self) -> int:
        """Roughly the nanoseconds that one weighted point takes."""
        by_node = 10 * (self.leaves.rows + 4 * self.leaves.places.size)
        passes = self.outer_rule.nodes(len(self.outer.places)) + bool(self._integrated)
        return int(passes * (self.model.cost + by_node * self.rule.nodes(len(self.leaves.places))))
