"""A prior's support in parts that a proof can take one by one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy

from propto.algebra import build
from propto.decision.consistency.limits import Region, UndecidedError
from propto.derivation.conversion import Converter
from propto.derivation.symbolic import Sym
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter

_MOST_CASES, _MOST_LISTED = 16, 4


class _SupportPart(NamedTuple):
    kind: str
    value: Sym  # in new symbols, unless it is an atom
    mass: Sym = sympy.S.One


def cases(parameters: Sequence[Parameter], convert: Converter) -> Iterator[tuple[dict[Sym, Sym], Region]]:
    """Each has some parameters at fixed values, and the others in a region."""
    symbols = [convert(parameter.symbol) for parameter in parameters]
    parts = [
        [part for piece in p.pieces for part in _parts(p.name, piece, convert) if part.mass != 0] for p in parameters
    ]
    if math.prod(map(len, parts)) > _MOST_CASES:
        raise UndecidedError
    for case in itertools.product(*parts):
        chosen = dict(zip(symbols, case, strict=True))
        inside = {symbol: part.value for symbol, part in chosen.items() if part.kind != "atom"}
        continuous = frozenset(symbol for symbol, part in chosen.items() if part.kind == "continuous")
        masses = [part.mass for part in case if part.mass.free_symbols]
        yield {s: part.value for s, part in chosen.items() if part.kind == "atom"}, Region(inside, continuous, masses)


def _parts(name: str, piece: Piece, convert: Converter) -> Iterator[_SupportPart]:
    lower, upper, whole = convert(piece.lower), convert(piece.upper), piece.kind == "integer"
    if piece.kind == "atom" or (whole and (upper - lower).is_Integer and upper - lower < _MOST_LISTED):
        for step in range(upper - lower + 1):
            log_mass = piece.log_weight + build.substitute(piece.log_density, {name: piece.lower + step})
            yield _SupportPart("atom", lower + step, sympy.exp(convert(log_mass)))
    elif lower == -sympy.oo and upper == sympy.oo:
        yield _SupportPart(piece.kind, sympy.Dummy(integer=True) if whole else sympy.Dummy(real=True))
    else:
        u = sympy.Dummy(integer=True, nonnegative=True) if whole else sympy.Dummy(positive=True)
        if lower == -sympy.oo:
            yield _SupportPart(piece.kind, upper - u)
        else:
            yield _SupportPart(piece.kind, lower + u if whole or upper == sympy.oo else (lower + upper * u) / (1 + u))
