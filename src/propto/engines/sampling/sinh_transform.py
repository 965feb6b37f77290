"""The sinh transform, under which tails that fall like a power fall exponentially, so that a t law can cover them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from propto.arrays import Array
from propto.engines.modes.multistart import Peak
from propto.engines.quadrature.tails import is_trusted
from propto.engines.target_density import Target

_FAR = 10.0  # from here on, a density may be only rounding noise
_BEND, _WIDENING = 3.2, 0.3  # in normal scores; and for one dimension


@dataclass(frozen=True)
class SinhTransform:
    """A point v stands for centre + width * sinh(v), axis by axis."""

    centre: Array
    width: Array

    def __call__(self, v: Array) -> Array:
        return np.asarray(self.centre + self.width * np.sinh(v))

    def log_density(self, target: Target, v: Array) -> Array:
        points = self(v)
        logs, far = target(points), np.flatnonzero(np.abs(v).max(axis=1) > _FAR)
        logs[far[~is_trusted(logs[far], target.noise(points[far]))]] = -np.inf
        return np.asarray(np.fmax(logs + np.log(self.width * np.cosh(v)).sum(axis=1), -np.inf))

    def inverse(self, points: Array) -> tuple[Array, Array]:
        """The points in these coordinates, and the log of the Jacobian at each."""
        v = np.arcsinh((points - self.centre) / self.width)
        return v, np.log(self.width * np.cosh(v)).sum(axis=1)

    def seen(self, peak: Peak) -> Peak:
        """The peak in these coordinates."""
        v = np.arcsinh((peak.centre - self.centre) / self.width)
        slopes = self.width * np.cosh(v)
        return Peak(v, peak.root / slopes[:, None], peak.height + float(np.log(slopes).sum()))


def stretch_about(peak: Peak) -> SinhTransform:
    """Centred on 0 along axes that are near it, since a tail that is a cone from there then becomes a straight tube."""
    width = np.linalg.norm(peak.root, axis=1)
    return SinhTransform(np.where(np.abs(peak.centre) < 4 * width, 0.0, peak.centre), 1.5 * width)


class SinhNormal:
    """A proposal for nearly standard Normal scores, a little wider, and far wider in the tails.

    Weights then fade smoothly to 0 at the faces of the unit cube, where otherwise Sobol points lose their advantage.
    """

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self._stretch = SinhTransform(np.zeros(1), np.full(1, _BEND * (1 + _WIDENING / np.sqrt(dimensions))))

    def points(self, uniforms: Array) -> Array:
        return self._stretch(ndtri(uniforms) / _BEND)

    def log_density(self, points: Array) -> Array:
        v, log_slope = self._stretch.inverse(points)
        return np.asarray(
            np.log(_BEND / np.sqrt(2 * np.pi)) * self.dimensions - _BEND**2 / 2 * (v**2).sum(1) - log_slope
        )
