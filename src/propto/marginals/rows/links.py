"""The monotone function around an expression's uncertain part. Quantiles pass through it unchanged in their level."""

from __future__ import annotations

from propto.algebra import build
from propto.algebra.node import Expr

PREDICTOR = build.symbol("#predictor")
_MONOTONE = ("exp", "expit", "Phi", "tanh")


def predictor_and_link(value: Expr, unknowns: frozenset[str]) -> tuple[Expr, Expr]:
    """The value is the link, an expression in `PREDICTOR` and the data, at the predictor."""
    predictor = part = value
    while len(uncertain := [each for each in part.args if not each.free.isdisjoint(unknowns)]) == 1:
        if part.op in _MONOTONE:
            predictor = uncertain[0]
        elif part.op not in ("add", "mul"):
            break
        part = uncertain[0]
    return predictor, build.rewrite(value, {predictor: PREDICTOR}.get)
