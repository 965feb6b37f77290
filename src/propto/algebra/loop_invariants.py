"""Hoisting what does not vary out of a sum over rows, so that it is computed once.

Subexpressions that involve only the parameters, or only the columns, are replaced by symbols and evaluated beforehand.
A linear predictor becomes one matrix product.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import count

from propto.algebra import build
from propto.algebra.functions import LOGARITHMS
from propto.algebra.node import Expr, node

_SHORTEST_DOT = 3
_SERIAL = count()


class Lifted:
    """Replaces the largest subexpressions that pass a test by new symbols, and remembers them in `parts`.

    The terms of a sum, or factors of a product, that pass are lifted together.
    """

    def __init__(self, prefix: str, passes: Callable[[Expr], bool]) -> None:
        self.parts: dict[str, Expr] = {}
        self._prefix, self._passes = prefix, passes
        self._done: dict[Expr, Expr] = {}

    def __call__(self, e: Expr) -> Expr:
        if e not in self._done:
            self._done[e] = self._lift(e)
        return self._done[e]

    def _lift(self, e: Expr) -> Expr:
        if e.op == "const":
            return e
        if self._passes(e):
            name = f"{self._prefix}{len(self.parts)}"
            self.parts[name] = e
            return build.symbol(name, e.nonnegative)
        if e.op in ("sum", "integral"):
            return node(e.op, (self._inside(e.args[0], e.bound), *map(self, e.args[1:])), e.value)
        if e.op not in ("add", "mul"):
            return node(e.op, tuple(map(self, e.args)), e.value)
        together = [arg for arg in e.args if arg.op == "const" or self._passes(arg)]
        if together[:1] == [build.ONE] or together[:1] == [build.MINUS_ONE]:
            together = together[1:]  # left for log1p, expm1 and subtraction
        parts = [[arg] for arg in e.args if arg not in together] + [together] * bool(together)
        lifted = sorted((self._together(e.op, part) for part in parts), key=lambda arg: arg.op != "const")
        return node(e.op, tuple(lifted))

    def _together(self, op: str, args: list[Expr]) -> Expr:
        lifted = self(node(op, tuple(args)) if len(args) > 1 else args[0])
        if op == "mul" and lifted.op == "sym" and any(arg.op in LOGARITHMS for arg in args):
            return node("logarithm", (lifted,))
        return lifted

    def _inside(self, body: Expr, bound: Collection[str]) -> Expr:
        inner = Lifted(self._prefix, lambda e: e.free.isdisjoint(bound) and self._passes(e))
        inner.parts = self.parts
        return inner(body)


def apart_from(names: Collection[str], prefix: str) -> Lifted:
    """Lifts whatever involves none of these names."""
    return Lifted(prefix, lambda e: e.free.isdisjoint(names))


class StagedSums:
    """The summands of sums over the same rows, in terms of what lies `outside` the rows and what lies `inside` them.

    In `dotted`, each linear predictor is one more symbol, for which `dots` names the coefficients, the covariates
    and the sign of each product.
    """

    def __init__(self, sums: Sequence[Expr]) -> None:
        columns = frozenset(sums[0].bound)
        prefix = f"#{next(_SERIAL)}"
        parts = [part for e in sums for part in e.args[0].walk()]

        def is_of_columns(e: Expr) -> bool:  # what reads other arrays cannot be kept with the table, as they may change
            return bool(e.free) and e.free <= columns and all(part.op not in ("at", "sum") for part in e.walk())

        outside, inside = apart_from(columns, prefix + "o"), Lifted(prefix + "c", is_of_columns)
        self.summands = [inside(outside(e.args[0])) for e in sums]
        self.outside, self.inside = outside.parts, inside.parts
        indices = [
            index for part in parts if part.op in ("at", "sum", "opaque") for index in part.args[part.op == "sum" :]
        ]
        self.numeric = columns.difference(index.name for index in indices if index.op == "sym")
        self.dots: dict[str, tuple[Sequence[str], Sequence[str], Sequence[float]]] = {}
        self._done: dict[Expr, Expr] = {}
        self.dotted = [self._with_dots(e) for e in self.summands]

    def _pair(self, term: Expr) -> tuple[str, str, float] | None:
        number, term = build.split_coefficient(term)
        names = sorted((factor.name for factor in term.factors if factor.op == "sym"), key=self.inside.__contains__)
        if len(term.factors) == len(names) == 2 and names[0] in self.outside and names[1] in self.inside:
            return names[0], names[1], float(number)
        return None

    def _with_dots(self, e: Expr) -> Expr:
        if e.op == "sum" or not e.args or len(self.inside) < _SHORTEST_DOT:
            return e
        if e not in self._done:
            pairs = {term: pair for term in e.args if e.op == "add" and (pair := self._pair(term))}
            if len(pairs) < _SHORTEST_DOT:
                self._done[e] = node(e.op, tuple(map(self._with_dots, e.args)), e.value)
            else:
                coefficients, covariates, signs = zip(*sorted(pairs.values()), strict=True)
                dot = build.symbol("".join(coefficients + covariates) + str(signs))
                self.dots[dot.name] = coefficients, covariates, signs
                rest = [self._with_dots(term) for term in e.args if term not in pairs]
                self._done[e] = node("add", (*rest, dot)) if rest else dot
        return self._done[e]
