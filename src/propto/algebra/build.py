"""Constructors that keep expressions in a canonical form.

Sums and products are flat, with like terms and factors collected. Nothing is multiplied out, because
`(x - mu) / 3` keeps digits that `x / 3 - mu / 3` loses.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from numbers import Integral
from typing import Any

from propto.algebra.node import CONDITIONS, MARKERS, Expr, Name, Operand, Rows, Variable, node

LONG_PRODUCT = 12  # factors. Taking more of them one by one makes derivatives huge and enclosures deep
_LARGEST_EXACT_BITS = 4096
_REMEMBERED = 4096  # recent results: transformations ask for the same sums and products again and again
_BY_KEY = operator.attrgetter("key")


def const(number: Operand) -> Expr:
    """A number as an expression. A float is read as its shortest decimal, so 0.1 is 1/10."""
    if isinstance(number, Expr):
        return number
    if type(number) is not Fraction:
        return _plain_number(number)
    if max(abs(number.numerator), number.denominator).bit_length() > _LARGEST_EXACT_BITS:
        return const(to_float(number))
    return node("const", value=number)


@lru_cache(maxsize=1024, typed=True)
def _plain_number(number: Any) -> Expr:
    if isinstance(number, Integral):
        return const(Fraction(int(number)))
    if math.isfinite(number):
        return const(Fraction(repr(float(number))))
    return node("const", value=math.nan if math.isnan(number) else float(number))


def exact(number: float) -> Expr:
    """A finite float's own binary value."""
    return const(Fraction(number))


