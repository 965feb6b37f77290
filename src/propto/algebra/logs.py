"""Logarithms, expanded as they are built, so that a product of densities becomes a sum of features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from propto.algebra.node import (
    CONDITIONS,
    INF,
    MINUS_INF,
    MINUS_ONE,
    ONE,
    ZERO,
    Expr,
    Operand,
    add,
    const,
    node,
    split_exponent,
    where,
)

EXACT_VALUES = {
    ("lgamma", ONE): ZERO,
    ("lgamma", const(2)): ZERO,
    ("softplus", MINUS_INF): ZERO,
    ("log_Phi", INF): ZERO,
    ("log_Phi", MINUS_INF): MINUS_INF,
    ("log1mexp", MINUS_INF): ZERO,
}


def _call(op: str, argument: Expr) -> Expr:
    return EXACT_VALUES.get((op, argument)) or node(op, (argument,))


def logaddexp(a: Expr, b: Expr) -> Expr:
    return b if a is MINUS_INF else a if b is MINUS_INF else node("logaddexp", (a, b))


def log_pochhammer(a: Expr, k: Expr) -> Expr:
    """The log of Γ(a + k) / Γ(a)."""
    return ZERO if k is ZERO else ln(a) if k is ONE else node("lpoch", (a, k))


def log(argument: Operand) -> Expr:
    """The real logarithm: NaN for a negative number."""
    argument = const(argument)
    return ln(argument) if argument.nonnegative else node("log", (argument,))


def log_sum(logs: Sequence[Expr]) -> Expr:
    """The log of the sum of exponentials, as a balanced tree, so that a long list is not a deep expression."""
    if len(logs) < 2:
        return logs[0] if logs else MINUS_INF
    return logaddexp(log_sum(logs[: len(logs) // 2]), log_sum(logs[len(logs) // 2 :]))


def ln(argument: Operand) -> Expr:
    """The logarithm of the absolute value. Unlike `log`, it splits over any product."""
    return _expanded(const(argument))


@lru_cache(maxsize=4096)
def _expanded(e: Expr) -> Expr:
    match e.op:
        case "const":
            return _of_number(e)
        case "mul":
            return add(*map(ln, e.args))
        case "pow":
            return add(*[e.args[1] * term for term in ln(e.args[0]).terms])
        case "exp":
            return e.args[0]
        case "abs":
            return ln(e.args[0])
        case "gamma":
            return _call("lgamma", e.args[0])
        case "choose":
            n, k = e.args
            return log_pochhammer(n - k + 1, k) - _call("lgamma", k + 1)
        case "expit":
            return -_call("softplus", -e.args[0])
        case "Phi":
            return _call("log_Phi", e.args[0])
        case "where":
            return where(e.args[0], ln(e.args[1]), ln(e.args[2]))
        case "add":
            return _of_sum(e)
    return where(e, 0, MINUS_INF) if e.op in CONDITIONS else node("ln", (e,))


def _of_number(e: Expr) -> Expr:
    size = abs(e.value)
    if size in (0, 1) or isinstance(size, float):
        return MINUS_INF if size == 0 else ZERO if size == 1 else const(size)
    return -node("ln", (const(1 / size),)) if size < 1 else node("ln", (const(size),))


def _of_sum(e: Expr) -> Expr:
    first, *others = e.args
    if first.op == "const" and first.value < 0:
        return ln(-e)
    if first is ONE and len(others) == 1:
        if others[0].op == "exp":
            return _call("softplus", others[0].args[0])
        if (-others[0]).op == "exp" and (-(-others[0]).args[0]).nonnegative:
            return _call("log1mexp", (-others[0]).args[0])
    exponentials = [term for term in e.args if any(factor.op == "exp" for factor in term.factors)]
    if e.nonnegative and exponentials:  # stays finite where the terms underflow or overflow
        half = add(*exponentials[: max(1, len(exponentials) // 2)])
        return logaddexp(ln(half), ln(e - half))
    for term in e.args:  # 1 - odds / (1 + odds) is 1 / (1 + odds)
        for base, exponent in map(split_exponent, term.factors):
            if exponent is MINUS_ONE and base.op == "add":
                numerator = add(*[t * b for t in e.args if t is not term for b in base.args], term * base)
                if numerator.op != "add":
                    return ln(numerator) - ln(base)
    return node("ln", (e,))
