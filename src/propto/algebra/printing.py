"""Expressions as text in the model language."""

from __future__ import annotations

import math
from collections.abc import Hashable
from fractions import Fraction
from functools import lru_cache
from typing import Any, Protocol

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(8)
_LONGEST_PART = 20_000  # characters: shared parts are written out each time, so text can double with each level
_INFIX = {
    "or": (" or ", _OR),
    "and": (" and ", _AND),
    "lt": (" < ", _COMPARISON),
    "le": (" <= ", _COMPARISON),
    "eq": (" == ", _COMPARISON),
}


class Tree(Hashable, Protocol):
    """What is read of an expression, whose own repr is this text."""

    op: str
    args: tuple[Any, ...]
    value: Any
    nonnegative: bool


def text(e: Tree) -> str:
    waiting, done = [e], set()
    while waiting:  # from the leaves up, so that a deep expression needs no deep recursion
        missing = [arg for arg in waiting[-1].args if arg not in done]
        waiting += missing
        if not missing:
            _written(waiting[-1])
            done.add(waiting.pop())
    return _written(e)[0]


def to_float(number: Fraction | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def number_text(number: Fraction | float) -> str:
    """The shortest decimal that reads back as the same float, without a needless `.0`."""
    return repr(to_float(number)).removesuffix(".0")


def _within(e: Tree, level: int) -> str:
    written, own = _written(e)
    return written if own >= level else f"({written})"


@lru_cache(maxsize=1024)
def _written(e: Tree) -> tuple[str, int]:
    written, level = _in_full(e)
    return (written, level) if len(written) <= _LONGEST_PART else (f"({written[:200]} …)", _ATOM)


def _coefficient(e: Tree) -> Any:
    first = e.args[0] if e.op == "mul" else e
    return first.value if first.op == "const" else 1


def _is_reciprocal(e: Tree) -> bool:
    return e.op == "pow" and _coefficient(e.args[1]) < 0


def _sum(e: Tree) -> str:
    terms = sorted(e.args, key=lambda term: (_coefficient(term) < 0, term.op == "const"))
    first, *others = (_within(term, _SUM) for term in terms)
    return first + "".join(f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in others)


def _in_full(e: Tree) -> tuple[str, int]:
    if e.op == "const":
        return number_text(e.value), _ATOM if e.nonnegative else _SUM
    if e.op in ("sym", "pi"):
        return e.value.name if e.op == "sym" else "pi", _ATOM
    if e.op == "at":
        return f"{e.value.name}[{_within(e.args[0], _OR)}]", _ATOM
    if e.op == "is":
        return f"{_within(e.args[0], _OR)} == {e.value!r}", _COMPARISON
    if e.op == "not":
        return f"not {_within(e.args[0], _NOT)}", _NOT
    if e.op in _INFIX:
        sign, level = _INFIX[e.op]
        return sign.join(_within(arg, level + 1) for arg in e.args), level
    if e.op == "add":
        return _sum(e), _SUM
    if e.op == "hold":
        return _within(e.args[0], _PRODUCT), _PRODUCT
    if e.op == "mul" or _is_reciprocal(e):
        return _product(e)
    if e.op == "pow" and e.args[1].value == 0.5:
        return f"sqrt({_within(e.args[0], _OR)})", _ATOM
    if e.op == "pow":
        return f"{_within(e.args[0], _ATOM)}^{_within(e.args[1], _ATOM)}", _POWER
    return f"{'log' if e.op == 'ln' else e.op}({', '.join(_within(arg, _OR) for arg in e.args)})", _ATOM


def _product(e: Tree) -> tuple[str, int]:
    number = _coefficient(e)
    above, below = [], []
    size = abs(number)
    if isinstance(size, Fraction) and size.numerator == 1 and 1 < size.denominator < 100:
        below.append(str(size.denominator))
    elif size != 1:
        above.append(number_text(size))
    for factor in e.args if e.op == "mul" else (e,):
        if _is_reciprocal(factor):
            below.append(_within(factor.args[0] ** -factor.args[1], _POWER))
        elif factor.op != "const":
            above.append(_within(factor, _POWER))
    written = " / ".join([" * ".join(above) or "1", *below])
    return (f"-{written}", _SUM) if number < 0 else (written, _PRODUCT)
