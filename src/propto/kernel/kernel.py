"""A model's log likelihood in terms of its sufficient statistics.

Each row's log density is split into terms, each a function of the parameters times a function of the data, as in the
Fisher-Neyman factorisation. The data's side becomes a sum over the rows, or a mean and co-moments where it is a
residual, and a bound on the support becomes a minimum. A term that does not factor is kept as a sum over the distinct
rows. `ledger` says how to obtain each statistic.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call, where
from propto.algebra.collect import partition, separate
from propto.algebra.loop_invariants import Lifted
from propto.algebra.node import Expr
from propto.kernel.ledger import Ledger, MomentSymbols, group_index
from propto.model.covariates import by_group
from propto.model.structure import Covariate, Parameter, Part, Range, Scatter, Structure


@dataclass(frozen=True)
class Term:
    """An expression that stands once, or once for each group of `keys`."""

    value: Expr
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class RangeCheck:
    """A `Range` with its data replaced by what the fit keeps: `extremes`, or the rows of `table`."""

    range: Range
    extremes: dict[str, tuple[Expr, Expr]]
    table: str | None = None
    is_total: bool = False  # the log of a density's total, which is costly and is tried at a few moderate values


@dataclass(frozen=True)
class Scattered:
    """A `Scatter` over all its rows."""

    matrix: str
    about_mean: bool
    count: Expr
    moments: MomentSymbols


@dataclass(frozen=True, eq=False)
class Kernel:
    structure: Structure
    ledgers: tuple[Ledger, ...]  # one for each observation
    terms: tuple[Term, ...]  # of the log likelihood, constants included
    constraints: tuple[Term, ...]  # the likelihood is 0 unless each is >= 0
    ranges: tuple[RangeCheck, ...]
    scatters: tuple[Scattered, ...]
    # For each covariate and each grouping of the rows that give it: its least values, and those of its negative.
    extremes: Mapping[str, list[tuple[tuple[str, ...], Expr, Expr]]] = field(default_factory=dict)


def kernel_of(structure: Structure) -> Kernel:
    terms: list[Term] = []
    constraints: list[Term] = []
    ranges = [
        RangeCheck(each, {}) for parameter in structure.parameters if not parameter.columns for each in parameter.ranges
    ]
    ledgers = []
    for place, observation in enumerate(structure.observations):
        splitter = _Splitter(structure.parameters, Ledger(f"#{place}", observation))
        for part in observation.parts:
            terms += splitter.terms(part)
            constraints += splitter.constraints(part)
        ranges += map(splitter.range_check, observation.ranges)
        for parameter in structure.parameters:
            if parameter.columns and set(parameter.keys) <= set(observation.keys):
                ranges += map(splitter.range_check, parameter.ranges)
        for total in observation.totals:
            unit = Range(total, -1e-6, 1e-6, f"The density of {observation.name} must total 1", ONE)
            ranges.append(replace(splitter.range_check(unit), is_total=True))
        ledgers.append(splitter.ledger)
    scatters = tuple(_scattered(each, each.observation.scatter) for each in ledgers if each.observation.scatter)
    extremes = _extremes(structure, ledgers)
    return Kernel(structure, tuple(ledgers), tuple(terms), tuple(constraints), tuple(ranges), scatters, extremes)


def _extremes(structure: Structure, ledgers: list[Ledger]) -> dict[str, list[tuple[tuple[str, ...], Expr, Expr]]]:
    return {
        name: [
            (each.observation.keys, each.least(ONE, value, True), each.least(ONE, -value, True))
            for each in ledgers
            if set(keys) <= set(each.observation.keys)
        ]
        for name, (value, keys) in structure.covariates.items()
    }


def in_statistics(parameter: Parameter) -> Parameter:
    """With each column in its prior replaced by the group's own value. So are a process's gaps."""
    if parameter.process:
        index = group_index(parameter.keys)
        own = build.substitution({each.name: build.at(each.name, index, True) for each in parameter.process.arrays})
        return replace(parameter, pieces=tuple(piece.changed(own) for piece in parameter.pieces))
    if not parameter.columns:
        return parameter

    def statistic(covariate: Covariate) -> Expr:
        return build.at(covariate.symbol.name, group_index(covariate.keys), covariate.value.nonnegative)

    change = partial(by_group, columns=parameter.columns, keys=parameter.keys, put=statistic)
    pieces = tuple(piece.changed(change) for piece in parameter.pieces)
    return replace(parameter, pieces=pieces, constraints=tuple(map(change, parameter.constraints)))


def split(parameters: Sequence[Parameter], ledger: Ledger) -> list[Term]:
    """The terms for the ledger's observed variable, which must put no bounds on the parameters."""
    splitter = _Splitter(parameters, ledger)
    return [term for part in ledger.observation.parts for term in splitter.terms(part)]


