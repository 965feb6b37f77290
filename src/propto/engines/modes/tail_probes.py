"""Probes along rays from a peak, which show how a density in several dimensions ends.

Each has the rough weight of the mass around it. They are never summed: their trend shows whether the density is
proper, and whether a moment is finite.
"""

from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.engines.coordinates import kind_between
from propto.engines.modes.multistart import Peak
from propto.engines.nodes import RAY_LENGTH, Nodes
from propto.engines.quadrature.tails import is_trusted
from propto.engines.target_density import Target

_LINEAR_DISTANCES = np.array([1e2, 1e3, 1e5, 1e8, 1e16, 1e40])  # in widths of the peak
_LOG_DISTANCES = np.array([12, 18, 24, 50, 100, 200])


def rays(target: Target, peak: Peak, log_mass: float) -> Nodes:
    """Each coordinate goes far out both ways, alone and, if they are all unbounded, along each axis of the peak."""
    size = target.dimensions
    linear = np.array([kind_between(each.lower, each.upper) == "line" for each in target.density.maps])
    widths = np.linalg.norm(peak.root, axis=1)
    offsets = [
        np.outer(_LINEAR_DISTANCES * widths[n] if linear[n] else _LOG_DISTANCES * max(1.0, widths[n]), np.eye(size)[n])
        for n in range(size)
    ]
    if linear.sum() > 1:
        for axis in np.linalg.svd(peak.root[linear] / widths[linear, None], full_matrices=False)[0].T:
            offsets.append(np.zeros((len(_LINEAR_DISTANCES), size)))
            offsets[-1][:, linear] = np.outer(_LINEAR_DISTANCES, axis * widths[linear])
    distances = 3 if target.density.is_opaque else len(_LINEAR_DISTANCES)
    steps = np.concatenate([sign * np.array(offsets)[:, :distances] for sign in (1, -1)])
    points = (peak.centre + steps).reshape(-1, size)
    logs = target(points) if not target.density.is_opaque else _roughly(target, peak, points)
    distance = np.linalg.norm(peak.whitened(points), axis=1)
    log_weight = logs - log_mass + peak.log_mass - peak.height + np.log(distance)
    probe = (np.arange(len(steps))[:, None] * RAY_LENGTH + np.arange(distances)).ravel()
    trusted = is_trusted(logs, target.noise(points))
    return Nodes(np.zeros(len(points), dtype=np.intp), target.values(points), log_weight, probe)[trusted]


def _roughly(target: Target, peak: Peak, points: Array) -> Array:
    logs = target.rough(np.vstack([peak.centre, points]))
    return np.asarray(logs[1:] - logs[0] + peak.height)


def beyond(probes: Nodes, log_weight: float) -> Nodes:
    """Where other nodes cover the mass above `log_weight`, a ray that has such probes keeps only its trend."""
    ray = probes.probe // RAY_LENGTH
    covered = np.isin(ray, ray[probes.log_weight > log_weight])
    return replace(probes, log_weight=probes.log_weight - 600 * covered)
