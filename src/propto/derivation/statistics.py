"""The kernel's statistics as a person would name them: n, Σx, the mean, the extremes and the centred squares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import sympy

from propto.algebra import build
from propto.algebra.build import INF, ONE, ZERO, where
from propto.algebra.collect import separate
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Rows
from propto.data.request import AskedMoments
from propto.derivation.conversion import Converter
from propto.derivation.separation import separated
from propto.derivation.symbolic import Sym
from propto.kernel.kernel import Kernel, Term
from propto.kernel.ledger import MomentSymbols, conjuncts

Kind = Literal["size", "sum", "mean", "min", "max", "squares", "product", "value"]


@dataclass(frozen=True)
class Statistic:
    """What a symbol stands for. Each runs over the rows of one observed variable, and f is `function`.

    | kind | meaning |
    | --- | --- |
    | size | the number of rows |
    | sum, mean, min, max | of f |
    | squares | Σ weight (f - mean f)(partner - mean partner), with weighted means |
    | product | of exp(f); it is only ever part of the evidence |
    | value | f, which is a column, in the only row |
    """

    symbol: Sym
    kind: Kind
    variable: str
    function: Expr
    formula: Sym  # `function` in SymPy, with a plain symbol for each column
    weight: Expr = ONE
    partner: Expr = ONE


class Names:
    """Hands out names that the model does not use."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = set(taken)

    def fresh(self, *choices: str) -> str:
        name = next((choice for choice in choices if choice not in self._taken), choices[0])
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


