"""Dividing a density among the grids of its peaks, in smooth shares that add up to the whole.

Each peak claims a point by the height of a t law there. A grid covers only one connected region, so a peak's claim on
the far side of a deep valley would be lost. Once a coarse grid has shown that region, the claim ends at its edge.
A far tail, which lies in no region, goes to the nearest.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propto.arrays import Array
from propto.engines.cubature.grid import STRETCH, Grid
from propto.engines.modes.newton import Peak
from propto.parallel import blocks_of, each_block

_FADE = 1e4  # of a log claim, for each unit of t beyond its region
_POINTS_AT_ONCE = 2**14


class PartitionOfUnity:
    def __init__(self, peaks: Sequence[Peak], regions: Sequence[tuple[Grid, float]] = ()) -> None:
        """`regions` holds a grid for each peak, and the depth to which it was grown."""
        self._centres = np.array([peak.centre - peaks[0].centre for peak in peaks])
        self._inverses = np.array([peak.inverse for peak in peaks])
        self._heights = np.array([peak.height for peak in peaks])
        self._regions = [(grid, _distances(grid, depth)) for grid, depth in regions]
        ends = [[np.abs(grid.axis(n)).max() + grid.step[n] for n in range(len(grid.step))] for grid, _ in regions]
        radii = STRETCH * np.sinh(np.array(ends) / STRETCH)
        self._reach = np.array([np.abs(peak.root) @ radius for peak, radius in zip(peaks, radii, strict=False)])

    def log_share(self, n: int, offsets: Array) -> Array:
        """Peak n's, at offsets from the first peak."""
        blocks, columns = blocks_of(len(offsets), _POINTS_AT_ONCE), np.ascontiguousarray(offsets.T)
        rivals = self._rivals(n, columns)
        return np.concatenate(each_block(lambda some: self._log_share(n, columns[:, some], rivals), blocks, 4))

    def _rivals(self, n: int, columns: Array) -> Array:
        rivals = np.ones(len(self._heights), dtype=bool)
        if self._regions and columns.size:
            below, above = self._centres - self._reach, self._centres + self._reach
            least, most = np.minimum(columns.min(axis=1), below[n]), np.maximum(columns.max(axis=1), above[n])
            rivals = ((below < most) & (above > least)).all(axis=1)
        return np.flatnonzero(rivals)

    def _log_share(self, n: int, columns: Array, places: Array) -> Array:
        z = self._inverses[places] @ (columns - self._centres[places, :, None])
        claims = self._heights[places, None] - 12 * np.log(1 + np.einsum("pin,pin->pn", z, z) / 24)
        for place, claim, seen in zip(places, claims, z, strict=True):
            if self._regions:
                grid, distances = self._regions[place]
                cells = (
                    np.rint(_rough_arcsinh(seen / STRETCH) * (STRETCH / grid.step[:, None])) - grid.first[:, None] + 1
                )
                nearest = np.clip(cells, 0, np.array(distances.shape)[:, None] - 1)
                claim -= _FADE * (distances[tuple(nearest.astype(np.intp))] + grid.step @ np.abs(cells - nearest))
        top = claims.max(axis=0)
        return np.asarray(
            claims[np.searchsorted(places, n)] - top - np.log(np.exp(np.maximum(claims - top, -40)).sum(axis=0))
        )


def _rough_arcsinh(x: Array) -> Array:
    """In single precision, which is enough to find a cell, and several times quicker."""
    size = np.minimum(np.abs(x), 1e18).astype(np.float32)
    return np.asarray(np.copysign(np.log(size + np.sqrt(size * size + 1)), x))


def _distances(grid: Grid, depth: float) -> Array:
    """In t, from each entry and a margin of one to the region within that depth of the top."""
    from scipy.ndimage import distance_transform_edt

    return np.asarray(distance_transform_edt(~np.pad(grid.logs > grid.logs.max() - depth, 1), sampling=grid.step))
