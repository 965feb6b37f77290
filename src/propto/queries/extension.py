"""Adding variables to a posterior. Each becomes one more step, given whichever parameters its density involves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.conditional import Conditional, Solution, standard_normal
from propto.engines.span import Span
from propto.errors import ImproperError
from propto.inference.joint import Joint
from propto.inference.normalising_constants import without_integrals
from propto.laws.law import Law
from propto.marginals.routes import pinned
from propto.model import Query
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter, Pick


def step_for(variable: Expr, pieces: Sequence[Piece], unknowns: frozenset[str], keys: tuple[str, ...]) -> Conditional:
    """A variable with these pieces, given whichever of the `unknowns` they involve."""
    spans, atoms = [], []
    for piece in without_integrals(tuple(pieces)):
        log_kernel = piece.log_weight + piece.log_density - piece.log_total
        if len(pieces) == 1:
            log_kernel = build.add(*[term for term in log_kernel.terms if variable.name in term.free])
        if piece.kind == "atom":
            atoms.append((piece.lower, log_kernel))
        else:
            integer, names = piece.kind == "integer", unknowns | {variable.name}
            spans.append(Span(log_kernel, variable, piece.lower, piece.upper, integer, names))
    return Conditional(variable, spans, atoms, unknowns, keys)


@lru_cache(maxsize=256)
def _unnormalised(variable: Expr, piece: Piece) -> Conditional:
    return step_for(variable, [replace(piece, log_total=ZERO)], frozenset(), ())


def law_of_density(variable: Expr, piece: Piece, environment: Environment, size: int) -> Law:
    """With a member for each of `size` sets of values of its arguments."""
    return Solution(_unnormalised(variable, piece), environment, size).law


def prior_law(joint: Joint, parameter: Parameter) -> Law | None:
    """Of a parameter whose prior has one piece and involves no other. None if it is improper."""
    solution = Solution(_unnormalised(parameter.symbol, *parameter.pieces), joint.environment, 1)
    return None if solution.fault() else solution.law


def with_atoms(joint: Joint, variable: Expr, first: float, masses: Array) -> Joint:
    """With only this variable, which is `first`, `first` + 1, ... with these probabilities."""
    atoms = [(build.const(first + k), build.exact(np.log(masses[k]))) for k in np.flatnonzero(masses > 0).tolist()]
    return joint.with_steps([Conditional(variable, [], atoms)])


def with_standard_normal(joint: Joint, name: str) -> Joint:
    """With one more variable, which is independent of the parameters."""
    return joint.with_steps((*joint.steps, standard_normal(name)))


def has_sampled_groups(joint: Joint) -> bool:
    return any(step.grouped for step in joint.steps)


def with_parameters(joint: Joint, new: Iterable[Parameter], picks: Mapping[str, Pick]) -> Joint:
    """With these too, parents first, which follow their priors. Those priors may involve the `picks`."""
    steps = []
    for parameter in new:
        pieces = [piece.changed(lambda e: pinned(joint, Query(e, (), picks))[0]) for piece in parameter.pieces]
        unknowns = frozenset().union(*[e.free for piece in pieces for e in piece.parts]).difference(joint.environment)
        steps.append(step_for(parameter.symbol, pieces, unknowns, ()))
    extended = joint.with_steps((*joint.steps, *steps)) if steps else joint
    for step in steps:
        if step in extended.roots and extended.roots[step].solution.fault():
            raise ImproperError(f"The fit has no {step.name}, and its prior is improper, so it cannot be predicted.")
    return extended
