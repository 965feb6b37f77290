"""A stored tally, read as the rows that it counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.data.request import Tallied, Tally
from propto.model.expressions import truth
from propto.saved.linear import form_of


class Evaluated(NamedTuple):
    group: Array
    values: list[Array]
    weight: Array  # never 0


class TalliedRows:
    def __init__(self, meaning: Tally, tallied: Tallied) -> None:
        self.grouped, self._tallied = meaning.grouped, tallied
        self._weight = _as_product(meaning.weight)
        self._columns = {f"\0{place}": column for place, column in enumerate(tallied.values)}
        self._known = dict(zip(meaning.values, map(build.symbol, self._columns), strict=True))
        for value in meaning.values * 2:  # k from k + 1, and then n from n - k
            self._solve(value)

    def _solve(self, value: Expr) -> None:
        form = form_of(value)
        unknown = [feature for feature in form if feature.free and feature not in self._known]
        if len(unknown) == 1:
            others = [c * self._known.get(feature, feature) for feature, c in form.items() if feature not in unknown]
            self._known[unknown[0]] = (self._known[value] - build.add(*others)) / form[unknown[0]]

    def _on_rows(self, e: Expr) -> Array | None:
        e = build.rewrite(e, self._known.get)
        if not e.free <= self._columns.keys():
            return None
        return np.broadcast_to(evaluate(e, self._columns), len(self._tallied.weight))

    def evaluated(self, weight: Expr, values: Sequence[Expr]) -> Evaluated | None:
        """These values on the rows that have this weight, if the tally determines them."""
        if self._weight is not ONE:
            weight = _as_product(weight)
            if self._weight is ZERO or any(f.free and f not in weight.factors for f in self._weight.factors):
                return None  # the tally may have dropped rows that count here
        ratio, *columns = (self._on_rows(e) for e in (weight / self._weight, *values))
        if ratio is None:
            return None
        weights = self._tallied.weight * ratio
        kept = np.flatnonzero(weights)
        found = [column[kept] for column in columns if column is not None]
        if len(found) < len(values) or any(np.isnan(each).any() for each in (weights, *found)):
            return None
        return Evaluated(self._tallied.group[kept], found, weights[kept])


def _as_product(e: Expr) -> Expr:
    if e.op == "where" and ZERO in e.args[1:]:
        condition, yes, no = e.args
        return truth(condition) * _as_product(yes) if no is ZERO else build.call("not", condition) * _as_product(no)
    return e
