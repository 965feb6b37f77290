"""Statistics taken where the rows are: by Polars' streaming engine, DuckDB or Spark.

One pass checks the rows and takes counts, sums and minima. Moments need a second, and each tally one more.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import narwhals as nw
import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.data import aggregation, fingerprint
from propto.data.in_memory import Answer, infinities_cancel
from propto.data.lazy.rows import LazyRows, floats
from propto.data.lazy.tallies import DistinctRows
from propto.data.lazy.translation import choose, floor, number
from propto.data.provenance import Provenance
from propto.data.request import AskedMoments, CoMoments, Statistics, Tallied, Tally

_LOW_BITS = 26  # a row's hash is summed in two halves, so that 64 bits hold each total
_SCALE = fingerprint.UNITS / 2**_LOW_BITS


class _Query:
    """Totals for each group, gathered one by one and fetched together."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = list(keys)
        self._terms: dict[str, nw.Expr] = {}
        self._totals: list[nw.Expr] = []

    def add(self, term: nw.Expr, how: Callable[[nw.Expr], nw.Expr] = nw.Expr.sum) -> str:
        name = f"s{len(self._terms)}"
        self._terms[name] = term
        self._totals.append(how(nw.col(name)))
        return name

    def count(self, truth: nw.Expr) -> str:
        return self.add(truth.cast(nw.Int64))

    def over(self, frame: Any) -> Any:
        frame = frame.with_columns(**self._terms)
        return frame.group_by(self._keys).agg(*self._totals) if self._keys else frame.select(*self._totals)


class _FirstPass:
    def __init__(self, rows: LazyRows) -> None:
        self._rows, self._translation, plan = rows, rows.translation, rows.plan
        self._query = query = _Query(list(rows.keys))
        self._weight = self._translation.column(choose(rows.used, 1 if rows.weight is None else rows.weight, 0))
        self.used, self.wanted, self.weight = query.count(rows.used), query.count(rows.wanted), query.add(self._weight)
        self.censored = query.count(rows.used & rows.pushed(plan.censored, plan.censored))
        knows = self._translation.knows
        values = {name: number(value) for name, value in self._translation.constants.items()} | rows.values
        identity = self._translation.column(number(0) + fingerprint.identity(plan.identity, values, rows.weight))
        hashed = self._hashed(identity)
        self.hashes = self._halves(hashed)
        self.context = {
            role: self._halves(self._hashed(fingerprint.qualified(identity, self._translation.value(e))))
            for role, e in plan.context.items()
            if knows(e)
        }
        self.covariates = {name: query.add(choose(rows.used, values[name] * hashed, 0)) for name in plan.covariates}
        self.gaps = {name: None if each is None else query.count(each) for name, each in rows.gaps().items()}
        rows.faults += [rows.used & ~self._translation.truth(rule.holds) for rule in plan.rules if knows(rule.holds)]
        self.sums = {e: self._sum(build.add(*filter(knows, e.terms))) for e in plan.sums}
        self.minima = {e: query.add(self._on_used(e, math.inf), nw.Expr.min) for e in filter(knows, plan.minima)}
        self.moments = {m: self._centres(m) for m in plan.moments if all(map(knows, (m.weight, *m.values)))}
        at_fault = nw.any_horizontal(*rows.faults, ignore_nulls=False)
        faults = query.count(at_fault)
        self.lazy = query.over(self._translation.frame)
        self.found = rows.table.fetch(self.lazy)
        if self.total(faults):
            raise rows.refusal(at_fault)

    def total(self, name: str) -> int:
        return int(self.found[name].cast(nw.Int64).sum())

    def fingerprint(self, halves: tuple[str, str]) -> int:
        high, low = map(self.total, halves)
        return ((high << _LOW_BITS) + low) % fingerprint.MODULUS

    def provenance(self, left_out: int) -> Provenance:
        return Provenance.of(
            {role: self.fingerprint(halves) for role, halves in self.context.items()},
            {name: float(floats(self.found, each).sum()) / _SCALE for name, each in self.covariates.items()},
            {name: left_out if each is None else self.total(each) for name, each in self.gaps.items()},
            self._rows.weight is not None,
        )

    def _hashed(self, identity: nw.Expr) -> nw.Expr:
        column = self._translation.column
        hashed = column(fingerprint.scrambled(identity, floor) * _SCALE)
        return column(choose(self._rows.used & hashed.is_finite(), hashed, 0))

    def _halves(self, hashed: nw.Expr) -> tuple[str, str]:
        high = self._translation.column(floor(hashed))
        low = (hashed - high) * float(2**_LOW_BITS)
        return self._query.add(high.cast(nw.Int64)), self._query.add(low.cast(nw.Int64))

    def _on_used(self, e: Expr, elsewhere: float) -> nw.Expr:
        value = self._translation.column(choose(self._rows.used, self._translation.value(e), elsewhere))
        self._rows.faults.append(value.is_nan())
        return value

    def _sum(self, e: Expr) -> str:
        return self.weight if e is ONE else self._query.add(self._on_used(e, 0) * self._weight)

    def _centres(self, asked: AskedMoments) -> tuple[nw.Expr, list[nw.Expr], list[nw.Expr]]:
        """The rows' weight and values, and for each value a point near its mean, in terms of this pass's totals."""
        query, column = self._query, self._translation.column
        weight = column(self._on_used(asked.weight, 0) * self._weight)
        values = [column(choose(weight > 0, self._translation.value(e), 0)) for e in asked.values]
        self._rows.faults += [~each.is_finite() for each in (weight, *values)]
        total, centres = nw.col(query.add(weight)), []
        for value in values:
            mean = nw.col(query.add(value * weight)) / total
            least = nw.col(query.add(choose(weight > 0, value, math.inf), nw.Expr.min))
            most = nw.col(query.add(choose(weight > 0, value, -math.inf), nw.Expr.max))
            centres.append(choose(total > 0, choose(least == most, least, mean), 0))  # equal values have no spread
        return weight, values, centres


