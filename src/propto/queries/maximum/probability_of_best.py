"""Among independent arms, each one's chance of being the largest, and the favourite's expected shortfall.

With F for distribution functions, arm i wins with the chance ∫ Π(F_j, j ≠ i) dF_i, and arm 0 falls short by
∫ F_0 (1 - Π(F_j, j ≠ 0)) dx on average. All arms share the same panels. The exact mass of each arm in a panel is
known from its ends, which both scales the rule inside it and shows when that rule has missed something.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.numerics import gauss_legendre
from propto.numerics.refinement import OverBudgetError
from propto.numerics.subdivision import subdivide
from propto.numerics.tolerances import INDISTINCT
from propto.queries.maximum.contenders import HOPELESS, Contenders

_DISTANCES = np.array([3, 6, 10, 18])
_FAR_DISTANCES = 10.0 ** np.array([1.7, 2.5, 3.5, 5, 7, 10, 14, 20, 30, 45, 70, 100])
_FIRST_EDGES = [
    np.concatenate([-distances[::-1], [0], distances])
    for distances in (_DISTANCES, np.append(_DISTANCES, _FAR_DISTANCES))
]
_QUARTERS = np.linspace(0, 1, 5)[:, None]
_TOWARDS_ZERO = np.array([0, 2.0**-40, 2.0**-6, 2.0**-2, 1])[:, None]
_SMALLEST = 1e-280
_MOST_ROUNDS = 80
_MOST_VALUES = 20_000_000  # of arms at panels' ends
_VALUES_AT_ONCE = 500_000


class Wins(NamedTuple):
    chances: Array  # (contests, arms)
    shortfall: Array  # (contests,)
    error: Array  # (contests,), as a chance
    work: int  # how many values of laws it took


def decide(arms: Contenders, tolerance: Array, needs_shortfall: Array) -> Wins:
    """`tolerance` is for each panel of each contest."""
    centre, scale = arms.whereabouts()
    places = arms.contenders(centre, scale, tolerance / 100)
    everyone = np.arange(len(places))
    widest = np.argmax(centre + 3 * scale, axis=1)
    contest = _Maximum(arms.only(places), centre.max(axis=1), scale[everyone, widest], tolerance, needs_shortfall)
    chances = np.zeros(centre.shape)
    chances[everyone[:, None], places] = contest.chances
    error = contest.error + np.abs(chances.sum(axis=1) - 1)
    return Wins(chances, contest.shortfall, error, contest.work + 3 * centre.size)


def _others(below: Array) -> Array:
    """For each arm, the product over the rest."""
    below = np.maximum(below, 1e-30)
    return np.asarray(below.prod(axis=-1, keepdims=True) / below)


def _rival_above(above: Array) -> Array:
    """The chance that some arm other than the first is above."""
    return np.asarray(-np.expm1(np.log1p(-np.minimum(above[..., 1:], 1.0)).sum(axis=-1)))


def _shared_out(before: Array, rise: Array, rates: Array, from_left: Array, step: float) -> Array:
    """Each arm's chance within a stretch, where its mass within a distance of one end is a power of the distance.

    That holds beside a singular end and far out in a tail. With equal powers it also breaks ties evenly.
    """
    depth = np.exp(np.arange(-25 - np.log(rise.shape[-1] * rates.max()), np.log(40 / rates.min()), step))[:, None, None]
    near = np.exp(-rates * depth)
    weight = step * rates * depth * near
    return np.asarray(rise * (weight * _others(before + rise * np.where(from_left, near, 1 - near))).sum(axis=0))


class _SharedPanels(NamedTuple):
    owner: Array  # the contest
    left: Array
    right: Array
    below: Array  # (2, panels, arms): just inside the left end, and the right
    above: Array

    @classmethod
    def between(cls, contest: Array, edges: Array, tails: Array) -> _SharedPanels:
        """From edges, shape (count, contests), and `Contenders.tails` at them."""
        place, which = np.nonzero(edges[1:] > edges[:-1])
        first, last = tails[:, place, which], tails[:, place + 1, which]
        below, above = np.array([first[0] + first[1], last[0]]), np.array([first[2], last[2] + last[1]])
        return cls(contest[which], edges[place, which], edges[place + 1, which], below, above)

    def only(self, chosen: Array) -> _SharedPanels:
        return _SharedPanels(
            self.owner[chosen], self.left[chosen], self.right[chosen], self.below[:, chosen], self.above[:, chosen]
        )

    @property
    def rise(self) -> Array:
        """Each arm's mass, from whichever tail keeps its digits."""
        below, above = self.below, self.above
        rise = np.where(below[1] < above[0], below[1] - below[0], above[0] - above[1])
        return np.where(rise < 0, 0.0, rise)

    def quartered(self) -> Array:
        """Edges: evenly in the log where the ends differ greatly in size, and crowded towards an end that is 0."""
        left, right = self.left, self.right
        edges = left + (right - left) * _QUARTERS
        ratio = right / left
        edges = np.where((ratio > 8) | ((ratio > 0) & (ratio < 1 / 8)), left * ratio**_QUARTERS, edges)
        edges = np.where(left == 0, right * _TOWARDS_ZERO, np.where(right == 0, left * _TOWARDS_ZERO[::-1], edges))
        edges = np.where(ratio < 0, np.array([left, left / 4, 0 * left, right / 4, right]), edges)
        edges[0], edges[-1] = left, right
        return edges


