"""The statistics that a model asks for, from others that were taken of the same rows.

They differ when a file was saved by a release with other algebra, and when a constant starts to vary by row.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, ONE, ZERO
from propto.algebra.collect import partition
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.caching import cached_property
from propto.data import aggregation
from propto.data.request import AskedMoments, CoMoments, Request, Statistics, Tallied, Tally
from propto.errors import DataError
from propto.model.expressions import truth
from propto.saved.linear import LinearSpan
from propto.saved.tallies import Evaluated, TalliedRows

_MOST_CANCELLATION = 1e5


class UnrecoverableError(DataError):
    """Its text names a statistic that those in hand do not determine."""


def recovered(wanted: Request, stored: Request, statistics: Statistics, plain: Callable[[Expr], Expr]) -> Statistics:
    """`plain` writes an expression of either request in common terms."""
    known = _Known(_rewritten(stored, plain), statistics)
    asked = _rewritten(wanted, plain)
    sums, minima, moments, tallies = [], [], [], []

    def lacks(what: str, *expressions: Expr) -> UnrecoverableError:
        return UnrecoverableError(f"{what} {', '.join(map(str, expressions))}")

    for own, e in zip(wanted.sums, asked.sums, strict=True):
        if (total := known.sum(e)) is None and own not in wanted.evidence_only:
            raise lacks("the sum of", own)
        sums.append(np.full(known.size, np.nan) if total is None else total)
    for own, e in zip(wanted.minima, asked.minima, strict=True):
        if (least := known.minimum(e)) is None:
            raise lacks("the least value of", own)
        minima.append(least)
    for own_moments, each in zip(wanted.moments, asked.moments, strict=True):
        if (spread := known.moments(each)) is None:
            raise lacks("the mean and spread of", *own_moments.values)
        moments.append(spread)
    for own_tally, tally in zip(wanted.tallies, asked.tallies, strict=True):
        if (rows := known.tally(tally)) is None and own_tally not in wanted.evidence_only:
            raise lacks("every row's", *own_tally.values)
        tallies.append(rows or aggregation.unknown_tally(len(tally.values)))
    return replace(statistics, sums=(*sums,), minima=(*minima,), moments=(*moments,), tallies=(*tallies,))


def _rewritten(request: Request, plain: Callable[[Expr], Expr]) -> Request:
    return replace(
        request,
        sums=(*map(plain, request.sums),),
        minima=(*map(plain, request.minima),),
        moments=tuple(AskedMoments(plain(m.weight), (*map(plain, m.values),)) for m in request.moments),
        tallies=tuple(Tally(plain(t.weight), (*map(plain, t.values),), t.grouped) for t in request.tallies),
    )


class _Known:
    """What follows from one variable's statistics. A method gives None for what does not."""

    def __init__(self, request: Request, statistics: Statistics) -> None:
        self.size, self._statistics = len(statistics.rows), statistics
        self._sums = {e: v for e, v in zip(request.sums, statistics.sums, strict=True) if not np.isnan(v).any()}
        if self.size == 1:
            self._sums.setdefault(ONE, np.array([statistics.weight], dtype=float))
        self._minima = dict(zip(request.minima, statistics.minima, strict=True))
        self._moments = dict(zip(request.moments, statistics.moments, strict=True))
        tallies = zip(request.tallies, statistics.tallies, strict=True)
        self._tallies = {tally: rows for tally, rows in tallies if not np.isnan(rows.weight).any()}

    @cached_property
    def _totals(self) -> tuple[LinearSpan, list[Array]]:
        """The sums, with those that moments imply."""
        pairs = list(self._sums.items())
        for asked, found in self._moments.items():
            mean, places = found.mean, range(len(asked.values))
            pairs.append((asked.weight, found.weight))
            pairs += [(asked.weight * asked.values[i], found.weight * mean[:, i]) for i in places]
            for i, j in combinations_with_replacement(places, 2):
                products = found.centred[:, i, j] + found.weight * mean[:, i] * mean[:, j]
                pairs.append((asked.weight * asked.values[i] * asked.values[j], products))
        return LinearSpan(e for e, _ in pairs), [values for _, values in pairs]

    @cached_property
    def _rows(self) -> list[TalliedRows]:
        found = [TalliedRows(*each) for each in self._tallies.items()]
        if self._statistics.rows.max(initial=0) <= 1 and (weight := self._combined(ONE)) is not None:
            groups = np.flatnonzero(weight)  # each has one row, which its statistics give away
            values = {e: sums[groups] / weight[groups] for e, sums in self._sums.items() if e.free}
            values |= {e: least[groups] for e, least in self._minima.items()}
            for asked, moments in self._moments.items():
                if not asked.weight.free and moments.weight[groups].all():
                    values |= zip(asked.values, moments.mean[groups].T, strict=True)
            single = Tallied(groups, (*values.values(),), weight[groups])
            found.append(TalliedRows(Tally(ONE, (*values,), True), single))
        return found

    def _evaluated(self, weight: Expr, *values: Expr, grouped: bool = True) -> Iterator[Evaluated]:
        usable = (rows for rows in self._rows if rows.grouped or not grouped or self.size == 1)
        return filter(None, (rows.evaluated(weight, values) for rows in usable))

    def sum(self, e: Expr) -> Array | None:
        if e in self._sums:
            return self._sums[e]
        factor, rest = partition(e, lambda each: not each.free)
        number = evaluate(factor, {})
        total = self._combined(rest) if e is not ZERO else np.zeros(self.size)
        if total is not None and (np.isfinite(number) or (np.isinf(number) and rest.nonnegative)):
            return np.where(total == 0, 0.0, number * total)  # a logarithm of 0 times a count of 0 is 0
        return next((np.bincount(rows.group, rows.weight, self.size) * 1.0 for rows in self._evaluated(e)), None)

    def _combined(self, e: Expr) -> Array | None:
        """As a linear combination of the totals, unless too many digits cancel."""
        span, totals = self._totals
        if (multiples := span.combination(e)) is None:
            return None
        terms = np.array([np.zeros(self.size), *(multiple * totals[place] for place, multiple in multiples.items())])
        total, size = terms.sum(axis=0), np.abs(terms).sum(axis=0)
        is_exact = (terms % 1 == 0).all(axis=0) & (size < 2**53)
        scale = np.abs(total) if e.nonnegative else np.abs(total).max(initial=0)
        return total if (is_exact | (size <= _MOST_CANCELLATION * scale)).all() else None

    def minimum(self, e: Expr) -> Array | None:
        if e in self._minima:
            return self._minima[e]
        condition, value = _conditional(e)
        if not value.free:
            rows = self._statistics.rows if condition is ONE else self.sum(condition)
            return None if rows is None else np.where(rows > 0, evaluate(value, {}), np.inf)
        for other, least in self._minima.items():
            own_condition, own_value = _conditional(other)
            line = LinearSpan([ONE, own_value]).combination(value) if own_condition is condition else None
            if line and line.get(1, 0) > 0:
                return line[1] * least + line.get(0, 0)
        for found in self._evaluated(condition, value):
            least = np.full(self.size, np.inf)
            np.minimum.at(least, found.group, found.values[0])
            return least
        return None

    def moments(self, asked: AskedMoments) -> CoMoments | None:
        if asked in self._moments:
            return self._moments[asked]
        for other, found in self._moments.items():
            if mapped := _mapped(asked, other, found):
                return mapped
        if (weight := self.sum(asked.weight)) is not None:
            unvarying = CoMoments(weight, np.zeros((self.size, 0)), np.zeros((self.size, 0, 0)))
            if mapped := _mapped(asked, AskedMoments(asked.weight, ()), unvarying):
                return mapped
        for rows in self._evaluated(asked.weight, *asked.values):
            values = np.array(rows.values).reshape(len(asked.values), len(rows.weight))
            return aggregation.comoments(values, rows.weight, rows.group, self.size)
        return None

    def tally(self, asked: Tally) -> Tallied | None:
        if asked in self._tallies:
            return self._tallies[asked]
        rows = None
        unvarying = asked.weight is ZERO or not any(value.free for value in asked.values)
        if unvarying and (weight := self.sum(asked.weight)) is not None:
            groups = np.flatnonzero(weight)
            values = [np.full(len(groups), 0.0 if e.free else evaluate(e, {})) for e in asked.values]
            rows = Evaluated(groups, values, weight[groups])
        rows = rows or next(self._evaluated(asked.weight, *asked.values, grouped=asked.grouped), None)
        if rows is None or any(np.isnan(values).any() for values in rows.values):
            return None
        return aggregation.tallied(rows.group if asked.grouped else None, rows.values, rows.weight, len(rows.weight))


def _conditional(e: Expr) -> tuple[Expr, Expr]:
    """What a minimum is taken of, as the rows that count and the value on them."""
    if e.op != "where" or INF not in e.args[1:]:
        return ONE, e
    condition, yes, no = e.args
    return (truth(condition), yes) if no is INF else (build.call("not", condition), no)


def _mapped(asked: AskedMoments, stored: AskedMoments, found: CoMoments) -> CoMoments | None:
    """Where the weights are proportional, and the values are affine in the stored ones."""
    ratio = LinearSpan([stored.weight]).combination(asked.weight)
    if ratio is None:
        return None
    span = LinearSpan(stored.weight * value for value in (ONE, *stored.values))
    lines = np.zeros((len(asked.values), 1 + len(stored.values)))
    for line, value in zip(lines, asked.values, strict=True):
        if (multiples := span.combination(stored.weight * value)) is None:
            return None
        line[list(multiples)] = list(multiples.values())
    scale, slopes = ratio.get(0, 0.0), lines[:, 1:]
    weight = scale * found.weight
    mean = (lines[:, 0] + found.mean @ slopes.T) * (weight > 0)[:, None]
    return CoMoments(weight, mean, scale * slopes @ found.centred @ slopes.T)
