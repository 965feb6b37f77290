"""The modes of a density in its priors' normal scores, found with no help from propto.

Newton's method climbs from draws of the prior. It then climbs from the heaviest modes with two parameters exchanged,
as a mixture's labels can be, or with one drawn afresh, as a phase that wraps round needs.
"""

from itertools import combinations

import numpy as np
from calibration.slow_integral import score_of, value_at

_STARTS, _TURNS, _ROUNDS = 16, 30, 3
_STEP = 1e-4
_STRIDES = np.array([2, 1, 0.3, 0.05])
_NEGLIGIBLE = 22.0  # in log mass


def modes(log_density, priors, far, rng):
    """Each one's log mass by Laplace's approximation, its centre, and a root of its covariance."""
    priors, found = list(priors), []

    def height(z):
        return log_density(np.clip(z, -far, far).reshape(-1, len(priors))).reshape(z.shape[:-1])

    tried = 1.3 * rng.normal(size=(60 * _STARTS, len(priors)))
    starts, varied = np.vstack([tried[:_STARTS], tried[np.argsort(-height(tried))[:_STARTS]]]), set()
    for _ in range(_ROUNDS):
        _climb(height, starts, found)
        fresh = [mode for mode in sorted(found, key=lambda mode: -mode[0])[:8] if mode[0] not in varied][:3]
        if not fresh:
            break
        varied.update(mode[0] for mode in fresh)
        starts = np.clip([z for _, centre, _ in fresh for z in _variants(height, centre, priors, rng)], -5, 5)
    top = max(mode[0] for mode in found)
    return map(np.array, zip(*[mode for mode in found if mode[0] > top - _NEGLIGIBLE], strict=True))


def _variants(height, centre, priors, rng):
    values = [value_at(prior, z) for prior, z in zip(priors, centre[:, None], strict=True)]
    for i, j in combinations(range(len(priors)), 2):
        z = centre.copy()
        z[i], z[j] = score_of(priors[i], values[j])[0], score_of(priors[j], values[i])[0]
        yield from [z] * int(np.isfinite(z).all())
    for axis in range(len(priors)):
        line = np.tile(centre, (100, 1))
        line[:, axis] = np.linspace(-3.5, 3.5, 100) + rng.uniform(-0.03, 0.03)
        logs = np.pad(height(line), 1, constant_values=-np.inf)
        tops = np.flatnonzero((logs[1:-1] > logs[:-2]) & (logs[1:-1] > logs[2:]))
        yield from line[tops[np.argsort(-logs[tops + 1])[:3]]]


def _climb(height, z, found):
    """Add to `found` the new places where climbs end. The curvature is taken to be at least the prior's."""
    unit = np.eye(z.shape[1])
    i, j = np.triu_indices(len(unit), 1)
    stencil = _STEP * np.vstack([0 * unit[0], unit, -unit, unit[i] + unit[j]])
    for turn in range(_TURNS):
        logs = height(z[:, None] + stencil)
        z, logs = (each[np.isfinite(logs).all(axis=1)] for each in (z, logs))
        ahead, behind, across = np.split(logs[:, 1:] - logs[:, :1], [len(unit), 2 * len(unit)], axis=1)
        curvature = -(ahead + behind)[:, None] * unit
        curvature[:, i, j] = curvature[:, j, i] = ahead[:, i] + ahead[:, j] - across
        bends, axes = np.linalg.eigh(curvature / _STEP**2)
        roots = axes / np.sqrt(np.maximum(np.abs(bends), 1))[:, None]
        steps = np.einsum("nij,nkj,nk->ni", roots, roots, (ahead - behind) / (2 * _STEP))
        steps /= np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True))
        tried = z[:, None] + _STRIDES[:, None] * steps[:, None]
        reached = height(tried) if len(z) else np.empty((0, len(_STRIDES)))
        moving = (reached.max(axis=1) > logs[:, 0] + 0.003) & (turn < _TURNS - 1)
        for n in np.argsort(-logs[:, 0]):
            if any(np.linalg.norm(np.linalg.solve(root, z[n] - centre)) < 1.5 for _, centre, root in found):
                moving[n] = False
            elif not moving[n]:
                found.append((logs[n, 0] + np.linalg.slogdet(roots[n])[1], z[n], roots[n]))
        z = tried[moving, reached[moving].argmax(axis=1)]
        if not len(z):
            break
