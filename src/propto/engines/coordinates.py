"""Unconstrained coordinates: a bounded variable is replaced by a log or a logit that ranges over the whole line.

`Mapped` does this to expressions, and `Coordinate` to numbers. Both work with the distance to a bound, and never with a
difference from it, so that mass very close to the bound keeps its digits.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO, call
from propto.algebra.collect import line
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.caching import cached_property
from propto.numerics.special.elementary import expit

Kind = Literal["line", "above", "below", "between", "lattice"]
LEAST_SCALE = 1e-100  # added to a scale that may underflow, so that what it spreads keeps its order


def kind_between(lower: Expr, upper: Expr) -> Kind:
    if lower is MINUS_INF:
        return "line" if upper is INF else "below"
    return "above" if upper is INF else "between"


def statistics_in(e: Expr) -> frozenset[str]:
    return frozenset(name for name in e.free if name.startswith("#"))


@dataclass(frozen=True)
class Mapped:
    """A variable written in its coordinate `u`: a logarithm of the distance to a bound, or a logit between two."""

    name: str
    u: Expr
    lower: Expr
    upper: Expr

    @cached_property
    def _gaps(self) -> tuple[Expr, Expr]:
        """The distances above the lower bound and below the upper one."""
        if kind_between(self.lower, self.upper) == "between":
            width = call("abs", self.upper - self.lower)
            return width * call("expit", self.u), width * call("expit", -self.u)
        return build.exp(self.u), build.exp(-self.u)

    @cached_property
    def value(self) -> Expr:
        if self.lower is not MINUS_INF:
            return self.lower + self._gaps[0]
        return self.u if self.upper is INF else self.upper - self._gaps[1]

    @property
    def log_jacobian(self) -> Expr:
        above, below = self._gaps
        kinds = {"line": ZERO, "above": self.u, "below": -self.u}
        kind = kind_between(self.lower, self.upper)
        return kinds[kind] if kind in kinds else ln(above) + ln(below) - ln(self.upper - self.lower)

    @lru_cache(maxsize=1024)  # noqa: B019
    def into(self, e: Expr) -> Expr:
        """`e` in the coordinate. Distances to the bounds keep their digits, however small they are.

        So does the log of the distance to a row, where that row is the one that sets a bound.
        """

        def distance(inner: Expr) -> Expr | None:
            if self.name not in inner.free:
                return inner
            if inner.op == "add" and (found := line(inner, self.name)):
                slope, intercept = found
                for bound, gap in zip((self.lower, self.upper), (self._gaps[0], -self._gaps[1]), strict=True):
                    if bound not in (INF, MINUS_INF) and intercept + slope * bound is ZERO:
                        return slope * gap
            if inner.op in ("ln", "log") and inner.args[0].op == "add" and (found := line(inner.args[0], self.name)):
                root = -found[1] / found[0]
                for bound, gap in zip((self.lower, self.upper), (self._gaps[0], -self._gaps[1]), strict=True):
                    if root is not bound and statistics_in(bound) and statistics_in(root) == root.free != frozenset():
                        return build.where(call("eq", root, bound), call(inner.op, found[0] * gap), inner)
            return None

        return build.substitute(build.rewrite(e, distance), {self.name: self.value})


@dataclass(frozen=True)
class Coordinate:
    """The same maps on numbers, for a batch. Positions are offsets from each member's anchor."""

    kind: Kind
    lower: Array
    upper: Array
    anchor: Array
    narrow: bool = False  # whether the mass lies so close to the anchors that anchor + offset would lose digits

    @property
    def is_linear(self) -> bool:
        return self.kind in ("line", "lattice")

    def _gaps(self, u: Array, owner: Array) -> tuple[Array, Array]:
        if self.kind == "between":
            width = self.upper[owner] - self.lower[owner]
            return width * expit(u), width * expit(-u)
        endless = np.full(np.shape(u), np.inf)
        return (np.exp(u), endless) if self.kind == "above" else (endless, np.exp(-u))

    def _at(self, u: Array, owner: Array) -> Array:
        if self.is_linear:
            return u
        if self.kind == "above":
            return np.asarray(self.lower[owner] + np.exp(u))
        above, below = self._gaps(u, owner)
        return np.where(above < below, self.lower[owner] + above, self.upper[owner] - below)

    @cached_property
    def origin(self) -> Array:
        """The variable's value at each anchor."""
        return self._at(self.anchor, np.arange(len(self.anchor)))

    @cached_property
    def _room(self) -> tuple[Array, Array]:
        return self._gaps(self.anchor, np.arange(len(self.anchor)))

    def shift(self, offset: Array, owner: Array) -> Array:
        """The variable's distance from `origin`, with relative accuracy."""
        if self.is_linear:
            return offset
        above, below = self._room
        if self.kind == "between":
            near = np.expm1(offset) * above[owner] * expit(-self.anchor[owner] - offset)
        else:
            near = above[owner] * np.expm1(offset) if self.kind == "above" else -below[owner] * np.expm1(-offset)
        if (far := np.abs(offset) > 30).any():
            whose = np.broadcast_to(owner, far.shape)[far]
            near[far] = self._at(self.anchor[whose] + offset[far], whose) - self.origin[whose]
        return np.asarray(near)

    def value(self, offset: Array, owner: Array) -> Array:
        plain = self._at(self.anchor[owner] + offset, owner)
        if self.is_linear or not self.narrow:
            return plain
        return np.where(np.abs(offset) < 0.01, self.origin[owner] + self.shift(offset, owner), plain)

    def offset(self, x: Array, owner: Array) -> Array:
        """The inverse of `value`; infinite at and beyond the bounds."""
        if self.is_linear:
            return np.asarray(x - self.anchor[owner])
        sides = [(1, self.lower, self._room[0]), (-1, self.upper, self._room[1])]
        sides = {"above": sides[:1], "below": sides[1:]}.get(self.kind, sides)
        plain = sum(s * np.log(np.maximum(s * (x - end[owner]), 0)) for s, end, _ in sides) - self.anchor[owner]
        if not self.narrow:
            return np.asarray(plain)
        near = sum(s * np.log1p(s * (x - self.origin[owner]) / room[owner]) for s, _, room in sides)
        return np.where(np.abs(plain) < 0.01, near, plain)

    def log_slope(self, offset: Array, owner: Array) -> Array:
        """The log of the variable's derivative in the coordinate."""
        u = self.anchor[owner] + offset
        if self.kind == "between":
            return np.asarray(
                np.log(self.upper[owner] - self.lower[owner]) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u)))
            )
        return np.zeros(np.shape(u)) if self.is_linear else u if self.kind == "above" else -u
