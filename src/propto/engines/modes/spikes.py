"""Looking for the spike that tied rows make as a location settles on them and a scale goes to 0.

It is far too narrow for a search for peaks to meet, and its mass can be infinite. So the location is put on the
commonest value, and the spike's height times its width is compared at two very small scales.
"""

from itertools import product

import numpy as np

from propto.algebra.build import ZERO
from propto.engines.coordinates import kind_between
from propto.engines.quadrature.tails import has_stopped_falling, is_trusted
from propto.engines.target_density import Target

_MOST_COLUMNS = 3
_LEAST_SCALE = 1e-30  # stands for the spread of rows that are all 0
_SHRINKING = np.array([-14.0, -28.0])  # logs of the scale, against the spread of the rows


def endless_spike(target: Target) -> tuple[str, str, float] | None:
    """The location, the scale and the tied value of a spike whose mass does not fall as it narrows."""
    maps = target.density.maps
    kinds = [kind_between(each.lower, each.upper) for each in maps]
    locations = [n for n, kind in enumerate(kinds) if kind == "line"]
    scales = [n for n, kind in enumerate(kinds) if kind == "above" and maps[n].lower is ZERO]
    tied = [
        (sign * column, table.weight.argmax())
        for table in target.tables
        if not table.of_groups and len(table.columns) <= _MOST_COLUMNS and table.weight.max(initial=0) >= 2
        for column, sign in product(table.columns.values(), (1, -1))  # a table may hold -x, and other functions of x
    ]
    for (column, row), location, scale in product(tied, locations, scales):
        value = column[row]
        log_spread = np.log(np.ptp(column) or min(abs(value), 1.0) or _LEAST_SCALE)
        points = np.zeros((2, 2, len(maps)))  # at the value and one scale away from it; for each scale
        points[..., locations], points[..., scales] = np.median(column), log_spread
        points[..., scale] = log_spread + _SHRINKING
        points[..., location] = value + np.outer([0, 1], np.exp(log_spread + _SHRINKING))
        beside = points[0, 1].copy()  # the narrower spike, missed by the width of the wider one
        beside[location] = points[1, 0, location]
        flat = np.vstack([*points, beside])
        heights = target(flat)
        inner, outer = heights[:4].reshape(2, 2).min(axis=0) + _SHRINKING  # times the width, a lower bound on the mass
        # If that miss costs no more than it does at the wider scale, the scale is not this location's.
        is_narrow = heights[1] - heights[4] > 1 + 2 * abs(heights[0] - heights[2])
        if is_narrow and is_trusted(heights, target.noise(flat))[:4].all() and has_stopped_falling(inner, outer):
            return maps[location].name, maps[scale].name, float(value)
    return None
