"""The covariance of a `Smooth`, and a basis for it that suits one fit's labels.

With the key scaled to [0, 1], the process is the integral over s of g(t, s) dW(s), where g(t, s) is max(t - s, 0) less
its least-squares line in t. Its covariance is therefore a piecewise polynomial. The basis is that covariance's
eigenvectors at the labels, weighted by their rows, and carried to other points by conditioning (Nystrom's method). Its
coefficients are independent, and come in the order in which the data can learn them. All of them together are exact.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Polynomial

from propto.arrays import Array
from propto.caching import Cache
from propto.numerics.tolerances import INDISTINCT

_LINE = Polynomial([1, -2, 1]) / 2, Polynomial([1, 0, -3, 2])  # of max(t - s, 0), in s: its mean and its slope
_GRAM = np.array([[(a * b).integ()(1.0) for b in _LINE] for a in _LINE])
_MOMENTS = [(each.integ(), (each * Polynomial([0, 1])).integ()) for each in _LINE]
_ROWS_AT_ONCE = 256
_PLAIN_SIGNAL = 5.0  # standard errors, along one function
_CAUTION = 2.0  # the functions are not quite independent where the rows differ in precision
LEAST_VARIANCE = 1e-12  # over sd^2: the covariance's rounding is a hundredth of this


def covariance(t: Array, u: Array) -> Array:
    """Over sd^2. The arguments broadcast."""
    both = np.clip(np.minimum(t, u), 0, 1)
    total = both * (t * u - both * ((t + u) / 2 - both / 3))
    for one, other in ((t, u), (u, t)):
        end = np.clip(one, 0, 1)
        halves = _GRAM[:, 0, None] + _GRAM[:, 1, None] * (np.ravel(one) - 0.5)
        mean, slope = (
            one * first(end) - second(end) - half.reshape(np.shape(one)) / 2
            for (first, second), half in zip(_MOMENTS, halves, strict=True)
        )
        total = total - mean - slope * (other - 0.5)
    return np.asarray(420 * total)


class Basis:
    def __init__(self, positions: Array, rows: Array, ends: tuple[float, float], size: int, most_knots: int) -> None:
        """Only the first `size` functions are fitted. The others show what that leaves out."""
        self._ends = ends
        self._tables: Cache[object, tuple[Array, Array]] = Cache(most=1)
        knots, label = np.unique(self._scaled(positions), return_inverse=True)
        if len(knots) > most_knots:  # the detail that a spline can learn goes as the fourth root of the rows' density
            detail = np.cumsum(np.gradient(knots) ** 0.75 * np.bincount(label, np.maximum(rows, 1)) ** 0.25)
            knots = knots[np.unique(np.searchsorted(detail, np.linspace(detail[0], detail[-1], most_knots)))]
        self._knots = knots
        self._nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, self._scaled(positions))
        root = np.sqrt(np.bincount(self._nearest, np.maximum(rows, 1)))
        values, vectors = np.linalg.eigh(covariance(knots[:, None], knots) * np.outer(root, root))
        kept = np.flatnonzero(values > max(LEAST_VARIANCE * root.min() ** 2, INDISTINCT * values[-1]))[::-1]
        self._weights = root[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        self.at_knots = vectors[:, kept] * np.sqrt(values[kept]) / root[:, None]
        self.size = min(size, len(kept))

    def _scaled(self, positions: Array) -> Array:
        return np.asarray((positions - self._ends[0]) / (self._ends[1] - self._ends[0]))

    def at(self, positions: Array) -> Array:
        """The fitted functions: shape (positions, size)."""
        blocks = np.array_split(self._scaled(positions), 1 + len(positions) // _ROWS_AT_ONCE)
        return np.vstack([covariance(t[:, None], self._knots) @ self._weights[:, : self.size] for t in blocks])

    def column(self, k: int, _: object, positions: Array) -> Array:
        """For an opaque node: one of the fitted functions or, next after those, the sd of what they leave."""

        def table() -> tuple[Array, Array]:
            distinct, places = np.unique(positions, return_inverse=True)
            fitted, t = self.at(distinct), self._scaled(distinct)
            return np.vstack([fitted.T, np.sqrt((covariance(t, t) - (fitted**2).sum(axis=1)).clip(0))]), places

        values, places = self._tables.get((np.shape(positions), np.asarray(positions).tobytes()), table)
        return np.asarray(values[k][places]).reshape(np.shape(positions))

    def truncation(self, labels: Array, slopes: Array, curvatures: Array, variance: Array) -> tuple[Array, int]:
        """The error, in posterior sd, of each size from this one on; and the size that takes in every plain signal.

        At the `labels`, the log likelihood has these `slopes` for each draw of sd^2, which is `variance`. A cycle that
        is too quick for the basis passes for noise and keeps sd small, so it shows only as a signal.
        """
        functions, at_knots = self.at_knots, np.zeros((len(self._knots), len(slopes)))
        np.add.at(at_knots, self._nearest[labels], slopes.T)
        curvature = np.bincount(self._nearest[labels], curvatures, len(self._knots)).clip(0)
        scores, precision = at_knots.T @ functions, curvature @ functions**2
        shrunk = 1 / (1 / variance[:, None] + precision)
        unit = np.sqrt(functions**2 @ shrunk.mean(axis=0))[:, None]
        moved = _tails(functions * (shrunk * scores).mean(axis=0)) / unit
        widened = _tails(functions**2 * variance.mean()) / unit**2 / 2
        errors = _CAUTION * np.maximum(np.abs(moved), widened).max(axis=0)
        if functions.shape[1] < len(functions):  # the rest are lost in rounding
            errors += np.sqrt(LEAST_VARIANCE * variance.mean() * curvature.max())
        line, slope = np.vander(self._knots, 2), at_knots.mean(axis=1)  # a missing a + b * x is no matter for the basis
        slope -= curvature * (line @ np.linalg.lstsq((line.T * curvature) @ line, slope @ line)[0])
        signals = np.abs(slope @ functions / np.sqrt(np.where(precision > 0, precision, np.inf)))[self.size :]
        plain = np.flatnonzero(signals > _PLAIN_SIGNAL * max(1.0, 1.5 * np.median(np.r_[signals, 0])))
        return np.maximum.accumulate(errors[::-1])[::-1], int(self.size + plain[-1] + 1) if len(plain) else 0

    def rest(self, positions: Array, fitted: Array) -> Array:
        """Columns whose products give the covariance that the `fitted` functions at these positions leave."""
        t = self._scaled(positions)
        values, vectors = np.linalg.eigh(covariance(t[:, None], t) - fitted @ fitted.T)
        kept = values > max(LEAST_VARIANCE, INDISTINCT * values[-1])
        return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


def _tails(terms: Array) -> Array:
    """Each row's sum from each column on, and then 0."""
    return np.cumsum(np.pad(terms, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
