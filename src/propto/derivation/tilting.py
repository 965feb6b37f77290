"""The mean of a function that only changes a kernel's exponents, such as the odds: a ratio of two normalisers."""

from __future__ import annotations

import sympy
from sympy import S

from propto.algebra.build import ONE, add
from propto.algebra.collect import separate
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.derivation.conditionals import solve_span
from propto.derivation.conversion import Converter
from propto.derivation.moments import Found, Stage
from propto.derivation.products import exponential, tidy
from propto.derivation.symbolic import Sym
from propto.engines.span import Span


def tilted_mean(quantity: Expr, stage: Stage, convert: Converter) -> Found:
    """`quantity` involves no parameter but this one, which has no parents."""
    span, terms, margins = stage.step.only, [], []
    if span is None:
        return None
    proper = stage.solved.margins(S.Zero)
    for feature, coefficient in separate(quantity, frozenset([stage.step.name])).items():
        found = (S.One, []) if feature is ONE else _ratio(feature, span, stage, convert)
        if found is None:
            return None
        terms.append(convert(coefficient) * found[0])
        margins += [margin for margin in found[1] if margin not in proper]
    return sympy.Add(*terms), margins


def square(quantity: Expr) -> Expr:
    """Multiplied out, so that each of its terms can be taken alone."""
    return add(*[first * second for first in quantity.terms for second in quantity.terms])


def _ratio(feature: Expr, span: Span, stage: Stage, convert: Converter) -> Found:
    bases = [factor.args[0] if factor.op == "pow" else factor for factor in feature.factors]
    if not all(base.nonnegative or convert.is_nonnegative(convert(base)) for base in bases):
        return None
    tilted = Span(span.log_kernel + ln(feature), span.variable, span.lower, span.upper, span.integer, frozenset())
    solved = solve_span(tilted, convert)
    if solved is None or any(margin.is_nonpositive for margin in solved.margins(S.Zero)):
        return None
    return _cancelled(exponential(solved.log_mass - stage.solved.log_mass)), solved.margins(S.Zero)


def _cancelled(ratio: Sym) -> Sym:
    """With Γ(a + 1) / Γ(a) as a."""
    ratio = ratio.replace(sympy.beta, lambda a, b: sympy.gamma(a) * sympy.gamma(b) / sympy.gamma(a + b))
    ratio = ratio.replace(sympy.gamma, lambda a: sympy.expand_func(sympy.gamma(sympy.expand(a))))
    return ratio.replace(sympy.exp, lambda power: sympy.exp(tidy(power)))
