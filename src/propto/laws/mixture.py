"""Weighted mixtures of laws of any kind.

Probabilities and moments are weighted sums. A quantile is a root that the components' own quantiles bracket.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property
from propto.laws.law import Law
from propto.laws.modes import as_listed, atom_masses
from propto.laws.sorted_columns import SLACK, distinct, normalised, pick, search, stacked
from propto.numerics.roots import bracketed, invert

_LANDMARK_LEVELS = np.array([[1e-4], [0.02], [0.16], [0.5], [0.84], [0.98], [1 - 1e-4]])


class Mixture(Law):
    """`log_weights` has shape (components, size). Where a component has no weight, its numbers are ignored."""

    def __init__(self, laws: Sequence[Law], log_weights: Array) -> None:
        log_weights = np.asarray(log_weights, dtype=float).reshape(len(laws), -1)
        self.size = max(log_weights.shape[1], *(law.size for law in laws))
        used = ~(log_weights == -np.inf).all(axis=1)
        self.laws = [law for law, needed in zip(laws, used, strict=True) if needed] or list(laws)
        self._log_weights = stacked([log_weights[used] if used.any() else log_weights], self.size)
        kinds = {law.kind for law in self.laws}
        self.kind = kinds.pop() if len(kinds) == 1 else "mixed"

    def take(self, members: Array) -> Mixture:
        return Mixture([law.at(members) for law in self.laws], self._log_weights[:, members])

    @cached_property
    def weights(self) -> Array:
        return normalised(self._log_weights)

    def _each(self, ask: Callable[[Law], Array], ignored: float) -> list[Array]:
        """Every component's answer, with `ignored` where it has no weight."""
        pairs = zip(self.laws, self._log_weights, strict=True)
        return [np.where(log_weight == -np.inf, ignored, ask(law)) for law, log_weight in pairs]

    def _average(self, ask: Callable[[Law], Array]) -> Array:
        pairs = zip(self.weights, self._each(ask, 0.0), strict=True)
        # A weight that underflowed still makes an infinite moment infinite.
        return np.asarray(sum(np.where(np.isinf(answer), answer, weight * answer) for weight, answer in pairs))

    def support(self) -> tuple[Array, Array]:
        lower = reduce(np.minimum, self._each(lambda law: law.support()[0], np.inf))
        return lower, reduce(np.maximum, self._each(lambda law: law.support()[1], -np.inf))

    def logpdf(self, x: Array) -> Array:
        shifted = self._log_weights - self._log_weights.max(axis=0)
        pairs = zip(shifted, self._each(lambda law: law.logpdf(x), -np.inf), strict=True)
        total = reduce(np.logaddexp, (log_weight + density for log_weight, density in pairs))
        return np.asarray(total + np.log(self.weights.max(axis=0)))

    def pmf(self, x: Array) -> Array:
        return self._average(lambda law: law.pmf(x))

    @cached_property
    def _atoms(self) -> Array:
        """None are listed if a component has too many to list."""
        tables = self._each(lambda law: law.atoms(), np.nan)
        if any((table % 1 > 0).any() for table in tables):  # with none listed, all would be taken for integers
            tables = self._each(lambda law: (as_listed(law) or law).atoms(), np.nan)
        if any(law.kind != "continuous" and not len(table) for law, table in zip(self.laws, tables, strict=True)):
            return np.empty((0, self.size))
        return distinct(np.concatenate(tables))

    def atoms(self) -> Array:
        return self._atoms

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.minimum(self._average(lambda law: law.cdf(x)), 1.0))

    def sf(self, x: Array) -> Array:
        return np.asarray(np.minimum(self._average(lambda law: law.sf(x)), 1.0))

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, False)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, True)

    def _quantile(self, q: Array, upper: bool) -> Array:
        """It lies between the least and the greatest of the components' quantiles."""
        quantiles = self._each(lambda law: law.isf(q) if upper else law.ppf(q), np.nan)
        low, high = reduce(np.fmin, quantiles), reduce(np.fmax, quantiles)
        target = np.broadcast_to(-q if upper else q, low.shape)
        x = np.where(low == high, low, self._atom_at(target, upper) if len(self._atoms) else np.nan)
        places = np.nonzero(np.isnan(x) & (low < high))
        goal, low, high = target[places], low[places], high[places]

        def value_and_slope(at: Array, active: Array) -> tuple[Array, Array]:
            law = self.at(places[-1][active])
            return _rising(law, at, upper), np.exp(law.logpdf(at))

        def reached(at: Array, active: Array) -> Array:
            value = _rising(self.at(places[-1][active]), at, upper)
            return np.where(value >= goal[active] - SLACK * np.abs(goal[active]), 1.0, -1.0)

        if self.kind == "continuous" or len(self._atoms):
            start = sum(np.nan_to_num(part) * weight for part, weight in zip(quantiles, self.weights, strict=True))
            x[places] = invert(value_and_slope, goal, np.asarray(start)[places], high - low, low, high, tolerance=1e-16)
        else:
            x[places] = bracketed(reached, np.nextafter(low, -np.inf), high, -np.ones(len(low)), np.ones(len(low)))
        return x

    def _atom_at(self, target: Array, upper: bool) -> Array:
        """The atom whose jump passes the target, or NaN."""
        atoms, slack = self._atoms, SLACK * np.abs(target)
        after = np.where(np.isnan(atoms), np.nan, _rising(self, atoms, upper))
        atom = pick(atoms, search(after, target - slack))
        if self.kind == "discrete":
            return atom
        before = _rising(self, np.nextafter(atom, -np.inf), upper)
        return np.where((before < target - slack) & (_rising(self, atom, upper) >= target - slack), atom, np.nan)

    def mean(self) -> Array:
        return self._average(lambda law: law.mean())

    def var(self) -> Array:
        mean = self.mean()
        return np.where(np.isfinite(mean), self._average(lambda law: law.var() + (law.mean() - mean) ** 2), np.inf)

    def mode(self) -> Array | None:
        """Among atoms, by the logs of their masses, which may all be too small for a float."""
        atoms = self._atoms
        if self.kind != "mixed" or np.isnan(atoms).all(axis=0).any():
            return None
        own = self._each(lambda law: np.log(atom_masses(law, atoms)), -np.inf)
        return pick(atoms, np.logaddexp.reduce(np.array(own) + self._log_weights[:, None]).argmax(axis=0))

    def landmarks(self) -> Array:
        return np.concatenate(self._each(_landmarks, np.nan))

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        chosen = search(np.cumsum(self.weights, axis=0)[:-1], generator.random((*shape, self.size)), "right")
        values = np.empty(chosen.shape)
        for index, law in enumerate(self.laws):
            places = np.nonzero(chosen == index)
            if len(places[-1]):
                values[places] = law.at(places[-1]).draw_for(len(places[-1]), (), generator)
        return values


def _rising(law: Law, x: Array, upper: bool) -> Array:
    """The tail probability, signed so that it increases with x."""
    return -law.sf(x) if upper else law.cdf(x)


def _landmarks(law: Law) -> Array:
    peak = law.mode()
    lower, upper = law.support()
    points = [
        lower,
        upper,
        lower - np.spacing(np.abs(lower)),
        upper + np.spacing(np.abs(upper)),
    ]  # both sides of each jump
    if peak is not None:
        points.append(peak)
    return np.concatenate([np.array(points), law.ppf(_LANDMARK_LEVELS), law.landmarks()])
