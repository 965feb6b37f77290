"""Summing out the discrete parameters of a sampled model, by enumeration.

Each combination of their values, and of the pieces of mixture priors with point masses, is a case in which only
continuous parameters are left. Importance sampling treats the cases as strata.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO
from propto.algebra.program import Environment, evaluate, with_cache
from propto.engines.target_density import Density, Target
from propto.errors import ProptoError
from propto.inference.elimination import Pool, log_prior
from propto.inference.plan import is_continuous
from propto.kernel.kernel import Term
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter

_MOST_CASES = 256
_SPARE = build.symbol("#spare")  # a standard normal, for a case that leaves nothing else to sample
_SPARE_PIECE = Piece("continuous", ZERO, -(_SPARE**2) / 2 - math.log(2 * math.pi) / 2, MINUS_INF, INF, ZERO)


def cases(pool: Pool, environment: Environment) -> Iterator[tuple[Target, float]]:
    """Each possible case's density, with the discrete values in its environment, and its log constant."""
    mixed = [each for each in pool.parameters.values() if not is_continuous(each)]
    options = [_options(pool, each, environment) for each in mixed]
    if (count := math.prod(map(len, options))) > _MOST_CASES:
        raise _too_many([each.name for each in mixed], f"{count:,} combinations of values")
    prepared: dict[tuple[Piece, ...], tuple[Pool, Density]] = {}
    for chosen in product(*options):
        pieces = tuple(piece for piece, _ in chosen)
        if pieces not in prepared:
            rest = _given(pool, dict(zip([each.name for each in mixed], pieces, strict=True)))
            prepared[pieces] = rest, rest.density()
        rest, density = prepared[pieces]
        fixed = {each.name: np.float64(v) for each, (_, v) in zip(mixed, chosen, strict=True) if v is not None}
        known = with_cache({**environment, **fixed})
        settled = [
            [t.value for t in each if t.value.free.isdisjoint(rest.names)] for each in (rest.terms, rest.constraints)
        ]
        log_constant = float(evaluate(build.add(*settled[0]), known))
        if log_constant > -np.inf and all(evaluate(gap, known) >= 0 for gap in settled[1]):
            yield Target(density, known), log_constant


def _options(pool: Pool, parameter: Parameter, environment: Environment) -> list[tuple[Piece, float | None]]:
    options: list[tuple[Piece, float | None]] = []
    for piece in parameter.pieces:
        if piece.kind == "continuous":
            options.append((piece, None))
            continue
        if not (piece.lower.free | piece.upper.free).isdisjoint(pool.names):
            raise _too_many([parameter.name], "values that depend on other parameters")
        lower, upper = (float(evaluate(end, environment)) for end in (piece.lower, piece.upper))
        if not upper - lower < _MOST_CASES:
            raise _too_many([parameter.name], f"values from {lower:g} to {upper:g}")
        values = [lower] if piece.kind == "atom" else range(math.ceil(lower), math.floor(upper) + 1)
        options += [(piece, value) for value in values]
    return options


def _given(pool: Pool, pieces: dict[str, Piece]) -> Pool:
    rest = pool.copy()
    for name, piece in pieces.items():
        if len(pool.parameters[name].pieces) > 1:
            rest.terms.append(Term(log_prior(piece)))
        rest.parameters[name] = replace(pool.parameters[name], pieces=(piece,))
        if piece.kind != "continuous":
            del rest.parameters[name]
    if not rest.parameters:
        rest.parameters[_SPARE.name] = Parameter(_SPARE, (), (_SPARE_PIECE,), (), ())
        rest.terms.append(Term(_SPARE_PIECE.log_density))
    return rest


def _too_many(names: list[str], what: str) -> ProptoError:
    return ProptoError(
        f"This model must be sampled, and then the discrete values of {', '.join(names)} are taken one at a time. "
        f"At most {_MOST_CASES} fixed cases can be, but there are {what}. "
        "Narrow the range with Truncated or DiscreteUniform, or use a continuous prior."
    )
