"""Sds that the data tell apart poorly, as when each group has one row, and that are known only by their total variance.

In their logs such a posterior is a bent ridge, which no regression of one on another follows. In the log of the total
and the logs of their ratios it is straight, and that change of coordinates keeps volumes.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np

from propto.arrays import Array
from propto.engines.latent.autoregression import Autoregression

_OPPOSED = -0.2  # the correlation of two variances, below which they may stand in for each other
_LEAST_GAIN = 0.02  # in entropy


@dataclass(frozen=True, eq=False)
class TotalVariance:
    """A map from normal scores to the scales, by way of coordinates in which the first of `sds` holds the total."""

    flow: Autoregression
    sds: Array  # their places among the scales
    multiples: Array  # of each variance in the total

    @classmethod
    def fitted(cls, points: Array, weight: Array, order: Array, sds: Array, multiples: Array) -> TotalVariance:
        moved = points.copy()
        moved[:, sds] -= points[:, sds[:1]]
        moved[:, sds[0]] = _log_total(points[:, sds], multiples)
        ratios_first = np.append(np.roll(sds, -1), order[~np.isin(order, sds)])
        return cls(Autoregression(moved, weight, ratios_first), sds, multiples)

    def __call__(self, scores: Array) -> tuple[Array, Array]:
        points, log_slope = self.flow(scores)
        log_total, ratios = points[:, self.sds[:1]], points[:, self.sds] * (np.arange(len(self.sds)) > 0)
        points[:, self.sds] = log_total + ratios - _log_total(ratios, self.multiples)[:, None]
        return points, log_slope


def _log_total(logs: Array, multiples: Array) -> Array:
    return np.asarray(np.logaddexp.reduce(2 * logs + np.log(multiples), axis=1) / 2)


def fitted_map(points: Array, weight: Array, order: Array, sds: Array) -> Autoregression | TotalVariance:
    """The tightest that fits weighted points: in their own coordinates, or with a total of two or three `sds`."""
    best: Autoregression | TotalVariance = (plain := Autoregression(points, weight, order))
    least, variances = plain.entropy - _LEAST_GAIN, np.exp(2 * points[:, sds])
    products = ((relative := variances / (typical := weight @ variances)).T * weight) @ relative
    spreads = np.sqrt(np.diag(products) - 1)
    are_opposed = products - 1 < _OPPOSED * np.outer(spreads, spreads)
    for some in map(list, chain(*(combinations(range(len(sds)), size) for size in (2, 3)))):
        if are_opposed[among := np.ix_(some, some)].any(axis=0).all():
            multiples = np.linalg.lstsq(products[among], np.ones(len(some)))[0] / typical[some]  # the steadiest total
            if (multiples > 0).all():
                total = TotalVariance.fitted(points, weight, order, sds[some], multiples)
                best, least = (total, total.flow.entropy) if total.flow.entropy < least else (best, least)
    return best
