"""Weighted sums of the first four powers of points' projections on many directions.

For a few directions the points are projected. For many, the sums are polynomials in the direction, whose coefficients
are the points' moment tensors, so that the cost of a direction does not grow with the number of points.
"""

import numpy as np

from propto.arrays import Array

_ENTRIES_AT_ONCE = 1 << 20
_PRODUCTS_PER_POWER = 40  # a matrix product does about so many multiplications in the time of one point's four powers


def power_sums(points: Array, odd: Array, even: Array, directions: Array) -> Array:
    """Shape (4, directions). The first and third powers have the `odd` weights, and the others the `even`."""
    i, j = np.triu_indices(points.shape[1])
    sums = []
    if _PRODUCTS_PER_POWER * len(points) * len(directions) < (len(points) + len(directions)) * len(i) ** 2 + 10**7:
        for some in _chunks(len(directions), len(points)):
            t = points @ directions[some].T
            square = t * t
            sums.append([odd @ t, even @ square, odd @ (t * square), even @ (square * square)])
        return np.hstack(sums)
    second, third, fourth = np.zeros(len(i)), np.zeros((len(i), points.shape[1])), np.zeros((len(i), len(i)))
    for some in _chunks(len(points), len(i)):
        pairs = points[some, i] * points[some, j] * np.where(i == j, 1, 2)
        second += even[some] @ pairs
        third += (pairs.T * odd[some]) @ points[some]
        fourth += (pairs.T * even[some]) @ pairs
    first = odd @ points
    for some in _chunks(len(directions), len(i)):
        u, pairs = directions[some], directions[some, i] * directions[some, j]
        cubes, quartics = np.einsum("ni,ni->n", pairs @ third, u), np.einsum("ni,ni->n", pairs @ fourth, pairs)
        sums.append([u @ first, pairs @ second, cubes, quartics])
    return np.hstack(sums)


def _chunks(count: int, width: int) -> list[slice]:
    step = max(_ENTRIES_AT_ONCE // width, 1)
    return [slice(start, start + step) for start in range(0, count, step)]
