"""Statistics of rows that are in memory, taken in cache-sized blocks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.algebra.tables import BLOCK
from propto.arrays import Array
from propto.data import aggregation, fingerprint
from propto.data.provenance import NO_PLACES, Places, Provenance, added
from propto.data.request import AskedMoments, CoMoments, Statistics, Tallied, Tally
from propto.data.rows import CheckedRows, RowBlock
from propto.errors import DataError, ProptoError
from propto.parallel import each_block

_SHARES = 4  # fixed, so that the order of additions does not depend on the machine
_ROWS_AT_ONCE, _FEWEST_TO_SHARE = 2 * BLOCK, 8 * BLOCK
_MOST_TO_COUNT = BLOCK // 8  # with more groups, a fresh array of totals for each block costs more than the block


class Answer(NamedTuple):
    """One request's statistics, for the groups that its own rows have."""

    labels: tuple[Array, ...]
    statistics: Statistics
    fingerprint: int


class _Kept(NamedTuple):
    """Rows set aside until every block has been read."""

    group: Array | None
    values: Sequence[Array]
    weight: Array | None
    length: int


class _Totals:
    """Running totals over some of the blocks."""

    def __init__(self, rows: CheckedRows) -> None:
        plan = rows.plan
        self.rows = rows
        self.size = size = 1 if rows.groups is None else len(rows.groups.counts)
        self.used = self.censored = self.left_out = self.fingerprint = 0
        self.weight = 0.0
        self.dropped: list[Array] = []
        self.context, self.covariates = dict.fromkeys(plan.context, 0), dict.fromkeys(plan.covariates, 0.0)
        self.gaps: dict[str, int] = {}
        self.skipped = NO_PLACES
        self.sums = {e: np.zeros(size) for e in plan.sums}
        self.per_row: dict[Expr, float] = {}  # summands that are the same on every row, so that counts give their sums
        many = size > _MOST_TO_COUNT and not rows.weighted  # so that each sum waits on memory
        self.complements = {1 - e: e for e in plan.sums if many and rows.is_whole(e) and 1 - e in self.sums}
        self.minima = {e: np.full(size, np.inf) for e in plan.minima}
        self.moments: list[list[Any]] = [[] for _ in plan.moments]
        self.tallies: list[list[_Kept]] = [[] for _ in plan.tallies]

    def read(self, start: int, stop: int) -> "_Totals":
        for first in range(start, stop, _ROWS_AT_ONCE):
            block = self.rows.block(first, min(first + _ROWS_AT_ONCE, stop))
            self.left_out += block.left_out
            if block.gaps:
                self.gaps = added(self.gaps, block.gaps)
            if block.skipped is not None:
                self.skipped = self.skipped.beside(Places.of(block.skipped), first)
            if block.dropped is not None:
                self.dropped.append(block.dropped)
            if block.length:
                self._add(block)
        return self

    def _add(self, block: RowBlock) -> None:
        plan = self.rows.plan
        found = dict(zip(plan.outputs, plan.program(block.values), strict=True))
        for rule in plan.rules:
            holds = found[rule.holds]
            if np.count_nonzero(holds) < holds.size:
                raise self.rows.broken(rule, block.row(holds == 0))
        weight = block.length if block.weight is None else float(block.weight.sum())
        self.used += block.length
        self.weight += weight
        if plan.censored is not ZERO:
            self.censored += int(np.count_nonzero(_each_row(found[plan.censored], block)))
        self._fingerprint(found, block)
        for e, total in self.sums.items():
            if e not in self.complements:
                self._sum(e, found[e], total, block, weight)
        for e, least in self.minima.items():
            self._minimum(e, found[e], least, block)
        for moments, parts in zip(plan.moments, self.moments, strict=True):
            kept = self._keep(moments, found, block, block.group)
            parts.append(kept if block.group is not None else _comoments(kept, 1))
        for tally, kept_rows in zip(plan.tallies, self.tallies, strict=True):
            kept_rows.append(self._keep(tally, found, block, block.group if tally.grouped else None))

    def _fingerprint(self, found: dict[Expr, Any], block: RowBlock) -> None:
        plan = self.rows.plan
        identity = _each_row(fingerprint.identity(plan.identity, block.values, block.weight), block)
        hashes = fingerprint.scrambled_array(identity)
        self.fingerprint += fingerprint.total(hashes)
        for role, e in plan.context.items():
            self.context[role] += fingerprint.of_array(fingerprint.qualified(identity, found[e]))
        for symbol in plan.covariates:
            self.covariates[symbol] += float(np.einsum("i,i", hashes, _each_row(block.values[symbol], block)))

    def _sum(self, e: Expr, value: Any, total: Array, block: RowBlock, weight: float) -> None:
        terms = value if block.weight is None else value * block.weight
        if block.group is None:
            whole = np.add.reduce(terms) if value.ndim else value * weight
            total[0] += whole
        else:
            whole = np.add.reduce(terms, axis=None)
            if not terms.ndim:
                self.per_row[e] = terms
            elif self.size > _MOST_TO_COUNT:
                np.add.at(total, block.group, terms)
            else:
                total += np.bincount(block.group, terms, self.size)
        if whole != whole and np.isnan(value).any():
            raise self.rows.undefined(e, block.row(np.isnan(value)))

    def _minimum(self, e: Expr, value: Any, least: Array, block: RowBlock) -> None:
        smallest = value.min()
        if smallest != smallest:
            raise self.rows.undefined(e, block.row(np.isnan(value)))
        if block.group is None:
            least[0] = min(least[0], smallest)
        else:
            np.minimum.at(least, block.group, _each_row(value, block))

    def _keep(self, asked: AskedMoments | Tally, found: dict[Expr, Any], block: RowBlock, group: Array | None) -> _Kept:
        values = [_each_row(found[e], block) for e in asked.values]
        weight = block.weight
        counts: Array | bool = True
        if asked.weight is not ONE:
            own = _each_row(found[asked.weight], block)
            if not np.isfinite(own).all():
                raise self.rows.undefined(asked.weight, block.row(~np.isfinite(own)))
            weight = own if weight is None else own * weight
            counts = weight > 0
        for e, value in zip(asked.values, values, strict=True):
            if not math.isfinite(np.add.reduce(value)):
                bad = counts & (np.isnan(value) if isinstance(asked, Tally) else ~np.isfinite(value))
                if bad.any():
                    raise self.rows.undefined(e, block.row(bad))
        if weight is None or np.all(counts):
            return _Kept(group, values, weight, block.length)
        rows = np.flatnonzero(counts)
        return _Kept(None if group is None else group[rows], [v[rows] for v in values], weight[rows], len(rows))

    def absorb(self, other: "_Totals") -> None:
        self.used += other.used
        self.weight += other.weight
        self.censored += other.censored
        self.left_out += other.left_out
        self.fingerprint += other.fingerprint
        self.dropped += other.dropped
        self.context, self.covariates = added(self.context, other.context), added(self.covariates, other.covariates)
        self.gaps, self.skipped = added(self.gaps, other.gaps), self.skipped.beside(other.skipped, 0)
        self.per_row |= other.per_row
        for e, total in self.sums.items():
            total += other.sums[e]
        for e, least in self.minima.items():
            np.minimum(least, other.minima[e], out=least)
        for own, more in zip([*self.moments, *self.tallies], [*other.moments, *other.tallies], strict=True):
            own += more


