"""Groupings with few levels, written out as plain coefficients.

Each level becomes a scalar parameter. The statistics of the cells in which the groupings meet become the rows of a
small table, with a dummy column for each level, and the kernel splits that table as it would any data. The model is
then planned again, so it takes the route that dummies would have taken. One large grouping may stay as it is, to be
integrated out group by group. Groups that share nothing each keep their own rows instead, and are solved apart.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.collect import partition
from propto.algebra.node import Expr
from propto.algebra.tables import Table
from propto.arrays import Array
from propto.data import in_memory
from propto.data.columns import Column, nowhere
from propto.data.groups import GroupCodes
from propto.data.plan import plan_for
from propto.data.rows import CheckedRows
from propto.engines.gathered import Gathered
from propto.engines.step import Step, pinned_name
from propto.errors import NotSettledError
from propto.inference.elimination import ModelTerms, Pool, mixture_priors
from propto.inference.identical_groups import GroupTable, sums_over_groups
from propto.inference.plan import eliminated
from propto.inference.remainder import DivergenceError, IntegrationProblem, Remainder, Solved
from propto.kernel.kernel import Term, split
from propto.kernel.ledger import Ledger, group_index
from propto.model.structure import Observation, Parameter, Part

Keys = tuple[str, ...]

MOST_COEFFICIENTS = 80
_FEW_COEFFICIENTS = 30  # beyond which the largest grouping is kept if it can be
_MOST_SAMPLED = 40
_MOST_ENTRIES = 30_000_000  # of a table with its dummies


class _UnsuitedError(Exception):
    """Says why the groups cannot be written out, as a clause."""


class _Replanned(NamedTuple):
    ledgers: list[Ledger]  # one for each table of cells
    steps: tuple[Step, ...]
    remainders: list[Remainder]
    constant: Expr
    sums: dict[tuple[str, ...], dict[str, list[Expr]]]  # over the groups that were kept


def written_out(problem: IntegrationProblem, solve: Callable[[IntegrationProblem], Solved]) -> Solved | str:
    """`solve` takes on whatever the new plan leaves."""
    if any(each.process for each in problem.pool.parameters.values()):
        return "a process ties its groups together"
    counts: dict[Keys, int] = defaultdict(int)
    for each in problem.pool.parameters.values():
        counts[each.keys] += problem.labels(each.keys).size if each.keys else 0
    if not all(count for keys, count in counts.items() if keys) or not (total := sum(counts.values())):
        return "there are no groups"
    largest, reason = max(counts, key=counts.__getitem__), "there are too many groups"
    choices = (
        (largest, ())
        if total > _FEW_COEFFICIENTS or (total == counts[largest] and not problem.pool.views)
        else ((), largest)
    )
    for kept in [()] if _share_nothing(problem.pool) else choices:
        if total - counts.get(kept, 0) <= MOST_COEFFICIENTS:
            try:
                return _Writer(problem, kept).solved(solve)
            except _UnsuitedError as error:
                reason = str(error)
            except NotSettledError as error:
                reason = f"no engine for coefficients settled ({error})"
            except DivergenceError:
                reason = "the coefficients' density may have no finite mass"
    return reason


def _share_nothing(pool: Pool) -> bool:
    return not pool.views and len({p.keys for p in pool.parameters.values()} | {t.keys for t in pool.terms}) == 1


class _Cells:
    """Terms that are summed over the same rows, and the columns of those rows."""

    def __init__(self, group: Array, weight: Array, columns: dict[str, Array]) -> None:
        self.group, self.weight, self.columns = group, weight, columns
        self.summands: list[Expr] = []
        self.kept: Array | None = None  # each row's place in the grouping that is kept, if the terms involve it


class _Writer:
    def __init__(self, problem: IntegrationProblem, kept: Keys) -> None:
        self._problem, self._pool, self._labels, self._kept = problem, problem.pool, problem.labels, kept
        self._grouped = {name: each for name, each in self._pool.parameters.items() if each.keys}
        self._written = {name: each for name, each in self._grouped.items() if each.keys != kept}
        self._small = {**self._written, **self._pool.views}
        self._grouped |= self._pool.views
        self._prefix = f"#{min(self._pool.parameters)}/{len(kept)}"
        self._known: dict[str, Any] = dict(problem.environment)
        self._cells: dict[tuple[Keys, bool, str, bool], _Cells] = {}

    def solved(self, solve: Callable[[IntegrationProblem], Solved]) -> Solved:
        pool, known, environment = self._pool, self._known, self._problem.environment
        if any(each.of not in self._written for each in pool.views.values()):
            raise _UnsuitedError("other columns index the largest grouping")
        parameters = tuple(each for parameter in pool.parameters.values() for each in self._parameters(parameter))
        written = [(term.value in pool.model.terms, each) for term in pool.terms for each in self._terms(term)]
        constraints = tuple(each for term in pool.constraints for each in self._constraints(term))
        observations = tuple(map(self._observation, self._cells.values()))
        form = parameters, tuple(written), constraints, tuple((each.keys, each.parts) for each in observations)
        plan = self._problem.remainder.replanned.get(form, lambda: self._planned(*form[:3], observations))
        if any(each.is_grouped or len(each.pool.parameters) > _MOST_SAMPLED for each in plan.remainders):
            raise _UnsuitedError("too many parameters would be left to sample")
        for ledger, cells in zip(plan.ledgers, self._cells.values(), strict=True):
            self._fill(ledger, cells)
        index = group_index(self._kept).name
        for name, summands in plan.sums.get((index,), {}).items():
            known[name] = GroupTable(summands, index, self._labels(self._kept).size, dict(known))
        steps, leftovers = list(plan.steps), [plan.constant]
        for remainder in plan.remainders:
            seed, accuracy = self._problem.seed, self._problem.accuracy
            first, leftover = solve(IntegrationProblem(remainder, known, self._labels, seed, accuracy))
            steps, leftovers = first + steps, [*leftovers, leftover]
        environment.update(known)
        steps += [
            Gathered(name, each.keys, [s.name for s in self._levels(each)]) for name, each in self._written.items()
        ]
        return steps, build.add(*leftovers)

    def _planned(
        self,
        parameters: tuple[Parameter, ...],
        written: tuple[tuple[bool, Term], ...],
        constraints: tuple[Term, ...],
        observations: tuple[Observation, ...],
    ) -> _Replanned:
        ledgers = [Ledger(f"{self._prefix}.{place}", each) for place, each in enumerate(observations)]
        terms = [term for ledger in ledgers for term in split(parameters, ledger)]
        likelihood = [term.value for term in (*terms, *(term for is_likelihood, term in written if is_likelihood))]
        by_name = {each.name: each for each in parameters}
        model = ModelTerms((*likelihood, *mixture_priors(parameters)), self._pool.model.unknowns.union(by_name))
        whole = Pool(by_name, [*terms, *(term for _, term in written)], list(constraints), [], model)
        steps, pools, constant = eliminated(whole, group_by_group=True)
        return _Replanned(ledgers, steps, [*map(Remainder, pools)], constant, sums_over_groups(steps, pools, constant))

    def _levels(self, parameter: Parameter) -> list[Expr]:
        parameter = self._grouped[parameter.of or parameter.name]
        names = [pinned_name(parameter.name, group) for group in range(self._labels(parameter.keys).size)]
        return [build.symbol(name, parameter.symbol.nonnegative) for name in names]

    def _parameters(self, parameter: Parameter) -> Iterator[Parameter]:
        if not parameter.keys:
            yield parameter
        elif parameter.name not in self._small:
            yield replace(parameter, pieces=tuple(each.changed(self._in_kept) for each in parameter.pieces))
        else:
            for symbol, change in zip(self._levels(parameter), self._in_each(parameter.keys, False), strict=True):
                yield Parameter(symbol, (), tuple(each.changed(change) for each in parameter.pieces), (), ())

    def _is_kept(self, e: Expr) -> bool:
        return any(name not in self._small for name in e.free & self._grouped.keys())

    def _terms(self, term: Term) -> Iterator[Term]:
        """Those that go into a table of cells are not among these."""
        has_rows = any(e.op == "sum" for e in term.value.walk())
        if not term.keys:
            yield term
        elif term.keys == self._kept and (self._is_kept(term.value) or not has_rows):
            yield Term(self._in_kept(term.value), term.keys)
        elif _share_nothing(self._pool) or (not has_rows and term.keys in {p.keys for p in self._written.values()}):
            yield from self._unrolled(term)
        else:
            for each in term.value.terms:
                self._tabulate(Term(each, term.keys))

    def _constraints(self, term: Term) -> Iterator[Term]:
        if not term.keys or (term.keys == self._kept and term.value.free.isdisjoint(self._small)):
            yield term
        elif self._labels(term.keys).size <= MOST_COEFFICIENTS:
            yield from self._unrolled(term)
        else:
            raise _UnsuitedError("too many groups put bounds on the coefficients")

    def _unrolled(self, term: Term) -> list[Term]:
        return [Term(change(term.value)) for change in self._in_each(term.keys, _reads_data(term))]

    def _in_each(self, keys: Keys, of_data: bool) -> list[Callable[[Expr], Expr]]:
        """For each of these groups, what writes an expression in its own coefficients and statistics."""
        levels: dict[str, list[Expr]] = {}

        def in_group(group: int) -> Callable[[Expr], Expr]:
            def rule(e: Expr) -> Expr | None:
                if e.op == "at":
                    self._known[name := f"{e.name}#{group}"] = self._known[e.name][group]
                    return build.symbol(name, e.nonnegative)
                if e.op == "sum" and len(e.args) > 1:
                    table = self._known[e.value.table]
                    rows = slice(*table.offsets[group : group + 2])
                    columns = {name: column[rows] for name, column in table.columns.items()}
                    self._known[name := f"{e.value.table}#{group}"] = Table(columns, table.weight[rows])
                    return build.total(e.value._replace(table=name), build.rewrite(e.args[0], rule))
                if e.op != "sym" or e.name not in self._grouped:
                    return None
                if e.name not in self._small:
                    raise _UnsuitedError("a small grouping depends on the large one")
                if e.name not in levels:
                    own = self._levels(self._small[e.name])
                    levels[e.name] = [own[place] for place in self._places(e.name, keys, of_data)]
                return levels[e.name][group]

            return lambda e: build.rewrite(e, rule)

        return [*map(in_group, range(len(self._labels.columns(keys, of_data)[0])))]

    def _places(self, name: str, keys: Keys, of_data: bool) -> Array:
        return self._labels.places_of(self._grouped[name], keys, of_data)

    def _with_dummies(self, term: Term, of_data: bool, column: Callable[[str, Array], Expr]) -> Expr:
        """`column` is given each dummy's name, and its value in each of the term's groups."""
        values = {}
        for name in sorted(term.value.free & self._small.keys()):
            places, stem = self._places(name, term.keys, of_data), f"{group_index(self._small[name].keys).name}="
            levels = enumerate(self._levels(self._small[name]))
            values[name] = build.add(*[symbol * column(f"{stem}{n}", places == n) for n, symbol in levels])
        return build.substitute(term.value, values)

    def _in_kept(self, e: Expr) -> Expr:
        index = group_index(self._kept)
        if len(self._labels.columns(self._kept, True)[0]) != self._labels(self._kept).size:
            raise _UnsuitedError("the observed variables have different groups")

        def statistic(name: str, values: Array) -> Expr:
            self._known[name + index.name] = values.astype(float)
            return build.at(name + index.name, index, nonnegative=True)

        return self._with_dummies(Term(e, self._kept), False, statistic)

    def _tabulate(self, term: Term) -> None:
        of_data, is_kept = _reads_data(term), self._is_kept(term.value)
        rows, outside = partition(term.value, lambda factor: factor.op == "sum" and len(factor.args) > 1)
        value = outside * (rows.args[0] if rows.op == "sum" else rows)
        if any(e.op == "sum" for e in value.walk()):
            raise _UnsuitedError("a group's rows are not simply summed")
        table = rows.value.table if rows.op == "sum" else ""
        cells = self._cells.get(key := (term.keys, of_data, table, is_kept)) or self._new_cells(*key)

        def column(name: str, values: Array, nonnegative: bool = True) -> Expr:
            if name not in cells.columns:
                if len(cells.group) * len(cells.columns) > _MOST_ENTRIES:
                    raise _UnsuitedError("there are too many rows for dummies")
                cells.columns[name] = values[cells.group]
            return build.symbol(name, nonnegative)

        value = build.rewrite(
            value, lambda e: column(e.name, self._known[e.name], e.nonnegative) if e.op == "at" else None
        )
        cells.summands.append(self._with_dummies(Term(value, term.keys), of_data, column))

    def _new_cells(self, keys: Keys, of_data: bool, name: str, is_kept: bool) -> _Cells:
        group = np.arange(len(self._labels.columns(keys, of_data)[0]))
        if table := self._known.get(name):
            cells = _Cells(np.repeat(group, np.diff(table.offsets)), table.weight, dict(table.columns))
        else:
            cells = _Cells(group, np.ones(len(group)), {})
        if is_kept:
            cells.kept = self._labels.places(self._kept, keys, of_data)[cells.group]
        return self._cells.setdefault((keys, of_data, name, is_kept), cells)

    def _observation(self, cells: _Cells) -> Observation:
        summand, keys = build.add(*cells.summands), () if cells.kept is None else self._kept
        cells.columns[self._prefix] = np.zeros(len(cells.group))
        columns = self._prefix, *sorted(summand.free & cells.columns.keys())
        return Observation(self._prefix, columns, keys, ONE, (Part(ONE, summand, ()),), (), ())

    def _fill(self, ledger: Ledger, cells: _Cells) -> None:
        """Reduce the cells to the statistics that the new plan reads."""
        plan, groups = plan_for(ledger.request), None
        columns = {name: Column(name, cells.columns[name], nowhere) for name in ledger.observation.columns}
        scalars = {name: self._known[name] for name in plan.numbers if name not in columns}
        if cells.kept is not None:
            labels = self._labels(self._kept)
            groups = GroupCodes(labels.columns, cells.kept, np.bincount(cells.kept, minlength=labels.size), True)
        weights = Column("weights", cells.weight, nowhere)
        rows = CheckedRows(plan, columns, len(cells.group), scalars, columns, weights, groups)
        ledger.fill(self._known, in_memory.answer(rows).statistics)


def _reads_data(term: Term) -> bool:
    return group_index(term.keys).name in term.value.free
