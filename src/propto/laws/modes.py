"""The modes of a law, found through its interface alone.

The density is surveyed at quantiles, at the law's own landmarks and midway between those. The highest few local
maxima of the survey are then refined by a grid search. An atom outranks any density.
"""

import numpy as np

from propto.arrays import Array
from propto.laws.affine import Affine
from propto.laws.atoms import Atoms
from propto.laws.law import Law
from propto.laws.sorted_columns import distinct, pick
from propto.numerics.grid_search import RESOLUTION, maximise

_TAIL_LEVELS = np.array([[1e-12], [1e-8], [1e-5], [1e-3]])
_MOST_LISTED = 200_000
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

    x = maximise(objective, x, reach, law.kind == "discrete")
    near = reach * RESOLUTION
    return np.where(x - lower < near, lower, np.where(upper - x < near, upper, x))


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
