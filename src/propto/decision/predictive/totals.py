"""Totals over new rows that share one value of the parameters, for the families that are closed under sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import separate
from propto.algebra.node import Expr, Rows
from propto.algebra.program import Environment, evaluate
from propto.algebra.tables import Table
from propto.decision.predictive.new_rows import Kind
from propto.decision.simulation.prior_predictive import value_of
from propto.families import FAMILIES
from propto.inference.normalising_constants import computable
from propto.model.distributions.distribution import Distribution, Point, Standard


class _OverRows:
    """A sum over a table as a function of the parameters. It is opaque, or normals in it would be merged row by row."""

    def __init__(self, summand: Expr, table: Table, names: Sequence[str]) -> None:
        self._total = build.total(Rows("#new rows", tuple(table.columns)), computable(summand))
        self._table, self._names = table, names

    def __call__(self, environment: Environment, *values: Any) -> Any:
        known = {**environment, "#new rows": self._table, **dict(zip(self._names, values, strict=True))}
        return evaluate(self._total, known)


def symbols_in(expressions: Sequence[Expr], names: frozenset[str]) -> list[Expr]:
    found = {part.name: part for e in expressions for part in e.walk() if part.op == "sym" and part.name in names}
    return [found[name] for name in sorted(found)]


def over_rows(e: Expr, table: Table, unknowns: frozenset[str], environment: Environment) -> Expr:
    """The sum of `e` over the table. Whatever factors out of it does, so that closed forms still show."""
    if e.free.isdisjoint(table.columns):
        return e * float(table.weight.sum())
    terms = []
    for feature, coefficient in separate(e, unknowns).items():
        if feature.free.isdisjoint(table.columns):
            terms.append(
                feature * float((value_of(coefficient, {**environment, **table.columns}) * table.weight).sum())
            )
        else:
            symbols = symbols_in([e], unknowns)
            return build.opaque(_OverRows(e, table, [symbol.name for symbol in symbols]), *symbols)
    return build.add(*terms)


def closed_total(
    kinds: Sequence[Kind], unknowns: frozenset[str], environment: Environment
) -> tuple[Distribution, Expr] | None:
    """The distribution of the total less a shift, and that shift."""

    def summed(values: Sequence[Expr]) -> Expr:
        pairs = zip(values, kinds, strict=True)
        return build.add(*[over_rows(value, kind.table, unknowns, environment) for value, kind in pairs])

    first, members = kinds[0].distribution, [kind.distribution for kind in kinds]
    count = summed([ONE] * len(kinds))
    if count is ONE:
        return first, ZERO
    if isinstance(first, Point):
        return Point(first.variable, summed([each.lower for each in members])), ZERO
    if not isinstance(first, Standard) or not (closure := first.family.sums):
        return None
    adding, shared = zip(*[closure.split(*m.arguments) for m in members if isinstance(m, Standard)], strict=True)
    if len(set(shared)) > 1 or any(e.free & kind.table.columns.keys() for e in shared[0] for kind in kinds):
        return None
    arguments = closure.join(*map(summed, zip(*adding, strict=True)), *shared[0])
    return Standard(FAMILIES[closure.family], first.variable, arguments), closure.shift * count
