"""Continuous laws that are known by their quantiles, as those of a sample are.

Quantiles are held at evenly spaced normal scores, on a scale without bounds, and interpolated linearly. A table can
come from weighted points, from a monotone function of another law, or from cumulants by Cornish-Fisher.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from propto.arrays import Array
from propto.caching import cached_property
from propto.laws.law import Law
from propto.laws.mixture import Mixture
from propto.laws.quantile_smoothing import Quantiles, denoised
from propto.laws.sorted_columns import pick, search
from propto.parallel import blocks_of, each_block

_KNOTS = 241
_REACH = 7.0  # as a normal score
_FLANK, _DEEP = 3, 4.0  # a step between knots is a gap if it is this many times those a few knots away on both sides
_SORTED_AT_ONCE, _SIDES = 2**17, np.array([[-1], [0], [1]])
_FEWEST_TO_SPLIT = 1000

LazyMoments = Callable[[], tuple[Array, Array]]
"""Gives every member's mean and variance. They are asked for only when needed, since they may be refused."""


class QuantileTable(Law):
    """`knots`, shape (count, size), holds the quantiles at evenly spaced normal `scores`, on the scale of `unbounded`.

    Beyond the knots the law is normal on that scale.
    """

    def __init__(self, scores: Array, knots: Array, ends: tuple[float, float], moments: LazyMoments) -> None:
        self._scores, self._knots, self._ends, self._moments = scores, knots, ends, moments
        self.size, self._members = knots.shape[1], np.arange(knots.shape[1])

    def take(self, members: Array) -> Self:
        chosen = type(self)(self._scores, self._knots[:, members], self._ends, self._moments)
        chosen._members = self._members[members]
        return chosen

    def support(self) -> tuple[Array, Array]:
        return np.full(self.size, self._ends[0]), np.full(self.size, self._ends[1])

    def mean(self) -> Array:
        return np.asarray(self._moments()[0][self._members])

    def var(self) -> Array:
        return np.asarray(self._moments()[1][self._members])

    @property
    def _step(self) -> float:
        return float(self._scores[1] - self._scores[0])

    def _place(self, x: Array) -> Array:
        """Among the knots, as a real number."""
        y = unbounded(x, self._ends)
        row = np.clip(search(self._knots, y) - 1, 0, len(self._scores) - 2)
        low, high = pick(self._knots, row), pick(self._knots, row + 1)
        return np.asarray(row + np.where(y == low, 0.0, (y - low) / (high - low)))

    def _read(self, table: Array, place: Array) -> Array:
        row = np.clip(np.nan_to_num(place), 0, len(table) - 2).astype(np.intp)
        low = pick(table, row)
        return np.asarray(low + (place - row) * (pick(table, row + 1) - low))

    def cdf(self, x: Array) -> Array:
        return np.asarray(ndtr(self._scores[0] + self._step * self._place(x)))

    def sf(self, x: Array) -> Array:
        return np.asarray(ndtr(-self._scores[0] - self._step * self._place(x)))

    def _at_score(self, z: Array) -> Array:
        return _bounded(self._read(self._knots, (z - self._scores[0]) / self._step), self._ends)

    def ppf(self, q: Array) -> Array:
        return self._at_score(ndtri(q))

    def isf(self, q: Array) -> Array:
        return self._at_score(-ndtri(q))

    @cached_property
    def _log_slopes(self) -> Array:
        return np.asarray(np.log(np.maximum(np.gradient(self._knots, self._step, axis=0), 1e-300)))

    def logpdf(self, x: Array) -> Array:
        place, (lower, upper) = self._place(x), self._ends
        z = self._scores[0] + self._step * place
        logs = -(z**2 + np.log(2 * np.pi)) / 2 - self._read(self._log_slopes, np.clip(place, 0, len(self._scores) - 1))
        logs += np.log(1 / (x - lower) + 1 / (upper - x)) if np.isfinite(self._ends).any() else 0.0
        return np.where((x <= lower) | (x >= upper), -np.inf, logs)


class MixtureWithMoments(Mixture):
    """A mixture whose moments are known as a whole, and not part by part."""

    def __init__(self, laws: Sequence[Law], log_weights: Array, moments: LazyMoments) -> None:
        super().__init__(laws, log_weights)
        self._moments = moments

    def take(self, members: Array) -> MixtureWithMoments:
        def moments() -> tuple[Array, Array]:
            return self.mean()[members], self.var()[members]

        return MixtureWithMoments([law.at(members) for law in self.laws], self._log_weights[:, members], moments)

    def mean(self) -> Array:
        return self._moments()[0]

    def var(self) -> Array:
        return self._moments()[1]


def unbounded(x: Array, ends: tuple[float, float]) -> Array:
    """x itself, the log of its distance from a bound, or its logit between two."""
    lower, upper = ends
    if not np.isfinite(ends).any():
        return x
    above = np.log(np.maximum(x - lower, 0)) if lower > -np.inf else 0.0
    return np.asarray(above - (np.log(np.maximum(upper - x, 0)) if upper < np.inf else 0.0))


def _bounded(y: Array, ends: tuple[float, float]) -> Array:
    lower, upper = ends
    if lower == -np.inf:
        return y if upper == np.inf else np.asarray(upper - np.exp(-y))
    return np.asarray(lower + (np.exp(y) if upper == np.inf else (upper - lower) * expit(y)))


