"""A sample of many groups' parameters, seen as one of the shared parameters and a few picked groups."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.nodes import Nodes
from propto.engines.sampling.sample import Sample
from propto.engines.step import Step
from propto.errors import ProptoError
from propto.inference.question import pinned_name


def with_picks(step: Step, value: Expr, pins: set[tuple[tuple[str, ...], int]]) -> Step:
    """The step as a question about `value`, which holds pinned names, must see it."""
    if not (isinstance(step, Sample) and step.grouped):
        return step
    if whole := sorted(value.free & step.grouped.keys()):
        raise ProptoError(
            f"{whole[0]} was sampled in all its groups together, so this can be done for only one group at a time. "
            f"Name its {' and '.join(step.grouped[whole[0]])}, or work from the posterior's draws."
        )
    return _Picked(step, [(name, group) for name, own in step.grouped.items() for keys, group in pins if keys == own])


class _Picked(Sample):
    def __init__(self, whole: Sample, picks: list[tuple[str, int]]) -> None:
        self._whole, self._picks, self.error, self.maps = whole, sorted(picks), whole.error, ()
        self.names = tuple(self.points.values)

    def _seen(self, values: dict[str, Array]) -> dict[str, Array]:
        shared = {name: each for name, each in values.items() if name not in self._whole.grouped}
        return shared | {pinned_name(name, group): values[name][:, group] for name, group in self._picks}

    @property
    def points(self) -> Nodes:
        return replace(self._whole.points, values=self._seen(self._whole.points.values))

    @property
    def scouts(self) -> None:
        return None

    def describe(self, environment: Environment) -> str:
        return self._whole.describe(environment)

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        return self._seen(self._whole.draw(size, generator))