def _each_row(value: Any, block: RowBlock) -> Array:
    return value if getattr(value, "ndim", 0) else np.full(block.length, value)


def _joined(parts: list[_Kept], width: int) -> _Kept:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return _Kept(None, [np.zeros(0)] * width, None, 0)
    groups, values, weights, lengths = zip(*parts, strict=True)
    group, weight = (None if each[0] is None else np.concatenate(each) for each in (groups, weights))
    return _Kept(group, [np.concatenate(column) for column in zip(*values, strict=True)], weight, sum(lengths))


def _comoments(kept: _Kept, size: int) -> CoMoments:
    values = np.array(kept.values).reshape(len(kept.values), kept.length)
    return aggregation.comoments(values, kept.weight, kept.group if kept.length else np.zeros(0, np.intp), size)


def _finished_moments(asked: AskedMoments, parts: list[Any], size: int) -> CoMoments:
    if parts and isinstance(parts[0], CoMoments):
        return aggregation.pooled(parts)
    return _comoments(_joined(parts, len(asked.values)), size)


def _finished_tally(asked: Tally, parts: list[_Kept]) -> Tallied:
    return aggregation.tallied(*_joined(parts, len(asked.values)))


def answer(rows: CheckedRows) -> Answer:
    """The caller silences NumPy's warnings."""
    plan, length, groups = rows.plan, rows.length, rows.groups
    if length < _FEWEST_TO_SHARE:
        totals = _Totals(rows).read(0, length)
    else:
        shares = [(length * i // _SHARES, length * (i + 1) // _SHARES) for i in range(_SHARES)]
        totals, *others = each_block(lambda share: _Totals(rows).read(*share), shares, fewest=2)
        for other in others:
            totals.absorb(other)
    counts = np.array([totals.used]) if groups is None else groups.counts
    if totals.dropped:
        counts = counts - np.bincount(np.concatenate(totals.dropped), minlength=totals.size)
    for e, whole in totals.complements.items():
        totals.sums[e] = counts - totals.sums[whole]
    for e, number in totals.per_row.items():
        totals.sums[e] = np.where(counts > 0, counts * number, 0.0)
    for e, total in totals.sums.items():
        if total[0] != total[0] if totals.size == 1 else np.isnan(total).any():
            raise infinities_cancel(e)
    statistics = Statistics(
        counts,
        totals.weight,
        totals.censored,
        totals.left_out,
        tuple([totals.sums[e] for e in plan.sums]),
        tuple([totals.minima[e] for e in plan.minima]),
        tuple([_finished_moments(*each, totals.size) for each in zip(plan.moments, totals.moments, strict=True)]),
        tuple(map(_finished_tally, plan.tallies, totals.tallies)),
        Provenance.of(totals.context, totals.covariates, totals.gaps, rows.weighted, totals.skipped, length),
    )
    return Answer(() if groups is None else groups.labels, statistics, totals.fingerprint % fingerprint.MODULUS)


def infinities_cancel(e: Expr) -> ProptoError:
    return DataError(f"The model needs the sum of {e}, which is inf on some rows and -inf on others.")
