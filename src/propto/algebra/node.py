"""The expression node. Equal expressions are one object, so `is` compares them."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from threading import RLock
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary
from zlib import crc32

from propto import forks

Operand: TypeAlias = "Expr | Fraction | float"

CONDITIONS = frozenset({"lt", "le", "eq", "is", "and", "or", "not"})
MARKERS = frozenset({"spike", "dipole", "pole"})
_NEVER_NEGATIVE = CONDITIONS | {"pi", "exp", "abs", "expit", "Phi", "softplus", "choose"}
_NEVER_NEGATIVE |= {"mills", "mills_slope", "trigamma", "log_i0", "bessel_slope", "spike"}
_KEEP_THE_SIGN = frozenset(
    {"add", "mul", "min", "floor", "hold", "gamma", "logarithm", "atan", "expm1", "sign", "times"}
)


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
        return build.add(self, other)

    def __radd__(self, other: Operand) -> Expr:
        return build.add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return build.add(self, build.mul(-1, other))

    def __rsub__(self, other: Operand) -> Expr:
        return build.add(other, -self)

    def __mul__(self, other: Operand) -> Expr:
        return build.mul(self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return build.mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return build.mul(self, build.power(other, -1))

    def __rtruediv__(self, other: Operand) -> Expr:
        return build.mul(other, build.power(self, -1))

    def __pow__(self, other: Operand) -> Expr:
        return build.power(self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return build.power(other, self)

    def __neg__(self) -> Expr:
        return build.mul(-1, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return node, (self.op, self.args, self.value)  # a copy must be the same object

    def __repr__(self) -> str:
        return printing.text(self)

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
_INTERNING = forks.safe(RLock())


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


from propto.algebra import build, printing  # noqa: E402  (the operators above need them, and they need `Expr`)
