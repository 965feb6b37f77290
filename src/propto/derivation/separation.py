"""Splitting a row's term into data times parameters in ways that a fit avoids, because they would lose digits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.collect import Separated
from propto.algebra.node import Expr

_MOST_FEATURES = 12


def _collected(pairs: Iterable[tuple[Expr, Expr]]) -> Separated | None:
    total: Separated = defaultdict(lambda: ZERO)
    for feature, coefficient in pairs:
        total[feature] += coefficient
    return dict(total) if len(total) <= _MOST_FEATURES else None


def _product(left: Separated | None, right: Separated | None) -> Separated | None:
    return left and right and _collected((f * g, c * d) for f, c in left.items() for g, d in right.items())


def separated(e: Expr, parameters: frozenset[str], columns: frozenset[str]) -> Separated | None:
    """Features of the parameters, with coefficients from the columns, by the rules for powers, exp, sin and cos."""
    if e.free.isdisjoint(parameters) or e.free.isdisjoint(columns):
        return {ONE: e} if e.free.isdisjoint(parameters) else {e: ONE}
    parts = [separated(arg, parameters, columns) for arg in e.args]
    if not all(parts):
        return None
    if e.op == "add":
        return _collected(pair for part in filter(None, parts) for pair in part.items())
    if e.op == "mul":
        return reduce(_product, parts)
    if e.op == "pow" and e.args[1].value in (2, 3, 4):
        return reduce(_product, parts[:1] * int(e.args[1].value))
    return _of_a_sum(e.op, parts[0] or {}, columns) if e.op in ("exp", "sin", "cos") else None


def _of_a_sum(op: str, argument: Separated, columns: frozenset[str]) -> Separated | None:
    x = argument.pop(ONE, ZERO)
    t = build.add(*map(build.mul, argument, argument.values()))
    if not t.free.isdisjoint(columns):
        return None
    if op == "exp":
        return {build.exp(t): build.exp(x)}
    sign = -1 if build.split_coefficient(t)[0] < 0 else 1
    sine, cosine = call("sin", sign * t), call("cos", sign * t)
    if op == "cos":
        return {cosine: call("cos", x), sine: -sign * call("sin", x)}
    return {cosine: call("sin", x), sine: sign * call("cos", x)}
