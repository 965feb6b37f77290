"""The exchanges and changes of sign that the form of a model suggests for some of its parameters.

Two operands of one sum, product or mixture that read the same data may trade their own parameters, and their weights.
Signs that can change together are the solutions of linear equations modulo 2, one for each place where parities meet.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product

from propto.algebra.node import Expr
from propto.engines.coordinates import Mapped, kind_between
from propto.engines.modes.symmetry import Move, Moves

_UNORDERED = ("add", "mul", "logaddexp", "min", "max")
_ODD, _EVEN = ("sin", "atan", "sign", "sum", "hold"), ("cos", "abs", "ln")
_MOST_OWN = 5  # parameters of one operand
_SHARE = ".share["


def exchanges(terms: Sequence[Expr], unknowns: frozenset[str], maps: Sequence[Mapped]) -> Moves:
    """`terms` are those of the likelihood in all the `unknowns`. Priors and bounds may yet break any of the moves."""
    sticks = defaultdict(list)
    for place, each in enumerate(maps):
        if _SHARE in each.name and each.name.endswith("]"):  # not one level of a grouped vector
            vector, _, number = each.name[:-1].rpartition(_SHARE)
            sticks[vector].append((int(number), place))
    moves = Moves(len(maps), tuple(tuple(place for _, place in sorted(shares)) for shares in sticks.values()))
    places = {each.name: place for place, each in enumerate(maps) if _SHARE not in each.name}
    kinds = {name: kind_between(maps[place].lower, maps[place].upper) for name, place in places.items()}
    found = []
    for a, b in _rivals(terms, unknowns):
        first, second, shared = (sorted(places.keys() & names) for names in (a - b, b - a, a & b))
        if not 0 < len(first) == len(second) <= _MOST_OWN:
            continue
        weights: list[tuple[list[tuple[int, int]], list[int]]] = [([], [])]
        weights += [([], [places[name]]) for name in shared if kinds[name] == "between"]
        weights += [
            ([(places[p], places[q])], []) for p, q in combinations(shared, 2) if kinds[p] == kinds[q] != "line"
        ]
        for last, stick in enumerate(moves.sticks, moves.size):
            weights += [([pair], []) for pair in combinations((*stick, last), 2)]
        for order, (pairs, flipped) in product(permutations(second), weights):
            if [kinds[name] for name in first] == [kinds[name] for name in order]:
                own = [(places[p], places[q]) for p, q in zip(first, order, strict=True)]
                found.append(_move(moves.identity, own + pairs, flipped))
    signed = {name for name in unknowns if kinds.get(name, "line") in ("line", "between")}
    for names in _sign_changes(terms, sorted(signed)):
        found.append(_move(moves.identity, [], [places[name] for name in names if name in places]))
    return moves.only([move for move in dict.fromkeys(found) if move != moves.identity])


def _move(identity: Move, pairs: list[tuple[int, int]], flipped: list[int]) -> Move:
    move = [-n if n - 1 in flipped else n for n in identity]
    for a, b in pairs:
        move[a], move[b] = move[b], move[a]
    return tuple(move)


def _rivals(terms: Sequence[Expr], unknowns: frozenset[str]) -> Iterator[tuple[frozenset[str], frozenset[str]]]:
    """The parameters of each two operands that read the same data, and are a mixture's or have the same form."""
    for e in dict.fromkeys(e for term in terms for e in term.walk() if e.op in _UNORDERED):
        alike = defaultdict(list)
        for operand in _operands(e, e.op):
            if not operand.free.isdisjoint(unknowns):
                alike[operand.free - unknowns].append(operand)
        for a, b in (pair for operands in alike.values() for pair in combinations(operands, 2)):
            if e.op == "logaddexp" or _functions(a, a.free - b.free) == _functions(b, b.free - a.free):
                yield a.free & unknowns, b.free & unknowns


def _functions(e: Expr, names: frozenset[str]) -> set[str]:
    return {part.op for part in e.walk() if not part.free.isdisjoint(names)} - {"mul"}


def _operands(e: Expr, op: str) -> list[Expr]:
    return [operand for arg in e.args for operand in _operands(arg, op)] if e.op == op else [e]


def _sign_changes(terms: Sequence[Expr], names: list[str]) -> list[list[str]]:
    """A basis of the sets of names whose signs can change together. Sets and parities are masks of bits."""
    basis = [1 << n for n in range(len(names))]
    parities: dict[Expr, int] = {}
    bits = dict(zip(names, basis, strict=True))

    def keep_even(parity: int) -> None:
        odd = [each for each in basis if (each & parity).bit_count() % 2]
        basis[:] = [each for each in basis if each not in odd] + [each ^ odd[0] for each in odd[1:]]

    def parity_of(e: Expr) -> int:
        if e not in parities:
            parities[e] = 0 if not basis or e.free.isdisjoint(bits) else combined(e, list(map(parity_of, e.args)))
        return parities[e]

    def combined(e: Expr, parts: list[int]) -> int:
        if e.op == "sym":
            return bits[e.name]
        if e.op == "mul":
            return sum(bit for bit in bits.values() if sum(bool(part & bit) for part in parts) % 2)
        if e.op == "pow" and e.args[1].op == "const" and e.args[1].value % 1 == 0:
            return parts[0] if e.args[1].value % 2 else 0
        common = parts[0] if e.op == "add" or e.op in _ODD else 0
        for part in () if e.op in _ODD + _EVEN else parts:
            keep_even(part ^ common)
        return common

    for term in terms:
        keep_even(parity_of(term))
    involved = sum(bit for name, bit in bits.items() if any(name in term.free for term in terms))
    return [[name for name, bit in bits.items() if each & bit] for each in basis if each & involved]
