"""The sizes at which propto changes its route. Random models fall on both sides of each, and next to it."""

import numpy as np

ROWS = {
    30: "inference.remainder._MOST_NESTED_COST, less the 10 of a point",
    64: "algebra.tables._FEW_ROWS",
    90: "inference.remainder._MOST_KINKED_COST, less the 10 of a point",
    120: "engines.target._THINNED_ROWS, in two dimensions",
    128: "engines.curve._FEW_ROWS",
    180: "engines.target._THINNED_ROWS, in three dimensions",
    290: "engines.cubature._COSTLY, less the 10 of a point",
    512: "data.pooling._FEWEST_TO_SAMPLE",
    1000: "the most rows of engines.target.Target.rough",
    1990: "engines.peaks._COSTLY, less the 10 of a point",
    2000: "inference.validity._MOST_ROWS",
}
MANY_ROWS = {
    1 << 15: "algebra.tables.BLOCK",
    1 << 18: "data.in_memory._FEWEST_TO_SHARE",
    1 << 20: "data.groups._FEWEST_TO_SHARE",
}
GROUPS = {
    5: "groups that need quadrature make a point as costly as engines.cubature._COSTLY",
    12: "inference.accuracy._GROUPS_TRIED",
    16: "inference.kinds._FEWEST",
    20: "api.results.FEW_GROUPS",
    30: "groups that need quadrature make a point as costly as engines.peaks._COSTLY",
    50: "inference.starts",
    64: "inference.joint._MANY",
    100: "inference.averaging._MANY_GROUPS",
}
# Regressions have 1 to 12 coefficients and perhaps a scale. That straddles inference.plan.MOST_BY_QUADRATURE (3),
# inference.averaging._MOST_TENSOR_DIMENSIONS (4), algebra.staging._SHORTEST_DOT (3) and the 12 of engines.peaks.
# The limits on points or members at once (8192 and up) are straddled by points times groups.


def size(rng, thresholds, least, most):
    """Half the time within 1 of a threshold, and otherwise log-uniform."""
    near = [each for each in thresholds if least < each < most]
    if near and rng.random() < 0.5:
        return int(rng.choice(near) + rng.integers(-1, 2))
    return int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))
