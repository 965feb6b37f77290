"""A map from normal scores to the scales, fitted to weighted samples: an autoregressive flow with few coefficients.

Each scale has a mean and a log spread that are regressions on the scales before it, and skewed residuals with heavy
tails. The sds come first, since a correlation is narrow only where its sds are large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from propto.arrays import Array
from propto.engines.sampling.diagnostics import effective_size

_KNEE = 2.0
_LEAST_TAILS = 0.012  # the cubic term, relative to the linear one
_PRIOR_POINTS = 3.0, 25.0  # the weight that holds a slope at 0, and a curvature or a slope of the log spread


class _Conditional(NamedTuple):
    mean: Array
    log_spread: Array
    shape: Array


class Autoregression:
    """`weight` totals 1."""

    def __init__(self, points: Array, weight: Array, order: Array) -> None:
        self._order, self._centre = order, weight @ points
        self._unit = np.sqrt(weight @ (points - self._centre) ** 2)
        x, counts = ((points - self._centre) / self._unit)[:, order], weight * effective_size(weight)
        self._conditionals = [_fitted(x[:, :n], x[:, n], counts) for n in range(len(order))]
        spreads = [_features(x[:, :n])[:, : n + 1] @ each.log_spread for n, each in enumerate(self._conditionals)]
        self.entropy = float(np.log(self._unit).sum() + weight @ sum(spreads))  # roughly, and up to a constant

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        """The points, and the log of the Jacobian at each."""
        x, log_slope = np.empty(scores.shape), np.full(len(scores), np.log(self._unit).sum())
        for n, each in enumerate(self._conditionals):
            features, (shapes, slopes) = _features(x[:, :n]), _shapes(scores[:, n])
            log_spread = features[:, : n + 1] @ each.log_spread
            x[:, n] = features @ each.mean + np.exp(log_spread) * (shapes @ each.shape)
            log_slope += log_spread + np.log(slopes @ each.shape)
        return self._centre + self._unit * x[:, np.argsort(self._order)], log_slope


def _features(earlier: Array) -> Array:
    """They level off far out, where no points have been."""
    bounded = 3 * np.tanh(earlier / 3)
    return np.column_stack([np.ones(len(earlier)), bounded, (bounded**2 - 1) / 1.4])


def _shapes(z: Array) -> tuple[Array, Array]:
    """A level, a slope, a skew and tails; and their derivatives."""
    ones, hyperbola = np.ones(len(z)), np.sqrt(_KNEE**2 + z * z)
    return np.array([ones, z, hyperbola, z**3]).T, np.array([0 * ones, ones, z / hyperbola, 3 * z * z]).T


def _fitted(earlier: Array, x: Array, counts: Array) -> _Conditional:
    """Penalised maximum likelihood for the regressions, and then least squares on the residuals' normal scores."""
    features, size = _features(earlier), earlier.shape[1]
    linear, log_spread = features[:, : size + 1], np.zeros(size + 1)
    on_mean, on_spread = np.repeat([0, *_PRIOR_POINTS], [1, size, size]), np.repeat([0, _PRIOR_POINTS[1]], [1, size])
    for _ in range(4):
        weighted = features.T * (counts * np.exp(-2 * linear @ log_spread))
        mean = np.linalg.solve(weighted @ features + np.diag(on_mean), weighted @ x)
        residual = (x - features @ mean) * np.exp(-linear @ log_spread)
        size_of = np.abs(residual) / (counts @ np.abs(residual) / counts.sum())
        slope = linear.T @ (counts * (size_of - 1)) - on_spread * log_spread
        log_spread = log_spread + np.linalg.solve((linear.T * counts) @ linear + np.diag(on_spread), slope)
        log_spread[0] += np.log(counts @ np.abs(residual) / counts.sum() / 0.8)
    residual = (x - features @ mean) * np.exp(-linear @ log_spread)
    ranked = np.argsort(residual)
    own = counts[ranked]
    shapes = _shapes(ndtri((np.cumsum(own) - own / 2 + 0.25) / (counts.sum() + 0.5)))[0]
    gram, moments = (shapes.T * own) @ shapes, (shapes.T * own) @ residual[ranked]
    _, slope, skew, tails = np.linalg.solve(gram, moments)
    tails = np.clip(tails, 0, 0.1 * abs(slope))
    slope = max(np.linalg.solve(gram[:3, :3], moments[:3] - tails * gram[:3, 3])[1], 0.3)
    shape = np.array([0, slope, np.clip(skew, -0.9 * slope, 0.9 * slope), tails + _LEAST_TAILS * slope])
    shape[0] = (moments[0] - gram[0] @ shape) / gram[0, 0]
    return _Conditional(mean, log_spread, shape)