def to_float(number: Fraction | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


ZERO, ONE, MINUS_ONE, HALF, INF, MINUS_INF = (const(n) for n in (0, 1, -1, 0.5, math.inf, -math.inf))
PI = node("pi")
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


def split_coefficient(term: Expr) -> tuple[Any, Expr]:
    """A term as (its number, the rest)."""
    if term.op == "const":
        return term.value, ONE
    if term.op == "mul" and term.args[0].op == "const":
        rest = term.args[1:]
        return term.args[0].value, rest[0] if len(rest) == 1 else node("mul", rest)
    return 1, term


def split_exponent(factor: Expr) -> tuple[Expr, Expr]:
    """A factor as (its base, its exponent)."""
    return (factor.args[0], factor.args[1]) if factor.op == "pow" else (factor, ONE)


def is_whole(e: Expr) -> bool:
    return isinstance(e.value, Fraction) and e.value.denominator == 1


def _combined(operation: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Exact, unless one of the numbers is not finite."""
    return operation(to_float(a), to_float(b)) if type(a) is float or type(b) is float else operation(a, b)


def add(*operands: Operand) -> Expr:
    return _sum_of(*map(const, operands))


@lru_cache(maxsize=_REMEMBERED)
def _sum_of(*operands: Expr) -> Expr:
    numbers: dict[Expr, Any] = {}
    alone: dict[Expr, Expr | None] = {}  # a term that meets no like term is kept as it is
    for operand in operands:
        for term in operand.terms:
            number, rest = split_coefficient(term)
            if rest in numbers:
                numbers[rest], alone[rest] = _combined(operator.add, numbers[rest], number), None
            else:
                numbers[rest], alone[rest] = number, term
    constant = numbers.pop(ONE, 0)
    if isinstance(constant, float):
        return const(constant)
    terms = [alone[rest] or mul(n, rest) for rest, n in numbers.items() if n]
    if any(term.op == "add" for term in terms):
        return add(constant, *terms)
    for term in terms if constant else ():
        number, rest = split_coefficient(term)
        if rest.op in ("expit", "Phi") and number == -constant:  # 1 - expit(z) is expit(-z), which keeps its digits
            return add(constant * call(rest.op, -rest.args[0]), *[t for t in terms if t is not term])
    terms.sort(key=_BY_KEY)
    return _joined("add", [const(constant), *terms] if constant else terms, ZERO)


def _joined(op: str, args: list[Expr], empty: Expr) -> Expr:
    return node(op, tuple(args)) if len(args) > 1 else args[0] if args else empty


def mul(*operands: Operand) -> Expr:
    return _product_of(*map(const, operands))


@lru_cache(maxsize=_REMEMBERED)
def _product_of(*operands: Expr) -> Expr:
    number = ONE
    alike: dict[Expr, list[Expr]] = {}
    exponentials: list[Expr] = []
    for operand in operands:
        for factor in operand.factors:
            if factor is ZERO:
                return ZERO
            if factor.op == "const":
                number = factor if number is ONE else const(_combined(operator.mul, number.value, factor.value))
            elif factor.op == "exp":
                exponentials.append(factor)
            else:
                alike.setdefault(split_exponent(factor)[0], []).append(factor)
    if number is ZERO:
        return ZERO
    factors = [
        each[0] if len(each) == 1 else power(base, add(*[split_exponent(factor)[1] for factor in each]))
        for base, each in alike.items()
    ]
    factors += exponentials if len(exponentials) < 2 else [exp(add(*[e.args[0] for e in exponentials]))]
    if any(factor.op in ("mul", "const") for factor in factors):
        return mul(number, *factors)
    if number is MINUS_ONE and len(factors) == 1 and factors[0].op == "add":
        return add(*[mul(-1, term) for term in factors[0].args])
    factors.sort(key=_BY_KEY)
    return _joined("mul", factors if number is ONE else [number, *factors], ONE)


def power(base: Operand, exponent: Operand) -> Expr:
    base, exponent = const(base), const(exponent)
    if exponent is ONE or base is ONE:
        return base
    if exponent is ZERO:
        return ONE
    if base.op == "exp":
        return exp(base.args[0] * exponent)
    if base.op == "pow":
        inner, first = base.args
        if is_whole(exponent) or inner.nonnegative or (first.op == "const" and not is_whole(first)):
            return power(inner, first * exponent)
        if base.nonnegative:
            return power(call("abs", inner), first * exponent)
    if exponent.op != "const":
        return node("pow", (base, exponent))
    if base.op == "const":
        return _number_power(base, exponent)
    if is_whole(exponent) and exponent.nonnegative and (base.op in CONDITIONS or base.op in MARKERS):
        return base
    if base.op == "abs" and exponent.value % 2 == 0:
        return power(base.args[0], exponent)
    if base.op == "mul":
        apart = [f for f in base.args if is_whole(exponent) or (f.nonnegative and f.op not in CONDITIONS)]
        if apart:
            rest = mul(*[factor for factor in base.args if factor not in apart])
            return mul(power(rest, exponent), *[power(factor, exponent) for factor in apart])
    return node("pow", (base, exponent))


def _number_power(base: Expr, exponent: Expr) -> Expr:
    b, e = base.value, exponent.value
    if b == 0 or (b == math.inf and e == e):
        return ZERO if (b == 0) == (e > 0) else INF
    if isinstance(b, Fraction) and isinstance(e, Fraction):
        bits = max(abs(b.numerator), b.denominator).bit_length()
        if e.denominator == 1 and bits * abs(e) <= _LARGEST_EXACT_BITS:
            return const(b ** int(e))
        if e.denominator == 2 and b > 0:
            root = Fraction(math.isqrt(b.numerator), math.isqrt(b.denominator))
            if root * root == b:
                return power(root, e.numerator)
    return node("pow", (base, exponent))


def exp(argument: Operand) -> Expr:
    argument = const(argument)
    if argument in (ZERO, INF, MINUS_INF):
        return ONE if argument is ZERO else call("max", argument, 0)
    number, rest = split_coefficient(argument)
    if rest.op in ("ln", "log"):
        return power(call("abs", rest.args[0]) if rest.op == "ln" else rest.args[0], number)
    return node("exp", (argument,))


def halves(factors: Sequence[Expr]) -> tuple[Expr, Expr]:
    return mul(*factors[: len(factors) // 2]), mul(*factors[len(factors) // 2 :])


def where(condition: Expr, yes: Operand, no: Operand) -> Expr:
    yes, no = const(yes), const(no)
    if condition.op == "const" or yes is no:
        return no if condition is ZERO else yes
    if condition.op == "not":
        return where(condition.args[0], no, yes)
    return node("where", (condition, yes, no))


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
_EXACT_VALUES = {
    ("lgamma", ONE): ZERO,
    ("lgamma", const(2)): ZERO,
    ("gamma", ONE): ONE,
    ("sin", ZERO): ZERO,
    ("cos", ZERO): ONE,
    ("atan", ZERO): ZERO,
    ("expm1", ZERO): ZERO,
    ("expit", ZERO): HALF,
    ("Phi", ZERO): HALF,
    ("softplus", MINUS_INF): ZERO,
    ("log_Phi", INF): ZERO,
    ("log_Phi", MINUS_INF): MINUS_INF,
    ("log1mexp", MINUS_INF): ZERO,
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
        return _joined(op, [arg for arg in dict.fromkeys(args) if arg.op != "const"], ONE - decisive)
    first = args[0]
    if op in _COMPARISONS:
        return _comparison(op, first, args[1])
    if op == "not" and first.op in ("const", "not"):
        return first.args[0] if first.op == "not" else const(int(first is ZERO))
    if op == "abs" and (first.nonnegative or (-first).nonnegative):
        return first if first.nonnegative else -first
    if op == "abs" and first.op in ("mul", "pow"):
        return mul(*[power(call("abs", base), exponent) for base, exponent in map(split_exponent, first.factors)])
    if op == "floor" and first.op == "const":
        return const(math.floor(first.value)) if isinstance(first.value, Fraction) else first
    if op == "lpoch" and args[1] in (ZERO, ONE):
        return ZERO if args[1] is ZERO else logs.ln(first)
    if op == "logaddexp" and MINUS_INF in args:
        return args[1] if first is MINUS_INF else first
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
    others = sorted((arg for arg in flat if arg.op != "const"), key=_BY_KEY)
    if number is -neutral:
        return number
    if number.value <= 0 and any(arg.nonnegative for arg in others):
        others, number = (others, neutral) if op == "max" else ([o for o in others if not o.nonnegative], number)
    return _joined(op, others if number is neutral else [number, *others], neutral)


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


_CONSTRUCTORS: dict[str, Callable[..., Expr]] = {
    "add": add,
    "mul": mul,
    "pow": power,
    "exp": exp,
    "where": where,
    "ln": lambda e: logs.ln(e),
    "log": lambda e: logs.log(e),
}

from propto.algebra import logs  # noqa: E402  (its rules are built from the constructors above)
