"""A grouped parameter whose values are only copies of those of earlier steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propto.algebra.build import ZERO
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.step import Fit, Step


class Gathered(Step):
    """The columns of its parents' draws side by side, or those at some `places` among them. It has no density."""

    method = "closed form"
    log_mass = ZERO

    def __init__(self, name: str, keys: tuple[str, ...], sources: Sequence[str], places: Array | None = None) -> None:
        self.names, self.grouped, self.parents = (name,), {name: keys}, frozenset(sources)
        self._sources, self._places = sources, slice(None) if places is None else places

    def describe(self, environment: Environment) -> str:
        return ""

    def design_of(self, name: str) -> tuple[Sequence[str], Array] | None:
        return (self._sources, np.eye(len(self._sources))) if isinstance(self._places, slice) else None

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        columns = [np.reshape(known[name], (size, -1)) for name in self._sources]
        return {self.names[0]: (np.hstack(columns) if columns[1:] else columns[0])[:, self._places]}

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        return self.draws_given(fit, known, len(levels), generator), np.zeros(len(levels))
