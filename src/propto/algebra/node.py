"""Expressions and their arithmetic. They are hash-consed: equal expressions are one object, so `is` compares them.

Sums, products and powers are kept in a canonical form: flat, with like terms and factors collected. Nothing is
multiplied out, because `(x - mu) / 3` keeps digits that `x / 3 - mu / 3` loses.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from numbers import Integral
from threading import RLock
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary
from zlib import crc32

from propto import forked_workers
from propto.algebra.printing import text, to_float

Operand: TypeAlias = "Expr | Fraction | float"

CONDITIONS = frozenset({"lt", "le", "eq", "is", "and", "or", "not"})
MARKERS = frozenset({"spike", "dipole", "pole"})
_NEVER_NEGATIVE = CONDITIONS | {"pi", "exp", "abs", "expit", "Phi", "softplus", "choose", "log1p_ratio"}
_NEVER_NEGATIVE |= {"mills", "mills_slope", "trigamma", "log_i0", "bessel_slope", "spike"}
_KEEP_THE_SIGN = frozenset(
    {"add", "mul", "min", "floor", "hold", "gamma", "logarithm", "atan", "tanh", "expm1", "sign", "times"}
)
_LARGEST_EXACT_BITS = 4096
_REMEMBERED = 4096  # recent results: transformations ask for the same sums and products again and again
_BY_KEY = operator.attrgetter("key")


class Intractable(Exception):  # noqa: N818
    """The algebra has no rule for this transformation, so the caller must do without it."""


class Name(NamedTuple):
    """What a `sym` or an `at` node stands for, and whether it is known never to be negative."""

    name: str
    nonnegative: bool


class Rows(NamedTuple):
    """What a `sum` node runs over: a table, and the symbols that are its columns."""

    table: str
    columns: tuple[str, ...]


class Variable(NamedTuple):
    """What an `integral` node runs over: the reals or the integers."""

    name: str
    integer: bool


class Expr:
    """An operation on other expressions. Build one with the functions of `build`, never directly.

    | op | args | value |
    | --- | --- | --- |
    | `const` | | a `Fraction`, or a float that is not finite |
    | `pi` | | |
    | `sym` | | a `Name` |
    | `at` | a group's index | the `Name` of an array with an entry per group |
    | `is` | a column | the text label that it is compared with |
    | `add`, `mul` | two or more, any constant first | |
    | `sum` | the summand, then a group's index if only that group's rows count | `Rows` |
    | `integral` | a log density, lower, upper | a `Variable`; the node is the log of the integral |
    | `opaque` | any | a callable that takes the environment, then the arguments' values |
    | any in `functions.FUNCTIONS` | its arguments | |

    Conditions are worth 1 or 0.
    """

    __slots__ = ("__weakref__", "args", "free", "key", "nonnegative", "op", "value")

    op: str
    args: tuple[Expr, ...]
    value: Any
    free: frozenset[str]
    key: int  # orders terms and factors, in the same way in every process
    nonnegative: bool  # true only where the form proves it

    def __add__(self, other: Operand) -> Expr:
        return add(self, other)

    def __radd__(self, other: Operand) -> Expr:
        return add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return add(self, mul(-1, other))

    def __rsub__(self, other: Operand) -> Expr:
        return add(other, -self)

    def __mul__(self, other: Operand) -> Expr:
        return mul(self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return mul(self, power(other, -1))

    def __rtruediv__(self, other: Operand) -> Expr:
        return mul(other, power(self, -1))

    def __pow__(self, other: Operand) -> Expr:
        return power(self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return power(other, self)

    def __neg__(self) -> Expr:
        return mul(-1, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return node, (self.op, self.args, self.value)  # a copy must be the same object

    def __repr__(self) -> str:
        return text(self)

    @property
    def name(self) -> str:
        """The name of a symbol."""
        return str(self.value.name)

    @property
    def terms(self) -> tuple[Expr, ...]:
        return self.args if self.op == "add" else (self,)

    @property
    def factors(self) -> tuple[Expr, ...]:
        return self.args if self.op == "mul" else (self,)

    @property
    def bound(self) -> tuple[str, ...]:
        """The names that a sum or an integral gives a meaning of its own, within its first argument."""
        return self.value.columns if self.op == "sum" else (self.value.name,) if self.op == "integral" else ()

    def walk(self) -> Iterator[Expr]:
        """Every distinct node in the expression, itself included."""
        seen, waiting = {self}, [self]
        while waiting:
            current = waiting.pop()
            yield current
            for arg in current.args:
                if arg not in seen:
                    seen.add(arg)
                    waiting.append(arg)


_INTERNED: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_INTERNING = forked_workers.safe(RLock())


def node(op: str, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    """The node with exactly these parts, unsimplified."""
    parts = value.as_integer_ratio() if type(value) is Fraction else (op, args, value)  # a Fraction is slow to hash
    found = _INTERNED.get(parts)
    if found is None:
        found = Expr()
        found.op, found.args, found.value = op, args, value
        found.free = _free(op, args, value)
        found.nonnegative = _nonnegative(op, args, value)
        label = op if value is None or op == "opaque" else f"{op}{value}"
        found.key = hash((crc32(label.encode(errors="replace")), *[arg.key for arg in args]))
        with _INTERNING:
            found = _INTERNED.setdefault(parts, found)
    return found


def _free(op: str, args: tuple[Expr, ...], value: Any) -> frozenset[str]:
    if op == "sym":
        return frozenset((value.name,))
    names = [arg.free for arg in args]
    if op == "sum":
        names[0] = names[0].difference(value.columns)
    elif op == "integral":
        names[0] = names[0] - {value.name}
    return names[0] if len(names) == 1 else frozenset().union(*names)


def _nonnegative(op: str, args: tuple[Expr, ...], value: Any) -> bool:
    if op == "const":
        return bool(value >= 0)
    if op in ("sym", "at"):
        return bool(value.nonnegative)
    if op == "pow":
        base, exponent = args
        return base.nonnegative or (exponent.op == "const" and exponent.value % 2 != 1)
    if op == "max":
        return any(arg.nonnegative for arg in args)
    if op == "sum":
        return args[0].nonnegative
    if op == "where":
        return args[1].nonnegative and args[2].nonnegative
    return op in _NEVER_NEGATIVE or (op in _KEEP_THE_SIGN and all(arg.nonnegative for arg in args))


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


ZERO, ONE, MINUS_ONE, HALF, INF, MINUS_INF = (const(n) for n in (0, 1, -1, 0.5, math.inf, -math.inf))
PI = node("pi")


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
            return add(constant * node(rest.op, (-rest.args[0],)), *[t for t in terms if t is not term])
    terms.sort(key=_BY_KEY)
    return joined("add", [const(constant), *terms] if constant else terms, ZERO)


def joined(op: str, args: list[Expr], empty: Expr) -> Expr:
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
    return joined("mul", factors if number is ONE else [number, *factors], ONE)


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
            return power(absolute(inner), first * exponent)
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
        return ONE if argument is ZERO else INF if argument is INF else ZERO
    number, rest = split_coefficient(argument)
    if rest.op in ("ln", "log"):
        return power(absolute(rest.args[0]) if rest.op == "ln" else rest.args[0], number)
    return node("exp", (argument,))


def absolute(e: Expr) -> Expr:
    if e.nonnegative or (-e).nonnegative:
        return e if e.nonnegative else -e
    if e.op in ("mul", "pow"):
        return mul(*[power(absolute(base), exponent) for base, exponent in map(split_exponent, e.factors)])
    return node("abs", (e,))


def where(condition: Expr, yes: Operand, no: Operand) -> Expr:
    yes, no = const(yes), const(no)
    if condition.op == "const" or yes is no:
        return no if condition is ZERO else yes
    if condition.op == "not":
        return where(condition.args[0], no, yes)
    return node("where", (condition, yes, no))
