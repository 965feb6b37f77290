"""Sums of log(1 + x) over rows, with one logarithm for several rows.

Since log(1 + x) + log(1 + y) = log(1 + x + y + xy), rows can be folded in pairs. No terms cancel, as x, y > 0.
"""

from __future__ import annotations

import math

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr, node
from propto.arrays import Array

_MOST_FOLDS, _LARGEST_LOG = 3, 700.0


def as_log1p(summand: Expr) -> tuple[Expr, Expr] | None:
    """The r and the positive x for which it is r + log(1 + x)."""
    match summand.op, summand.args:
        case "softplus", (z,):
            return ZERO, _exp(z)
        case "logaddexp", (a, b) if ZERO in (a, b):
            return ZERO, _exp(a if b is ZERO else b)
        case "logaddexp", (a, b):
            top, bottom = node("max", (a, b)), node("min", (a, b))
            return top, node("exp", (bottom - top,))
        case "log" | "ln", (x,) if x.op == "add" and x.args[0] is ONE and (x - 1).nonnegative:
            return ZERO, x - 1
    return None


def _exp(z: Expr) -> Expr:
    """With the logarithm of a square undone, as Student's t has one."""
    for term in z.terms:
        power, rest = build.split_coefficient(term)
        if power == 2 and rest.op == "ln":
            return node("mul", (node("pow", (rest.args[0], build.const(2))), node("exp", (z - term,))))
    return node("exp", (z,))


def log1p_totals(x: Array) -> Array | None:
    """Along the first axis. None if some x is too large to have been computed safely."""
    if not (largest := math.log1p(x.max())) < _LARGEST_LOG:
        return None
    totals = 0.0
    for _ in range(min(_MOST_FOLDS, int(math.log2(_LARGEST_LOG / max(largest, 1))))):
        if len(x) % 2:
            totals, x = totals + np.log1p(x[-1]), x[:-1]
        first, second = x[: len(x) // 2], x[len(x) // 2 :]
        x = first + 1
        x *= second
        x += first
    return np.asarray(totals + np.ones(len(x)) @ np.log1p(x))