def through(law: Law, link: Callable[[Array], Array], ends: tuple[float, float]) -> QuantileTable:
    """The law of a smooth, monotone function of a nearly normal variable, whose values fill these ends."""
    z = np.linspace(-_REACH, _REACH, 4 * _KNOTS)[:, None]
    values = np.sort(link(np.where(z < 0, law.ppf(ndtr(z)), law.isf(ndtr(-z)))), axis=0)
    weight = softmax(-(z[:, 0] ** 2) / 2)
    moments = weight @ values, weight @ (values - weight @ values) ** 2
    return QuantileTable(z[:, 0], unbounded(values, ends), ends, lambda: moments)


def from_cumulants(mean: float, variance: float, skew: float, kurtosis: float) -> QuantileTable:
    """The Cornish-Fisher expansion, for a law that is nearly normal."""
    z = np.linspace(-4, 4, _KNOTS)
    square = z * z
    shape = z + skew / 6 * (square - 1) + z * (kurtosis / 24 * (square - 3) - skew**2 / 36 * (2 * square - 5))
    shape = np.maximum.accumulate(shape - z / 10) + z / 10
    moments = np.array([mean]), np.array([variance])
    return QuantileTable(z, (mean + np.sqrt(variance) * shape)[:, None], (-np.inf, np.inf), lambda: moments)


def from_points(values: Array, weights: Array, ends: tuple[float, float], moments: LazyMoments) -> Law:
    """The quantiles of each column, smoothed as far as their noise allows. One column of weights may serve all."""
    y = unbounded(values.astype(float, copy=False), ends) if np.isfinite(ends).any() else values
    if not (is_finite := np.isfinite(y)).all():
        weights = np.where(is_finite.T, weights.T, 0.0).T
    weights = weights / np.maximum(weights.sum(axis=0), 1e-300)
    size = float(np.clip(1 / np.einsum("ij,ij->j", weights, weights).max(), 100, 1e7))
    scores = np.linspace(-1, 1, _KNOTS) * -ndtri(3 / size)
    columns = blocks_of(y.shape[1], 1 + _SORTED_AT_ONCE // len(y))
    own = np.broadcast_to(weights.T, y.T.shape)

    def smoothed(some: slice) -> tuple[Array, Array, float | None]:
        bands = _bands(np.ascontiguousarray(y.T[some], float), own[some], ndtr(scores), size)
        low, middle, high, noise = np.ascontiguousarray(bands.transpose(1, 2, 0))
        cut = _valley(scores, middle[:, 0]) if y.shape[1] == 1 and size > _FEWEST_TO_SPLIT else None
        return *denoised(Quantiles(scores, middle, (high - low) / 2, noise, size), np.isfinite(ends)), cut

    (wide, *_), knots, (cut, *_) = zip(*each_block(smoothed, columns, 2), strict=True)
    if cut is not None:
        sides = [y[:, 0] <= cut, y[:, 0] > cut]
        parts = [from_points(values[side], weights[side], ends, moments) for side in sides]
        return MixtureWithMoments(parts, np.log([weights[side].sum() for side in sides]), moments)
    return QuantileTable(wide, np.hstack(knots), ends, moments)


def _bands(y: Array, weights: Array, levels: Array, size: float) -> Array:
    """For each row of values: its quantiles a standard error below, at and above the levels; and that error."""
    order = _order(y, weights)
    totals = np.empty(y.shape, complex)  # of the weights and of their squares, in one pass
    totals.real = ranked = np.take_along_axis(weights, order, 1) if weights.strides[0] else weights[0].take(order)
    totals.imag = ranked * ranked
    reached, squares = np.ascontiguousarray(np.cumsum(totals, axis=1, out=totals).real), totals.imag
    rows, last = np.arange(len(y))[:, None], y.shape[1] - 1
    below = squares[rows, np.minimum([each.searchsorted(levels) for each in reached], last)]
    variance = (1 - levels) ** 2 * below + levels**2 * (squares[:, -1:] - below)  # a tail may have the heavier points
    noise = np.sqrt(np.fmax(variance, levels * (1 - levels) / size))
    places = np.minimum(
        [each.searchsorted(levels + _SIDES * own) for each, own in zip(reached, noise, strict=True)], last
    )
    found = np.concatenate([y[rows[..., None], order[rows[..., None], places]], noise[:, None]], axis=1)
    return np.asarray(np.nan_to_num(found))


def _order(y: Array, weights: Array) -> Array:
    """That sorts each row, with weightless points last. Each place rides in its value's last bits, which is quicker."""
    keys, mask = y - np.take_along_axis(y, weights.argmax(axis=1)[:, None], 1), 2 ** y.shape[1].bit_length() - 1
    np.copyto(keys, 1e308, where=~((weights > 0) & np.isfinite(keys)))
    bits = keys.view(np.int64)
    bits &= ~mask
    bits |= np.arange(y.shape[1])
    keys.sort()
    bits &= mask
    return np.asarray(bits)


def _valley(scores: Array, knots: Array) -> float | None:
    """The middle of a gap between modes, which knots are too far apart to follow."""
    steps = np.diff(knots)
    before, step, after = steps[: -2 * _FLANK], steps[_FLANK:-_FLANK], steps[2 * _FLANK :]
    depth = step / (np.maximum(np.maximum(before, after), np.median(steps)) + 1e-300)
    deepest = int(np.argmax(depth * (np.abs(scores[_FLANK : -_FLANK - 1]) < scores[-1] - 1)))
    return float(knots[deepest + _FLANK] + step[deepest] / 2) if depth[deepest] > _DEEP else None
