"""Compound distributions: parameters integrated out of a new observation's density, one at a time.

A Beta parameter makes a Binomial row Beta-binomial, for example. This goes on while there are closed forms, and only
the last parameter may take quadrature.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.collect import line
from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.engines.conditional import Conditional
from propto.engines.step import Step
from propto.inference.elimination import Pool
from propto.inference.normalising_constants import without_integrals
from propto.kernel.kernel import Term
from propto.marginals.question import Variable
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter


def marginalised(x: Expr, pieces: Sequence[Piece], variables: Sequence[Variable]) -> tuple[Piece, ...]:
    """The pieces of x, unnormalised, given as few of the variables as may be."""
    found, left = without_integrals(tuple(pieces)), list(variables)
    names = frozenset(name for variable in variables for name in variable.names) | {x.name}
    while True:
        parents = frozenset().union(*[variable.parents for variable in left])
        leaves = [v for v in left if (v.step.spans or v.step.atoms) and parents.isdisjoint(v.names)]
        for variable in sorted(leaves, key=lambda v: not v.step.normal):
            each = [_without(x, piece, variable, names, is_last=len(left) == 1) for piece in found]
            if all(each):
                found = tuple(piece for piece in each if piece)
                left.remove(variable)
                break
        else:
            return found


def _without(x: Expr, piece: Piece, variable: Variable, names: frozenset[str], is_last: bool) -> Piece | None:
    """One piece with the variable integrated out. Only the last may need quadrature, which would otherwise nest."""
    step = variable.step
    parameter, terms = _as_parameter(variable)
    ends = [_farthest(end, parameter, side) for end, side in ((piece.lower, -1), (piece.upper, 1))]
    moves = parameter.name in piece.lower.free | piece.upper.free
    if ends[0] is None or ends[1] is None or (moves and piece.kind == "atom"):
        return None
    log_density = piece.log_weight + piece.log_density - piece.log_total
    outside = [term for term in log_density.terms if parameter.name not in term.free]
    inside = build.add(*[term for term in log_density.terms if parameter.name in term.free])
    gaps = [Term(gap) for gap in (x - piece.lower, piece.upper - x) if moves and parameter.name in gap.free]
    given = Pool(dict.fromkeys(names, parameter), [*terms, Term(inside)], gaps).conditional(parameter)
    if not given.has_formulas and (not is_last or step.keys or (not moves and _is_better_averaged(inside, step))):
        return None
    if step.parents:  # its normaliser varies with them, and they may be integrated out next
        outside.append(-variable.own(step.log_mass))
    return Piece(piece.kind, ZERO, given.log_mass + build.add(*outside), ends[0], ends[1], ZERO)


def _is_better_averaged(log_density: Expr, step: Step) -> bool:
    """Each quadrature would sum over the data afresh, where one set of nodes serves for any smooth function."""
    return is_smooth(log_density, log_density.free) and any(e.op == "sum" for part in step.parts for e in part.walk())


def _is_infinite(e: Expr) -> bool:
    return any(isinstance(term.value, float) for term in e.terms)


def _as_parameter(variable: Variable) -> tuple[Parameter, list[Term]]:
    """A step as a pool takes it: with one piece, its kernel stands among the terms."""
    step, own = variable.step, variable.own
    pieces = [
        Piece("integer" if s.integer else "continuous", ZERO, own(s.log_kernel), own(s.lower), own(s.upper), ZERO)
        for s in step.spans
    ]
    pieces += [Piece("atom", own(mass), ZERO, own(value), own(value), ZERO) for value, mass in step.atoms]
    terms = [Term(pieces[0].log_density)] if len(pieces) == 1 else []
    return Parameter(own(cast(Conditional, step).variable), step.keys, tuple(pieces), (), ()), terms


def _farthest(end: Expr, parameter: Parameter, side: int) -> Expr | None:
    """How far the parameter can move a bound to one side, if that is plain."""
    if parameter.name not in end.free:
        return end
    found = line(end, parameter.name)
    if not found or len(parameter.pieces) > 1 or not (found[0].nonnegative or (-found[0]).nonnegative):
        return None
    (piece,) = parameter.pieces
    extreme = piece.upper if found[0].nonnegative == (side > 0) else piece.lower
    return side * build.INF if _is_infinite(extreme) else found[0] * extreme + found[1]
