"""How much each point of the posterior gains when a fold is left out, and what it then predicts of that fold.

The posterior without a fold is the whole one divided by the fold's likelihood L. So a point's weight is multiplied by
the mean of 1 / L over whatever the point leaves open. That is nothing in `Plain`. In `normal_rows` it is the mean
of a Normal row, and in `own_effects` a group's own parameter.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.arrays import Array
from propto.engines.step import least_exact
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.marginals.question import Variable, question_of
from propto.validation.folds import HeldOut, summed
from propto.validation.observed import Forecast, Observed
from propto.validation.points import MOST_DIMENSIONS, Points, Rule, draw_rules, node_rules

_FEW_ROWS = 250
REMOVED, SCORED = build.symbol("#removed", True), build.symbol("#scored", True)


class Ratios(NamedTuple):
    """Each of shape (points, folds), if it is not one number."""

    without: Array  # the log of the factor on the point's weight, once the fold is removed; -inf if it is lost
    scored: Array | float  # the same, once it is then put back with the weight with which it is predicted
    error: Array | float = 0.0  # in either
    forecasts: Sequence[Array] = ()  # if asked for, each variable's `Forecast` without the fold: (3, points, folds)


class Evaluator(NamedTuple):
    """`Ratios` for some folds."""

    at: Callable[[Points], Ratios]
    work: int  # for each point


class Way(ABC):
    """One way to find the ratios, with the sets of points at which it does so."""

    name: str
    has_levels = False  # whether a rule's level makes a difference at the same points

    def __init__(self, variables: Sequence[HeldOut]) -> None:
        self.variables, self.joint = variables, variables[0].rows.joint

    @abstractmethod
    def rules(self, folds: Array) -> Iterator[Rule]: ...

    @abstractmethod
    def evaluator(self, folds: Array, level: int, forecasts: bool) -> Evaluator: ...

    def in_order(self, folds: Array) -> Array:
        """Those that share work come together."""
        return folds[np.argsort(self.cells(folds), kind="stable")]

    def about(self, folds: Array) -> Array:
        """What its rules need to know of these folds."""
        return self.cells(folds)

    def cells(self, folds: Array) -> Array:
        """The group of one of each fold's rows."""
        rows, owner = self.variables[0].rows_of(folds)
        cells = np.zeros(len(folds), dtype=np.intp)
        cells[owner] = self.variables[0].rows.cell[rows]
        return cells


def _together(*_: Any) -> Any:
    """Stands in an opaque node that holds several expressions."""


def in_few_variables(
    joint: Joint, expressions: Sequence[Expr], keys: tuple[str, ...] = ()
) -> tuple[tuple[Expr, ...], tuple[Variable, ...]] | None:
    """The expressions in variables that have nodes, and those. They may stand for each group of `keys`."""
    value = build.opaque(_together, *expressions)
    steps = joint.ancestors(value.free)
    if least_exact(steps) == "sampling" or any(step.grouped or step.keys not in ((), keys) for step in steps):
        return None
    if sum(len(step.names) for step in steps if step.method != "closed form") > MOST_DIMENSIONS + 1:
        return None
    question = question_of(value, keys, steps, ())
    return question.value.args, question.variables


def dimensions(variables: Sequence[Variable]) -> int:
    return sum(len(each.names) for each in variables)


