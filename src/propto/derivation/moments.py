"""Posterior means and variances in symbols, by iterated expectation.

The posterior is a chain of conditional distributions. A quantity is averaged over the last parameter given the others,
then over the one before it, and so on. Variances use the law of total variance where they can.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import sympy
from sympy import S

from propto.derivation.conversion import Converter
from propto.derivation.families import Solved
from propto.derivation.products import multiplied_out
from propto.derivation.simplex import SimplexPosterior
from propto.derivation.symbolic import Sym
from propto.engines.conditional import Conditional

Found: TypeAlias = tuple[Sym, list[Sym]] | None
"""A value, and the margins that are all positive where it exists. None if it has no formula."""

_HIGHEST_ORDER = 8


@dataclass(frozen=True)
class Stage:
    """One parameter's posterior, given its `step`'s parents."""

    step: Conditional
    symbol: Sym
    solved: Solved


@dataclass(frozen=True)
class SymbolicMoments:
    """`stages` has the parents first. The `unknown` parameters have no formula, so nothing that rests on them has."""

    stages: Sequence[Stage]
    simplices: Sequence[SimplexPosterior]
    unknown: Sequence[Sym]
    convert: Converter

    def _peeled(self) -> SymbolicMoments:
        if self.simplices:
            return replace(self, simplices=self.simplices[1:])
        return replace(self, stages=self.stages[:-1])

    def _is_settled(self, margins: list[Sym]) -> bool:
        """Whether the margins speak of the data and the inputs alone."""
        parameters = [*self.unknown, *(stage.symbol for stage in self.stages)]
        return not any(margin.has(*parameters) for margin in margins)

    def _margins(self, stage: Stage, order: Sym) -> list[Sym] | None:
        """What a moment needs beyond a proper posterior. The tails of a Normal are those of its sd."""
        proper = stage.solved.margins(S.Zero)
        margins = [m for m in stage.solved.margins(order) if m not in proper and not self.convert.is_positive(m)]
        if stage.step.normal and stage.step.parents:
            variance = self.convert(stage.step.normal.arguments["sd"] ** 2)
            tails = self._peeled().expectation(variance ** (order / 2))
            return tails and tails[1]
        return margins

    def _over_last(self, value: Sym) -> Found:
        """Of a sum of powers of the last parameter."""
        if self.simplices:
            return self.simplices[0].expectation(value)
        stage, terms, margins = self.stages[-1], [], []
        outside, inside = value.as_independent(stage.symbol, as_Add=False)
        for term in sympy.Add.make_args(multiplied_out(inside)):
            coefficient, order = term.as_coeff_exponent(stage.symbol)
            if coefficient.has(stage.symbol) or not order.is_Rational or abs(order) > _HIGHEST_ORDER:
                return None
            moment, needs = (stage.solved.moment(order), self._margins(stage, order)) if order else (S.One, [])
            if moment is None or needs is None:
                return None
            terms.append(coefficient * moment)
            margins += needs
        return outside * sympy.Add(*terms), margins

    def expectation(self, value: Sym) -> Found:
        if not self.stages and not self.simplices:
            return None if value.has(*self.unknown) else (value, [])
        last = self._over_last(value)
        rest = last and self._is_settled(last[1]) and self._peeled().expectation(last[0])
        return (rest[0], last[1] + rest[1]) if last and rest else None

    def variance(self, value: Sym) -> Found:
        """By the law of total variance where the value is linear in the last parameter, else from two moments."""
        if not self.stages and not self.simplices:
            return None if value.has(*self.unknown) else (S.Zero, [])
        if not value.has(*(self.simplices[0].symbols if self.simplices else [self.stages[-1].symbol])):
            return self._peeled().variance(value)
        given, mean = self._spread_of_last(value), self._over_last(value)
        if given and mean and self._is_settled(given[1]):
            within, between = self._peeled().expectation(given[0]), self._peeled().variance(mean[0])
            return within and between and (within[0] + between[0], given[1] + within[1] + between[1])
        first, second = self.expectation(value), self.expectation(value**2)
        return first and second and (second[0] - first[0] ** 2, second[1])

    def _spread_of_last(self, value: Sym) -> Found:
        if self.simplices:
            return (self.simplices[0].variance(value), []) if value in self.simplices[0].symbols else None
        stage = self.stages[-1]
        slope, spread = value.diff(stage.symbol), stage.solved.spread()
        margins = self._margins(stage, S(2))
        is_linear = value.is_polynomial(stage.symbol) and not slope.has(stage.symbol)
        return (slope**2 * spread, margins) if is_linear and spread is not None and margins is not None else None
