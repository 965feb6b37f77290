"""How much each point of the posterior gains when a fold is left out, and what it then predicts of that fold.

The posterior without a fold is the whole one divided by the fold's likelihood L. So a point's weight is multiplied by
the mean of 1 / L over whatever the point leaves open. That is nothing in `Plain`. In `NormalMean` it is the Normal
mean of a Normal row, from which the row is taken out by formula. `own_effects` integrates over a group's parameter.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO, call
from propto.algebra.collect import line
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.arrays import Array
from propto.engines.step import least_exact
from propto.inference.joint import Joint
from propto.marginals.question import Variable, question_of
from propto.model.distributions.distribution import Standard
from propto.numerics.tolerances import ROUNDING
from propto.validation.folds import HeldOut, summed
from propto.validation.observed import Forecast, Observed
from propto.validation.points import MOST_DIMENSIONS, Points, Rule, draw_rules, node_rules

_FEW_ROWS = 250
REMOVED, SCORED = build.symbol("#removed", True), build.symbol("#scored", True)


class Ratios(NamedTuple):
    """Each of shape (points, folds), if it is not one number."""

    without: Array  # the log of the factor on the point's weight, once the fold is removed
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

    def __init__(self, variables: Sequence[HeldOut], nodes: Sequence[Variable] | None, change: dict[str, Expr]) -> None:
        super().__init__(variables)
        self.name = "reweighted draws" if nodes is None else "reweighted nodes"
        self._nodes, self._change = nodes, build.substitution(change)

    @classmethod
    def on_nodes(cls, variables: Sequence[HeldOut], alone: bool) -> Plain | None:
        """Only a row that is `alone` in its fold can have nodes for its own group."""
        first = variables[0].rows
        names = sorted(frozenset().union(*[each.rows.parameters for each in variables]))
        if len(names) > 2 * MOST_DIMENSIONS:
            return None
        symbols = [_written_out(first, first.joint.plan.structure.symbols[name]) for name in names]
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
            return draw_rules(self.joint, names, 8000 if rows <= _FEW_ROWS else 2000)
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
            known |= {_place(name): group[each.rows.cell[chosen]] for name, group in each.rows.groups.items()}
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


def _place(name: str) -> str:
    return f"#group of {name}"


def _written_out(rows: Observed, e: Expr) -> Expr:
    """With each grouped parameter that was fitted as coefficients written in those, for the row's own group."""
    joint, change = rows.joint, {}
    for each in joint.plan.structure.parameters:
        own = each.of or each.name
        designs = (step.design_of(own) for step in joint.steps if own in step.grouped)
        if each.name in e.free & rows.groups.keys() and (found := next(designs, None)):
            place = build.symbol(_place(each.name))
            slopes = [build.opaque(partial(_entries, column), place) for column in found[1].T]
            change[each.name] = build.add(*map(build.mul, slopes, map(build.symbol, found[0])))
    return build.substitute(e, change)


def _entries(column: Array, _: Environment, place: Array) -> Array:
    return np.asarray(column[place])


class NormalMean(Plain):
    """For single Normal or LogNormal rows, whose mean is Normal given the points, with a variance of h times the row's.

    Without the row, the mean's variance and the row's residual both grow by 1 / (1 - h), as in least squares.
    """

    def __init__(self, variable: HeldOut, nodes: Sequence[Variable], mean: Expr, doubt: Expr, sd: Expr) -> None:
        super().__init__([variable], nodes, {})
        self.name, rows, law = "row taken out of its Normal mean", variable.rows, variable.rows.distribution
        assert isinstance(law, Standard) and law.family.log_cdf
        x = rows.ready(law.variable)
        value = x if law.family.name == "Normal" else ln(x)
        residual, leverage = call("hold", value - mean), REMOVED * doubt / sd**2
        rest = call("max", 1 - leverage, ROUNDING)
        log_height = -ln(sd) - np.log(2 * np.pi) / 2 - (ZERO if value is x else value)
        without = REMOVED * ((residual / sd) ** 2 / (2 * rest) - log_height) - ln(rest) / 2
        centre, spread = call("hold", mean - residual * leverage / rest), call("hold", (sd**2 + doubt / rest) ** 0.5)
        forecast = Forecast(
            build.exp(law.family.log_cdf(x, centre, spread)), ZERO, centre if value is x else build.exp(centre)
        )
        scored = without + law.family.log_density(x, centre, spread)
        self._expressions = without, scored, 8 * ROUNDING / rest, forecast

    @classmethod
    def of(cls, variable: HeldOut) -> NormalMean | None:
        rows, law = variable.rows, variable.rows.distribution
        if not isinstance(law, Standard) or law.family.name not in ("Normal", "LogNormal"):
            return None
        if any(part.censored for part in rows.observation.parts):
            return None
        arguments = [_written_out(rows, rows.ready(each)) for each in law.arguments]
        if (found := in_few_variables(rows.joint, arguments, rows.observation.keys)) is None:
            return None
        (mean, sd), variables = found
        parents = frozenset().union(*[each.parents for each in variables])
        for each in variables:
            name, normal = each.names[0], each.step.normal
            if normal and name in mean.free - sd.free - parents and (straight := line(mean, name)):
                (slope, intercept), (centre, spread) = straight, normal.arguments.values()
                others = [other for other in variables if other is not each]
                if dimensions(others) <= MOST_DIMENSIONS:
                    return cls(variable, others, intercept + slope * centre, (slope * spread) ** 2, sd)
        return None

    def expressions(self, variable: HeldOut) -> tuple[Expr, Expr, Expr, Forecast]:
        return self._expressions
