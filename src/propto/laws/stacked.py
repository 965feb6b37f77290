"""Batches of laws, laid end to end as one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propto.arrays import Array
from propto.laws.delegating import Forwarding
from propto.laws.law import Law


class Stacked(Forwarding):
    """Member i is member places[i] of parts[part[i]]."""

    def __init__(self, parts: Sequence[Law], part: Array, places: Array) -> None:
        self._parts, self._part, self._places = parts, part, places
        self.size = len(part)
        kinds = {law.kind for law in parts}
        self.kind = kinds.pop() if len(kinds) == 1 else "mixed"

    def take(self, members: Array) -> Law:
        return Stacked(self._parts, self._part[members], self._places[members])

    def _answers(self, method: str, *arguments: Array) -> list[tuple[Array, Array]]:
        """Each part's members, and what it says of them."""
        answers = []
        for n, law in enumerate(self._parts):
            if len(members := np.flatnonzero(self._part == n)):
                own = [x[..., members] if np.shape(x)[-1:] == (self.size,) else x for x in arguments]
                answers.append((members, np.asarray(getattr(law.take(self._places[members]), method)(*own))))
        return answers

    def _each(self, method: str, *arguments: Array) -> Array:
        answers = self._answers(method, *arguments)
        result = np.empty((*answers[0][1].shape[:-1], self.size))
        for members, values in answers:
            result[..., members] = values
        return result

    def for_searches(self) -> Law:
        return Stacked([part.for_searches() for part in self._parts], self._part, self._places)

    def is_sampled(self) -> bool:
        return any(part.is_sampled() for part in self._parts)

    def atoms(self) -> Array:
        answers = self._answers("atoms")
        result = np.full((max(len(values) for _, values in answers), self.size), np.nan)
        for members, values in answers:
            result[: len(values), members] = values
        return result
