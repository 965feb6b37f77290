"""Scrambled Sobol points, for randomised quasi-Monte Carlo averages.

They fill the unit cube more evenly than random points, most evenly when their count is a power of 2. Scrambling makes
each point uniform, so an average over them is unbiased, and independent randomisations show its error.
"""

from typing import Any

import numpy as np

from propto.arrays import Array

_BITS = 30
_PARTNER = 2485  # its continued fractions over 2**6 to 2**12 all have small terms


def _sequence(dimensions: int, seed: np.random.Generator | int) -> Any:
    from scipy.stats import qmc  # it takes longer to import than a small fit takes to run

    return qmc.Sobol(dimensions, bits=_BITS, rng=seed)


def sobol_points(dimensions: int, log_count: int, seed: np.random.Generator | int) -> Array:
    """Shape (2**log_count, dimensions)."""
    return np.asarray(_sequence(dimensions, seed).random_base2(log_count))


class ShiftedSobol:
    """One scrambled sequence under several random digital shifts, each of which is an unbiased sample by itself."""

    def __init__(self, dimensions: int, copies: int, generator: np.random.Generator) -> None:
        self._engine = _sequence(dimensions, generator)
        self._shifts = generator.integers(0, 2**_BITS, (copies, dimensions), dtype=np.int32)

    def more(self, count: int) -> Array:
        """The next points of every copy, shape (count * copies, dimensions), with the copies taking turns."""
        digits = (self._engine.random(count) * 2**_BITS).astype(np.int32)
        return np.asarray(((digits[:, None] ^ self._shifts).reshape(-1, digits.shape[1]) + 0.5) / 2**_BITS)


class ShiftedLattice:
    """For very many dimensions: rank-1 lattices with random generators and shifts, one for each of several copies.

    The first 2**k points of a copy are evenly spaced along every axis. Any point can be had without the others.
    """

    def __init__(self, dimensions: int, copies: int, generator: np.random.Generator) -> None:
        self._steps, self._shifts = generator.integers(0, 2**32, (2, dimensions, copies), dtype=np.uint32)
        self._steps |= 1

    def pair(self, first: slice, second: slice) -> None:
        """Make each of the second axes fill the square evenly with its match among the first."""
        self._steps[second] = self._steps[first] * np.uint32(_PARTNER)

    def at(self, places: Array) -> Array:
        """Shape (dimensions, len(places)), with the copies taking turns."""
        number, copy = np.divmod(places, self._steps.shape[1])
        mirrored = (number[:, None] >> np.arange(32) & 1) @ (1 << np.arange(32)[::-1])
        return np.asarray((self._steps[:, copy] * mirrored.astype(np.uint32) + self._shifts[:, copy] + 0.5) / 2**32)