class _Maximum:
    def __init__(self, arms: Contenders, centre: Array, scale: Array, tolerance: Array, needs_shortfall: Array) -> None:
        self._arms, self._centre, self._scale, self._tolerance = arms, centre, scale, tolerance
        self._loss_weight = needs_shortfall / scale
        self._everyone = np.arange(len(centre))
        self.chances, self.work = np.zeros(arms.members.shape), 0
        self.shortfall, self.error = np.zeros((2, len(centre)))
        panels = self._first_panels()
        if arms.kind == "discrete":
            height = panels.below[0, :, 0] * _rival_above(panels.above[0])
            np.add.at(self.shortfall, panels.owner, (panels.right - panels.left) * height)
            return
        for some, found, kept in subdivide(panels, self._examine, self._quarter, _MOST_ROUNDS):
            for total, part in zip((self.chances, self.shortfall, self.error), found, strict=True):
                np.add.at(total, some.owner[kept], part[kept])

    def _examine(self, panels: _SharedPanels) -> tuple[list[Array], Array, float]:
        batches = min(1 + panels.below[0].size * gauss_legendre.ORDER // _VALUES_AT_ONCE, len(panels.left))
        if batches <= 1:
            *found, rough = self._integrated(panels)
        else:
            places = np.array_split(np.arange(len(panels.left)), batches)
            parts = [self._integrated(panels.only(some)) for some in places]
            *found, rough = map(np.concatenate, zip(*parts, strict=True))
        return found, rough, np.inf

    def _quarter(self, panels: _SharedPanels, _: list[Array], rough: Array) -> _SharedPanels:
        edges, contest = panels.only(rough).quartered(), panels.owner[rough]
        return _SharedPanels.between(contest, edges, self._tails(edges, contest))

    def _tails(self, x: Array, contest: Array) -> Array:
        self.work += 4 * x.size * self._arms.members.shape[1]
        if x.size * self._arms.members.shape[1] > _MOST_VALUES:
            raise OverBudgetError
        return self._arms.tails(x, contest)

    def _first_panels(self) -> _SharedPanels:
        lower, upper = self._arms.ends()
        for distances in _FIRST_EDGES:
            edges = np.clip(
                self._centre + self._scale * distances[:, None], np.fmax(lower, -1e300), np.fmin(upper, 1e300)
            )
            tails = self._tails(edges, self._everyone)
            reach = 1 + np.abs(edges - self._centre) * self._loss_weight
            low = tails[0].prod(axis=-1) + tails[0][..., 0] * (reach - 1) < HOPELESS
            high = tails[2].sum(axis=-1) + tails[2][..., 1:].sum(axis=-1) * (reach - 1) < HOPELESS
            if low[0].all() and high[-1].all():
                break
        else:
            self._add_far_tails(edges, tails, low[0], high[-1])
        first = np.maximum(np.logical_and.accumulate(low).sum(axis=0) - 1, 0)
        last = len(edges) - np.maximum(np.logical_and.accumulate(high[::-1]).sum(axis=0), 1)
        distance = np.clip(np.arange(len(edges))[:, None], first, np.maximum(first, last))
        edges, tails = edges[distance, self._everyone], tails[:, distance, self._everyone]
        if self._arms.kind != "continuous":
            edges = np.sort(np.concatenate([edges, self._atoms_between(edges[0], edges[-1])]), axis=0)
            tails = self._tails(edges, self._everyone)
            self._add_atoms(edges, tails)
        return _SharedPanels.between(self._everyone, edges, tails)

    def _atoms_between(self, lower: Array, upper: Array) -> Array:
        atoms = self._arms.atoms
        count = (upper - lower).max() + 2 if atoms is None else len(atoms)
        if count * self.chances.size > _MOST_VALUES:
            raise OverBudgetError
        values = np.floor(lower) + np.arange(count)[:, None] if atoms is None else self._arms.sign * atoms[:, None]
        return np.asarray(np.clip(values, lower, upper))

    def _add_atoms(self, edges: Array, tails: Array) -> None:
        place, contest = np.nonzero((np.diff(edges, axis=0, prepend=-np.inf) > 0) & tails[1].any(axis=-1))
        before, mass = tails[:2, place, contest]
        bounds = mass * _others(before), mass * _others(before + mass)
        chances = (bounds[0] + bounds[1]) / 2  # exact where at most two can tie
        crowded = np.flatnonzero(((mass > 0).sum(axis=-1) > 2) & ((bounds[1] - bounds[0]).sum(axis=-1) > HOPELESS))
        for some in np.array_split(crowded, 1 + 100 * crowded.size * mass.shape[1] // _VALUES_AT_ONCE):
            chances[some] = _shared_out(before[some], mass[some], np.ones(1), np.array(True), 0.35)
        np.add.at(self.chances, contest, chances)

    def _powers(self, x: Array, distance: Array, contest: Array, rise: Array) -> Array:
        rates = np.exp(self._arms.logpdf(x, contest) + np.log(distance)[:, None] - np.log(rise))
        return np.where(np.isfinite(rates) & (rates > 0), np.clip(rates, 1e-12, 1e3), 1.0)

    def _add_far_tails(self, edges: Array, tails: Array, low: Array, high: Array) -> None:
        """Beyond the outermost edges, each tail that is left falls as a power."""
        for end, contest in ((0, np.flatnonzero(~low)), (-1, np.flatnonzero(~high))):
            if len(contest):
                x, rise = edges[end, contest], tails[end, end, contest]
                rates = self._powers(x, np.abs(x), contest, rise)
                self.chances[contest] += _shared_out(-end * (1 - rise), rise, rates, np.array(end == 0), 0.1)
                excess = np.where(rise > 0, rise * np.abs(x)[:, None] / np.maximum(rates - 1, 1e-9), 0.0)
                self.shortfall[contest] += excess[:, 1:].sum(axis=1) if end else excess[:, 0]

    def _integrated(self, panels: _SharedPanels) -> tuple[Array, Array, Array, Array]:
        """Each panel's part in the chances, in the shortfall and in the error, and whether it should be divided."""
        nodes, weights = gauss_legendre.gauss()
        half, rise = (panels.right - panels.left) / 2, panels.rise
        log_density = self._arms.logpdf(panels.left + half * (1 + nodes[:, None]), panels.owner)
        self.work += log_density.size
        density = np.exp(log_density + np.log(half)[:, None]).reshape(len(nodes), -1)
        total = weights @ density
        usable = (total > _SMALLEST) & (total < np.inf)
        density = np.where(usable, density / total, 0.5)
        missed = np.where(usable, np.abs(total - rise.ravel()), np.inf).reshape(rise.shape)
        missed = np.where(missed > 1e-12 * rise, np.minimum(missed, rise), 0.0)
        share = np.clip(gauss_legendre.to_running_totals().T @ density, 0, 1).reshape(log_density.shape)
        below = panels.below[0] + rise * share
        chances = rise * (weights @ (density * _others(below).reshape(density.shape))).reshape(rise.shape)
        shortfall = half * (weights @ (below[..., 0] * _rival_above(panels.above[1] + rise * (1 - share))))

        others, all_below = _others(panels.below), panels.below.prod(axis=-1)
        unbalanced = np.abs(chances.sum(axis=-1) - (all_below[1] - all_below[0]))
        unbalanced = np.where(unbalanced > 1e-14 * rise.shape[1], unbalanced, 0.0)
        error = (missed * (others[1] - others[0])).sum(axis=-1) + unbalanced
        height_error = (missed[:, 1:] * others[1, :, 1:]).sum(axis=-1) + missed[:, 0] * _rival_above(panels.above[0])
        error += (height_error + unbalanced) * half * self._loss_weight[panels.owner]

        unsettled = ~(error <= self._tolerance[panels.owner])
        narrowest = unsettled & (half < np.maximum(INDISTINCT * np.abs(panels.left), _SMALLEST))
        if narrowest.any():
            chances[narrowest], error[narrowest] = self._indivisible(panels.only(narrowest))
        return chances, shortfall, error, unsettled & ~narrowest

    def _indivisible(self, panels: _SharedPanels) -> tuple[Array, Array]:
        """The chances in panels that floats cannot divide, and their error: none beside a singular end."""
        rise, others = panels.rise, _others(panels.below)
        singular = (self._arms.logpdf(np.array([panels.left, panels.right]), panels.owner) == np.inf).any(axis=-1)
        far_end = np.where(singular[0], panels.right, panels.left)
        rates = self._powers(far_end, panels.right - panels.left, panels.owner, rise)
        chances = _shared_out(panels.below[0], rise, rates, singular[0][:, None], 0.1)
        return chances, np.where(singular.any(axis=0), 0.0, (rise * (others[1] - others[0])).sum(axis=-1) / 10)
