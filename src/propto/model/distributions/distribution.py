"""A distribution whose arguments are expressions: its density, tails, moments and draws."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call, const, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Variable, node
from propto.arrays import Array
from propto.caching import cached_property
from propto.errors import ModelError
from propto.families import Family
from propto.model.distributions.pieces import Piece, log_density
from propto.numerics.roots import first_float

_POINT = "a point`"  # no model's name ends in a lone backtick

Evaluate: TypeAlias = Callable[[Expr, Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Draw:
    """What it takes to draw a value for each element of an array."""

    rng: np.random.Generator
    environment: Mapping[str, Any]  # a value for every symbol in the arguments; arrays broadcast to `shape`
    shape: tuple[int, ...]
    evaluate: Evaluate  # must cope with `integral` nodes if the distribution has no formula for its cdf

    def values(self, e: Expr, **more: Array) -> Array:
        return np.broadcast_to(np.asarray(self.evaluate(e, {**self.environment, **more}), dtype=float), self.shape)


class Distribution(ABC):
    variable: Expr
    """The symbol in which the densities are written."""

    @property
    @abstractmethod
    def pieces(self) -> tuple[Piece, ...]: ...

    @abstractmethod
    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        """log P(X <= x), or log P(X < x) if `before`. It is right for any finite x."""

    @abstractmethod
    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        """The log of 1 minus that probability."""

    @property
    def mean(self) -> Expr | None:
        """None if there is no formula; `inf` or NaN where it diverges."""
        return None

    @property
    def variance(self) -> Expr | None:
        return None

    def room(self, x: Expr) -> Expr:
        """What must be positive for x to be possible, besides its being within the pieces' bounds."""
        return ONE

    @property
    def lower(self) -> Expr:
        return call("min", *[piece.lower for piece in self.pieces])

    @property
    def upper(self) -> Expr:
        return call("max", *[piece.upper for piece in self.pieces])

    @property
    def log_density(self) -> Expr:
        """At any value of `variable`; -inf outside the support. At an atom it is the log of its mass."""
        return log_density(self.variable, self.pieces)

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        """log P(lower < X <= upper), with `lower` included if `closed`. It is `empty` where the probability is 0."""
        if upper is INF or lower is MINUS_INF:
            return self.log_sf(lower, closed) if upper is INF else self.log_cdf(upper)
        below, above = self.log_cdf(upper), self.log_sf(lower, closed)
        from_below = call("lt", below, above)  # the smaller tail keeps its digits
        whole = where(from_below, below, above)
        excess = where(from_below, self.log_cdf(lower, closed) - below, self.log_sf(upper) - above)
        difference = where(call("lt", excess, 0), whole + call("log1mexp", excess), empty)
        if len(self.pieces) > 1 or self.pieces[0].kind != "continuous":
            return difference
        level, simpson = _simpson(self.variable, self.pieces[0], lower, upper)
        return where(call("and", level, call("lt", -1e-6, excess)), simpson, difference)

    def sample(self, draw: Draw) -> Array:
        """Floats of the shape that `draw` asks for, by inverse transform sampling."""
        return self.quantiles(draw, -draw.rng.standard_exponential(draw.shape))

    def quantiles(self, draw: Draw, log_levels: Array) -> Array:
        """The least float at which the log cdf reaches each level, by bisection over all floats in their order."""
        log_cdf, ends = self.log_cdf(build.symbol(_POINT)), (draw.values(self.lower), draw.values(self.upper))
        return first_float(lambda x: draw.values(log_cdf, **{_POINT: x}) >= log_levels, *ends)


