"""The statistics that one observed variable needs: their symbols, the request for them, and their values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, ONE, ZERO, call, where
from propto.algebra.node import Expr, Rows
from propto.algebra.tables import Table
from propto.arrays import Array, offsets_of
from propto.caching import cached_property
from propto.data.request import AskedMoments, CoMoments, Request, Statistics, Tally
from propto.errors import DataError
from propto.model.structure import Observation
from propto.numerics.tolerances import INDISTINCT


def group_index(keys: tuple[str, ...]) -> Expr:
    """The symbol for a group's place among the groups of these key columns."""
    return build.symbol("#" + "|".join(keys), nonnegative=True)


@dataclass
class MomentSymbols:
    """A weight, means and co-moments: for each group if `group` is given, else pooled."""

    name: str
    group: Expr | None
    size: int
    spreads: set[bool] = field(default_factory=set)  # whether the spread is used group by group, pooled, or both

    @property
    def weight(self) -> Expr:
        return _statistic(f"{self.name}.weight", self.group, nonnegative=True)

    @property
    def means(self) -> list[Expr]:
        return [_statistic(f"{self.name}.mean{j}", self.group) for j in range(self.size)]

    def spread(self, slopes: Sequence[Expr], apart: bool) -> Expr:
        """The weighted sum of squares of slopes · (values - means), in each group if `apart`, else over all groups."""
        self.spreads.add(apart)
        name, group = self.spread_name(apart), self.group if apart else None
        if self.size == 1:
            return _statistic(name, group, nonnegative=True) * slopes[0] ** 2
        rows = Rows(name, tuple(f"{name}.{j}" for j in range(self.size)))
        residual = build.add(*map(build.mul, slopes, map(build.symbol, rows.columns)))
        return build.total(rows, residual**2, *([group] if group else []))

    def values(self, environment: Mapping[str, Any]) -> tuple[Any, Array, Array]:
        """Of pooled moments: the weight, the means, and rows whose sums of products are the co-moments."""
        spread = environment[self.spread_name(False)]
        rows = np.sqrt([[spread]]) if self.size == 1 else np.column_stack(list(spread.columns.values()))
        return environment[self.weight.name], np.array([environment[mean.name] for mean in self.means]), rows

    def spread_name(self, apart: bool) -> str:
        return f"{self.name}.{'spread' if apart else 'within'}"

    def fill(self, environment: dict[str, Any], moments: CoMoments) -> None:
        weight, mean, centred = moments.weight, moments.mean, moments.centred
        if self.group is None and len(weight) != 1:
            weight, mean, centred = _pooled(moments)
        every = slice(None) if self.group else 0
        environment[f"{self.name}.weight"] = weight[every]
        for j in range(self.size):
            environment[f"{self.name}.mean{j}"] = mean[every, j]
        for apart in self.spreads:
            name, each = self.spread_name(apart), centred if apart else centred.sum(axis=0, keepdims=True)
            environment[name] = each[slice(None) if apart else 0, 0, 0] if self.size == 1 else _root_rows(name, each)


def _pooled(moments: CoMoments) -> tuple[Array, Array, Array]:
    weight = moments.weight.sum(keepdims=True)
    mean = moments.weight @ moments.mean / (weight if weight[0] else 1.0)
    apart = moments.mean - mean
    return weight, mean[None], (moments.centred.sum(axis=0) + (apart.T * moments.weight) @ apart)[None]


def _root_rows(name: str, centred: Array) -> Table:
    """Rows whose sums of products are the co-moments, so that a residual is formed before it is squared."""
    if np.isinf(centred).any():
        raise DataError("The data are so large that their squares overflow. Use larger units.")
    size = centred.shape[-1]
    scale = np.sqrt(np.einsum("gii->gi", centred))
    unit = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(centred / unit[:, :, None] / unit[:, None, :])
    values[values < INDISTINCT * size] = 0.0  # exactly collinear columns must stay so
    rows = (vectors.transpose(0, 2, 1) * np.sqrt(values)[:, :, None] * scale[:, None, :]).reshape(-1, size)
    columns = {f"{name}.{j}": np.ascontiguousarray(rows[:, j]) for j in range(size)}
    return Table(columns, np.ones(len(rows)), np.arange(len(centred) + 1) * size)


def _statistic(name: str, group: Expr | None, nonnegative: bool = False) -> Expr:
    return build.at(name, group, nonnegative) if group else build.symbol(name, nonnegative)