def row_by_row(structure: Structure) -> Kernel:
    """The log likelihood with no algebra done on it: each row's own log density, summed over the distinct rows."""
    grouped = frozenset(parameter.name for parameter in structure.parameters if parameter.keys)
    ledgers = [Ledger(f"#{n}", replace(each, rules=())) for n, each in enumerate(structure.observations)]
    terms = []
    for ledger in ledgers:
        columns = frozenset(ledger.observation.columns)
        for part in ledger.observation.parts:
            summand = build.add(part.log_density, *map(penalty, part.constraints))
            by_group = not summand.free.isdisjoint(grouped)
            total = ledger.tally(part.condition, summand, _cells(summand, columns), by_group)
            terms.append(Term(total, ledger.observation.keys if by_group else ()))
    return Kernel(structure, tuple(ledgers), tuple(terms), (), (), (), _extremes(structure, ledgers))


def _cells(e: Expr, columns: frozenset[str]) -> set[Expr]:
    """The columns that it reads, and their comparisons with labels."""
    found: set[Expr] = set()

    def note(part: Expr) -> Expr | None:
        if part.op in ("sym", "is") and part.free <= columns:
            found.add(part)
        return part if part in found or part.free.isdisjoint(columns) else None

    build.rewrite(e, note)
    return found


def penalty(constraint: Expr) -> Expr:
    """A stand-in for the log of 0 where a constraint fails. It is finite, so that it cannot pass for rounding."""
    return where(call("le", 0, constraint), 0, -1000)


def _scattered(ledger: Ledger, scatter: Scatter) -> Scattered:
    moments = ledger.moments(ONE, scatter.weight, scatter.values, grouped=False)
    moments.spreads.add(False)
    return Scattered(scatter.matrix, scatter.about_mean, ledger.sum(ONE, ONE, grouped=False), moments)