class SampleSymbols:
    """Rewrites one ledger's symbols in terms of `statistics`, whose SymPy symbols it gives to the converter."""

    def __init__(
        self, kernel: Kernel, place: int, size_name: str, rows: int | None, names: Names, convert: Converter
    ) -> None:
        ledger = kernel.ledgers[place]
        self.ledger, self.observation, self.rows = ledger, ledger.observation, rows
        self.statistics: dict[Expr, Statistic] = {}
        self._names, self._convert, self._prefix = names, convert, f"#{place}."
        self._columns = frozenset(self.observation.columns)
        self._known: dict[tuple[object, ...], Expr] = {}
        self._averaged = {v for asked, _ in ledger.centred if asked.weight is ONE for v in asked.values}
        self._raw: set[str] = set()
        self._parameters = frozenset(each.name for each in kernel.structure.parameters)
        self.size = self._statistic("size", ONE, size_name) if rows is None else build.const(rows)
        self.table = Rows(f"#rows of {self.observation.name}", self.observation.columns)
        self._note_squares(kernel.terms)

    def _statistic(self, kind: Kind, f: Expr, name: str = "", weight: Expr = ONE, partner: Expr = ONE) -> Expr:
        key = (kind, f, weight, partner)
        if key not in self._known:
            signed = kind == "product" or (f is partner if kind == "squares" else self.ledger.is_nonnegative(f))
            formula = self._convert(f)
            if kind == "value":
                symbol = formula
            else:
                positive = kind in ("size", "product") or (kind != "squares" and formula.is_positive)
                sign = {"positive": True} if positive else {"nonnegative": True} if signed else {"real": True}
                symbol = sympy.Symbol(name or self._names.fresh(f"{kind}({f!r})"), **sign)
            mark = self._known[key] = build.symbol(f"#{self.observation.name}#{len(self._known)}", signed)
            self.statistics[mark] = Statistic(symbol, kind, self.observation.name, f, formula, weight, partner)
            self._convert.symbols[mark.name] = symbol
        return self._known[key]

    def _in_the_row(self, f: Expr) -> Expr:
        columns = [e for e in f.walk() if e.op == "sym" and e.name in self._columns]
        return build.substitute(f, {e.name: self._statistic("value", e) for e in columns})

    def total(self, summand: Expr) -> Expr:
        if self.rows in (0, 1):
            return self._in_the_row(summand) if self.rows else ZERO
        return build.add(*[c * self._total(f) for f, c in separate(summand, self._columns).items()])

    def _total(self, f: Expr) -> Expr:
        if f is ONE:
            return self.size
        if f.op == "where" and f.args[1] is ZERO and (f.args[2] is ONE or f.args[2].op == "sym"):
            return self._total(f.args[2]) - self._total(where(f.args[0], f.args[2], ZERO))
        return self.size * self._statistic("mean", f) if f in self._averaged else self._statistic("sum", f)

    def least(self, f: Expr) -> Expr:
        if self.rows in (0, 1):
            return self._in_the_row(f) if self.rows else INF
        coefficient, rest = build.split_coefficient(f)
        return build.mul(coefficient, self._statistic("min" if coefficient > 0 else "max", rest))

    def _mean(self, asked: AskedMoments, value: Expr) -> Expr:
        return ZERO if self.rows == 0 else self.total(asked.weight * value) / self.total(asked.weight)

    def _squares(self, asked: AskedMoments, name: str, j: int, k: int) -> Expr:
        f, g = asked.values[j], asked.values[k]
        if name in self._raw:
            return self.total(asked.weight * f * g)
        if self.rows in (0, 1):
            return ZERO
        key = ("squares", f, asked.weight, g)
        if key not in self._known:
            own = "S" if len(asked.values) == 1 and f.op == "sym" else f"S_{f!r}{g!r}"
            own = own if f.op == g.op == "sym" else "S"
            self._statistic("squares", f, self._names.fresh(own, *(f"S_{k}" for k in range(2, 9))), asked.weight, g)
        return self._known[key]

    def _spread(self, e: Expr, asked: AskedMoments, name: str) -> Expr:
        """A sum of squared residuals over rows that stand for the co-moments."""
        residual = separate(e.args[0].args[0], frozenset(e.value.columns))
        slopes = sorted((e.value.columns.index(column.name), slope) for column, slope in residual.items())
        return build.add(*[a * b * self._squares(asked, name, *sorted((j, k))) for j, a in slopes for k, b in slopes])

    def _note_squares(self, terms: tuple[Term, ...]) -> None:
        """A regression through the origin reads best with raw sums of products, for which the means count as 0."""
        for (asked, _), symbols in self.ledger.centred.items():
            means = dict.fromkeys(symbols.means, ZERO)
            factors = [f for term in terms for f in term.value.factors if not means.keys().isdisjoint(f.walk())]
            squared = all(build.split_exponent(f)[1].value == 2 for f in factors)
            if squared and all(build.rewrite(f, means.get) is ZERO for f in factors):
                self._raw.add(symbols.name)
                self._averaged -= set(asked.values)

    def owns(self, e: Expr) -> bool:
        """Whether it is one of the ledger's symbols or sums."""
        name = e.value.table if e.op == "sum" else e.name if e.op in ("sym", "at") else ""
        return name.startswith(self._prefix)

    def meaning(self, e: Expr) -> Expr | None:
        """One of the ledger's symbols or sums, in terms of the statistics."""
        if not self.owns(e):
            return None
        for entries, read in ((self.ledger.sums, self.total), (self.ledger.minima, self.least)):
            for (f, _), symbol in entries.items():
                if symbol is e:
                    return read(f)
        for (asked, _), symbols in self.ledger.centred.items():
            if found := self._moment(e, asked, symbols):
                return found
        summand = self.tallied(e)
        if summand is None:
            return None
        if self.rows in (0, 1):
            return self.total(summand)
        parts = separated(summand, self._parameters, self._columns)
        if parts is None:
            return build.total(self.table, summand)
        return build.add(*[feature * self.total(coefficient) for feature, coefficient in parts.items()])

    def _moment(self, e: Expr, asked: AskedMoments, symbols: MomentSymbols) -> Expr | None:
        spreads = (symbols.spread_name(True), symbols.spread_name(False))
        if e.op == "sum":
            return self._spread(e, asked, symbols.name) if e.value.table in spreads else None
        if e in symbols.means:
            return ZERO if symbols.name in self._raw else self._mean(asked, asked.values[symbols.means.index(e)])
        if e.name in spreads:
            return self._squares(asked, symbols.name, 0, 0)
        return self.total(asked.weight) if e is symbols.weight else None

    def tallied(self, e: Expr) -> Expr | None:
        """What each row adds to a sum over one of the ledger's tallies."""
        for tally, rows in self.ledger.tallies.items():
            if e.op == "sum" and e.value == rows:
                summand = build.substitute(e.args[0], dict(zip(rows.columns, tally.values, strict=True)))
                if tally.weight.op == "where" and tally.weight.args[1:] in ((ONE, ZERO), (ZERO, ONE)):
                    return where(tally.weight.args[0], *[summand * side for side in tally.weight.args[1:]])
                return tally.weight * summand
        return None

    def logs_in(self, e: Expr) -> Expr | None:
        """What each row adds to a tally or a sum of logarithms."""
        for (f, _), symbol in self.ledger.sums.items():
            if symbol is e and any(factor.op == "ln" and factor.free & self._columns for factor in f.factors):
                return f
        return self.tallied(e)

    def log_product(self, summand: Expr) -> Expr:
        """The total of a log factor that has no parameters, such as -log x!."""
        if self.rows in (0, 1) or summand.free.isdisjoint(self._columns):
            return self.total(summand)
        return ln(self._statistic("product", summand, self._names.fresh(f"h({self.observation.name})")))

    def facts(self) -> Iterator[Expr]:
        """Totals that cannot be negative, though their parts do not show it."""
        yield from (self.total(f) for (f, _), symbol in self.ledger.sums.items() if symbol.nonnegative)
        orders = [e.args for rule in self.observation.rules for e in conjuncts(rule.holds) if e.op in ("le", "lt")]
        for gap in [b - a for a, b in orders] + [ln(b) - ln(a) for a, b in orders if a.nonnegative and a is not ZERO]:
            features = separate(gap, self._columns).keys() - {ONE}
            if features and all(("sum", f, ONE, ONE) in self._known for f in features):
                yield self.total(gap)
        for kind, f, *_ in list(self._known):
            if kind == "min" and ("max", f, ONE, ONE) in self._known:
                yield self._known["max", f, ONE, ONE] - self._known[kind, f, ONE, ONE]
