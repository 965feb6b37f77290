"""Expressions as columns of a lazy frame, with NumPy's arithmetic on every back end.

Databases differ from NumPy: NaN is their largest number and equals itself, a division by zero may be null, and Spark's
floor is a 64-bit integer. The guards for these read their operands several times, so each node gets a column of its
own, which keeps the query as small as the expression.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import narwhals as nw

from propto.algebra import build
from propto.algebra.node import CONDITIONS, Expr, node
from propto.algebra.program import evaluate
from propto.numerics.special.elementary import MICROSECONDS_A_DAY


def number(value: Any) -> nw.Expr:
    """DuckDB 1 would take a literal NaN for null."""
    return nw.lit(float(value), nw.Float64) if value == value else nw.lit("NaN").cast(nw.Float64)


def or_nan(value: nw.Expr) -> nw.Expr:
    """With NaN for null, which DuckDB 1 also gives for the logarithm or the root of a negative number."""
    return value.fill_null(number(math.nan))


def choose(condition: nw.Expr, yes: Any, no: Any) -> nw.Expr:
    yes, no = (each if isinstance(each, nw.Expr) else number(each) for each in (yes, no))
    return nw.when(condition).then(yes).otherwise(no)


def floor(x: nw.Expr) -> nw.Expr:
    return choose(x.abs() < 2.0**52, x.floor().cast(nw.Float64), x)


def days(microseconds: nw.Expr) -> nw.Expr:
    """Correctly rounded: Polars would multiply by the reciprocal of a constant divisor."""
    return microseconds / (microseconds * 0.0 + float(MICROSECONDS_A_DAY))


def _divided(a: nw.Expr, b: nw.Expr) -> nw.Expr:
    return choose(b == 0, a * math.inf, a / b)


def _times(a: nw.Expr, b: nw.Expr) -> nw.Expr:
    return choose((a == 0) | (b == 0), 0, a * b)


def _log1p(x: nw.Expr) -> nw.Expr:
    """Corrects for the rounding of 1 + x."""
    lifted = x + 1.0
    return choose(x.abs() < 0.5, choose(lifted == 1, x, lifted.log() * x / (lifted - 1.0)), or_nan(lifted.log()))


def _periodic(function: Callable[[nw.Expr], nw.Expr]) -> Callable[[nw.Expr], nw.Expr]:
    return lambda x: function(choose(x.is_finite(), x, math.nan))  # DuckDB raises an error at infinity


_OF_NUMBERS: dict[str, Callable[..., nw.Expr]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "hold": lambda x: x,
    "elapsed": lambda x: days(floor(x * float(MICROSECONDS_A_DAY) + 0.5)),
    "times": _times,
    "exp": lambda x: x.exp(),
    "log": lambda x: or_nan(x.log()),
    "ln": lambda x: x.abs().log(),
    "sin": _periodic(nw.Expr.sin),
    "cos": _periodic(nw.Expr.cos),
    "abs": lambda x: x.abs(),
    "floor": floor,
    "expit": lambda z: number(1) / ((z * -1.0).exp() + 1.0),
    "softplus": lambda z: choose(z > 0, z, 0) + _log1p((z.abs() * -1.0).exp()),
    "lt": lambda a, b: (a < b) & ~b.is_nan(),
    "le": lambda a, b: (a <= b) & ~b.is_nan(),
    "eq": lambda a, b: (a == b) & ~b.is_nan(),
}
_OF_PAIRS: dict[str, Callable[[nw.Expr, nw.Expr], nw.Expr]] = {
    "min": lambda a, b: choose(((a < b) & ~b.is_nan()) | a.is_nan(), a, b),
    "max": lambda a, b: choose(a > b, a, b),
}
_OF_TRUTHS: dict[str, Callable[..., nw.Expr]] = {
    "and": lambda *each: reduce(operator.and_, each),
    "or": lambda *each: reduce(operator.or_, each),
    "not": operator.invert,
}
_KNOWN = frozenset({"sym", "mul", "pow", "where", *_OF_NUMBERS, *_OF_PAIRS, *_OF_TRUTHS})


class Translation:
    """A lazy frame that gains a column for each value asked of it."""

    def __init__(self, frame: Any, constants: Mapping[str, Any]) -> None:
        self.frame, self.constants = frame, constants
        self._symbols: dict[str, nw.Expr] = {}
        self._nodes: dict[Expr, nw.Expr] = {}
        self._count = 0

    def column(self, value: nw.Expr, name: str | None = None) -> nw.Expr:
        """The value, computed once."""
        self._count += 1
        name = name or f"v{self._count}"
        self.frame = self.frame.with_columns(value.alias(name))
        return nw.col(name)

    def define(self, symbol: str, value: nw.Expr) -> nw.Expr:
        """Give a symbol its column, which must have NaN in place of null."""
        self._symbols[symbol] = self.column(value)
        return self._symbols[symbol]

    def varies(self, e: Expr) -> bool:
        return not e.free.isdisjoint(self._symbols)

    def knows(self, e: Expr) -> bool:
        """Whether the back end has every function that is needed."""
        return all(each.op in _KNOWN or not self.varies(each) for each in e.walk())

    def value(self, e: Expr) -> nw.Expr:
        return self._node(e).cast(nw.Float64) if e.op in CONDITIONS else self._node(e)

    def truth(self, e: Expr) -> nw.Expr:
        return self._node(e) if e.op in CONDITIONS else self._node(e) != 0

    def _node(self, e: Expr) -> nw.Expr:
        if not self.varies(e):
            constant = evaluate(e, self.constants)
            return nw.lit(bool(constant)) if e.op in CONDITIONS else number(constant)
        if e.op == "sym":
            return self._symbols[e.name]
        if e not in self._nodes:
            self._nodes[e] = self.column(self._translated(e))
        return self._nodes[e]

    def _translated(self, e: Expr) -> nw.Expr:
        first = e.args[0]
        if e.op in _OF_TRUTHS:
            return _OF_TRUTHS[e.op](*map(self.truth, e.args))
        if e.op in _OF_PAIRS:
            return _OF_PAIRS[e.op](self.value(first), self.value(node(e.op, e.args[1:]) if e.args[2:] else e.args[1]))
        if e.op == "where":
            return choose(self.truth(first), self.value(e.args[1]), self.value(e.args[2]))
        if e.op == "mul":
            return self._product(e)
        if e.op == "pow":
            return self._power(*e.args)
        if e.op in ("log", "ln") and first.op == "add" and first.args[0] is build.ONE:
            x = self.value(first - 1)
            return _log1p(x if e.op == "log" else self.column(choose(x < -1, x * -1.0 - 2.0, x)))
        return _OF_NUMBERS[e.op](*map(self.value, e.args))

    def _product(self, e: Expr) -> nw.Expr:
        """In the order of `Program`, in which 0 * log(0) is 0."""
        logarithms = [f for f in e.args if f.op in ("ln", "log")]
        below = [f for f in e.args if f.op == "pow" and f.args[1].op == "const" and f.args[1].value < 0]
        above = [f for f in e.args if f not in logarithms and f not in below] or [build.ONE]
        result: nw.Expr = reduce(operator.mul, map(self.value, above))
        for factor in below:
            result = _divided(self.column(result), self.value(build.power(factor, -1)))
        for factor in logarithms:
            result = self.column(result)
            result = choose(result == 0, 0, result * self.value(factor))
        return result

    def _power(self, base: Expr, exponent: Expr) -> nw.Expr:
        if exponent.op == "const" and exponent.value < 0:
            return _divided(number(1), self.value(build.power(base, -exponent)))
        value = self.value(base)
        if exponent is build.HALF:
            return or_nan(value.sqrt())
        return value * value if exponent.value == 2 else value ** self.value(exponent)
