"""A distribution's pieces: their support, their log density, and the cases into which a row's own data split it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from propto.algebra import build
from propto.algebra.build import MINUS_INF, ONE, ZERO, call, where
from propto.algebra.logs import log_sum
from propto.algebra.node import Expr


@dataclass(frozen=True)
class Piece:
    """One component of a prior. Only a mixture or a choice has several.

    The density is exp(log_weight + log_density - log_total) from `lower` to `upper`, ends included. An atom has
    `lower is upper`, and a log density of 0. The pieces of a truncated mixture total 1 together, but not one by one.
    """

    kind: Literal["continuous", "integer", "atom"]
    log_weight: Expr
    log_density: Expr
    lower: Expr
    upper: Expr
    log_total: Expr  # 0 for a family; an `integral` for a user's density or a vague prior, infinite if improper

    @property
    def parts(self) -> tuple[Expr, ...]:
        return self.log_weight, self.log_density, self.lower, self.upper, self.log_total

    def changed(self, change: Callable[[Expr], Expr]) -> "Piece":
        return Piece(self.kind, *map(change, self.parts))


class RowCase(NamedTuple):
    condition: Expr
    log_density: Expr
    needs: tuple[Expr, ...]  # conditions without which the density is 0
    censored: bool = False


def is_integer(x: Expr) -> Expr:
    return call("eq", call("floor", x), x)


def support(x: Expr, piece: Piece) -> list[Expr]:
    """The conditions for x to be a possible value. An end at which the density is 0 or infinite is left out."""
    if piece.kind == "atom":
        return [call("eq", x, piece.lower)]
    lowers = piece.lower.args if piece.lower.op == "max" else (piece.lower,)
    uppers = piece.upper.args if piece.upper.op == "min" else (piece.upper,)
    conditions = [is_integer(x)] if piece.kind == "integer" else []
    conditions += [call(_comparison(x, piece, end), end, x) for end in lowers]
    conditions += [call(_comparison(x, piece, end), x, end) for end in uppers]
    return [condition for condition in conditions if condition is not ONE]


def _comparison(x: Expr, piece: Piece, end: Expr) -> str:
    if piece.kind == "integer" or not build.is_whole(end):
        return "le"
    there = build.substitute(piece.log_density, {x.name: end})
    infinite = any(isinstance(factor.value, float) for term in there.terms for factor in term.factors)
    return "lt" if infinite else "le"


def _together(x: Expr, pieces: Sequence[Piece], condition: Expr) -> RowCase:
    """The density of several pieces that are all discrete or all continuous."""
    supports = [support(x, piece) for piece in pieces]
    shared = tuple(each for each in supports[0] if all(each in other for other in supports[1:]))
    terms = []
    for piece, own in zip(pieces, supports, strict=True):
        inside = call("and", *[each for each in own if each not in shared and each is not condition])
        terms.append(where(inside, piece.log_weight + piece.log_density - piece.log_total, MINUS_INF))
    return RowCase(condition, log_sum(terms), shared)


def _anywhere(x: Expr, pieces: Sequence[Piece]) -> Expr:
    return call("or", *[call("and", *support(x, piece)) for piece in pieces])


def log_density(x: Expr, pieces: Sequence[Piece]) -> Expr:
    """One expression for every x. At an atom only the discrete pieces count."""
    discrete = [piece for piece in pieces if piece.kind != "continuous"]
    continuous = [piece for piece in pieces if piece.kind == "continuous"]
    cases = [_together(x, each, ONE) for each in (discrete, continuous) if each]
    logs = [where(call("and", *case.needs), case.log_density, MINUS_INF) for case in cases]
    return logs[0] if len(logs) == 1 else where(_anywhere(x, discrete), *logs)


def cases(x: Expr, pieces: Sequence[Piece], involves_parameters: Callable[[Expr], bool]) -> list[RowCase]:
    """The rows at an atom, at another integer and elsewhere are kept apart, which shows their sufficient statistics."""
    atoms, integers, continuous = ([p for p in pieces if p.kind == kind] for kind in ("atom", "integer", "continuous"))
    if len(pieces) in (len(atoms), len(integers), len(continuous)):
        return [_together(x, pieces, ONE)]
    at_atom, at_discrete = _anywhere(x, atoms), _anywhere(x, atoms + integers)
    if involves_parameters(at_discrete if continuous else at_atom):
        return [RowCase(ONE, log_density(x, pieces), ())]
    at_integer = call("and", call("not", at_atom), _anywhere(x, integers) if continuous else ONE)
    found = [(atoms + integers, at_atom), (integers, at_integer), (continuous, call("not", at_discrete))]
    return [_together(x, each, condition) for each, condition in found if each and condition is not ZERO]
