"""Totals of left-out log densities: their standard error, and the weights by which to stack several models.

Stacking (Yao, Vehtari, Simpson and Gelman, 2018) finds the mixture of the models' predictions with the highest total.
That is a concave problem over the weights, which SciPy solves.
"""

import numpy as np

from propto.arrays import Array


def standard_error(elpd: Array, count: Array) -> float:
    """Of the total, in which each value stands `count` times. NaN for a single one."""
    total = count.sum()
    rows = np.maximum(count, 1).sum()
    return float(np.sqrt(count @ (elpd - count @ elpd / total) ** 2 * rows / (rows - 1))) if rows > 1 else np.nan


def stacking_weights(elpd: Array, count: Array) -> Array:
    """From log densities of shape (models, folds)."""
    from scipy.optimize import LinearConstraint, minimize

    density, share, size = np.exp(elpd - elpd.max(axis=0)), count / count.sum(), len(elpd)

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(weights @ density, 1e-12)
        return -share @ np.log(mixed), -density @ (share / mixed)

    found = minimize(
        loss,
        np.full(size, 1 / size),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * size,
        constraints=LinearConstraint(np.ones(size), 1, 1),
        tol=1e-15,
    )
    weights = np.where(found.x > 1e-10, found.x, 0.0)
    return np.asarray(weights / weights.sum())
