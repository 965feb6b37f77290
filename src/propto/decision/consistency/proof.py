"""Proofs that an estimator is consistent, or that it is not, with the parameters drawn from their prior.

The estimator is written in statistics that converge, by the law of large numbers or to an end of the support, and its
limit is compared with the target. A symmetry of the likelihood proves that the target is not identified.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy
from sympy import S

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.collect import expanded, line
from propto.algebra.node import Expr
from propto.decision.consistency.limits import Limits, Region, UndecidedError, modest
from propto.decision.consistency.prior_support import cases
from propto.decision.simulation.planned_censoring import is_censored
from propto.decision.simulation.statistic import ROWS, Aggregate, Statistic
from propto.derivation.problem import Setting
from propto.derivation.symbolic import Sym
from propto.derivation.working import Working
from propto.errors import ProptoError
from propto.language import Statement
from propto.model import read_query
from propto.model.distributions.distribution import Distribution, Standard
from propto.model.structure import Parameter

N = sympy.Symbol("#n", positive=True)
_SYMMETRIC = {"Normal": 0, "Cauchy": 0, "Laplace": 0, "Logistic": 0, "StudentT": 1}  # the place of the centre


@dataclass(frozen=True)
class Proof:
    consistent: bool
    limit: Sym | None
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Written:
    """An estimator in `N` and statistics that converge. If `spread` is given, it lies within its root of `value`."""

    value: Sym
    statistics: Mapping[Sym, Aggregate]
    spread: Sym | None = None


def _converging(kind: str, of: Expr, statistics: dict[Sym, Aggregate]) -> Sym:
    symbol = sympy.Symbol(f"{kind}({of})", real=True)
    statistics[symbol] = Aggregate(kind, of)
    return symbol


def from_expression(setting: Setting, text: str) -> Written:
    structure = setting.structure
    statistics: dict[Sym, Aggregate] = {}
    statistic = Statistic(
        text, [each.name for each in structure.observations], [*structure.scalars, *structure.quantities]
    )
    known = {name: each.value for name, each in structure.quantities.items() if not each.value.free}
    symbols = {ROWS: N}
    for name, (kind, of) in statistic.aggregates.items():
        symbol = _converging({"sum": "mean", "sd": "var"}.get(kind, kind), build.substitute(of, known), statistics)
        symbols[name] = N * symbol if kind == "sum" else sympy.sqrt(symbol) if kind == "sd" else symbol
    value = build.substitute(statistic.value, known)
    if not value.free <= {*symbols, *structure.scalars}:
        raise ProptoError(f"An estimator can use only the sample and the inputs, but {text} does not.")
    return Written(setting.convert.assuming(symbols=symbols)(value), statistics)


def from_posterior(setting: Setting, of: str, median: bool) -> Written:
    """The posterior mean. A median is never more than one standard deviation from it."""
    working, target = Working(setting), read_query(of, setting.structure).value
    mean, spread = working.mean(target), working.variance(target) if median else None
    if mean is None or (median and spread is None):
        raise UndecidedError
    statistics: dict[Sym, Aggregate] = {}
    symbols = {}
    for symbol, each in working.statistics.items():
        if each.kind == "size":
            symbols[symbol] = N
        elif each.kind in ("sum", "mean", "min", "max"):
            own = _converging("mean" if each.kind == "sum" else each.kind, each.function, statistics)
            symbols[symbol] = N * own if each.kind == "sum" else own
        elif each.kind == "squares" and each.weight is ONE and each.partner is each.function:
            symbols[symbol] = (N - 1) * _converging("var", each.function, statistics)
    if mean.whole.has(sympy.Sum, sympy.Integral, *(working.statistics.keys() - symbols.keys())):
        raise UndecidedError
    return Written(mean.whole.xreplace(symbols), statistics, spread and spread.whole.xreplace(symbols))


class Prover:
    def __init__(self, statements: Sequence[Statement], of: str) -> None:
        self.setting = Setting.of(statements, {})
        self._structure, self._convert = self.setting.structure, self.setting.convert
        self._target = read_query(of, self._structure).value
        modest(self._convert(self._target))
        plain = all(len(o.columns) == 1 and o.condition is ONE and not o.keys for o in self._structure.observations)
        if not plain or any(map(is_censored, self._structure.observations)):
            raise UndecidedError

    def by_symmetry(self) -> Proof | None:
        """If a parameter and its negative give the same data and the prior allows both, nothing can tell them apart."""
        densities = [part.log_density for each in self._structure.observations for part in each.parts]
        densities += [e for each in self._structure.observations for part in each.parts for e in part.constraints]
        priors = {
            p.name: {n for piece in p.pieces for e in piece.parts for n in e.free} for p in self._structure.parameters
        }
        for parameter in self._structure.parameters:
            name, others = parameter.name, priors.keys() - {parameter.name}
            if priors[name] & others or any(name in priors[other] for other in others):
                continue
            mirrored = build.substitution({name: -parameter.symbol})
            gap = self._convert(self._target - mirrored(self._target))
            blind = all(expanded(mirrored(e)) is expanded(e) for e in densities)
            if blind and gap.is_polynomial() and sympy.expand(gap) != 0 and self._has_both_signs(parameter):
                reason = f"{name} and -{name} give the data the same law, and the prior has mass on both."
                return Proof(False, None, (reason, "So no estimator can tend to both."))
        return None

    def _has_both_signs(self, parameter: Parameter) -> bool:
        ends = [
            (self._convert(p.lower), self._convert(p.upper))
            for p in parameter.pieces
            if p.kind != "atom" and all(e.op != "where" for e in p.log_density.walk())
        ]
        atoms = {self._convert(piece.lower) for piece in parameter.pieces if piece.kind == "atom"}
        spans = any(lower.is_extended_negative and upper.is_extended_positive for lower, upper in ends)
        return spans or any(each.is_nonzero and -each in atoms for each in atoms)

    def by_limits(self, written: Written) -> Proof:
        modest(written.value)
        used = {
            s: each
            for s, each in written.statistics.items()
            if written.value.has(s) or (written.spread is not None and written.spread.has(s))
        }
        found = {symbol: self._limit_of(*each) for symbol, each in used.items()}
        target, limits, verdicts = self._convert(self._target), [], []
        for fixed, region in cases(self._structure.parameters, self._convert):
            settled = {s: limit.xreplace(fixed) for s, (limit, side) in found.items() if side == 0}
            moving = {s: limit.xreplace(fixed) for s, (limit, side) in found.items() if side != 0}
            if any(limit.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) for limit in moving.values()):
                raise UndecidedError  # a row may have no mean
            calculus = Limits(N, moving, {s: side for s, (_, side) in found.items() if side}, region)
            if written.spread is not None and calculus.of(written.spread.xreplace(settled)) != 0:
                raise UndecidedError
            limit = calculus.of(written.value.xreplace(settled))
            limit = sympy.expand(limit) if limit.is_polynomial() else limit
            verdicts.append(_is_zero(limit - target.xreplace(fixed), region))
            limits.append((limit, sympy.And(*[sympy.Eq(*each) for each in fixed.items()])))
        if False not in verdicts and None in verdicts:
            raise UndecidedError
        limit = target if all(verdicts) else sympy.Piecewise(*sorted(limits, key=lambda case: case[1] == sympy.true))
        steps = [_step(symbol, used[symbol].kind, *found[symbol]) for symbol in used]
        steps.append(
            f"So the estimator tends to {limit} with probability 1" + ("." if all(verdicts) else f", not to {target}.")
        )
        return Proof(all(verdicts), limit, tuple(steps))

    def _limit_of(self, kind: str, of: Expr) -> tuple[Sym, int | None]:
        """The limit, and the side that the statistic stays on: 0 if it arrives, None if it is on neither."""
        names = [each.name for each in self._structure.observations if each.name in of.free]
        if len(names) != 1 or not of.free <= {*names, *self._structure.scalars}:
            raise UndecidedError
        law, convert = self._structure.distributions[names[0]], self._convert
        if kind == "mean":
            return self._expected(law, modest(convert(of))), None
        if not (found := line(of, names[0])) or not convert(found[0]).is_number:
            raise UndecidedError
        slope, shift = map(convert, found)
        if kind == "var":
            x = convert(law.variable)
            return slope**2 * self._expected(law, (x - self._expected(law, x)) ** 2), None
        if not isinstance(law, Standard):
            raise UndecidedError
        if kind == "median":
            if law.family.name not in _SYMMETRIC:
                raise UndecidedError
            return slope * convert(law.arguments[_SYMMETRIC[law.family.name]]) + shift, None
        side = 1 if kind == "min" else -1
        if law.family.integer and law.family.name != "DiscreteUniform":  # at some arguments an end has no mass
            raise UndecidedError
        end = slope * convert(law.lower if side * slope > 0 else law.upper) + shift
        if end.has(sympy.oo, -sympy.oo):
            raise UndecidedError
        return end, 0 if law.family.integer else side

    def _expected(self, law: Distribution, f: Sym) -> Sym:
        x = self._convert(law.variable)
        if law.mean is None or not f.is_polynomial(x) or sympy.degree(f, x) > 2:
            raise UndecidedError
        mean = self._convert(law.mean)
        if sympy.degree(f, x) < 2:
            return f.xreplace({x: mean})
        if law.variance is None:
            raise UndecidedError
        return f.xreplace({x: mean}) + f.diff(x, 2) / 2 * self._convert(law.variance)


def _is_zero(gap: Sym, region: Region) -> bool | None:
    """True if it is 0 throughout the region, and False if it is not 0 with positive probability."""
    if region.sign(gap) == 0:
        return True
    if gap.has(sympy.oo, -sympy.oo) or region.is_almost_never_zero(gap):
        return False
    inside = gap.xreplace(region.inside)
    if not all(isinstance(symbol, sympy.Dummy) for symbol in inside.free_symbols):
        return None
    for whole, real in enumerate((1 / S.Pi, -S.Exp1, 7 * S.Pi, 1 / S.Exp1**4)):  # where a formula has no reason to jump
        point = {u: S(whole) if u.is_integer else abs(real) if u.is_positive else real for u in inside.free_symbols}
        value = inside.xreplace(point).evalf(30)
        if value.is_Float and abs(value) > 1e-20:
            return False
    return None


def _step(symbol: Sym, kind: str, limit: Sym, side: int | None) -> str:
    if kind in ("min", "max"):
        how = {1: " from above", -1: " from below"}.get(side or 0, "")
        return f"Given the parameters, {symbol} tends to {limit}{how}, an end of the support."
    return f"Given the parameters, {symbol} tends to {sympy.factor(limit)}, by the law of large numbers."


def expected_variance(statements: Sequence[Statement]) -> tuple[Sym, Sym]:
    """The prior mean of a row's variance, and the condition under which it is finite; or two Nones."""
    setting = Setting.of(statements, {}, rows=0)
    first, *others = setting.structure.observations
    variance = setting.structure.distributions[first.name].variance
    found = Working(setting).mean(expanded(variance)) if variance and not others else None
    if found is None:
        return None, None
    finite = sympy.And(*found.conditions)
    return (sympy.oo, False) if found.general is sympy.oo else (found.whole, finite == sympy.true or finite)
