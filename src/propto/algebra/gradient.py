"""The value and the exact gradient of a scalar function of numbers and vectors, by reverse accumulation.

A function is recorded as stages. Each is either an expression that acts element by element, whose derivatives are
symbolic, or a linear map: picking a group's entry for each row, or summing rows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.functions import FUNCTIONS
from propto.algebra.loop_invariants import Lifted, apart_from
from propto.algebra.node import Expr
from propto.algebra.program import Environment, Program, compiled
from propto.algebra.tables import Table
from propto.arrays import Array, ragged

_STEP = 1e-5  # of a central difference, relative to the argument

Values = dict[str, Any]


class _Stage(Protocol):
    @property
    def name(self) -> str: ...

    def value(self, values: Values) -> Any: ...

    def linearised(self, values: Values) -> tuple[Any, Callable[[Any], list[Any]]]:
        """The value, and the map from the slope in it to the slopes in the inputs."""


class _Formula:
    def __init__(self, name: str, e: Expr, inputs: list[str]) -> None:
        self.name, self._alone = name, compiled(e)
        self._program = compiled(e, *[derivative(e, each) for each in inputs])

    def value(self, values: Values) -> Any:
        return self._alone(values)[0]

    def linearised(self, values: Values) -> tuple[Any, Callable[[Any], list[Any]]]:
        value, *partials = self._program(values)
        return value, lambda slope: [slope * each for each in partials]


@dataclass(frozen=True)
class _Differenced:
    """For an operation whose derivative is unknown."""

    name: str
    program: Program
    inputs: list[str]

    def value(self, values: Values) -> Any:
        return self.program(values)[0]

    def linearised(self, values: Values) -> tuple[Any, Callable[[Any], list[Any]]]:
        partials = []
        for name in self.inputs:
            step = _STEP * (np.abs(values[name]) + 1e-8)
            ahead, behind = (self.value(values | {name: values[name] + side * step}) for side in (1, -1))
            partials.append((ahead - behind) / (2 * step))
        return self.value(values), lambda slope: [slope * each for each in partials]


@dataclass(frozen=True)
class _Linear:
    name: str
    source: str
    forward: Callable[[Any], Any]
    backward: Callable[[Any], Any]

    def value(self, values: Values) -> Any:
        return self.forward(values[self.source])

    def linearised(self, values: Values) -> tuple[Any, Callable[[Any], list[Any]]]:
        return self.value(values), lambda slope: [self.backward(slope)]


class Tape:
    """`variables` gives an example of each, from which the shape of every stage follows. Callers silence NumPy."""

    def __init__(self, environment: Environment, variables: Mapping[str, Any]) -> None:
        self._values: Values = {**environment, **variables}
        self._varying = set(variables)
        self._stages: list[tuple[_Stage, list[str]]] = []
        self._needed: dict[Expr, list[tuple[_Stage, list[str]]]] = {}
        self._named: dict[Expr, Expr] = {}

    def _fresh(self) -> str:
        return f"#tape{len(self._values)}"

    def constant(self, value: Any, nonnegative: bool = False) -> Expr:
        name = self._fresh()
        self._values[name] = value
        return build.symbol(name, nonnegative)

    def _recorded(self, stage: _Stage, inputs: list[str], nonnegative: bool) -> Expr:
        self._values[stage.name] = stage.value(self._values)
        if inputs:
            self._varying.add(stage.name)
            self._stages.append((stage, inputs))
        return build.symbol(stage.name, nonnegative)

    def _inputs(self, e: Expr) -> list[str]:
        return sorted(e.free & self._varying)

    def named(self, e: Expr) -> Expr:
        """A symbol for the value of `e`. Any group index that it holds must be a constant of the tape."""
        if e.op != "sym" and e not in self._named:
            plain = self._without_constants(build.rewrite(e, self._set_apart))
            inputs = self._inputs(plain)
            self._named[e] = (
                plain
                if plain.op == "sym"
                else self._recorded(_Formula(self._fresh(), plain, inputs), inputs, e.nonnegative)
            )
        return self._named.get(e, e)

    def _without_constants(self, e: Expr) -> Expr:
        lifted = Lifted(f"{self._fresh()}.", lambda part: part.op != "sym" and part.free.isdisjoint(self._varying))
        e = lifted(e)
        self._values.update(zip(lifted.parts, Program(list(lifted.parts.values()))(self._values), strict=True))
        return e

    def _set_apart(self, e: Expr) -> Expr | None:
        """Sums, and operations with no known derivative, become stages of their own."""
        if e.free.isdisjoint(self._varying):
            return e
        if e in self._named:
            return self._named[e]
        if e.op == "sum":
            return self._named.setdefault(e, self._sum(e))
        rule = FUNCTIONS[e.op].partials if e.op in FUNCTIONS else None
        unknown = [arg for arg, slope in zip(e.args, rule(*e.args), strict=True) if slope is None] if rule else []
        if e.op != "opaque" and not any(map(self._inputs, unknown)):
            return None
        simple = build.rebuild(e, map(self.named, e.args))
        stage = _Differenced(self._fresh(), compiled(simple), self._inputs(simple))
        return self._named.setdefault(e, self._recorded(stage, stage.inputs, e.nonnegative))

    def _sum(self, e: Expr) -> Expr:
        table: Table = self._values[e.value.table]
        kept = np.flatnonzero(table.weight)
        weight, outside = np.asarray(table.weight[kept], dtype=float), apart_from(e.bound, "#outside")
        summand = outside(e.args[0])
        given = {name: self.named(part) for name, part in outside.parts.items()}
        if by_group := len(e.args) > 1:
            assert table.offsets is not None
            owner, size = ragged(np.diff(table.offsets))[0][kept], len(table.offsets) - 1
            given = {name: self.picked(each, owner) for name, each in given.items()}
        for column in (each for each in summand.walk() if each.op == "sym" and each.name in e.bound):
            values = table.columns[column.name][kept]
            is_number = values.dtype.kind in "biu" and not table.of_groups
            given[column.name] = self.constant(values.astype(float) if is_number else values, column.nonnegative)
        summand = build.substitute(summand, given)
        if not by_group:
            return self.total(summand, weight)
        return self._linear(summand, lambda x: np.bincount(owner, weight * x, size), lambda s: s[owner] * weight)

    def _linear(self, e: Expr, forward: Callable[[Any], Any], backward: Callable[[Any], Any]) -> Expr:
        source = self.named(e)
        stage = _Linear(self._fresh(), source.name, forward, backward)
        return self._recorded(stage, self._inputs(source), e.nonnegative)

    def picked(self, e: Expr, places: Array) -> Expr:
        """The entries of a vector at these places. A number is the same at every place."""
        source = self.named(e)
        if not (shape := np.shape(self._values[source.name])):
            return source
        return self._linear(source, lambda x: x[places], partial(np.bincount, places, minlength=shape[0]))

    def total(self, e: Expr, weight: Array) -> Expr:
        return self._linear(e, lambda x: (weight * x).sum(), lambda slope: slope * weight)

    def values(self, variables: Mapping[str, Any]) -> Values:
        """Every symbol's value."""
        values = {**self._values, **variables}
        for stage, _ in self._stages:
            values[stage.name] = stage.value(values)
        return values

    def _stages_for(self, output: Expr) -> list[tuple[_Stage, list[str]]]:
        names = {output.name}
        for stage, inputs in reversed(self._stages):
            names.update(inputs if stage.name in names else ())
        return [(stage, inputs) for stage, inputs in self._stages if stage.name in names]

    def gradient(self, output: Expr, variables: Mapping[str, Any]) -> tuple[float, Values]:
        """A named number's value, and its slopes in the symbols on which it depends."""
        if output not in self._needed:
            self._needed[output] = self._stages_for(output)
        values, pullbacks = {**self._values, **variables}, []
        for stage, inputs in self._needed[output]:
            values[stage.name], pullback = stage.linearised(values)
            pullbacks.append((stage.name, inputs, pullback))
        slopes: Values = {output.name: np.float64(1)}
        for name, inputs, pullback in reversed(pullbacks):
            for source, slope in zip(inputs, pullback(slopes[name]), strict=True):
                slope = slope.sum() if slope.ndim > values[source].ndim else slope
                slopes[source] = slopes[source] + slope if source in slopes else slope
        return float(values[output.name]), slopes