def _simpson(variable: Expr, piece: Piece, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
    """Whether the density is nearly level over an interval, and then its log mass, which two cdfs would round away."""
    lower, upper = call("max", lower, piece.lower), call("min", upper, piece.upper)
    log_density = piece.log_weight + piece.log_density - piece.log_total
    a, middle, b = (build.substitute(log_density, {variable.name: x}) for x in (lower, (lower + upper) / 2, upper))
    level = call("and", call("lt", lower, upper), call("lt", call("abs", a - middle) + call("abs", b - middle), 1e-3))
    return level, middle + ln((upper - lower) / 6) + node("ln", (4 + build.exp(a - middle) + build.exp(b - middle),))


def floor(x: Expr) -> Expr:
    return x if x.op == "floor" else call("floor", x)


def ceiling(x: Expr) -> Expr:
    return -floor(-x)


def _below(a: Expr, b: Expr) -> Expr:
    return ZERO if a is INF or b is MINUS_INF or (a - b).nonnegative else call("lt", a, b)


class OnePiece(Distribution):
    """A density on an interval, or a mass function on a run of integers. Its tails are integrals unless overridden."""

    @property
    def _integer(self) -> bool:
        return self.pieces[0].kind == "integer"

    def _last_counted(self, x: Expr, before: bool) -> Expr:
        return x if not self._integer else ceiling(x) - 1 if before else floor(x)

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return self._log_mass(MINUS_INF, self._last_counted(x, before))

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return self._log_mass(self._last_counted(x, before) + int(self._integer), INF)

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        first = self._last_counted(lower, closed) + int(self._integer)
        return self._log_mass(first, self._last_counted(upper, False), empty)

    def _log_mass(self, first: Expr, last: Expr, empty: Expr = MINUS_INF) -> Expr:
        (piece,) = self.pieces
        first, last = call("max", first, piece.lower), call("min", last, piece.upper)
        mass = build.integral(piece.log_density, Variable(self.variable.name, self._integer), first, last)
        return where(call("le" if self._integer else "lt", first, last), mass - piece.log_total, empty)


class Standard(OnePiece):
    """A member of a named family."""

    def __init__(self, family: Family, variable: Expr, arguments: tuple[Expr, ...]) -> None:
        self.family, self.variable, self.arguments = family, variable, arguments

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        lower, upper = map(const, self.family.support(*self.arguments))
        log_density = const(self.family.log_density(self.variable, *self.arguments))
        return (Piece("integer" if self.family.integer else "continuous", ZERO, log_density, lower, upper, ZERO),)

    @property
    def mean(self) -> Expr:
        return const(self.family.mean(*self.arguments))

    @property
    def variance(self) -> Expr | None:
        return const(self.family.variance(*self.arguments)) if self.family.variance else None

    def room(self, x: Expr) -> Expr:
        return const(self.family.room(x, *self.arguments)) if self.family.room else ONE

    def sample(self, draw: Draw) -> Array:
        arguments = [draw.values(argument) for argument in self.arguments]
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self.family.sample(draw.rng, *arguments), dtype=float)
        except (ValueError, OverflowError) as error:
            raise ModelError(f"Cannot draw from {self.family.name} with these arguments: {error}.") from None

    def seen_between(self, lower: Expr, upper: Expr) -> Standard:
        """A member with the same shape between these bounds, whose location is never very far outside them.

        Far out, the logs of the density and of the interval's mass are both huge, and their difference has no digits.
        """
        arguments = self.arguments
        for bound, side in ((lower, 1), (upper, -1)):
            if self.family.pulled_in and bound not in (INF, MINUS_INF):
                arguments = self.family.pulled_in(bound, side, *arguments)
        return type(self)(self.family, self.variable, arguments)


class Periodic(Standard):
    """An observed angle, for which any number is possible. Its cdf runs over one turn: its family's support."""

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        return (replace(self._turn.pieces[0], lower=MINUS_INF, upper=INF),)

    @cached_property
    def _turn(self) -> Standard:
        return Standard(self.family, self.variable, self.arguments)

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return self._turn.log_cdf(x)

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return self._turn.log_sf(x)


class WithTails(Standard):
    """A member of a family that has formulas for its tails."""

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return self._tail(self.family.log_cdf, self._last_counted(x, before), MINUS_INF, ZERO)

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return self._tail(self.family.log_sf, self._last_counted(x, before), ZERO, MINUS_INF)

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        return Distribution.log_between(self, lower, upper, closed, empty)

    def _tail(self, formula: Callable[..., Any] | None, x: Expr, on_the_left: Expr, on_the_right: Expr) -> Expr:
        """Clipping is preferred to `where`, which would hide the formula's sufficient statistics."""
        assert formula is not None
        lower, upper = self.lower, self.upper
        if x is INF or x is MINUS_INF:
            return on_the_right if x is INF else on_the_left
        if not self._integer:
            if x is lower or x is upper:
                return on_the_left if x is lower else on_the_right
            return const(formula(call("min", call("max", x, lower), upper), *self.arguments))
        if upper is INF and formula(lower - 1, *self.arguments) is on_the_left:
            return const(formula(call("max", x, lower - 1), *self.arguments))
        inside = where(_below(x, upper), formula(x, *self.arguments), on_the_right) if upper is not INF else None
        return where(_below(x, lower), on_the_left, inside or formula(x, *self.arguments))


class Custom(OnePiece):
    """A user's density or mass function, or a vague prior."""

    def __init__(self, variable: Expr, log_density: Expr, lower: Expr, upper: Expr, integer: bool, given: bool) -> None:
        """A `given` density is taken to total 1, as a likelihood must. Any other is normalised."""
        if integer:
            lower, upper = ceiling(lower), floor(upper)
        self.variable = variable
        self.log_total = build.integral(log_density, Variable(variable.name, integer), lower, upper)
        kind: Literal["integer", "continuous"] = "integer" if integer else "continuous"
        self._piece = Piece(kind, ZERO, log_density, lower, upper, ZERO if given else self.log_total)

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return (self._piece,)


class Point(Distribution):
    def __init__(self, variable: Expr, value: Expr) -> None:
        self.variable, self.value = variable, value

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return (Piece("atom", ZERO, ZERO, self.value, self.value, ZERO),)

    @property
    def mean(self) -> Expr:
        return self.value

    @property
    def variance(self) -> Expr:
        return ZERO

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return where(call("lt" if before else "le", self.value, x), 0, MINUS_INF)

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return where(call("lt" if before else "le", self.value, x), MINUS_INF, 0)

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        inside = call("and", call("le" if closed else "lt", lower, self.value), call("le", self.value, upper))
        return where(inside, 0, empty)

    def sample(self, draw: Draw) -> Array:
        return draw.values(self.value).copy()
