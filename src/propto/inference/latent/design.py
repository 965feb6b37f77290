"""The design matrices of a multilevel model, from its terms and one set of statistics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import partition
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array, distinct_rows
from propto.engines.latent import predictor_symbol
from propto.engines.latent.terms import Predictor, RowTerm, value_of
from propto.engines.latent.working_model import LatentModel
from propto.inference.latent.structure import Form, LatentStructure, Reach
from propto.inference.remainder import IntegrationProblem
from propto.kernel.ledger import group_index

_MOST_OUTER = 2  # effects of an outer group, since its nodes multiply those of its leaves


class _Rows(NamedTuple):
    columns: dict[str, Array]
    weight: Array
    places: dict[str, Array]  # of the effect that each name stands for in each row


def latent_model(structure: LatentStructure, problem: IntegrationProblem) -> LatentModel:
    return _Designer(structure, problem).model


class _Designer:
    def __init__(self, structure: LatentStructure, problem: IntegrationProblem) -> None:
        self._problem, self._effects = problem, structure.effects
        self._scales = frozenset(each.name for each in structure.scales.maps)
        sizes = [problem.labels(each.keys).size if each.keys else 1 for each in self._effects.values()]
        self._places = dict(zip(self._effects, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))
        self._size, self._found = sum(sizes), dict[tuple[str, tuple[str, ...], bool], Array]()
        grouped = {name: each.keys for name, each in self._effects.items() if each.keys}
        linked = {grouped[view.of] for view in problem.pool.views.values()}
        by_size = sorted({*grouped.values()} - linked, key=lambda keys: (problem.labels(keys).size, keys))[::-1]
        self._leaves, *others = [[name for name in grouped if grouped[name] == keys] for keys in by_size or [()]]
        self._rows_of = {id(term): self._rows(term) for term in structure.terms}
        nestings = ((names, self._outer_of_leaf(names)) for names in others if not structure.is_exact)
        self._outer: list[str]
        self._outer, above = next((each for each in nestings if len(each[1])), ([], np.empty(0, dtype=np.intp)))
        stacks: dict[object, list[Reach]] = defaultdict(list)
        for number, term in enumerate(structure.terms):
            stacks[self._stack_of(term) or number].append(term)
        terms = [bound for bound in map(self._term, stacks.values()) if len(bound.weight)]
        self.model = LatentModel(terms, self._places, grouped, self._leaves, self._outer, above, problem.environment)

    def _group_in(self, names: Sequence[str], rows: _Rows) -> Array | None:
        """Each row's group, if the rows involve any of these effects of one grouping."""
        return next((rows.places[name] - self._places[name][0] for name in names if name in rows.places), None)

    def _outer_of_leaf(self, names: Sequence[str]) -> Array:
        """Empty unless every leaf meets only one group of these effects."""
        groups = [(self._group_in(self._leaves, each), self._group_in(names, each)) for each in self._rows_of.values()]
        meetings = [(leaf, outer) for leaf, outer in groups if leaf is not None and outer is not None]
        found = np.zeros(len(self._places[self._leaves[0]]), dtype=np.intp)
        for leaf, outer in meetings:
            found[leaf] = outer
        is_nested = meetings and all((found[leaf] == outer).all() for leaf, outer in meetings)
        return found if is_nested and len(names) <= _MOST_OUTER else found[:0]

    def _is_data(self, e: Expr) -> bool:
        return e.free.isdisjoint(self._scales)

    def _stack_of(self, term: Reach) -> Expr | None:
        """Priors of coefficients that depend on the scales in the same way become the rows of one term."""
        if term.keys or term.table or term.precision in (None, ZERO):
            return None
        ((slopes, intercept),) = term.forms
        return (
            partition(term.precision, self._is_data)[1]
            if all(map(self._is_data, (intercept, *slopes.values())))
            else None
        )

    def _rows(self, term: Reach) -> _Rows:
        labels, environment, index = self._problem.labels, self._problem.environment, group_index(term.keys).name
        parts = [term.summand, *(e for slopes, intercept in term.forms for e in (intercept, *slopes.values()))]
        of_data = any(index in e.free for e in (*parts, *filter(None, [term.table])))
        group = np.arange(len(labels.columns(term.keys, of_data)[0]) if term.keys else 1)
        columns, weight = {}, np.ones(len(group))
        if term.table:
            table = environment[term.table.value.table]
            group = np.repeat(group, np.diff(table.offsets) if term.table.args[1:] else len(table.weight))
            kept = np.flatnonzero(table.weight)
            columns, weight = (
                {name: each[kept].astype(float) for name, each in table.columns.items()},
                table.weight[kept],
            )
            group = group[kept]
        places = {name: self._places_of(name, term.keys, of_data)[group] for name in term.names}
        return _Rows(columns | {index: group} if term.keys else columns, weight.astype(float), places)

    def _places_of(self, name: str, keys: tuple[str, ...], of_data: bool) -> Array:
        labels, parameter = self._problem.labels, self._effects.get(name) or self._problem.pool.views[name]
        own = self._places[parameter.of or name]
        if not parameter.keys:
            return np.repeat(own, len(labels.columns(keys, of_data)[0]) if keys else 1)
        if not parameter.of and labels.columns(keys, of_data) is labels(parameter.keys).columns:
            return own
        if (key := (name, keys, of_data)) not in self._found:
            self._found[key] = own[labels.places_of(parameter, keys, of_data)]
        return self._found[key]

    def _numbers(self, e: Expr, rows: _Rows) -> Array:
        value = 1.0 if e is ONE else evaluate(e, {**self._problem.environment, **rows.columns})
        return np.broadcast_to(value, rows.weight.shape)

    def _looked_up(self, e: Expr, rows: _Rows) -> Expr:
        """If it involves the scales and a few distinct rows of data, as an AR1's gaps are, evaluated on those alone."""
        if self._is_data(e) or e.free.isdisjoint(rows.columns) or any(part.op == "sum" for part in e.walk()):
            return e
        cells = [part for part in e.walk() if part.op == "at" or (part.op == "sym" and part.name in rows.columns)]
        indices = {part.args[0] for part in cells if part.op == "at"}
        first, kind = distinct_rows([self._numbers(part, rows) for part in cells if part not in indices])
        if 4 * len(first) > len(kind):
            return e
        distinct = {name: rows.columns[name][first, None] for name in e.free & rows.columns.keys()}
        symbols = map(build.symbol, sorted(e.free - self._problem.environment.keys() | distinct.keys()))
        return build.opaque(lambda known, *_: value_of(e, {**known, **distinct})[kind], *symbols)

    def _term(self, stack: Sequence[Reach]) -> RowTerm:
        """A square's weight goes with the rows' own as far as it is data."""
        term, each = stack[0], [self._rows_of[id(member)] for member in stack]
        summand, precision = term.summand, term.precision
        if precision not in (None, ZERO):
            splits = [partition(member.precision or ZERO, self._is_data) for member in stack]
            each = [r._replace(weight=r.weight * self._numbers(e, r)) for r, (e, _) in zip(each, splits, strict=True)]
            precision = self._looked_up(splits[0][1], each[0])
            summand = -precision * predictor_symbol(0) ** 2 / 2
        elif not term.forms:
            summand = self._looked_up(summand, each[0])
        predictors = [self._predictor([member.forms[n] for member in stack], each) for n in range(len(term.forms))]
        leaf, outer = (self._group_in(names, each[0]) for names in (self._leaves, self._outer))
        used = summand.free.union(*[e.free for p in predictors for e in (p.shift, *p.designs)])
        columns = {name: column[:, None] for name, column in each[0].columns.items() if name in used}
        weight = np.concatenate([rows.weight for rows in each])
        return RowTerm(summand, predictors, weight, columns, precision, leaf, outer)

    def _predictor(self, forms: Sequence[Form], each: Sequence[_Rows]) -> Predictor:
        entries, offsets, top = defaultdict(list), [], 0
        for (slopes, intercept), rows in zip(forms, each, strict=True):
            numbers = partial(self._numbers, rows=rows)
            for name, slope in slopes.items():
                data, multiplier = partition(slope, self._is_data)
                row = np.flatnonzero(values := numbers(data))
                entries[self._looked_up(multiplier, rows)].append((values[row], top + row, rows.places[name][row]))
            offsets.append(numbers(build.add(*filter(self._is_data, intercept.terms))))
            top += len(rows.weight)
        designs = {}
        for multiplier, parts in entries.items():
            values, row, place = map(np.concatenate, zip(*parts, strict=True))
            designs[multiplier] = sparse.csr_array(
                (values, (row.astype(np.int32), place.astype(np.int32))), (top, self._size)
            )
        shift = build.add(*[term for term in forms[0][1].terms if not self._is_data(term)])
        return Predictor(designs, np.concatenate(offsets), shift)
