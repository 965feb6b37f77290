"""Summing out the discrete parameters of a sampled model, by enumeration.

Each combination of their values, and of the pieces of mixture priors with point masses, is a case in which only
continuous parameters are left. Importance sampling treats the cases as strata. A continuous parameter may be cut into
intervals, which are then cases too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO
from propto.algebra.program import Environment, evaluate, with_cache
from propto.arrays import Array
from propto.engines.target_density import Density, Target
from propto.errors import ProptoError
from propto.inference.elimination import Pool, log_prior
from propto.inference.plan import is_continuous
from propto.kernel.kernel import Term
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter

Option = tuple[Piece, dict[str, float]]  # with the values of its symbols

_MOST_CASES = 256
_SPARE = build.symbol("#spare")  # a standard normal, for a case that leaves nothing else to sample
_SPARE_PIECE = Piece("continuous", ZERO, -(_SPARE**2) / 2 - math.log(2 * math.pi) / 2, MINUS_INF, INF, ZERO)


def cases(pool: Pool, environment: Environment, cuts: Mapping[str, Array]) -> Iterator[tuple[Target, float]]:
    """Each possible case's density, with the discrete values in its environment, and its log constant."""
    mixed = [each for each in pool.parameters.values() if each.name in cuts or not is_continuous(each)]
    options = [
        _intervals(each, cuts[each.name], environment) if each.name in cuts else _options(pool, each, environment)
        for each in mixed
    ]
    if (count := math.prod(map(len, options))) > _MOST_CASES:
        raise _too_many([each.name for each in mixed], f"{count:,} combinations of values")
    prepared: dict[tuple[Piece, ...], tuple[Pool, Density]] = {}
    for chosen in product(*options):
        pieces = tuple(piece for piece, _ in chosen)
        if pieces not in prepared:
            rest = _given(pool, dict(zip([each.name for each in mixed], pieces, strict=True)))
            prepared[pieces] = rest, rest.density()
        rest, density = prepared[pieces]
        fixed = {name: np.float64(value) for _, values in chosen for name, value in values.items()}
        known = with_cache({**environment, **fixed})
        settled = [
            [t.value for t in each if t.value.free.isdisjoint(rest.names)] for each in (rest.terms, rest.constraints)
        ]
        log_constant = float(evaluate(build.add(*settled[0]), known))
        if log_constant > -np.inf and all(evaluate(gap, known) >= 0 for gap in settled[1]):
            yield Target(density, known), log_constant


def _options(pool: Pool, parameter: Parameter, environment: Environment) -> list[Option]:
    options: list[Option] = []
    for piece in parameter.pieces:
        if piece.kind == "continuous":
            options.append((piece, {}))
            continue
        if not (piece.lower.free | piece.upper.free).isdisjoint(pool.names):
            raise _too_many([parameter.name], "values that depend on other parameters")
        lower, upper = (float(evaluate(end, environment)) for end in (piece.lower, piece.upper))
        if not upper - lower < _MOST_CASES:
            raise _too_many([parameter.name], f"values from {lower:g} to {upper:g}")
        values = [lower] if piece.kind == "atom" else range(math.ceil(lower), math.floor(upper) + 1)
        options += [(piece, {parameter.name: value}) for value in values]
    return options


def interval_ends(name: str) -> tuple[str, str]:
    return f"{name}#start", f"{name}#stop"


def _intervals(parameter: Parameter, cuts: Array, environment: Environment) -> list[Option]:
    (piece,), (start, stop) = parameter.pieces, interval_ends(parameter.name)
    (lowest, highest), options = limits(parameter, environment), []
    for a, b in pairwise([lowest, *cuts, highest]):
        lower = piece.lower if a == -np.inf else build.call("max", piece.lower, build.symbol(start))
        upper = piece.upper if b == np.inf else build.call("min", piece.upper, build.symbol(stop))
        options.append((replace(piece, lower=lower, upper=upper), {start: a, stop: b}))
    return options


def limits(parameter: Parameter, environment: Environment) -> list[float]:
    """The ends of its prior's first piece. One that depends on other parameters is taken to be infinite."""
    ends = (parameter.pieces[0].lower, -np.inf), (parameter.pieces[0].upper, np.inf)
    return [float(evaluate(end, environment)) if end.free <= environment.keys() else far for end, far in ends]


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
