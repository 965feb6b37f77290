"""A skew and heavier tails for each standard normal that proposes an effect outside the leaves.

Rare events and small counts leave an effect with one long tail, in which a Normal proposal has large weights. By
Stein's identity, the regression of a pilot's scores on each normal and its square gives the map that mends this.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from propto.arrays import Array

_KNEE = 2.5  # from where the skew no longer grows
_TAILS = 0.03  # the cubic term for a single effect. Shared among more, it costs the weights about the same


class Skews(NamedTuple):
    """Each is a column, with a row for each effect."""

    shift: Array
    scale: Array
    bend: Array
    tails: float = _TAILS

    @classmethod
    def fitted(cls, normals: Array, scores: Array) -> Skews:
        """`scores` are the slopes of the true log density in the `normals`; both have a column for each point."""
        design = np.stack([np.ones(normals.shape), normals, normals**2 - 1], axis=-1)
        left = np.nan_to_num(scores + normals, posinf=0.0, neginf=0.0)[..., None]
        level, slope, square = np.linalg.solve(design.mT @ design, design.mT @ left).transpose(1, 0, 2)
        scale = np.clip(1 - slope, 0.4, 2.0) ** -0.5
        return cls(np.clip(level, -1, 1), scale, np.clip(0.8 * square, -0.6 / _KNEE, 0.6 / _KNEE))

    def widened(self) -> Skews:
        """Without the shift and the narrowing, which would undo a fit to the posterior's own moments."""
        return Skews(0 * self.shift, np.maximum(self.scale, 1), self.bend, 2.5 * _TAILS)

    def __call__(self, normals: Array) -> tuple[Array, Array]:
        """Their images, and for each point the log of how much less dense the proposal is there than a Normal."""
        squares, cubic = normals * normals, self.tails / np.sqrt(max(len(normals), 2))
        hyperbola = np.sqrt(_KNEE**2 + squares)
        bent = normals * (1 - 2 * cubic + cubic * squares) + self.bend * _KNEE * (hyperbola - _KNEE - 0.18)
        slopes = self.scale * (1 - 2 * cubic + 3 * cubic * squares + self.bend * _KNEE * normals / hyperbola)
        images = self.shift + self.scale * bent
        return images, (np.log(slopes) + (squares - images * images) / 2).sum(axis=0)
