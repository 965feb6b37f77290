"""The interface that every engine's result meets.

A posterior is a product of steps, each the distribution of some parameters given those of earlier steps, its parents.
A step works on a batch: many values of its parents, and many groups, at once. It offers quadrature nodes, draws, its
log density, its error, and a way to write an expression of its parameters in variables whose laws are known.

A new engine subclasses `Conditional` (one parameter), `Block` (several, in closed form given their parents) or
`Numerical` (several, with no parents), or else `Step` itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.engines.coordinates import Mapped
from propto.engines.nodes import Nodes, Resolution
from propto.engines.quadrature.mass_search import Status
from propto.engines.span import Span
from propto.errors import ProptoError
from propto.kernel.forms import Form

Method = Literal["closed form", "quadrature", "sampling"]
METHODS: tuple[Method, ...] = ("closed form", "quadrature", "sampling")
COEFFICIENT = "@basis"
Pins = tuple[tuple[tuple[str, ...], int], ...]  # single groups, each as its key columns and its number


class Fit(Protocol):
    """What a step needs of one set of data. A model's steps are planned once and shared by all its fits."""

    environment: dict[str, Any]
    roots: dict[Step, Any]  # what `Step.solve` gave

    def groups(self, keys: tuple[str, ...]) -> Array:
        """Their numbers: just 0 if there are no keys."""

    def alike(self, parts: Iterable[Expr], keys: tuple[str, ...]) -> tuple[Array, Array] | None:
        """One group of each kind, as these expressions see them, and each group's kind."""

    def refusal(self, step: Step, status: Status, group: int | None = None) -> ProptoError: ...


class StepBatch(NamedTuple):
    """A batch. Each member has a group, and a value of each parent."""

    fit: Fit
    parents: Mapping[str, Array]
    groups: Array


class Step(ABC):
    names: tuple[str, ...]
    parents: frozenset[str] = frozenset()
    keys: tuple[str, ...] = ()  # if it stands once for each group
    grouped: Mapping[str, tuple[str, ...]] = {}  # else, the keys of any parameters that it holds for all groups at once
    method: Method
    log_mass: Expr  # of the terms that involve its parameters, integrated over them
    parts: Sequence[Expr] = ()  # the expressions of the data and its parents that it evaluates
    may_be_improper = False  # at some values of its parents, without its mass showing it

    error = 0.0  # of its means, in sd, that no refinement of its nodes can show
    tolerance = 0.0  # the least error that refining its nodes is worth aiming for
    has_exact_law = False  # whether Rao-Blackwellisation can treat it exactly, and not only average over its nodes
    is_spectral = False  # whether each halving of its nodes' spacing squares the error of a smooth mean
    has_modes = False  # whether it has several, or is a mixture that may

    # The density of a single parameter, in pieces. A step with several parameters has none.
    spans: tuple[Span, ...] = ()
    atoms: tuple[tuple[Expr, Expr], ...] = ()  # each one's value and log mass
    only: Span | None = None  # the span, if there is no other piece
    is_discrete = False
    has_formulas = False

    @property
    def formula(self) -> Form | None:
        """The named distribution of its one parameter, if it has one."""
        return self.only.formula if self.only else None

    @property
    def normal(self) -> Form | None:
        return self.formula if self.formula and self.formula.family == "Normal" else None

    @property
    def is_standard_normal(self) -> bool:
        return self.normal is not None and list(self.normal.arguments.values()) == [ZERO, ONE]

    @property
    def maps(self) -> tuple[Mapped, ...]:
        """Its parameters in terms of unbounded coordinates, each given those before it, if its nodes hold those."""
        return ()

    @abstractmethod
    def describe(self, environment: Environment) -> str:
        """What was done for its parameters, in a line."""

    def integrated(self, terms: Sequence[Expr]) -> list[Expr]:
        """What takes the place of the terms of the log density that involve its parameters."""
        return [separate(build.add(*terms), frozenset(self.names)).get(ONE, ZERO), *self.log_mass.terms]

    def solve(self, fit: Fit) -> Any:
        """The work that it does just once for each fit, if there is any."""
        return None

    def error_in(self, fit: Fit) -> float:
        """`error`, with that of whatever it solved for this fit."""
        return self.error

    @property
    def withheld_log_mass(self) -> Expr:
        """Its part of the log evidence, if that is found only when it is asked for."""
        return ZERO

    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """`e` in variables that have nodes, and the steps for those, parents first. A linear form may need only one."""
        return e, [self]

    def cumulants(self, slopes: Mapping[str, float]) -> Array | None:
        """The mean, variance, skewness and excess kurtosis of a linear form, if those pin its law down.

        A second row holds the errors of the mean, the sd and the other two.
        """
        return None

    def cumulants_along(self, names: Sequence[str], slopes: Array) -> Array | None:
        """The same four numbers, without errors, for each row of slopes: shape (4, forms). None if it has no way."""
        return None

    def held_sample(self) -> tuple[Nodes, Array] | None:
        """Its weighted points and the batch of each, if its draws can only repeat those."""
        return None

    def design_of(self, name: str) -> tuple[Sequence[str], Array] | None:
        """If this `grouped` parameter is linear in some parents: those, and a row of their slopes for each group."""
        return None

    def picked(self, pins: Pins) -> Step:
        """Without its `grouped` parameters, except in these groups, where they go by their `pinned_name`s."""
        return self

    def in_group(self, alias: Callable[[str], str], own: Callable[[Expr], Expr]) -> Step:
        """What `express` needs for a single group, whose names and expressions these functions give."""
        return self

    def nodes_given(self, given: StepBatch, resolution: Resolution, cuts: Array | None) -> tuple[Nodes, Array]:
        """Quadrature nodes, and which of their owners serves each member. Only steps that `express` gives need them.

        A single parameter's nodes do not straddle the `cuts`, which have a column for each member or one for all.
        """
        raise NotImplementedError

    def values_given(self, given: StepBatch, uniforms: Array) -> dict[str, Array]:
        """One draw for each member, decided by its uniform number. Only steps that `express` gives need them."""
        raise NotImplementedError

    @abstractmethod
    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        """One for each of its parents' draws, which are `known`: shape (size,), or (size, groups)."""

    @abstractmethod
    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        """Typical points for the audit, and at each the log density over all groups, plus `withheld_log_mass`.

        There is one for each of the `levels`, which a single parameter takes as those of its quantiles.
        """