class _Splitter:
    """Splits the log density of one observed variable."""

    def __init__(self, parameters: Sequence[Parameter], ledger: Ledger) -> None:
        self.ledger, observation = ledger, ledger.observation
        self._keys = observation.keys
        self._columns = frozenset(observation.columns)
        self._parameters = frozenset(parameter.name for parameter in parameters)
        self._grouped = frozenset(parameter.name for parameter in parameters if parameter.keys)

    def _no_columns(self, e: Expr) -> bool:
        return e.free.isdisjoint(self._columns)

    def _only_data(self, e: Expr) -> bool:
        return e.free.isdisjoint(self._parameters) and not self._no_columns(e)

    def _is_grouped(self, e: Expr) -> bool:
        return not e.free.isdisjoint(self._grouped)

    def _is_residual(self, e: Expr) -> bool:
        """A sum such as x - mu, whose two sides may cancel, so that it must be centred and never multiplied out."""
        data, others = ([term for term in e.terms if test(term)] for test in (self._only_data, self._no_columns))
        return len(data) + len(others) == len(e.terms) and bool(data) and any(t.free & self._parameters for t in others)

    def _term(self, value: Expr, grouped: bool) -> Term:
        return Term(value, self._keys if grouped else ())

    def terms(self, part: Part) -> Iterator[Term]:
        indicators = [where(call("le", 0, c), 0, MINUS_INF) for c in part.constraints if self._limit(c) is None]
        log_density = build.add(part.log_density, *indicators)
        features = separate(
            log_density,
            self._parameters,
            lambda e: self._no_columns(e) or (e is not log_density and self._is_residual(e)),
        )
        for term in features.pop(ONE, ZERO).terms:
            yield Term(self._constant(term, part.condition))
        for feature, coefficient in features.items():
            outside, mixed = partition(feature, self._no_columns)
            scalar, data = partition(coefficient, self._no_columns)
            grouped = self._is_grouped(feature)
            if mixed is ONE:
                yield self._term(scalar * outside * self.ledger.sum(part.condition, data, grouped), grouped)
            elif centred := self._centred(scalar * outside, data, mixed, part.condition):
                yield from centred
            else:
                yield self._term(scalar * outside * self._remainder(data, mixed, part.condition, grouped), grouped)

    def _constant(self, term: Expr, condition: Expr) -> Expr:
        """Log-gamma terms come from a tally, which needs no such function of the back end and keeps every digit."""
        scalar, data = partition(term, self._no_columns)
        if data.op not in ("lgamma", "lpoch"):
            return scalar * self.ledger.sum(condition, data, grouped=False, needed=False)
        arguments = [arg for arg in data.args if not self._no_columns(arg)]
        return scalar * self.ledger.tally(condition, data, arguments, grouped=False, needed=False)

    def _centred(self, outside: Expr, weight: Expr, mixed: Expr, condition: Expr) -> list[Term] | None:
        """A residual, or the square of something linear in the data, from means and co-moments."""
        base, exponent = build.split_exponent(mixed)
        if exponent.op != "const" or exponent.value not in (1, 2) or not self.ledger.is_nonnegative(weight):
            return None
        parts = separate(base, self._parameters, self._no_columns)
        if not all(map(self._no_columns, parts)):
            return None
        fixed, slopes, values = [], [], []
        for feature, coefficient in parts.items():
            varying = build.add(*[term for term in coefficient.terms if not self._no_columns(term)])
            fixed.append(feature * (coefficient - varying))
            apart = any(
                e.op == "opaque" for e in varying.walk()
            )  # which no statistic may hold, or it could not be saved
            for term in varying.terms if apart else [varying] if varying is not ZERO else []:
                scalar, value = partition(term, self._no_columns)
                slopes.append(scalar * feature)
                values.append(value)
        grouped = self._is_grouped(outside * base)
        moments = self.ledger.moments(condition, weight, values, grouped)
        centre = build.add(*fixed, *map(build.mul, slopes, moments.means))
        terms = [self._term(outside * moments.weight * centre**exponent, grouped)]
        if exponent is not ONE:
            apart = self._is_grouped(build.mul(outside, *slopes))
            terms.append(self._term(outside * moments.spread(slopes, apart), apart))
        return terms

    def _remainder(self, coefficient: Expr, mixed: Expr, condition: Expr, grouped: bool) -> Expr:
        if not self.ledger.is_nonnegative(coefficient) and self.ledger.is_nonnegative(-coefficient):
            return -self._remainder(-coefficient, mixed, condition, grouped)
        weight, rest = (coefficient, mixed) if self.ledger.is_nonnegative(coefficient) else (ONE, coefficient * mixed)
        lifted = Lifted("#value", self._only_data)
        return self.ledger.tally(condition, lifted(rest), lifted.parts, grouped, weight=weight)

    def constraints(self, part: Part) -> Iterator[Term]:
        for constraint in part.constraints:
            grouped = self._is_grouped(constraint)
            for side, least in self._limit(constraint) or ():
                bound = least if least is ZERO else self.ledger.least(part.condition, least, grouped)
                yield self._term(side + bound, grouped)

    def _limit(self, constraint: Expr) -> list[tuple[Expr, Expr]] | None:
        """The constraint as pairs (a, d), which say that a + d >= 0 on every row; a has no data, d no parameters."""
        if self._no_columns(constraint):
            return [(constraint, ZERO)]
        parts = separate(constraint, self._parameters, self._no_columns)
        data = parts.pop(ONE, ZERO)
        if not all(map(self._no_columns, parts)):
            return None
        if all(map(self._no_columns, parts.values())):
            varying = build.add(*[term for term in data.terms if not self._no_columns(term)])
            return [(build.add(data - varying, *map(build.mul, parts, parts.values())), varying)]
        if len(parts) > 1:
            return None
        ((feature, slope),) = parts.items()
        unbounded = where(call("or", call("lt", 0, call("abs", slope)), call("le", 0, data)), INF, MINUS_INF)
        signs = [sign for sign in (1, -1) if not (-sign * slope).nonnegative]
        return [(s * feature, where(call("lt", 0, s * slope), data / (s * slope), unbounded)) for s in signs]

    def range_check(self, checked: Range) -> RangeCheck:
        lifted = Lifted("#value", self._only_data)
        argument = lifted(checked.argument)
        if len(lifted.parts) > 1:  # the extremes of several columns need not meet in any row
            summed = self.ledger.tally(checked.condition, argument, lifted.parts, grouped=False)
            return RangeCheck(replace(checked, argument=summed.args[0]), {}, summed.value.table)
        least = self.ledger.least
        extremes = {
            name: (least(checked.condition, data, False), -least(checked.condition, -data, False))
            for name, data in lifted.parts.items()
        }
        return RangeCheck(replace(checked, argument=argument), extremes)
