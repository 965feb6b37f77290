"""A law that was found approximately, with bounds on its errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from propto.arrays import Array
from propto.laws.atoms import Atoms
from propto.laws.delegating import Forwarding
from propto.laws.law import Law


@dataclass(eq=False)
class Approximate(Forwarding):
    """`of_moments` and `of_quantiles` give the errors of every member of the whole batch, when they are asked for."""

    law: Law
    of_moments: Callable[[], Array]
    of_quantiles: Callable[[float], Array]
    by_sampling: bool
    members: Array | slice = field(default_factory=lambda: slice(None))

    def __post_init__(self) -> None:
        self.size, self.kind = self.law.size, self.law.kind

    def _each(self, method: str, *arguments: Array) -> Array:
        return np.asarray(getattr(self.law, method)(*arguments))

    def take(self, members: Array) -> Approximate:
        chosen = members if isinstance(self.members, slice) else self.members[members]
        return replace(self, law=self.law.take(members), members=chosen)

    def moment_errors(self) -> Array:
        return np.asarray(self.of_moments()[:, self.members])

    def quantile_errors(self, q: Array) -> Array:
        return np.array([self.of_quantiles(level)[self.members] for level in q[:, 0].tolist()])

    def is_sampled(self) -> bool:
        return self.by_sampling

    def atoms(self) -> Array:
        return self.law.atoms()

    def landmarks(self) -> Array:
        return self.law.landmarks()

    def for_searches(self) -> Law:
        return self.law.for_searches()

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return self.law.draw(shape, generator)


def event_law(against: Array, chance: Array, error: Array, by_sampling: bool) -> Approximate:
    """The law of a condition, which is worth 1 with this chance, give or take the error, and otherwise 0."""
    variance = chance * against
    errors = np.array([error, np.sqrt(variance + error) - np.sqrt(variance)])
    law = Atoms(np.array([[0.0], [1.0]]), np.log([against, chance]))
    return Approximate(law, lambda: errors, lambda _: np.zeros(len(chance)), by_sampling)