class Ledger:
    """Hands out a symbol for each statistic. The dictionaries say what each stands for."""

    def __init__(self, prefix: str, observation: Observation) -> None:
        self.observation = observation
        self.sums: dict[tuple[Expr, bool], Expr] = {}  # (summand, grouped) -> symbol
        self.minima: dict[tuple[Expr, bool], Expr] = {}
        self.centred: dict[tuple[AskedMoments, bool], MomentSymbols] = {}
        self.tallies: dict[Tally, Rows] = {}
        self._prefix = prefix
        self._needed: set[Expr | Tally] = set()
        comparisons = [e for rule in observation.rules for e in conjuncts(rule.holds) if e.op in ("le", "lt")]
        self._nonnegative = {e.args[1] - e.args[0] for e in comparisons}

    def is_nonnegative(self, e: Expr) -> bool:
        """Whether its form, or a rule that every row obeys, keeps it from being negative."""
        if e.op == "where":
            return all(map(self.is_nonnegative, e.args[1:]))
        return all(factor.nonnegative or factor in self._nonnegative for factor in e.factors)

    def _group(self, grouped: bool) -> Expr | None:
        return group_index(self.observation.keys) if grouped else None

    def sum(self, condition: Expr, value: Expr, grouped: bool, needed: bool = True) -> Expr:
        summand = where(condition, value, ZERO)
        if needed:
            self._needed.add(summand)
        fresh = _statistic(f"{self._prefix}.sum{len(self.sums)}", self._group(grouped), self.is_nonnegative(value))
        return self.sums.setdefault((summand, grouped), fresh)

    def least(self, condition: Expr, value: Expr, grouped: bool) -> Expr:
        fresh = _statistic(f"{self._prefix}.least{len(self.minima)}", self._group(grouped))
        return self.minima.setdefault((where(condition, value, INF), grouped), fresh)

    def moments(self, condition: Expr, weight: Expr, values: Sequence[Expr], grouped: bool) -> MomentSymbols:
        asked = AskedMoments(where(condition, weight, ZERO), tuple(where(condition, value, ZERO) for value in values))
        fresh = MomentSymbols(f"{self._prefix}.moments{len(self.centred)}", self._group(grouped), len(values))
        return self.centred.setdefault((asked, grouped), fresh)

    def tally(
        self,
        condition: Expr,
        summand: Expr,
        values: Mapping[str, Expr] | Iterable[Expr],
        grouped: bool,
        weight: Expr = ONE,
        needed: bool = True,
    ) -> Expr:
        """The sum of `summand` over distinct `values`, which it holds under their names or, given none, as they are."""
        marks = {build.symbol(n, v.nonnegative): v for n, v in values.items()} if isinstance(values, Mapping) else None
        marks = marks or {value: value for value in values if isinstance(value, Expr)}
        ordered = sorted(set(marks.values()), key=lambda value: value.key)
        asked = Tally(where(condition, weight, ZERO), tuple(ordered), grouped)
        if needed:
            self._needed.add(asked)
        name = f"{self._prefix}.rows{len(self.tallies)}"
        rows = self.tallies.setdefault(asked, Rows(name, tuple(f"{name}.{j}" for j in range(len(ordered)))))
        columns = {
            mark: build.symbol(rows.columns[ordered.index(v)], self.is_nonnegative(v)) for mark, v in marks.items()
        }
        return build.total(rows, build.rewrite(summand, columns.get), *filter(None, [self._group(grouped)]))

    @cached_property
    def request(self) -> Request:
        observation = self.observation
        sums = tuple(dict.fromkeys(summand for summand, _ in self.sums))
        return Request(
            name=observation.name,
            columns=observation.columns,
            keys=observation.keys,
            condition=observation.condition,
            rules=observation.rules,
            censored=call("or", ZERO, *[part.condition for part in observation.parts if part.censored]),
            sums=sums,
            minima=tuple(dict.fromkeys(value for value, _ in self.minima)),
            moments=tuple(dict.fromkeys(asked for asked, _ in self.centred)),
            tallies=tuple(self.tallies),
            evidence_only=frozenset[Expr | Tally]((*sums, *self.tallies)) - self._needed,
            context=observation.context,
            definition=observation.definition,
        )

    @cached_property
    def _places(self) -> tuple[list[tuple[str, int, bool]], list[tuple[str, int, bool]]]:
        request = self.request
        sums = [(symbol.name, request.sums.index(e), grouped) for (e, grouped), symbol in self.sums.items()]
        return sums, [(symbol.name, request.minima.index(e), grouped) for (e, grouped), symbol in self.minima.items()]

    def fill(self, environment: dict[str, Any], statistics: Statistics) -> None:
        """Put the value of every symbol that was handed out into the environment."""
        sums, minima = self._places
        for name, place, grouped in sums:
            values = statistics.sums[place]
            environment[name] = values if grouped else values[0] if len(values) == 1 else values.sum()
        for name, place, grouped in minima:
            environment[name] = statistics.minima[place] if grouped else statistics.minima[place].min(initial=np.inf)
        for (asked, _), symbols in self.centred.items():
            symbols.fill(environment, statistics.moments[self.request.moments.index(asked)])
        for (tally, rows), tallied in zip(self.tallies.items(), statistics.tallies, strict=True):
            offsets = offsets_of(tallied.group, len(statistics.rows)) if tally.grouped else None
            environment[rows.table] = Table(
                dict(zip(rows.columns, tallied.values, strict=True)), tallied.weight, offsets
            )


def conjuncts(condition: Expr) -> list[Expr]:
    return [each for arg in condition.args for each in conjuncts(arg)] if condition.op == "and" else [condition]
