"""Label switching: chains on a density with symmetries, which they may never cross or may cross at any time.

Each draw is folded to its image nearest one reference point. The checks and the evidence see the folded draws, whose
density is that of one labelling times the number of labellings. The draws are then dealt evenly among the labellings.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.engines.nodes import Nodes
from propto.engines.sampling.nuts import Chains
from propto.engines.sampling.sample import generator_for, weighted_points
from propto.inference.candidate_symmetries import exchanges
from propto.inference.elimination import Pool
from propto.inference.sampling.non_centred_density import NonCentredDensity


class Folded:
    """The density of one labelling. `group` holds the moves of shared parameters that leave it the same at `trials`."""

    def __init__(self, density: NonCentredDensity, pool: Pool, trials: Array) -> None:
        self.whole, self.dimensions, self.grouped = density, density.dimensions, density.grouped
        maps = [each for each in pool.mapped()[1] if each.name not in density.grouped]
        self._places = np.array([density.places[each.name] for each in maps], dtype=np.intp)

        def heights(shared: Array) -> Array:
            points = trials.copy()
            points[:, self._places] = shared
            return np.array(list(map(density.log_density, points)))

        self.group = exchanges(*pool.model, maps).keeping(heights, trials[:, self._places])
        self._reference = trials[0, self._places]

    def __call__(self, point: Array) -> tuple[float, Array]:
        return self.whole(point)

    def centre_on(self, point: Array) -> None:
        self._reference = point[self._places]

    def _nearest(self, points: Array) -> Array:
        return np.asarray(((self.group.images(points[:, self._places]) - self._reference) ** 2).sum(axis=2).argmin(0))

    def moved(self, points: Array, chosen: Array) -> Array:
        points = points.copy()
        points[:, self._places] = self.group.moved(points[:, self._places], chosen)
        return points

    def folded(self, points: Array) -> Array:
        return self.moved(points, self._nearest(points))

    def log_density(self, point: Array) -> float:
        return -np.inf if self._nearest(point[None])[0] else self.whole.log_density(point) + np.log(len(self.group))

    def log_kernel(self, points: Array) -> Array:
        return self.whole.log_kernel(self.folded(points))

    def values(self, points: Array) -> dict[str, Array]:
        return self.whole.values(self.folded(points))


class Relabelled(Chains):
    def __init__(
        self, density: Folded, starts: Array, probes: Nodes | None, seed: int | None, accuracy: float | None
    ) -> None:
        super().__init__(density, starts, probes, seed, accuracy)
        points = density.folded(self._run.points.reshape(-1, density.dimensions))
        self._run = replace(self._run, points=points.reshape(self._run.points.shape))
        dealt = density.moved(points, generator_for(seed, 7).permutation(len(points)) % len(density.group))
        self.points = weighted_points(density.whole.values(dealt), np.zeros(len(points)))
