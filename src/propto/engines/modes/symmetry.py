"""Exchanges of coordinates and changes of their signs, and the finite group of those that leave a density as it is.

The shares of a broken stick are exchanged as the weights that they stand for. Written with the logs of those weights
in place of the shares' logits, every move is a signed permutation, and none changes volumes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property

Move = tuple[int, ...]
"""Entry i is the place, counted from 1, from which place i takes its value; negative if it changes the sign."""

_LARGEST = 1000  # members of a group


@dataclass(frozen=True)
class Moves:
    """Moves on `size` coordinates, followed by a place for the last weight of each stick."""

    size: int
    sticks: tuple[tuple[int, ...], ...] = ()  # the coordinates of each one's shares, in the order of breaking
    members: tuple[Move, ...] = ()

    def __len__(self) -> int:
        return len(self.members)

    @property
    def identity(self) -> Move:
        return tuple(range(1, self.size + len(self.sticks) + 1))

    def only(self, members: Sequence[Move]) -> Moves:
        return Moves(self.size, self.sticks, tuple(members))

    def each_image(self, points: Array) -> Iterator[Array]:
        lifted = self._lifted(points)
        for move in map(np.array, self.members):
            yield self._lowered(lifted[:, np.abs(move) - 1] * np.sign(move))

    def images(self, points: Array) -> Array:
        """Shape (moves, points, size)."""
        return np.reshape(list(self.each_image(points)), (len(self), *points.shape))

    def moved(self, points: Array, chosen: Array) -> Array:
        """Each point under its own member."""
        moves = np.array(self.members)[chosen]
        return self._lowered(np.take_along_axis(self._lifted(points), np.abs(moves) - 1, axis=1) * np.sign(moves))

    def _lifted(self, points: Array) -> Array:
        lifted = np.pad(points, ((0, 0), (0, len(self.sticks))))
        for last, stick in enumerate(self.sticks, self.size):
            for place in stick:
                lifted[:, place] = lifted[:, last] - np.logaddexp(0, -points[:, place])
                lifted[:, last] -= np.logaddexp(0, points[:, place])
        return lifted

    def _lowered(self, lifted: Array) -> Array:
        for last, stick in enumerate(self.sticks, self.size):
            for place in reversed(stick):
                weight, left = lifted[:, place], lifted[:, last]
                lifted[:, place], lifted[:, last] = weight - left, np.logaddexp(weight, left)
        return lifted[:, : self.size]

    def keeping(self, log_density: Callable[[Array], Array], points: Array, noise: Array | float = 0.0) -> Moves:
        """The group that those generate which leave a density the same at some unrelated points, the identity first.

        Any that would make the group too large is left out.
        """
        heights = log_density(points)
        slack = 1e-12 * (1 + np.abs(heights)) + 100 * noise
        kept = [(np.abs(log_density(image) - heights) < slack).all() for image in self.each_image(points)]
        used: list[Move] = []
        whole = [self.identity]
        for move in compress(self.members, kept):
            if move not in whole and (larger := self._generated([*used, move], _LARGEST)):
                used, whole = [*used, move], larger
        return self.only(whole)

    def _generated(self, generators: Sequence[Move], most: int) -> list[Move]:
        """Empty if there are more than `most`."""
        found, seen = [self.identity], {self.identity}
        for first in found:
            for second in generators:
                product = tuple(first[n - 1] if n > 0 else -first[-n - 1] for n in second)
                if product not in seen:
                    seen.add(product)
                    found.append(product)
            if len(found) > most:
                return []
        return found

    @cached_property
    def core(self) -> Moves:
        """A subgroup of at most 12 members, chosen to send each coordinate to as many others as it can."""
        if len(self) <= 12:
            return self
        pairs = np.random.default_rng(0).integers(len(self), size=(300, 2))
        groups = [self._generated([self.members[a], self.members[b]], 12) or [self.identity] for a, b in pairs]
        return self.only(max(groups, key=lambda group: (sum(map(len, map(set, zip(*group, strict=True)))), len(group))))
