"""QR decompositions of weighted designs, and whether the designs are singular.

A variance near 0 makes some rows so heavy that reflections round the others away, and the design looks singular though
it is not; or, if they can be fitted exactly, their rounding swamps the residual. The rank is then judged from rows of
equal length, and the heavy rows are rotated in first, one at a time.
Many small designs that are far from that take the modified Gram-Schmidt method instead, all at once.
"""

import numpy as np

from propto.arrays import Array

_FLAT, _STIFF = 1e-12, 1e-7  # a diagonal entry over the length of its column
_SMALL = 2000  # operations for one matrix, below which LAPACK's cost is mostly that of the call


def triangles(design: Array, weights_vary: bool) -> tuple[Array, Array]:
    """For designs of shape (count, rows, coefficients + 1), whose last column is the residual."""
    triangle = _reflected(design)
    shares = _shares(triangle)
    flat = _is_flat(shares)
    if weights_vary and len(stiff := np.flatnonzero((shares < _STIFF).any(axis=1))):
        rows = design[stiff]
        length = np.abs(rows[..., :-1]).max(axis=-1, keepdims=True)
        flat[stiff] &= _is_flat(_shares(_reflected(rows / np.where(length > 0, length, 1.0))))
        rows, size = np.take_along_axis(rows, np.argsort(-length, axis=1), axis=1), design.shape[-1] - 1
        triangle[stiff] = _rotated(np.concatenate([rows[:, :size], _reflected(rows[:, size:])], axis=1))
    return triangle, flat


def quick_triangles(design: Array) -> tuple[Array, Array]:
    """The triangles, and which designs are too stiff, or too near the ends of the floats, for them to be trusted."""
    triangle = shortened(design)
    diagonal = np.abs(np.einsum("nii->ni", triangle))
    is_in_range = (diagonal[:, :-1].min(axis=1) > 1e-140) & (diagonal.max(axis=1) < np.inf)
    return triangle, np.flatnonzero((_shares(triangle) < _STIFF).any(axis=1) | ~is_in_range)


def shortened(design: Array) -> Array:
    """As many rows as columns, with the same sums of products."""
    count, height, width = design.shape
    if count < 4 * width**2 or height * width**2 > _SMALL:
        return _reflected(design)
    columns, triangle = design.T.copy(), np.zeros((width, width, count))
    for n, column in enumerate(columns):
        products = np.einsum("rk,crk->ck", column, columns[n:])
        square = np.where(products[0] > 0, products[0], np.inf)  # a column of zeros takes nothing from the others
        triangle[n:, n] = products / np.sqrt(square)
        columns[n + 1 :] -= (products[1:] / square)[:, None] * column
    return triangle.T


def inverses(triangle: Array) -> Array:
    count, size, _ = triangle.shape
    if size**3 > 4 * _SMALL and count:
        from scipy.linalg.lapack import dtrtri

        return np.array([dtrtri(each)[0] for each in triangle])
    if count < 4 * size**2 or size**3 > _SMALL:
        return np.linalg.inv(triangle)
    columns, inverse = triangle.T, np.zeros((size, size, count))
    for n in reversed(range(size)):
        inverse[n, n] = 1
        inverse[:, n] -= np.einsum("rk,crk->ck", columns[n + 1 :, n], inverse[:, n + 1 :])
        inverse[:, n] /= columns[n, n]
    return inverse.T


def _reflected(design: Array) -> Array:
    return np.asarray(np.linalg.qr(design, mode="r"))


def _shares(triangle: Array) -> Array:
    return np.asarray(np.abs(np.einsum("nii->ni", triangle)) / np.linalg.norm(triangle, axis=1))


def _is_flat(shares: Array) -> Array:
    return np.asarray(~(shares[:, :-1].min(axis=1) > _FLAT))


@np.errstate(invalid="ignore")
def _rotated(design: Array) -> Array:
    """By Givens rotations, all the rows that can be turned at once together."""
    count, height, width = design.shape
    triangle = np.zeros((count, width, width))
    for turn in range(height + width - 1):
        column = np.arange(max(0, turn - height + 1), min(width, turn + 1))
        row = turn - column
        a, b = triangle[:, column, column, None], design[:, row, column, None]
        length = np.hypot(a, b)
        cos, sin = np.where(length > 0, a / length, 1.0), np.where(length > 0, b / length, 0.0)
        held, added = triangle[:, column], design[:, row]
        triangle[:, column], design[:, row] = _sum(cos * held, sin * added), _sum(cos * added, -sin * held)
        design[:, row, column] = 0.0
    return triangle


def _sum(a: Array, b: Array) -> Array:
    """0 where a coefficient's entries cancel, since a heavy row's rounding would outweigh the light rows there."""
    total = a + b
    np.putmask(total[..., :-1], np.abs(total[..., :-1]) < _FLAT * np.abs(a[..., :-1]), 0.0)
    return total
