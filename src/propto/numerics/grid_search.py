"""The maxima of many cheap functions of one variable, by ever finer grids.

Each round evaluates a grid about the best point so far, in one call, and the next grid spans two of its cells.
Comparing heights finds a corner or a jump exactly, but a smooth top to only half the digits. So a quartic is also
fitted to the middle of each grid, and its top is preferred where the function proves smooth.
"""

from collections.abc import Callable

import numpy as np

from propto.arrays import Array
from propto.numerics.tolerances import ROUNDING

_REACH = 8  # points on each side of the best so far, and so the factor by which each round zooms in
_OFFSETS = np.array([0, *(side * k for k in range(1, _REACH + 1) for side in (-1, 1))])[:, None]
_ZOOMS = 14
RESOLUTION = float(_REACH) ** (1 - _ZOOMS)  # the last grid's half-width over the first one's


def maximise(objective: Callable[[Array, Array], Array], x: Array, reach: Array, whole: bool = False) -> Array:
    """The highest points within about `reach` of x, among the integers if `whole`.

    `objective(points, active)` takes a column of points for each of the functions whose indices are `active`.
    """
    active, step = np.arange(len(x)), reach / _REACH
    x, fitted, error, noise = x.copy(), x.copy(), np.full(len(x), np.inf), np.zeros(len(x))
    for _ in range(_ZOOMS):
        if not len(active):
            break
        step = np.ceil(step) if whole else step
        grid = x[active] + step * _OFFSETS
        values = objective(grid, active)
        best = values.argmax(axis=0)
        shift, roughness, bend, noise[active] = _quartic_top(values[:5])
        roughness *= np.maximum(np.abs(shift), 1) ** 4  # the top may lie beyond the points that were fitted
        estimate = np.where((roughness < 1e-2) & (np.abs(shift) < _REACH), step * roughness, np.inf)
        better = estimate < error[active]
        fitted[active[better]], error[active[better]] = (grid[0] + step * shift)[better], estimate[better]
        x[active] = grid[best, np.arange(len(active))]
        smooth = estimate < 1e-9 * step / np.sqrt(bend)
        going = step > 1 if whole else ~(smooth & (bend < 1e-4) & (best < 3))
        noise[active[~going]] = np.inf
        active, step = active[going], step[going] / _REACH
    if whole or not len(x):
        return x
    by_grid, by_fit = objective(np.array([x, fitted]), np.arange(len(x)))
    return np.where(np.isfinite(error) & (by_fit >= by_grid - 8 * noise - 1e-15 * (1 + np.abs(by_grid))), fitted, x)


def _quartic_top(values: Array) -> tuple[Array, Array, Array, Array]:
    """From heights at 0, -1, 1, -2, 2: the top's place, a bound on its error, the curvature, and the 4th difference."""
    _, left, right, far_left, far_right = values - values[0]
    third, fourth = (far_right - far_left) / 2 - (right - left), far_left + far_right - 4 * (left + right)
    slope, bend = (right - left) / 2 - third / 6, fourth / 12 - (left + right)
    shift = slope / bend
    for _ in range(3):
        shift = (slope + shift * shift * (third / 2 + shift * fourth / 6)) / bend
    noise = np.maximum(np.abs(fourth), ROUNDING * np.abs(values[0]))  # rounded heights may fit a parabola by luck
    roughness = np.where(bend > 0, noise / bend + np.abs(third / bend) ** 3, np.inf)
    return shift, roughness, bend, np.abs(fourth)
