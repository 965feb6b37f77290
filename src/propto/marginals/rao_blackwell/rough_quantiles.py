"""Rough quantiles of a mixture of laws, from which Newton's method can start.

With few groups, they are read from a few quantiles at each of some points. With many, the heaviest point serves.
"""

import numpy as np
from scipy.special import ndtr

from propto.arrays import Array
from propto.marginals.rao_blackwell.change_of_variable import ChangeOfVariable
from propto.marginals.rao_blackwell.conditional_laws import ConditionalLaws

_RANKS = (np.arange(48) + 0.5) / 48
_SCORES = np.linspace(-3.6, 3.6, 7) + 0.01


def rough_quantile(conditionals: ConditionalLaws, owner: Array, q: Array, step: int) -> tuple[Array, Array]:
    """A quantile from the lower end (step 1) or the upper one, and the law's scale there."""
    few = len(np.unique(owner)) <= 50 and np.diff(conditionals.starts)[owner].max() > 1
    x, scale = (_from_many_points if few else _from_heaviest_point)(conditionals, owner, q, step)
    return np.nan_to_num(x), np.where((scale > 0) & (scale < np.inf), scale, 1e-3 * np.abs(x) + 1e-100)


def _from_heaviest_point(conditionals: ConditionalLaws, owner: Array, q: Array, step: int) -> tuple[Array, Array]:
    counts = np.diff(conditionals.starts)
    top = np.repeat(np.maximum.reduceat(conditionals.weight, conditionals.starts[:-1]), counts)
    heaviest = np.flatnonzero(conditionals.weight == top)
    law = conditionals.law.at(heaviest[np.searchsorted(heaviest, conditionals.starts[owner])])
    x = law.ppf(q) if step == 1 else law.isf(q)
    if isinstance(law, ChangeOfVariable) or law.kind != "continuous":
        return x, np.ptp(law.ppf(np.array([[0.2], [0.5], [0.8]])), axis=0) + np.zeros(len(q))
    return x, 2 * np.minimum(q, 1 - q) * np.exp(-law.logpdf(x))


def _from_many_points(conditionals: ConditionalLaws, owner: Array, q: Array, step: int) -> tuple[Array, Array]:
    members, which = np.unique(owner, return_inverse=True)
    totals = np.append(0.0, np.cumsum(conditionals.weight))
    points, copies = np.unique(
        np.searchsorted(totals, totals[conditionals.starts[members]] + _RANKS[:, None]) - 1, return_inverse=True
    )
    values = conditionals.law.at(points).ppf(ndtr(_SCORES)[:, None] + np.zeros(len(points)))
    values = np.nan_to_num(values)[:, copies].reshape(-1, len(members))
    order = np.argsort(step * values, axis=0)
    shares = np.repeat(np.exp(-(_SCORES**2) / 2), len(_RANKS))
    ordered, reached = np.take_along_axis(values, order, 0), np.cumsum(shares[order], axis=0)[:, which] / shares.sum()
    x, near, far = (ordered[(reached < p).sum(axis=0), which] for p in (q, 0.25, 0.75))
    return x, np.maximum(0.74 * np.abs(far - near), np.minimum(np.abs(x - near), np.abs(x - far)) / 2)