class _Reduction:
    def __init__(self, rows: LazyRows) -> None:
        self._rows, self._first = rows, _FirstPass(rows)
        groups = rows.groups(self._first.found)
        self._labels = () if groups is None else groups.labels
        self._size = 1 if groups is None else len(groups.counts)
        self._codes = np.zeros(1, np.intp) if groups is None else groups.codes
        self._used = self._first.total(self._first.used)
        self._distinct = DistinctRows(rows, self._labels, self._used)

    def answer(self) -> Answer:
        first, plan = self._first, self._rows.plan
        for rule in plan.rules:
            if not self._rows.translation.knows(rule.holds):
                self._needed(ONE, [rule.holds], False, lambda holds: holds != 0)
        optional, left_out = plan.request.evidence_only, first.total(first.wanted) - self._used
        statistics = Statistics(
            self._by_group(first.used).astype(np.int64),
            float(floats(first.found, first.weight).sum()),
            first.total(first.censored),
            left_out,
            tuple(self._sum(e, asked in optional) for e, asked in zip(plan.sums, plan.request.sums, strict=True)),
            tuple(map(self._minimum, plan.minima)),
            tuple(map(self._moments, plan.moments)),
            tuple(
                self._tally(t, asked in optional) for t, asked in zip(plan.tallies, plan.request.tallies, strict=True)
            ),
            first.provenance(left_out),
        )
        return Answer(self._labels, statistics, first.fingerprint(first.hashes))

    def _by_group(self, name: str) -> Array:
        keyed = self._codes >= 0
        return _totals(self._codes[keyed], floats(self._first.found, name)[keyed], self._size)

    def _needed(self, weight: Expr, values: Sequence[Expr], grouped: bool, valid: Callable[[Array], Array]) -> Tallied:
        rows = self._distinct.of(weight, values, grouped, valid)
        if rows is None:
            raise aggregation.too_many_rows(self._rows.plan.request.name)
        return rows

    def _sum(self, e: Expr, optional: bool) -> Array:
        total = self._by_group(self._first.sums[e])
        rest = build.add(*[term for term in e.terms if not self._rows.translation.knows(term)])
        if rest is not ZERO:
            rows = (self._distinct.of if optional else self._needed)(ONE, [rest], True, _is_number)
            if rows is None:
                return np.full(self._size, np.nan)
            total += _totals(rows.group, rows.values[0] * rows.weight, self._size)
        if np.isnan(total).any():
            raise infinities_cancel(e)
        return total

    def _minimum(self, e: Expr) -> Array:
        if e in self._first.minima:
            return np.where(self._by_group(self._first.used) > 0, self._by_group(self._first.minima[e]), np.inf)
        rows, least = self._needed(ONE, [e], True, _is_number), np.full(self._size, np.inf)
        np.minimum.at(least, rows.group, rows.values[0])
        return least

    def _tally(self, asked: Tally, optional: bool) -> Tallied:
        rows = (self._distinct.of if optional else self._needed)(asked.weight, asked.values, asked.grouped, _is_number)
        if rows is None:
            return aggregation.unknown_tally(len(asked.values))
        return aggregation.tallied(rows.group if asked.grouped else None, rows.values, rows.weight, len(rows.weight))

    def _moments(self, asked: AskedMoments) -> CoMoments:
        if asked in self._first.moments:
            return self._second_pass(*self._first.moments[asked])
        rows = self._needed(asked.weight, asked.values, True, np.isfinite)
        values = np.array(rows.values).reshape(len(asked.values), len(rows.weight))
        return aggregation.comoments(values, rows.weight, rows.group, self._size)

    def _second_pass(self, weight: nw.Expr, values: list[nw.Expr], centres: list[nw.Expr]) -> CoMoments:
        query, size, width = _Query(list(self._rows.keys)), self._size, len(values)
        named = {f"centre{i}": centre for i, centre in enumerate(centres)}
        deviations = [value - nw.col(name) for value, name in zip(values, named, strict=True)]
        total = query.add(weight)
        points = [query.add(nw.col(name), nw.Expr.min) for name in named]
        offsets = [query.add(deviation * weight) for deviation in deviations]
        pairs = combinations_with_replacement(range(width), 2)
        products = {(i, j): query.add(deviations[i] * deviations[j] * weight) for i, j in pairs}
        found = self._rows.table.fetch(query.over(self._beside(named).filter(weight > 0)))
        places = self._distinct.places(found)

        def gathered(names: Sequence[str]) -> Array:
            return np.array([_totals(places, floats(found, name), size) for name in names]).reshape(len(names), size).T

        weights = gathered([total])
        offset = gathered(offsets) / np.where(weights > 0, weights, 1.0)
        square = gathered([products[min(i, j), max(i, j)] for i in range(width) for j in range(width)])
        return aggregation.recentred(
            weights[:, 0], gathered(points) + offset, square.reshape(size, width, width), offset
        )

    def _beside(self, centres: dict[str, nw.Expr]) -> Any:
        """The rows, each with its own group's centres."""
        frame, first, keys = self._rows.translation.frame, self._first, list(self._rows.keys)
        if not keys or not centres:
            numbers = first.found.with_columns(**centres)
            return frame.with_columns(**{name: number(floats(numbers, name)[0]) for name in centres})
        totals = first.found.lazy() if frame.implementation.is_polars() else first.lazy
        return frame.join(totals.select(*keys, **centres), on=keys)


def _totals(group: Array, values: Array, size: int) -> Array:
    return np.bincount(group, values, size).astype(float)


def _is_number(values: Array) -> Array:
    return np.asarray(~np.isnan(values))


def pushed_down(rows: LazyRows) -> Answer:
    return _Reduction(rows).answer()
