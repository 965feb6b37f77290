"""The mass of a density from draws of it, by bridge sampling (Meng and Wong, 1996).

The density is compared with a normal law of known mass, at draws of both, by iterating the optimal bridge to its fixed
point.
"""

from collections.abc import Callable

import numpy as np

from propto import progress
from propto.arrays import Array
from propto.engines.sampling.diagnostics import effective_draws
from propto.numerics.special.elementary import expit

_DRAWS_PER_DIMENSION = 5


@progress.task()
def bridged(
    log_density: Callable[[Array], float], chains: Array, generator: np.random.Generator
) -> tuple[float, float]:
    """The log mass and three standard errors. Half the draws fit a normal law; the bridge joins it to the rest."""
    size = chains.shape[-1]
    fitting, kept = (half.reshape(-1, size) for half in np.split(chains, 2, axis=1))
    if len(fitting) < _DRAWS_PER_DIMENSION * size:
        return np.nan, np.inf
    centre, root = fitting.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(fitting.T)))
    z = np.concatenate([np.linalg.solve(root, (kept - centre).T).T, generator.standard_normal(kept.shape)])
    ratios = (z**2).sum(axis=1) / 2 + size / 2 * np.log(2 * np.pi) + np.linalg.slogdet(root)[1]
    for n, point in enumerate(centre + z @ root.T):
        ratios[n] += log_density(point)
        progress.report("bridge sampling")
    own, normal = np.split(np.fmax(ratios, -np.inf), 2)
    estimate = float(np.median(own))
    for _ in range(200):
        from_normal, from_own = expit(normal - estimate), expit(estimate - own)
        estimate += float(np.log(from_normal.mean() / from_own.mean()))
    effective = effective_draws(from_own.reshape(len(chains), -1, 1))[0]
    variance = from_normal.var() / from_normal.mean() ** 2 / len(normal)
    variance += np.nan_to_num(from_own.var() / from_own.mean() ** 2 / effective)
    return estimate, float(np.nan_to_num(3 * np.sqrt(variance), nan=np.inf, posinf=np.inf))
