"""Adaptive subdivision: the loop of every adaptive quadrature here.

Each round examines all the open intervals of many integrals in one call, keeps those that are accurate enough, and
splits the rest. An integral that has too many rough intervals, or runs out of rounds, keeps them as they are, so its
caller must add up the errors of what is kept. The rule and the places of the cuts are the caller's.
"""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from propto.arrays import Array, Numbers


class Owned(Protocol):
    @property
    def owner(self) -> Array:
        """The integral to which each interval belongs."""


Intervals = TypeVar("Intervals", bound=Owned)
Found = TypeVar("Found")


def subdivide(
    intervals: Intervals,
    examine: Callable[[Intervals], tuple[Found, Array, Numbers]],
    split: Callable[[Intervals, Found, Array], Intervals],
    rounds: int,
) -> Iterator[tuple[Intervals, Found, Array]]:
    """For each round: its intervals, what was found in them, and which are kept.

    `examine` gives what it found, which intervals are rough, and the most of those that each one's owner may split.
    """
    for left in reversed(range(rounds)):
        found, rough, most = examine(intervals)
        rough = rough & (np.bincount(intervals.owner, rough)[intervals.owner] <= (most if left else 0))
        yield intervals, found, ~rough
        if not rough.any() or not len((intervals := split(intervals, found, rough)).owner):
            return
