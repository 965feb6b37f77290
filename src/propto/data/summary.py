"""A variable that is known only by its count, mean and spread."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.data import aggregation, fingerprint, in_memory
from propto.data.columns import Column, nowhere, shown
from propto.data.in_memory import Answer
from propto.data.plan import RowPlan
from propto.data.request import AskedMoments, CoMoments, Statistics, Tallied, Tally
from propto.data.rows import CheckedRows
from propto.errors import DataError


@dataclass(frozen=True, kw_only=True)
class Summary:
    """`n` observations, with their mean or their sum. `sd` has the divisor n - 1."""

    n: float | None = None
    mean: float | None = None
    sd: float | None = None
    sum: float | None = None
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        for name, value in self._given().items():
            number = value.item() if isinstance(value, np.generic) else value
            if not (isinstance(number, int | float) and abs(number) <= sys.float_info.max):
                raise DataError(f"Summary has {name} = {value!r}, but it must be a finite number.")
        if self.n is None or self.n < 0 or self.n % 1:
            raise DataError(f"Summary has n = {shown(self.n)}, but n must be a whole number, 0 or more.")
        if self.sd is not None and self.sd < 0:
            raise DataError(f"Summary has sd = {shown(self.sd)}, but an sd cannot be negative.")
        if self.sum is not None and not math.isclose(self.sum, self.n * (self.mean or self.centre or 0), rel_tol=1e-9):
            raise DataError(f"Summary has sum = {shown(self.sum)}, which is not n times the mean.")
        ordered = [value for value in (self.min, self.centre, self.max) if value is not None]
        if ordered != sorted(ordered):
            raise DataError(f"{self} is impossible, because it needs min <= mean <= max.")

    def _given(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def __repr__(self) -> str:
        return f"Summary({', '.join(f'{name}={shown(value)}' for name, value in self._given().items())})"

    @property
    def centre(self) -> float | None:
        """The mean, whichever way it was given."""
        return self.mean if self.mean is not None or self.sum is None or not self.n else self.sum / self.n


class _InsufficientError(DataError):
    """The summary does not determine a statistic."""


def summarised(
    plan: RowPlan, summaries: Mapping[str, Summary], columns: Mapping[str, Column], scalars: Mapping[str, Any]
) -> Answer:
    name = plan.request.name
    varying = [each for each in plan.names if each in summaries or each in plan.request.keys]
    varying += [each for each in plan.names if each not in scalars and not (each in columns and columns[each].scalar)]
    if set(varying) != {name} or name not in summaries or plan.matches:
        raise DataError(
            f"A Summary is not enough, because the statement for {name} needs {', '.join(plan.names)} row by row."
        )
    summary = summaries[name]

    def of_values(values: list[float]) -> CheckedRows:
        column = Column(name, np.array(values, dtype=float), nowhere)
        return CheckedRows(plan, {**columns, name: column}, len(values), scalars, (), None, None)

    if not summary.n or (summary.n == 1 and summary.centre is not None):
        return in_memory.answer(of_values([summary.centre] if summary.centre is not None and summary.n else []))
    numbers = {each: np.float64(column.numbers()[0]) for each, column in columns.items()}
    known = _Known(name, summary, {**scalars, **numbers})
    if not known.constant(plan.condition):
        return in_memory.answer(of_values([]))
    known.check(plan)
    known.check_total(plan)
    given = np.array([summary.n, *(value or 0 for value in (summary.centre, summary.sd, summary.min, summary.max))])
    return Answer((), known.statistics(plan), fingerprint.of_array(given * np.sqrt([2, 3, 5, 7, 11])))


class _Known:
    """What follows from a summary. Expressions are read as polynomials in the deviation from the mean."""

    def __init__(self, name: str, summary: Summary, scalars: Mapping[str, Any]) -> None:
        self.name, self.summary, self.scalars = name, summary, scalars
        self.n, self.centre = float(summary.n or 0), float(summary.centre or 0)

    def statistics(self, plan: RowPlan) -> Statistics:
        optional = plan.request.evidence_only
        sums, tallies = [], []
        for e in plan.sums:
            try:
                sums.append(np.array([self._sum(e)]))
            except _InsufficientError:
                if e not in optional:
                    raise
                sums.append(np.array([np.nan]))
        for tally in plan.tallies:
            unknown = tally in optional and any(self.name in e.free for e in (tally.weight, *tally.values))
            tallies.append(aggregation.unknown_tally(len(tally.values)) if unknown else self._tally(tally))
        minima = tuple(np.array([self._minimum(e)]) for e in plan.minima)
        censored = int(self.n) if self.constant(plan.censored) else 0
        moments = tuple(map(self._moments, plan.moments))
        return Statistics(np.array([int(self.n)]), self.n, censored, 0, tuple(sums), minima, moments, tuple(tallies))

    def _lacks(self, what: str) -> _InsufficientError:
        return _InsufficientError(f"{self.name} = {self.summary} is not enough: this model also needs {what}.")

    def _given(self, field: str) -> float:
        value = self.summary.centre if field == "mean" else getattr(self.summary, field)
        if value is None:
            raise self._lacks(f"{field}=")
        return float(value)

    def _at(self, e: Expr, value: float) -> float:
        result = float(evaluate(e, {**self.scalars, self.name: np.float64(value)}))
        if math.isnan(result):
            raise DataError(f"The model needs {e}, which has no value for {self.name} = {self.summary}.")
        return result

    def constant(self, e: Expr) -> float:
        if self.name in e.free:
            raise self._lacks(f"{e} on each row, so give the values themselves")
        return self._at(e, 0.0)

    def _polynomial(self, e: Expr, degree: int) -> Array | None:
        """The coefficients, lowest first, if there are no more than the degree allows."""
        if self.name not in e.free:
            return np.array([self.constant(e)])
        if e.op == "sym":
            return np.array([self.centre, 1.0])
        squared = e.op == "pow" and e.args[1].value == 2
        if not squared and e.op not in ("add", "mul", "hold"):
            return None
        result = np.array([0.0 if e.op == "add" else 1.0])
        for arg in [e.args[0]] * 2 if squared else e.args:
            part = self._polynomial(arg, degree)
            if part is None:
                return None
            result = np.polyadd(result[::-1], part[::-1])[::-1] if e.op == "add" else np.convolve(result, part)
        return result if len(result) <= degree + 1 else None

    def _squares(self) -> float:
        return (self.n - 1) * self._given("sd") * self._given("sd")

    def _sum(self, e: Expr) -> float:
        coefficients = self._polynomial(e, 2)
        if coefficients is None:
            raise self._lacks(f"the sum of {e}, so give the values themselves")
        if len(coefficients) > 1:
            self._given("mean")
        if len(coefficients) == 2 and self.summary.sum is not None:  # keeps a whole sum whole
            return float(self.n * self._at(e, 0.0) + coefficients[1] * self.summary.sum)
        return float(self.n * coefficients[0] + (coefficients[2] * self._squares() if len(coefficients) > 2 else 0))

    def _minimum(self, e: Expr) -> float:
        direction = self._direction(e)
        if direction is None:
            raise self._lacks(f"the least value of {e}, so give the values themselves")
        return self._at(e, self._given("min" if direction > 0 else "max") if direction else 0.0)

    def _direction(self, e: Expr) -> float | None:
        """The sign of the slope, where it is plainly the same everywhere."""
        line = self._polynomial(e, 1)
        if line is not None:
            return float(np.sign(line[1:].sum()))
        return self._direction(e.args[0]) if e.op in ("exp", "log", "floor") else None

    def _moments(self, asked: AskedMoments) -> CoMoments:
        weight = self.constant(asked.weight)
        lines = np.zeros((len(asked.values), 2))
        for line, e in zip(lines, asked.values if weight else (), strict=False):
            coefficients = self._polynomial(e, 1)
            if coefficients is None:
                raise self._lacks(f"the mean and spread of {e}, so give the values themselves")
            line[: len(coefficients)] = coefficients
        means, slopes = lines.T
        squares = 0.0
        if slopes.any():
            self._given("mean")
            squares = self._squares()
        return CoMoments(np.array([self.n * weight]), means[None], weight * squares * np.outer(slopes, slopes)[None])

    def _tally(self, asked: Tally) -> Tallied:
        weight = np.array([self.n * self.constant(asked.weight)])
        values = [np.array([self.constant(e)])[weight > 0] for e in asked.values]
        return aggregation.tallied(None, values, weight[weight > 0], int(weight[0] > 0))

    def check(self, plan: RowPlan) -> None:
        """The least and greatest values must keep every rule, and the mean those that are plain bounds."""
        for rule in plan.rules:
            ends = {"min": self.summary.min, "max": self.summary.max}
            faults = [field for field, end in ends.items() if end is not None and not self._at(rule.holds, end)]
            if faults or not all(self._bounds(rule.holds)):
                raise DataError(f"{self.name} = {self.summary}, but {rule.needs}.")

    def check_total(self, plan: RowPlan) -> None:
        """Whole numbers have a whole total, which a rounded mean misses."""
        conditions = [e for rule in plan.rules for e in (rule.holds.args if rule.holds.op == "and" else [rule.holds])]
        sides = [sorted(e.args, key=lambda side: side.op) for e in conditions if e.op == "eq"]
        is_count = any(a.op == "floor" and a.args == (b,) and b.op == "sym" and b.name == self.name for a, b in sides)
        total = self.n * self.centre
        if is_count and not math.isclose(total, np.rint(total), rel_tol=1e-12):
            raise DataError(
                f"{self.name} = {self.summary} has a total of {total:.12g}, but whole numbers have a whole total. "
                f"If the mean was rounded, give sum= instead."
            )

    def _bounds(self, e: Expr) -> Iterator[bool]:
        if self.name not in e.free:
            yield bool(self.constant(e))
        elif e.op == "and":
            for arg in e.args:
                yield from self._bounds(arg)
        elif self.summary.centre is None:
            return
        elif e.op in ("lt", "le") and all(self._polynomial(arg, 1) is not None for arg in e.args):
            yield bool(self._at(e, self.centre))
        elif e.op == "or" and all(arg.op == "eq" for arg in e.args):  # a few allowed values: the mean is among them
            lines = [self._polynomial(arg.args[0] - arg.args[1], 1) for arg in e.args]
            gaps = [line[0] / line[1] for line in lines if line is not None and len(line) == 2]
            yield len(gaps) < len(lines) or min(gaps) <= 0 <= max(gaps)
