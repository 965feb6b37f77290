"""A log density in one coordinate, and a batch of them: values, slopes, bounds over intervals, rounding noise."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.differences import difference
from propto.algebra.enclosure import enclose, hull
from propto.algebra.node import Expr, Intractable
from propto.algebra.precise import magnitude
from propto.algebra.program import Environment, Program, compiled
from propto.algebra.solve import is_smooth
from propto.algebra.tables import BLOCK, Table
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.coordinates import Kind
from propto.numerics.tolerances import ROUNDING
from propto.parallel import each_block

ROUGH = "#rough"  # in an environment, says that inner integrals need only be roughly right
_LEFT, _RIGHT, _ANCHOR, _OFFSET = map(build.symbol, ("#left", "#right", "#anchor", "#offset"))
_FEW_ROWS = 128


@dataclass(frozen=True, eq=False)
class Curve:
    """`value` involves the coordinate `name`, and otherwise only symbols with one number for each member."""

    value: Expr
    name: str
    kind: Kind

    @cached_property
    def is_smooth(self) -> bool:
        return is_smooth(self.value, frozenset((self.name,)))

    @cached_property
    def repeats(self) -> bool:
        """Whether it may swing from one integer to the next, so that no polynomial stands for a run of them."""
        return any(e.op in ("floor", "sin", "cos") and self.name in e.free for e in self.value.walk())

    @cached_property
    def is_opaque(self) -> bool:
        """Whether it holds a numerical integral, of which nothing is known but its values."""
        return any(e.op == "opaque" and self.name in e.free for e in self.value.walk())

    @property
    def is_blind(self) -> bool:
        """Whether bounds over intervals are not to be had, or would be too loose to be of use."""
        return self.bend is None

    @cached_property
    def bend(self) -> Expr | None:
        """The second derivative, valid across kinks."""
        sums = [e for e in self.value.walk() if e.op == "sum" and self.name in e.free]
        if any(inner in sums for e in sums for inner in e.args[0].walk()):
            return None
        try:
            return derivative(derivative(self.value, self.name, True), self.name, True)
        except Intractable:
            return None

    @cached_property
    def tables(self) -> set[str]:
        return {e.value.table for e in self.value.walk() if e.op == "sum" and len(e.args) == 1}

    @cached_property
    def slopes(self) -> Program:
        slope = derivative(self.value, self.name)
        return Program([self.value, slope, derivative(slope, self.name)])

    @cached_property
    def from_anchor(self) -> Program:
        return Program([difference(self.value, {self.name: (_ANCHOR, _OFFSET)})])

    @cached_property
    def greatest_bend(self) -> Program:
        assert self.bend is not None
        return Program([enclose(self.bend, {self.name: (_LEFT, _RIGHT)}, coarse=True)[1]])

    def _bounds(self, coarse: bool) -> Program:
        box = {self.name: (_LEFT, _RIGHT)}
        assert self.bend is not None
        return Program([enclose(self.value, box, coarse=coarse)[1], enclose(self.bend, box, coarse=coarse)[0]])

    @cached_property
    def coarse_bounds(self) -> Program:
        return self._bounds(coarse=True)

    @cached_property
    def exact_bounds(self) -> Program:
        return self._bounds(coarse=False)


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve with its coefficients, each member's between the limits `low` and `high` of the coordinate."""

    curve: Curve
    environment: Environment
    coefficients: dict[str, Array]  # those that differ between members
    low: Array
    high: Array
    _variants: Cache[str, Environment] = field(default_factory=Cache)

    @property
    def size(self) -> int:
        return len(self.low)

    def take(self, members: Array | slice) -> Curves:
        coefficients = {name: values[members] for name, values in self.coefficients.items()}
        return replace(self, coefficients=coefficients, low=self.low[members], high=self.high[members])

    def run(self, program: Program, owner: Array, points: dict[str, Array], tables: str = "") -> list[Array]:
        """The program's outputs at points of shape (n,) or (n, k), whose row i belongs to member owner[i]."""
        shape = next(iter(points.values())).shape
        environment = self._with_tables(tables) if tables else self.environment

        def block(rows: slice) -> list[Any]:
            place = owner[rows] if len(shape) == 1 else owner[rows, None]
            values = {name: each[place] for name, each in self.coefficients.items()}
            return program({**environment, **values, **{name: each[rows] for name, each in points.items()}})

        if not shape[0]:
            return [np.empty(shape)] * program.size
        step = max(1, BLOCK // (shape[1] if len(shape) > 1 else 1))
        if shape[0] <= step:
            return [out if np.shape(out) == shape else np.full(shape, out) for out in block(slice(None))]
        blocks = [slice(start, start + step) for start in range(0, shape[0], step)]
        parts = each_block(block, blocks)
        outputs = [np.empty(shape) for _ in parts[0]]
        for rows, part in zip(blocks, parts, strict=True):
            for output, values in zip(outputs, part, strict=True):
                output[rows] = values
        return outputs

    def _with_tables(self, variant: str) -> Environment:
        """The environment with short stand-ins for the tables: their "hulls", or a "sample" of their rows."""
        shorten, suffix = (hull, ".hull") if variant == "hulls" else (thinned, "")

        def shortened() -> Environment:
            tables = {name + suffix: self.environment[name] for name in self.curve.tables}
            short = {name: table.prepared.get(shorten, partial(shorten, table)) for name, table in tables.items()}
            return {**self.environment, **short}

        return self._variants.get(variant, shortened)

    def values(self, u: Array, owner: Array) -> Array:
        return self.run(compiled(self.curve.value), owner, {self.curve.name: u})[0]

    def slopes(self, u: Array, owner: Array) -> list[Array]:
        """The value, and the first two derivatives."""
        return self.run(self.curve.slopes, owner, {self.curve.name: u})

    def rises(self, offset: Array, anchor: Array, owner: Array) -> Array:
        """The value at anchor + offset less that at the anchor, without cancellation."""
        return self.run(self.curve.from_anchor, owner, {_OFFSET.name: offset, _ANCHOR.name: anchor})[0]

    def noise(self, u: Array, owner: Array) -> Array:
        """About how much rounding moves the value."""
        size = self.run(compiled(magnitude(self.curve.value)), owner, {self.curve.name: u}, "sample")[0]
        return ROUNDING * size

    def values_and_noise(self, u: Array, owner: Array) -> tuple[Array, Array]:
        """The two share any inner integrals."""
        if not self.curve.is_opaque:
            return self.values(u, owner), self.noise(u, owner)
        value, size = self.run(compiled(self.curve.value, magnitude(self.curve.value)), owner, {self.curve.name: u})
        return value, ROUNDING * size

    def bounds(self, left: Array, right: Array, owner: Array, coarse: bool) -> list[Array]:
        """Over each interval: an upper bound on the value, and a lower bound on the second derivative."""
        program = self.curve.coarse_bounds if coarse else self.curve.exact_bounds
        return self.run(program, owner, {_LEFT.name: left, _RIGHT.name: right}, "hulls" if coarse else "")

    def bends_down(self) -> Array:
        """Which members are proved concave between their limits, kinks and all."""
        if self.curve.bend is None:
            return np.zeros(self.size, dtype=bool)
        ends = {_LEFT.name: self.low, _RIGHT.name: self.high}
        return np.asarray(self.run(self.curve.greatest_bend, np.arange(self.size), ends, "hulls")[0] <= 0)

    def is_concave(self) -> Array:
        """Which members are proved to be smooth and concave on the whole line."""
        whole = np.isinf(self.low) & np.isinf(self.high) & (self.curve.is_smooth and self.curve.kind != "lattice")
        return np.asarray(whole & self.bends_down() if whole.any() else whole)


def thinned(table: Table, rows: int = _FEW_ROWS) -> Table:
    """At least this many evenly spaced rows, each with the weight of those around it."""
    step = len(table.weight) // rows
    if step < 2:
        return table
    starts = np.arange(0, len(table.weight), step)
    middles = np.minimum(starts + step // 2, len(table.weight) - 1)
    columns = {name: column[middles] for name, column in table.columns.items()}
    return Table(columns, np.add.reduceat(table.weight, starts), of_groups=table.of_groups)