class Block(Step):
    """Several parameters that `express` writes in terms of independent or chained scalar ones."""

    may_be_improper = True

    @abstractmethod
    def draw(self, environment: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]: ...

    @abstractmethod
    def log_density(self, environment: Environment) -> Array:
        """At each of the draws that the environment holds, summed over any groups."""

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        if self.may_be_improper and np.any(evaluate(self.log_mass, known) == np.inf):
            raise fit.refusal(self, Status.IMPROPER)
        return self.draw(known, size, generator)

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        values = self.draw(known, len(levels), generator)
        return values, self.log_density({**known, **values})


class Numerical(Step):
    """Several parameters integrated together for one set of data. With no parents, it is the same for every member."""

    @abstractmethod
    def nodes(self, resolution: Resolution) -> Nodes: ...

    @abstractmethod
    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]: ...

    @abstractmethod
    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]: ...

    @property
    def withheld_log_mass(self) -> Expr:
        return self.log_mass

    def nodes_given(self, given: StepBatch, resolution: Resolution, cuts: Array | None) -> tuple[Nodes, Array]:
        return self.nodes(resolution), np.zeros(len(given.groups), dtype=np.intp)

    def values_given(self, given: StepBatch, uniforms: Array) -> dict[str, Array]:
        return self.draw(len(uniforms), np.random.default_rng(int(uniforms[0] * 2**32)))

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        return self.draw(size, generator)

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        return self.witnesses(len(levels), generator)


def pinned_name(name: str, group: int) -> str:
    return f"{name.removesuffix('#u')}@{group}{'#u' if name.endswith('#u') else ''}"


def coefficient_name(name: str, place: int) -> str:
    """Of a basis that stands in for this parameter. Users see only the parameter's name."""
    return f"{name}{COEFFICIENT}{place}"


def least_exact(steps: Iterable[Step]) -> Method:
    return max((step.method for step in steps), key=METHODS.index, default=METHODS[0])
