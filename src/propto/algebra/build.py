"""Every constructor of expressions, each of which simplifies as it builds, and rewriting by rules.

Those of plain arithmetic come from `node`, and logarithms from `logs`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from propto.algebra import logs
from propto.algebra.node import (  # noqa: F401
    HALF,
    INF,
    MINUS_INF,
    MINUS_ONE,
    ONE,
    PI,
    ZERO,
    Expr,
    Name,
    Operand,
    Rows,
    Variable,
    absolute,
    add,
    const,
    exact,
    exp,
    is_whole,
    joined,
    mul,
    node,
    power,
    split_coefficient,
    split_exponent,
    where,
)
from propto.algebra.printing import to_float  # noqa: F401

LONG_PRODUCT = 12  # factors. Taking more of them one by one makes derivatives huge and enclosures deep
_NAN = const(math.nan)


def symbol(name: str, nonnegative: bool = False) -> Expr:
    return node("sym", value=Name(name, nonnegative))


def at(name: str, group: Expr, nonnegative: bool = False) -> Expr:
    """One group's entry in the array of this name."""
    return node("at", (group,), Name(name, nonnegative))


def is_label(column: Expr, label: str) -> Expr:
    return node("is", (column,), label)


def opaque(function: Callable[..., Any], *args: Expr) -> Expr:
    return node("opaque", args, function)


def integral(log_density: Expr, variable: Variable, lower: Expr, upper: Expr) -> Expr:
    """The log of the integral, or of the sum, of exp(log_density), with both ends included."""
    return node("integral", (log_density, lower, upper), variable)


def total(rows: Rows, summand: Expr, *group: Expr) -> Expr:
    """The weighted sum over a table's rows, or over those of one group. Weights are never negative."""
    return ZERO if summand is ZERO else node("sum", (summand, *group), rows)


def halves(factors: Sequence[Expr]) -> tuple[Expr, Expr]:
    return mul(*factors[: len(factors) // 2]), mul(*factors[len(factors) // 2 :])


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
_EXACT_VALUES = logs.EXACT_VALUES | {
    ("gamma", ONE): ONE,
    ("sin", ZERO): ZERO,
    ("cos", ZERO): ONE,
    ("atan", ZERO): ZERO,
    ("expm1", ZERO): ZERO,
    ("expit", ZERO): HALF,
    ("Phi", ZERO): HALF,
}


def call(op: str, *operands: Operand) -> Expr:
    """Any function of `functions.FUNCTIONS`, or `add` or `mul`, applied to its arguments."""
    args = tuple(const(operand) for operand in operands)
    if op in _CONSTRUCTORS:
        return _CONSTRUCTORS[op](*args)
    if op in ("min", "max"):
        return _extreme(op, args)
    if op in ("and", "or"):
        decisive = ZERO if op == "and" else ONE
        if any(arg.op == "const" and (arg is ZERO) == (op == "and") for arg in args):
            return decisive
        return joined(op, [arg for arg in dict.fromkeys(args) if arg.op != "const"], ONE - decisive)
    first = args[0]
    if op in _COMPARISONS:
        return _comparison(op, first, args[1])
    if op == "not" and first.op in ("const", "not"):
        return first.args[0] if first.op == "not" else const(int(first is ZERO))
    if op == "floor" and first.op == "const":
        return const(math.floor(first.value)) if isinstance(first.value, Fraction) else first
    if op == "times" and any(isinstance(arg.value, Fraction) for arg in args):
        return mul(*args)
    if op == "blend" and args[1] is args[2]:
        return args[1]
    if op == "hold" and (not first.args or first.op == "hold"):
        return first
    return _EXACT_VALUES.get((op, first)) or node(op, args)


def _comparison(op: str, left: Expr, right: Expr) -> Expr:
    if left.op == right.op == "const":
        return const(int(_COMPARISONS[op](left.value, right.value)))
    if left is right or (op == "le" and (left is MINUS_INF or right is INF)):
        return const(int(op != "lt"))
    return node(op, (left, right))


def _extreme(op: str, args: Iterable[Expr]) -> Expr:
    flat = {each for arg in args for each in (arg.args if arg.op == op else (arg,))}
    if _NAN in flat:
        return _NAN
    neutral = INF if op == "min" else MINUS_INF
    number = const((min if op == "min" else max)(arg.value for arg in (neutral, *flat) if arg.op == "const"))
    others = sorted((arg for arg in flat if arg.op != "const"), key=operator.attrgetter("key"))
    if number is -neutral:
        return number
    if number.value <= 0 and any(arg.nonnegative for arg in others):
        others, number = (others, neutral) if op == "max" else ([o for o in others if not o.nonnegative], number)
    return joined(op, others if number is neutral else [number, *others], neutral)


def rebuild(e: Expr, args: Iterable[Expr]) -> Expr:
    """The same operation on other arguments, simplified again."""
    args = tuple(args)
    if args == e.args:
        return e
    if e.op == "sum":
        return total(e.value, *args)
    return call(e.op, *args) if e.value is None else node(e.op, args, e.value)


def _rewriting(rule: Callable[[Expr], Expr | None]) -> Callable[[Expr], Expr]:
    done: dict[Expr, Expr] = {}

    def visit(current: Expr) -> Expr:
        if current not in done:
            done[current] = rule(current) or rebuild(current, [visit(arg) for arg in current.args])
        return done[current]

    return visit


def rewrite(e: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """Replace each outermost subexpression for which `rule` returns something."""
    return _rewriting(rule)(e)


def substitution(values: Mapping[str, Expr]) -> Callable[[Expr], Expr]:
    """`substitute` as a function of the expression, which remembers its work from one call to the next."""
    names = frozenset(values)

    def rule(current: Expr) -> Expr | None:
        if names.isdisjoint(current.free):
            return current
        if current.op == "sym":
            return values[current.name]
        if not names.isdisjoint(current.bound):
            inside = substitute(current.args[0], {name: values[name] for name in names.difference(current.bound)})
            return rebuild(current, (inside, *map(visit, current.args[1:])))
        return None

    visit = _rewriting(rule)
    return visit


def substitute(e: Expr, values: Mapping[str, Expr]) -> Expr:
    """Put expressions in place of the symbols of these names."""
    return substitution(values)(e)


def log_size(e: Expr) -> Expr:
    """As `ln`, but where a sum of either sign overflows, the sizes of its terms give a finite bound."""

    def bounded(part: Expr) -> Expr | None:
        if part.op != "ln" or part.args[0].op != "add" or all(each.op != "exp" for each in part.walk()):
            return None
        return call("min", part, logs.log_sum([*map(log_size, part.args[0].args)]))

    return rewrite(logs.ln(e), bounded)


_CONSTRUCTORS: dict[str, Callable[..., Expr]] = {
    "add": add,
    "mul": mul,
    "pow": power,
    "exp": exp,
    "where": where,
    "abs": absolute,
    "ln": logs.ln,
    "log": logs.log,
    "lpoch": logs.log_pochhammer,
    "logaddexp": logs.logaddexp,
}
