"""Sampling distributions in closed form: of sums, of sums of squares and of order statistics.

Where one such statistic determines an estimate, an average over samples is one sum or one integral.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from propto.algebra import build
from propto.algebra.build import HALF, ZERO, call
from propto.algebra.calculus import derivative
from propto.algebra.collect import expanded, line
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array, distinct_rows
from propto.decision.simulation.prior_predictive import value_of
from propto.decision.simulation.statistic import Aggregate
from propto.families import FAMILIES
from propto.families.family import Closure
from propto.model.distributions.distribution import Distribution, Draw, Standard, WithTails

T = build.symbol("#statistic")
_LONGEST_CONVOLUTION = 400
_SDS = np.array([[-7.0], [-2.5], [0.0], [2.5], [7.0]])


class Cohort(NamedTuple):
    """Some rows that share their inputs, such as those that one look adds."""

    rows: int
    inputs: Mapping[str, float] = {}

    def within(self, e: Expr) -> Expr:
        return build.substitute(e, {name: build.const(value) for name, value in self.inputs.items()})


class SamplingDistribution(ABC):
    """A statistic `T` of the rows of one variable. Its density and its ends are in the parameters and the scalars."""

    log_density: Expr
    lower: Expr
    upper: Expr
    integer: bool

    def __init__(self, each: Distribution, stages: Sequence[Cohort]) -> None:
        self.each, self.stages, self.name = each, stages, each.variable.name
        self.rows = sum(stage.rows for stage in stages)

    @abstractmethod
    def _determines(self, kind: str, of: Expr) -> bool: ...

    def determines(self, needs: Iterable[Aggregate]) -> bool:
        """Whether it fixes all those of these statistics that involve its variable."""
        return all(self._determines(*need) for need in needs if self.name in need.of.free)

    @abstractmethod
    def landmarks(self, environment: Environment, size: int) -> Array:
        """Points, shape (count, size), that span its mass."""

    def standing_for(self, t: Array) -> tuple[dict[str, Array], Array]:
        """For each of these values, the columns and counts of a sample that has it."""
        return {self.name: t[:, None]}, np.full((len(t), 1), float(self.rows))

    def rounding(self, t: Array) -> Array:
        """The relative error of its density, whose log is a difference of terms as large as a log factorial."""
        size = self.rows + np.abs(t) * self.integer
        return np.asarray(np.minimum(1e-16 * size * np.log1p(size), 1.0))

    def _slope(self, e: Expr) -> Expr | None:
        found = line(e, self.name)
        return found[0] if found else None


class _OfFamily(SamplingDistribution):
    def _follow(self, family: str, arguments: Sequence[Expr]) -> None:
        self.law = WithTails(FAMILIES[family], T, tuple(arguments))
        self.log_density, self.lower, self.upper = self.law.log_density, self.law.lower, self.law.upper
        self.integer = FAMILIES[family].integer

    def landmarks(self, environment: Environment, size: int) -> Array:
        mean, variance = (value_of(e or ZERO, environment) for e in (self.law.mean, self.law.variance))
        return np.broadcast_to(mean + _SDS * np.sqrt(variance), (len(_SDS), size))


class Total(_OfFamily):
    """The sum, less the number of rows if each is a count that starts at 1."""

    def __init__(self, each: Standard, closure: Closure, stages: Sequence[Cohort]) -> None:
        super().__init__(each, stages)
        adding, self.shared = closure.split(*each.arguments)
        totals = [build.add(*[stage.rows * stage.within(e) for stage in stages]) for e in adding]
        self._follow(closure.family, closure.join(*totals, *map(stages[0].within, self.shared)))
        self.shift = self.rows * closure.shift
        self._two_valued = each.family.name == "Bernoulli" and len(stages) == 1

    def _determines(self, kind: str, of: Expr) -> bool:
        if len(self.stages) == 1 and (self.rows == 1 or self._two_valued):
            return True
        slope = self._slope(of)
        return kind in ("sum", "mean") and slope is not None and self.is_steady(slope)

    def is_steady(self, e: Expr) -> bool:
        return len({stage.within(e) for stage in self.stages}) == 1

    def standing_for(self, t: Array) -> tuple[dict[str, Array], Array]:
        """The first stage holds all of the sum."""
        first, *later = self.stages
        columns, counts = _shared_out(self.name, t + self.shift, first.rows, self.integer)
        values = np.column_stack([columns[self.name], np.zeros((len(t), len(later)))])
        counts = np.column_stack([counts, np.tile([stage.rows for stage in later], (len(t), 1))])
        inputs = {name: np.array([s.inputs[name] for s in (first, *self.stages)], dtype=float) for name in first.inputs}
        return {self.name: values, **inputs}, counts


def _shared_out(name: str, total: Array, rows: int, whole: bool = True) -> tuple[dict[str, Array], Array]:
    """Rows with this sum: equal ones, or whole ones that differ by 1 at most."""
    value, extra = np.divmod(total, max(rows, 1)) if whole else (total / max(rows, 1), np.zeros(len(total)))
    return {name: np.column_stack([value + (extra > 0), value])}, np.column_stack([extra, rows - extra])


class Squares(_OfFamily):
    """The sum of squared deviations of normal rows from a mean that is known."""

    def __init__(self, each: Standard, stages: Sequence[Cohort]) -> None:
        super().__init__(each, stages)
        self._mean, sd = each.arguments
        self._follow("Gamma", [self.rows * HALF, HALF / sd**2])

    def _determines(self, kind: str, of: Expr) -> bool:
        slope = derivative(of, self.name, breaks=True)
        level = expanded(build.substitute(slope, {self.name: self._mean})) is ZERO
        return kind in ("sum", "mean") and self._slope(slope) is not None and level

    def standing_for(self, t: Array) -> tuple[dict[str, Array], Array]:
        return super().standing_for(float(self._mean.value) + np.sqrt(t / self.rows))


class Convolved(SamplingDistribution):
    """The sum of any variable that has a short, fixed run of whole values."""

    integer = True

    def __init__(self, each: Distribution, stages: Sequence[Cohort]) -> None:
        super().__init__(each, stages)
        self._values = np.arange(float(each.lower.value), float(each.upper.value) + 1)
        self.lower, self.upper = self.rows * each.lower, self.rows * each.upper
        self._arguments = sorted(each.log_density.free - {self.name})
        self.log_density = build.opaque(self._log_mass, T, *map(build.symbol, self._arguments))

    @staticmethod
    def suits(each: Distribution, rows: int) -> bool:
        ends = [end for piece in each.pieces for end in (piece.lower, piece.upper)]
        whole = all(map(build.is_whole, ends)) and all(piece.kind != "continuous" for piece in each.pieces)
        return whole and rows * (each.upper - each.lower).value <= _LONGEST_CONVOLUTION

    def _log_mass(self, _: Environment, t: Array, *arguments: Array) -> Array:
        t, *columns = np.broadcast_arrays(t, *arguments)
        first, kind = distinct_rows(columns or [np.zeros(len(t))])
        given = {name: column[first, None] for name, column in zip(self._arguments, columns, strict=True)}
        log_one = value_of(self.each.log_density, {**given, self.name: self._values})
        one, mass = np.exp(np.broadcast_to(log_one, (len(first), len(self._values)))), np.ones((len(first), 1))
        for _row in range(self.rows):  # not by Fourier transform, which would lose the tails and the gaps
            longer = np.zeros((len(first), mass.shape[1] + one.shape[1] - 1))
            for shift in range(one.shape[1]):
                longer[:, shift : shift + mass.shape[1]] += mass * one[:, shift, None]
            mass = longer
        return np.asarray(np.log(mass[kind, (t - float(self.lower.value)).astype(np.intp)]))

    def _determines(self, kind: str, of: Expr) -> bool:
        return kind in ("sum", "mean") and self._slope(of) is not None

    def standing_for(self, t: Array) -> tuple[dict[str, Array], Array]:
        return _shared_out(self.name, t, self.rows)

    def landmarks(self, environment: Environment, size: int) -> Array:
        return np.tile(np.arange(float(self.lower.value), float(self.upper.value) + 1, 32)[:, None], size)


class OrderStatistic(SamplingDistribution):
    """The least, the greatest or the middle value."""

    def __init__(self, each: Distribution, stages: Sequence[Cohort], kind: str) -> None:
        super().__init__(each, stages)
        self._kind, n = kind, self.rows
        self._rank = k = {"min": 1, "max": n, "median": (n + 1) // 2}[kind]
        self.lower, self.upper, self.integer = each.lower, each.upper, each.pieces[0].kind == "integer"
        if self.integer:
            tail, inclusive = (each.log_cdf, False) if kind == "max" else (each.log_sf, True)
            within, beyond = n * tail(T, inclusive), n * tail(T, not inclusive)
            self.log_density = build.where(
                call("lt", beyond, within), within + call("log1mexp", beyond - within), -np.inf
            )
        else:
            tails = [times * tail(T) for times, tail in ((k - 1, each.log_cdf), (n - k, each.log_sf)) if times]
            own = build.substitute(each.log_density, {self.name: T})
            self.log_density = build.add(-special.betaln(k, n - k + 1), own, *tails)

    def _determines(self, kind: str, of: Expr) -> bool:
        slope = self._slope(of)
        if slope is None or slope.op != "const":
            return False
        return self._kind == (kind if slope.value > 0 else {"min": "max", "max": "min"}.get(kind, kind))

    def landmarks(self, environment: Environment, size: int) -> Array:
        levels = special.betaincinv(self._rank, self.rows - self._rank + 1, special.ndtr(0.8 * _SDS))
        draw = Draw(np.random.default_rng(0), environment, (len(levels), size), value_of)
        return self.each.quantiles(draw, np.log(levels))


def total_of(each: Distribution, stages: Sequence[Cohort]) -> Total | None:
    """None unless the rows total a member of a family, whose mass its mean and variance can locate."""
    if not isinstance(each, Standard) or not each.family.sums or each.variance is build.INF:
        return None
    total = Total(each, each.family.sums, stages)
    return total if all(map(total.is_steady, total.shared)) else None


def sampling_distributions(each: Distribution, rows: int) -> Iterator[SamplingDistribution]:
    stages = [Cohort(rows)]
    if total := total_of(each, stages):
        yield total
    elif Convolved.suits(each, rows):
        yield Convolved(each, stages)
    if isinstance(each, Standard) and each.family.name == "Normal" and each.arguments[0].op == "const":
        yield Squares(each, stages)
    if isinstance(each, WithTails):
        yield from (OrderStatistic(each, stages, kind) for kind in ("max", "min"))
        if rows % 2 and not each.family.integer:
            yield OrderStatistic(each, stages, "median")
