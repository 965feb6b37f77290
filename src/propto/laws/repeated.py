"""A batch of laws in which many members are the same, so that what holds for all is computed once for each kind."""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.laws.delegating import Forwarding
from propto.laws.law import Law


class Repeated(Forwarding):
    def __init__(self, law: Law, kinds: Array) -> None:
        self.law, self.kinds = law, kinds
        self.size, self.kind = len(kinds), law.kind

    def _each(self, method: str, *arguments: Array) -> Array:
        if all(np.shape(x)[-1:] in ((), (1,)) for x in arguments):
            return np.asarray(getattr(self.law, method)(*arguments))[..., self.kinds]
        return np.asarray(getattr(self.law.take(self.kinds), method)(*arguments))

    def take(self, members: Array) -> Law:
        return self.law.take(self.kinds[members])

    def atoms(self) -> Array:
        return self._each("atoms")

    def landmarks(self) -> Array:
        return self._each("landmarks")

    def is_sampled(self) -> bool:
        return self.law.is_sampled()

    def single_peaked(self) -> bool:
        return self.law.single_peaked()
