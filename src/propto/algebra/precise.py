"""How much rounding an expression suffers, and its value in extended precision where floats would lose it.

A running error bound adds up the sizes of the terms that cancel. Where that is too large for floats, the expression is
evaluated with mpmath.
"""

import math
from fractions import Fraction
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import add, call, mul
from propto.algebra.functions import FOLDED, FUNCTIONS
from propto.algebra.logs import ln
from propto.algebra.node import Expr, node
from propto.algebra.program import Environment, compiled, evaluate

_HARMLESS_MAGNITUDE = 1e6  # leaves an absolute error near 1e-10
_HARMLESS_RATIO = 1e3  # leaves a relative error near 1e-13
_AFFORDABLE_OPERATIONS = 20_000  # in mpmath, some tens of milliseconds
_SPARE_BITS = 80
_FLOAT_BITS = 1100  # more than any float's exponent


@lru_cache(maxsize=4096)
def magnitude(e: Expr) -> Expr:
    """The size of the terms that cancel in `e`: rounding it and its inputs moves it by about 1e-16 times this."""
    size = call("abs", e) if e.op in ("const", "sym") else node("abs", (e,))
    match e.op:
        case "add" | "abs" | "hold":
            return add(*map(magnitude, e.args))
        case "mul":
            number, rest = build.split_coefficient(e)
            return build.const(abs(number)) * add(
                *[_through(mul(*rest.factors[:n], *rest.factors[n + 1 :]), f) for n, f in enumerate(rest.factors)]
            )
        case "sum":
            return build.total(e.value, magnitude(e.args[0]), *e.args[1:])
        case "where":
            return build.where(e.args[0], magnitude(e.args[1]), magnitude(e.args[2]))
        case "lgamma" | "lpoch":  # their slopes are only logarithms, and dear to compute
            return size + magnitude(e.args[-1])
        case "pow":
            base, exponent = e.args
            partials: Any = [exponent * base ** (exponent - 1), e * ln(base)]
        case _:
            rule = FUNCTIONS[e.op].partials if e.op in FUNCTIONS else None
            partials = rule(*e.args) if rule else []
    pairs = zip(partials, e.args, strict=False)
    return add(size, *[_through(partial, arg) for partial, arg in pairs if partial and arg.op != "const"])


def _through(slope: Expr, argument: Expr) -> Expr:
    return call("times", call("abs", slope) if slope.op == "const" else node("abs", (slope,)), magnitude(argument))


def precise(e: Expr, environment: Environment) -> Fraction | float:
    """The value of a scalar expression, as a float only if it is not finite.

    It is good to about 1e-10, or 1e-13 of itself, except that opaque nodes and long sums have a float's accuracy.
    """
    with np.errstate(all="ignore"):
        value, size = (float(np.asarray(each).item()) for each in compiled(e, magnitude(e))(environment))
    if not math.isfinite(value):
        return value
    if size <= max(_HARMLESS_MAGNITUDE, _HARMLESS_RATIO * abs(value)):
        return Fraction(value)
    mp = _context(_SPARE_BITS + 32 * math.ceil(math.log2(size) / 32 if math.isfinite(size) else 8))
    try:
        extended = _Extended(mp).value(e, environment, {})
    except (ArithmeticError, ValueError):  # mpmath raises at a pole, where floats have carried an infinity through
        return Fraction(value)
    if not isinstance(extended, mp.mpf) or not mp.isfinite(extended) or mp.mag(extended) > _FLOAT_BITS:
        return Fraction(value)
    return Fraction(int(mp.ldexp(extended, _FLOAT_BITS)), 1 << _FLOAT_BITS)


@cache
def _context(bits: int) -> Any:
    """A context of our own, since the precision of mpmath's is shared with the user's code."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = bits
    return context


class _Extended:
    def __init__(self, mp: Any) -> None:
        self._mp, self._budget = mp, _AFFORDABLE_OPERATIONS

    def value(self, e: Expr, environment: Environment, done: dict[Expr, Any]) -> Any:
        if e not in done:
            done[e] = self._compute(e, environment, done)
        return done[e]

    def _number(self, value: Any) -> Any:
        return self._mp.mpf(np.asarray(value).item())

    def _compute(self, e: Expr, environment: Environment, done: dict[Expr, Any]) -> Any:
        mp = self._mp
        match e.op:
            case "const":
                return (
                    mp.mpf(e.value) if isinstance(e.value, float) else mp.mpf(e.value.numerator) / e.value.denominator
                )
            case "pi":
                return +mp.pi
            case "sym":
                return self._number(environment[e.name])
            case "sum":
                return self._sum(e, environment)
            case "where":
                return self.value(e.args[1 if self.value(e.args[0], environment, done) else 2], environment, done)
            case "at" | "is" | "opaque":
                return self._number(evaluate(e, environment))
        args = [self.value(arg, environment, done) for arg in e.args]
        match e.op:
            case "add":
                return mp.fsum(args)
            case "mul":
                return mp.fprod(args) if all(args) else mp.zero
            case "pow":
                return args[0] ** args[1]
        function = FUNCTIONS[e.op]
        if (exact := function.precise) is None:
            with np.errstate(all="ignore"):
                return self._number(function.evaluate(*[np.float64(mp.re(arg)) for arg in args]))
        return reduce(lambda a, b: exact(mp, a, b), args) if e.op in FOLDED else exact(mp, *args)

    def _sum(self, e: Expr, environment: Environment) -> Any:
        table, (summand, *group) = environment[e.value.table], e.args
        rows = range(len(table.weight))
        if group and table.offsets is not None:
            index = np.asarray(evaluate(group[0], environment)).item()
            rows = range(table.offsets[index], table.offsets[index + 1])
        parts = list(summand.walk())
        cost = len(rows) * sum(8 if each.op in ("lgamma", "lpoch") else 1 for each in parts if each.args)
        if max(cost, len(rows)) > self._budget:
            return self._number(evaluate(e, environment))
        self._budget -= cost
        terms: list[Any] = []
        done: dict[Expr, Any] = {}
        for row in rows:
            done = {each: value for each, value in done.items() if each.free.isdisjoint(e.bound)}
            values = {**environment, **{name: column[row] for name, column in table.columns.items() if name in e.bound}}
            terms.append(self._number(table.weight[row]) * self.value(summand, values, done))
        return self._mp.fsum(terms)
