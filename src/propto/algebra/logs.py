"""Logarithms, expanded as they are built, so that a product of densities becomes a sum of features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from propto.algebra import build
from propto.algebra.node import CONDITIONS, Expr, Operand, node


def log(argument: Operand) -> Expr:
    """The real logarithm: NaN for a negative number."""
    argument = build.const(argument)
    return ln(argument) if argument.nonnegative else node("log", (argument,))


def log_sum(logs: Sequence[Expr]) -> Expr:
    """The log of the sum of exponentials, as a balanced tree, so that a long list is not a deep expression."""
    if len(logs) < 2:
        return logs[0] if logs else build.MINUS_INF
    return build.call("logaddexp", log_sum(logs[: len(logs) // 2]), log_sum(logs[len(logs) // 2 :]))


def ln(argument: Operand) -> Expr:
    """The logarithm of the absolute value. Unlike `log`, it splits over any product."""
    return _expanded(build.const(argument))


def log_size(e: Expr) -> Expr:
    """As `ln`, but where a sum of either sign overflows, the sizes of its terms give a finite bound."""

    def bounded(part: Expr) -> Expr | None:
        if part.op != "ln" or part.args[0].op != "add" or all(each.op != "exp" for each in part.walk()):
            return None
        return build.call("min", part, log_sum([*map(log_size, part.args[0].args)]))

    return build.rewrite(ln(e), bounded)


@lru_cache(maxsize=4096)
def _expanded(e: Expr) -> Expr:
    match e.op:
        case "const":
            return _of_number(e)
        case "mul":
            return build.add(*map(ln, e.args))
        case "pow":
            return build.add(*[e.args[1] * term for term in ln(e.args[0]).terms])
        case "exp":
            return e.args[0]
        case "abs":
            return ln(e.args[0])
        case "gamma":
            return build.call("lgamma", e.args[0])
        case "choose":
            n, k = e.args
            return build.call("lpoch", n - k + 1, k) - build.call("lgamma", k + 1)
        case "expit":
            return -build.call("softplus", -e.args[0])
        case "Phi":
            return build.call("log_Phi", e.args[0])
        case "where":
            return build.where(e.args[0], ln(e.args[1]), ln(e.args[2]))
        case "add":
            return _of_sum(e)
    return build.where(e, 0, build.MINUS_INF) if e.op in CONDITIONS else node("ln", (e,))


def _of_number(e: Expr) -> Expr:
    size = abs(e.value)
    if size in (0, 1) or isinstance(size, float):
        return build.MINUS_INF if size == 0 else build.ZERO if size == 1 else build.const(size)
    return -node("ln", (build.const(1 / size),)) if size < 1 else node("ln", (build.const(size),))


def _of_sum(e: Expr) -> Expr:
    first, *others = e.args
    if first.op == "const" and first.value < 0:
        return ln(-e)
    if first is build.ONE and len(others) == 1:
        if others[0].op == "exp":
            return build.call("softplus", others[0].args[0])
        if (-others[0]).op == "exp" and (-(-others[0]).args[0]).nonnegative:
            return build.call("log1mexp", (-others[0]).args[0])
    exponentials = [term for term in e.args if any(factor.op == "exp" for factor in term.factors)]
    if e.nonnegative and exponentials:  # stays finite where the terms underflow or overflow
        half = build.add(*exponentials[: max(1, len(exponentials) // 2)])
        return build.call("logaddexp", ln(half), ln(e - half))
    for term in e.args:  # 1 - odds / (1 + odds) is 1 / (1 + odds)
        for base, exponent in map(build.split_exponent, term.factors):
            if exponent is build.MINUS_ONE and base.op == "add":
                numerator = build.add(*[t * b for t in e.args if t is not term for b in base.args], term * base)
                if numerator.op != "add":
                    return ln(numerator) - ln(base)
    return node("ln", (e,))
