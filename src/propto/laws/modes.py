"""The search for the peaks of a density."""

from collections.abc import Callable

import numpy as np

from propto.arrays import Array
from propto.laws.affine import Affine
from propto.laws.atoms import Atoms
from propto.laws.law import Law
from propto.laws.sorted_columns import distinct, pick

_TAIL_LEVELS = np.array([[1e-12], [1e-8], [1e-5], [1e-3]])
_MOST_LISTED = 200_000
_REACH = 8  # points on each side of the best so far, and so the factor by which each round zooms in
_OFFSETS = np.array([0, *(side * k for k in range(1, _REACH + 1) for side in (-1, 1))])[:, None]
_ZOOMS = 14
_RIVALS = 4


def height(law: Law, x: Array) -> Array:
    """The log density, or the log mass at the nearest integer; -inf for NaN."""
    known = ~np.isnan(x)
    x = np.where(known, x, 0.0)
    value = np.log(law.pmf(np.round(x))) if law.kind == "discrete" else law.logpdf(x)
    return np.where(known & ~np.isnan(value), value, -np.inf)


def as_listed(law: Law) -> Atoms | None:
    """A discrete law as a list of values, unless it spreads over too many integers."""
    if law.kind != "discrete":
        return None
    if isinstance(law, Atoms):
        return law
    values = law.atoms()
    if len(values):
        values = distinct(values)
    else:
        least, most = law.ppf(np.array([1e-15])), law.isf(np.array([1e-15]))
        count = np.max(most - least) + 1
        if not count <= max(_MOST_LISTED // law.size, 64):
            return None
        values = least + np.arange(count)[:, None]
    return Atoms(values, np.log(atom_masses(law, values)))


def atom_masses(law: Law, atoms: Array) -> Array:
    return np.where(np.isnan(atoms), 0.0, law.pmf(np.nan_to_num(atoms)))


def survey(law: Law, count: int) -> Array:
    """Sorted points that show the density's shape: quantiles, landmarks, the ends, and the middle of every gap."""
    levels = np.concatenate([_TAIL_LEVELS, np.arange(1, count)[:, None] / count])
    points = np.concatenate([law.ppf(levels), law.isf(_TAIL_LEVELS), law.landmarks(), np.array(law.support())])
    points = distinct(np.where(np.isfinite(points), points, np.nan))
    points = np.concatenate([points, 0.5 * points[1:] + 0.5 * points[:-1]])
    return distinct(np.round(points) if law.kind == "discrete" else points)


def summits(heights: Array) -> Array:
    """Which entries are no lower than both neighbours in their column, and higher than one."""
    padded = np.pad(heights, ((1, 1), (0, 0)), constant_values=-np.inf)
    before, after = padded[:-2], padded[2:]
    return np.asarray((heights >= np.maximum(before, after)) & (heights > np.minimum(before, after)))


def climb(law: Law, points: Array, rows: Array, members: Array, sign: float = 1.0) -> Array:
    """The peaks (or, with sign -1, the valleys) next to these entries of a survey."""
    x = points[rows, members]
    reach = np.fmax(
        x - points[np.maximum(rows - 1, 0), members], points[np.minimum(rows + 1, len(points) - 1), members] - x
    )
    lower, upper = (end[members] for end in law.support())

    def objective(at: Array, active: Array) -> Array:
        inside = (at >= lower[active]) & (at <= upper[active])
        return np.where(
            inside, sign * height(law.at(members[active]), np.clip(at, lower[active], upper[active])), -np.inf
        )

    x = _zoom(objective, x, reach / _REACH, law.kind == "discrete")
    near = reach * float(_REACH) ** (1 - _ZOOMS)
    return np.where(x - lower < near, lower, np.where(upper - x < near, upper, x))


def _zoom(objective: Callable[[Array, Array], Array], x: Array, step: Array, whole: bool) -> Array:
    """Maxima by ever finer grids. Comparing heights finds a corner; only a fit finds a smooth top to many digits."""
    active = np.arange(len(x))
    x, fitted, error, noise = x.copy(), x.copy(), np.full(len(x), np.inf), np.zeros(len(x))
    for _ in range(_ZOOMS):
        if not len(active):
            break
        step = np.ceil(step) if whole else step
        grid = x[active] + step * _OFFSETS
        values = objective(grid, active)
        best = values.argmax(axis=0)
        shift, roughness, bend, noise[active] = _quartic_top(values[:5])
        estimate = np.where((roughness < 1e-2) & (np.abs(shift) < 1), step * roughness, np.inf)
        better = estimate < error[active]
        fitted[active[better]], error[active[better]] = (grid[0] + step * shift)[better], estimate[better]
        x[active] = pick(grid, best)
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
    roughness = np.where(bend > 0, np.abs(fourth / bend) + np.abs(third / bend) ** 3, np.inf)
    return shift, roughness, bend, np.abs(fourth)


def mode(law: Law) -> Array:
    """The point of highest density, or the heaviest atom if there are any."""
    with np.errstate(all="ignore"):
        known = law.mode()
        if known is not None:
            return known
        if isinstance(law, Affine):
            return law.forward(mode(law.law))
        if listed := as_listed(law):
            return listed.mode()
        atoms = law.atoms()
        if not len(atoms):
            return _highest(law)
        masses = np.where(np.isnan(atoms), -1.0, atom_masses(law, atoms))  # a listed atom has mass, though it underflow
        heaviest, some = pick(atoms, masses.argmax(axis=0)), masses.max(axis=0) >= 0
        return heaviest if some.all() else np.where(some, heaviest, _highest(law))


def _highest(law: Law) -> Array:
    points = survey(law, 32)
    heights = height(law, points)
    contenders = np.where(summits(heights), heights, -np.inf)
    rows = np.argsort(-contenders, axis=0, kind="stable")[:_RIVALS]
    tops = np.where(pick(contenders, rows) > -np.inf, pick(points, rows), np.nan)
    rank, members = np.nonzero(np.isfinite(pick(contenders, rows)))
    tops[rank, members] = climb(law, points, rows[rank, members], members)
    return pick(tops, height(law, tops).argmax(axis=0))
