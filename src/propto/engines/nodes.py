"""Quadrature nodes: weighted points that stand for a distribution in an integral.

The nodes of a whole batch lie in flat arrays, with an index of the member that owns each, since members need different
numbers of them. A `Resolution` says how fine they are, and how far they reach into the tails.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propto.arrays import Array

MOST_NODES = 6_000_000
MOST_POINTS = 3_000_000  # of a product rule
RAY_LENGTH = 32  # of one ray of probes, at most


class Resolution(NamedTuple):
    """Each `level` has about √2 times the nodes of the last along every axis. `reach` multiplies the depth of tails."""

    level: int = 0
    reach: int = 1
    probes: bool = False
    coarse: bool = False  # whether a grid's levels start one lower, as few digits are wanted


@dataclass(frozen=True)
class Nodes:
    """Points sorted by owner. Each owner's weights total 1, apart from probes.

    Probes lie on rays that run far out into the tails, with rough weights. They are never summed: they show whether
    an integral diverges, and whether the other nodes reach far enough.
    """

    owner: Array
    values: dict[str, Array]
    log_weight: Array
    probe: Array  # -1, or RAY_LENGTH times its ray plus its place along the ray

    @classmethod
    def plain(cls, owner: Array, values: dict[str, Array], log_weight: Array) -> Nodes:
        return cls(owner, values, log_weight, np.full(len(owner), -1))

    @property
    def next_ray(self) -> int:
        """The `probe` at which a further ray would start."""
        return (int(self.probe.max(initial=-1)) // RAY_LENGTH + 1) * RAY_LENGTH

    def __getitem__(self, chosen: Array | slice) -> Nodes:
        values = {name: each[chosen] for name, each in self.values.items()}
        return Nodes(self.owner[chosen], values, self.log_weight[chosen], self.probe[chosen])


def joined(parts: list[Nodes]) -> Nodes:
    if len(parts) == 1:
        return parts[0]
    whole = Nodes(
        np.concatenate([part.owner for part in parts]),
        {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values},
        np.concatenate([part.log_weight for part in parts]),
        np.concatenate([part.probe for part in parts]),
    )
    if (whole.owner[1:] >= whole.owner[:-1]).all():
        return whole
    return whole[np.argsort(whole.owner, kind="stable")]
