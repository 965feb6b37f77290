"""Averaging a group's conditional laws where they are narrower than the gaps between the nodes of their centre.

Such an average is a staircase, though the true law is smooth, and the nodes do give the means of smooth functions. So
each narrow law is blurred: it gives way to Normals with its mean and variance plus 1 to 4 times a squared width, whose
signed weights undo the blur up to the eighth power of that width. The width shrinks with the gaps at each level.
"""

from __future__ import annotations

import numpy as np

from propto import laws
from propto.arrays import Array, ragged, segment_max
from propto.engines.nodes import Nodes
from propto.laws.stacked import Stacked

_WEIGHTS = np.array([4.0, -6.0, 4.0, -1.0])
_FIRST_WIDTH = 0.75  # at level 0, in sd of the centre
_NARROW, _MATTERS = 0.01, 0.03  # with less mass than this in laws this narrow, finer nodes alone are quicker
_NEGLIGIBLE = 1e-7


def blurred(law: laws.Affine, points: Nodes, level: int) -> tuple[Array, Array, laws.Law] | None:
    """The point that each new member stands for, its share of that point's weight, and their laws."""
    size, owner = int(points.owner.max(initial=0)) + 1, points.owner
    weight = np.where(points.probe < 0, np.exp(points.log_weight), 0.0)

    def spread(weight: Array) -> Array:
        share = np.nan_to_num(weight / np.bincount(owner, weight, size)[owner])
        centre = np.where(share > 0, law.shift, 0.0)
        return np.sqrt(
            np.bincount(owner, share * (centre - np.bincount(owner, share * centre, size)[owner]) ** 2, size)
        )

    least = -segment_max(np.where(weight > _NEGLIGIBLE, -law.scale, -np.inf), owner, size)
    width = spread(weight * (law.scale <= np.maximum(spread(weight) / 4, least)[owner]))[owner]
    if weight[law.scale < _NARROW * width].sum() < _MATTERS * size:
        return None
    width *= _FIRST_WIDTH * 2 ** (-level / 2)
    narrow = (law.scale < width) & (weight > 0)
    chosen = law.take(np.flatnonzero(narrow))
    mean, variance = chosen.mean(), chosen.var()
    usable = np.isfinite(variance)
    narrow[narrow] = usable
    point, copy = ragged(np.where(narrow, len(_WEIGHTS), 1))
    variances = variance[usable, None] + width[narrow, None] ** 2 * np.arange(1, len(_WEIGHTS) + 1)
    normals = laws.Normal(np.repeat(mean[usable], len(_WEIGHTS)), np.sqrt(variances.ravel()))
    new = narrow[point]
    whole = Stacked([law, normals], new.astype(np.intp), np.where(new, np.cumsum(new) - 1, point))
    return point, np.where(new, _WEIGHTS[copy], 1.0), whole
