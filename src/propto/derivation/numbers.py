"""A derived formula at given data, with as many digits as its cancellations need."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import mpmath
import numpy as np
import sympy

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.data import Source, reduce
from propto.derivation.formulas import Formula
from propto.derivation.problem import Setting
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym
from propto.errors import NotSettledError, ProptoError
from propto.kernel.ledger import Ledger, group_index

_DIGITS = (40, 80, 320, 1280)
_PLAIN: dict[str, Callable[..., Any]] = {
    "Pow": operator.pow,
    "Surd": operator.pow,
    "Max": max,
    "Min": min,
    "Abs": abs,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictGreaterThan": operator.gt,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "LessThan": operator.le,
    "Not": operator.not_,
}
_OF_A_LIST: dict[str, Callable[..., Any]] = {"Add": sum, "Mul": math.prod, "And": all, "Or": any}
_IN_MPMATH = {"ceiling": "ceil", "Phi": "ncdf", "uppergamma": "gammainc", "lowergamma": "gammainc"}


def _reading(statistic: Statistic, ledger: Ledger) -> Expr:
    """The statistic in a ledger's symbols; for a product, its logarithm."""
    f, grouped = statistic.function, bool(ledger.observation.keys)
    match statistic.kind:
        case "min":
            return ledger.least(ONE, f, grouped)
        case "max":
            return -ledger.least(ONE, -f, grouped)
        case "mean":
            return ledger.moments(ONE, ONE, [f], grouped).means[0]
        case "product":
            columns = {e.name: e for e in f.walk() if e.op == "sym" and e.name in ledger.observation.columns}
            return ledger.tally(ONE, f, columns.values(), grouped)
        case "squares" if f is statistic.partner:
            return ledger.moments(ONE, statistic.weight, [f], grouped).spread([ONE], grouped)
        case "squares":
            moments = ledger.moments(ONE, statistic.weight, [f, statistic.partner], grouped)
            return (moments.spread([ONE, ONE], grouped) - moments.spread([ONE, -ONE], grouped)) / 4
    return ledger.sum(ONE, f, grouped)


def values_at(setting: Setting, source: Source, needed: set[Sym]) -> Iterator[dict[Sym, float]]:
    """The inputs and the needed statistics: once, or for each group. A product is given by its logarithm."""
    ledgers = [Ledger(f"#{place}", sample.observation) for place, sample in enumerate(setting.samples)]
    readings = {
        statistic.symbol: (_reading(statistic, ledger), ledger.observation.keys)
        for sample, ledger in zip(setting.samples, ledgers, strict=True)
        for statistic in sample.statistics.values()
        if statistic.symbol in needed
    }
    reduced = reduce(source, [ledger.request for ledger in ledgers])
    environment: dict[str, Any] = dict(reduced.scalars)
    for ledger, statistics in zip(ledgers, reduced.statistics, strict=True):
        ledger.fill(environment, statistics)
    sizes = {keys: len(labels[0]) for keys, labels in reduced.labels.items()}
    environment |= {group_index(keys).name: np.arange(size) for keys, size in sizes.items()}
    count = max(sizes.values(), default=1)
    columns = {symbol: np.broadcast_to(evaluate(e, environment), count) for symbol, (e, _) in readings.items()}
    scalars = {setting.convert(build.symbol(name)): value for name, value in reduced.scalars.items()}
    for group in range(count):
        yield scalars | {symbol: float(column[group]) for symbol, column in columns.items()}


def _value(e: Sym, known: Mapping[Sym, Any], mp: Any) -> Any:
    if e in known:
        return known[e]
    if e is sympy.true or e is sympy.false:
        return bool(e)
    if e.is_Rational:
        return mp.mpf(e.p) / e.q
    if e.is_Atom and e.is_number:
        return mp.mpf(e._to_mpmath(mp.prec)) if e.is_finite else mp.mpf(float(e))
    if isinstance(e, sympy.Piecewise):
        return next(_value(value, known, mp) for value, condition in e.args if _value(condition, known, mp))
    name = type(e).__name__
    function = _PLAIN.get(name) or _OF_A_LIST.get(name) or getattr(mp, _IN_MPMATH.get(name, name), None)
    if function is None:
        raise ProptoError(f"The formula holds {e}, which has no closed form. Use fit for the number.")
    arguments = [_value(arg, known, mp) for arg in e.args]
    if name == "lowergamma":
        arguments.insert(1, 0)
    return function(arguments) if name in _OF_A_LIST else function(*arguments)


def value_of(formula: Formula, values: Mapping[Sym, float], setting: Setting, log: bool = False) -> float | None:
    """None where the formula's conditions fail."""
    mp, before = mpmath.MPContext(), None
    products = {symbol for symbol, statistic in setting.statistics.items() if statistic.kind == "product"}
    for mp.dps in _DIGITS:
        known = {symbol: mp.exp(value) if symbol in products else mp.mpf(value) for symbol, value in values.items()}
        try:
            if not all(_value(condition, known, mp) for condition in formula.conditions):
                return None
            cases = [case.value for case in formula.cases if _value(case.condition, known, mp)]
            value = _value(cases[0] if cases else formula.general, known, mp)
        except (ZeroDivisionError, ValueError, mpmath.libmp.NoConvergence):
            continue
        if before is not None and (value == before or abs(value - before) <= abs(value) * 1e-17):
            return float(mp.re(mp.log(value) if log else value))
        before = value
    raise NotSettledError("The formula cannot be evaluated accurately at these values. Use fit for the number.")
