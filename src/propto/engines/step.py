"""What the plan is made of: steps, each of which holds some parameters given those of earlier steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.coordinates import Mapped
from propto.engines.nodes import Nodes, Resolution

Method = Literal["closed form", "quadrature", "sampling"]
METHODS: tuple[Method, ...] = ("closed form", "quadrature", "sampling")


class Step(ABC):
    names: tuple[str, ...]
    parents: frozenset[str] = frozenset()  # the parameters that it is conditional on
    keys: tuple[str, ...] = ()  # if it stands once for each group
    method: Method
    may_be_improper = False  # at some values of its parents, without its mass showing it

    @abstractmethod
    def describe(self, environment: Environment) -> str:
        """What was done for its parameters, in a line."""


class Block(Step):
    """Several parameters that can be written in terms of independent or chained scalar ones."""

    log_mass: Expr  # of the terms that involve its parameters
    parts: list[Expr]  # every expression that it evaluates
    may_be_improper = True

    def rest(self, log_kernel: Expr) -> Expr:
        """The terms that `log_mass` leaves out."""
        return separate(log_kernel, frozenset(self.names)).get(ONE, ZERO)

    def in_group(self, alias: Callable[[str], str], own: Callable[[Expr], Expr]) -> Block:
        """For one that stands for each group: a single group's, whose names and expressions these functions give."""
        return self

    @abstractmethod
    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """`e` in new variables in place of this block's, and the steps for those, parents first."""

    @abstractmethod
    def draw(self, environment: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]: ...

    @abstractmethod
    def log_density(self, environment: Environment) -> Array:
        """At each of the draws that the environment holds, summed over any groups."""


class Numerical(Step):
    """Several parameters with no parents, integrated together for one set of data."""

    maps: tuple[Mapped, ...]  # each in terms of those before it; nodes hold their coordinates as well as their values
    log_mass: Expr
    error: float  # of the means, in sd, that no refinement of `nodes` can show

    @abstractmethod
    def nodes(self, resolution: Resolution) -> Nodes:
        """All have owner 0."""

    @abstractmethod
    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]: ...

    @abstractmethod
    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """Some typical points, and at each the log density that was fitted there plus `log_mass`."""


def least_exact(steps: Iterable[Step]) -> Method:
    return max((step.method for step in steps), key=METHODS.index, default=METHODS[0])