class Plain(Way):
    """Every parameter is on the points. With `nodes`, those are of variables that give each parameter a formula."""

    def __init__(
        self,
        variables: Sequence[HeldOut],
        nodes: Sequence[Variable] | None,
        change: dict[str, Expr],
        only_once: bool = False,
    ) -> None:
        """With `only_once`, no more draws are made for the folds that the first do not settle."""
        super().__init__(variables)
        self.name = "reweighted draws" if nodes is None else "reweighted nodes"
        self._nodes, self._change, self._only_once = nodes, build.substitution(change), only_once

    @classmethod
    def on_nodes(cls, variables: Sequence[HeldOut], alone: bool) -> Plain | None:
        """Only a row that is `alone` in its fold can have nodes for its own group."""
        first = variables[0].rows
        names = sorted(frozenset().union(*[each.rows.parameters for each in variables]))
        if len(names) > 2 * MOST_DIMENSIONS:
            return None
        symbols = [written_out(first, first.joint.plan.structure.symbols[name]) for name in names]
        if not alone and any(each.rows.groups for each in variables):
            return None
        found = in_few_variables(first.joint, symbols, first.observation.keys if alone else ())
        if found is None or dimensions(found[1]) > MOST_DIMENSIONS:
            return None
        return cls(variables, found[1], dict(zip(names, found[0], strict=True)))

    def rules(self, folds: Array) -> Iterator[Rule]:
        names = frozenset().union(*[each.rows.parameters for each in self.variables])
        if self._nodes is None:
            rows = sum(len(each.fold) for each in self.variables)
            rules = draw_rules(self.joint, names, 8000 if rows <= _FEW_ROWS else 2000)
            return (replace(each, growth=1) for each in islice(rules, 1)) if self._only_once else rules
        rough = [each for each in self.variables if not each.is_smooth]
        kinks = []
        for each in rough if len(folds) == 1 else ():  # a refitted posterior has no kink where the row has
            for row in each.rows_of(folds)[0][:1]:
                cells = {name: build.exact(float(values[row])) for name, values in each.rows.columns.items()}
                kinks.append(self._change(build.substitute(each.rows.log_likelihood, cells)))
        return node_rules(self.joint, self._nodes, not rough, kinks)

    def expressions(self, variable: HeldOut) -> tuple[Expr, Expr, Expr, Forecast]:
        """For one row: the first three of `Ratios`, and its forecast."""
        log_likelihood = self._change(variable.rows.log_likelihood)
        forecast = Forecast(*map(self._change, variable.rows.forecast))
        return -REMOVED * log_likelihood, (SCORED - REMOVED) * log_likelihood, ZERO, forecast

    def evaluator(self, folds: Array, level: int, forecasts: bool) -> Evaluator:
        parts = []
        for each in self.variables:
            chosen, owner = each.rows_of(folds)
            removed, scored = each.removed[chosen], each.scored[chosen]
            without, back, error, forecast = self.expressions(each)
            known: dict[str, Any] = {REMOVED.name: removed, SCORED.name: scored}
            outputs = without if removed.any() else ZERO, ZERO if (removed == scored).all() else back, error
            parts.append((each.rows.take(chosen), owner, known, outputs, forecast))

        def at(points: Points) -> Ratios:
            totals: list[Any] = [np.zeros((len(points), len(folds))), 0.0, 0.0]
            found = []
            for rows, owner, own, outputs, forecast in parts:
                if self._nodes is None:
                    known = rows.known(points.values) | own
                else:
                    values = {n: v if n in points.by_row else v[:, None] for n, v in points.values.items()}
                    known = {**self.joint.environment, **values, **rows.columns, **own}
                program = compiled(*outputs, *(forecast if forecasts else ()))
                results = [np.broadcast_to(each, (len(points), len(owner))) for each in program(known)]
                for place in (place for place, e in enumerate(outputs) if e is not ZERO):
                    totals[place] = totals[place] + summed(results[place], owner, len(folds))
                found += [summed(np.array(results[3:]), owner, len(folds))] if forecasts else []
            return Ratios(totals[0], totals[1], totals[2], found)

        return Evaluator(at, sum(len(owner) for _, owner, *_ in parts))


def written_out(rows: Observed, e: Expr) -> Expr:
    """With each grouped parameter that was fitted as coefficients written in those, for the row's own group."""
    joint, change = rows.joint, {}
    for each in joint.plan.structure.parameters:
        own = each.of or each.name
        designs = (step.design_of(own) for step in joint.steps if own in step.grouped)
        if each.name in e.free & rows.groups.keys() and (found := next(designs, None)):
            cell, design = group_index(rows.observation.keys), found[1][rows.groups[each.name]]
            slopes = [build.opaque(partial(_entries, column), cell) for column in design.T]
            change[each.name] = build.add(*map(build.mul, slopes, map(build.symbol, found[0])))
    return build.substitute(e, change)


def _entries(column: Array, _: Environment, place: Array) -> Array:
    return np.asarray(column[place])
