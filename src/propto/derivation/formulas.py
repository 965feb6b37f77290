"""A formula with the conditions under which it holds, and the cases in which it would be 0/0."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import sympy

from propto.derivation.conversion import Converter
from propto.derivation.products import multiplied_out, tidy
from propto.derivation.symbolic import Surd, Sym


class Unless(sympy.Function):  # type: ignore[misc]
    """Unless(general, test, special) is `special` where `test` is 0, and `general` elsewhere."""

    @classmethod
    def eval(cls, general: Sym, test: Sym, special: Sym) -> Sym:
        return {True: special, False: general}.get(test.is_zero)


class Case(NamedTuple):
    condition: Sym
    value: Sym

    @property
    def is_tie(self) -> bool:
        """It needs continuous data to fall on a whole number, which has probability 0."""
        return bool(self.condition.has(sympy.floor, sympy.ceiling))


@dataclass(frozen=True)
class Formula:
    general: Sym
    conditions: tuple[Sym, ...] = ()  # inequalities
    cases: tuple[Case, ...] = ()  # these come before the general formula

    @property
    def symbols(self) -> set[Sym]:
        parts = (self.general, *self.conditions, *(part for case in self.cases for part in case))
        return {symbol for part in parts for symbol in part.free_symbols}

    @property
    def whole(self) -> Sym:
        """One expression that is right with probability 1."""
        cases = [(case.value, case.condition) for case in self.cases if not case.is_tie]
        whole = sympy.Piecewise(*cases, (self.general, True)) if cases else self.general
        return whole.replace(Surd, sympy.Pow)


def _general(e: Sym, zero: Sym = None) -> Sym:
    return e.replace(Unless, lambda general, test, special: special if test == zero else general)


def _sides(margin: Sym) -> tuple[Sym, Sym]:
    """Positive terms and negative ones, in whole numbers, so that n/2 - 1 > 0 reads n > 2."""
    terms = sympy.Add.make_args(multiplied_out(margin).as_content_primitive()[1] if len(margin.args) < 4 else margin)
    left = sympy.Add(*[term for term in terms if not term.could_extract_minus_sign()])
    return left, left - sympy.Add(*terms)


def _factors(margin: Sym) -> list[Sym]:
    """A product of things that cannot be negative is positive where each of them is."""
    if margin.is_Pow and margin.exp == -1:
        return _factors(margin.base)
    bases = [factor.base if factor.is_Pow else factor for factor in sympy.Mul.make_args(margin)]
    return bases if all(base.is_nonnegative for base in bases) else [margin]


def inequalities(margins: Iterable[Sym], convert: Converter) -> tuple[Sym, ...]:
    """That each margin is positive, leaving out those that are known to be or that follow from another."""
    parts = [part for margin in margins for part in _factors(margin)]
    left = list(dict.fromkeys(margin for margin in parts if not convert.is_positive(margin)))
    binding = [a for a in left if not any(a != b and (a - b).is_nonnegative for b in left)]
    return tuple(sympy.Gt(*_sides(margin)) for margin in binding)


def formula(value: Sym, margins: Iterable[Sym], convert: Converter) -> Formula:
    """`value` is right where all the margins are positive. If one cannot be, the integral behind it diverges."""
    conditions = inequalities(margins, convert)
    if sympy.false in conditions:
        return Formula(sympy.oo)
    cases = []
    for test in sorted({each.args[1] for each in value.atoms(Unless)}, key=lambda e: sympy.default_sort_key(-e)):
        left, right = _sides(test)
        left, right = (right, left) if right.is_Symbol or left.is_Number else (left, right)
        if (condition := sympy.Eq(left, right)) is not sympy.false:
            special = _general(value, test)
            cases.append(Case(condition, tidy(special.xreplace({left: right}) if left.is_Symbol else special)))
    cases.sort(key=lambda case: sympy.default_sort_key(case.condition.rhs))
    return Formula(tidy(_general(value)), conditions, tuple(cases))
