"""The limit of a formula as the size grows and its statistics converge, all at once.

Putting in the statistics' limits first would be wrong: n (mean - median) does not tend to 0. So each rule here holds
along every sequence on which the statistics converge, however slowly, and anything else is left undecided.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import sympy
from sympy import S

from propto.derivation.symbolic import Phi, Sym

_MOST_OPERATIONS, _HIGHEST_DEGREE = 300, 24
_SMOOTH = (sympy.sin, sympy.cos, sympy.atan, sympy.Abs, Phi)
_SMOOTH_IF_POSITIVE = (sympy.log, sympy.gamma, sympy.loggamma)


class UndecidedError(Exception):
    """These rules do not give the limit."""


def modest(e: Sym) -> Sym:
    """The expression, if it is small enough that multiplying it out and factoring it are quick."""
    if sympy.count_ops(e) > _MOST_OPERATIONS or _degree(e) > _HIGHEST_DEGREE:
        raise UndecidedError
    return e


def _degree(e: Sym) -> int:
    if e.is_Pow and e.exp.is_Number:
        return _degree(e.base) * int(max(abs(e.exp), sympy.denom(e.exp), 1))
    degrees = [*map(_degree, e.args)]
    return int(e.is_Symbol) if not degrees else sum(degrees) if e.is_Mul else max(degrees)


class Growth(NamedTuple):
    """(factor + o(1)) n^power exp(exponent). The exponent is exact, and is 0 unless it is unbounded."""

    factor: Sym
    power: Sym = S.Zero
    exponent: Sym = S.Zero


class Region:
    """Where the parameters lie: `inside` writes each in new symbols whose signs say it all."""

    def __init__(self, inside: Mapping[Sym, Sym], continuous: frozenset[Sym], masses: Sequence[Sym]) -> None:
        """`masses` are the prior's of any values that are fixed. They are positive, or the case never arises."""
        self.inside, self.continuous, self._masses = inside, continuous, masses

    def sign(self, e: Sym) -> int | None:
        if isinstance(e, sympy.log):
            return self.sign(e.args[0] - 1)
        if e.is_Mul and None not in (signs := [self.sign(each) for each in e.args]):
            return int(sympy.prod(signs))
        for mass in (S.One, *self._masses):
            value = sympy.factor(e.xreplace(self.inside) / mass)
            if value == 0 or value.is_positive or value.is_negative:
                return 0 if value == 0 else 1 if value.is_positive else -1
        return None

    def is_almost_never_zero(self, e: Sym) -> bool:
        """A ratio of polynomials in a continuous parameter has few roots, unless it is 0 throughout."""
        if self.sign(e):
            return True
        used = sorted(e.free_symbols & self.continuous, key=str)
        if not used or not e.is_rational_function(*used):
            return False
        return any(self.sign(each) for each in sympy.Poly(sympy.numer(sympy.cancel(e)), *used).coeffs())


class Limits:
    """`sides` has 1 for a statistic that stays above its limit, and -1 for one that stays below."""

    def __init__(self, n: Sym, limits: Mapping[Sym, Sym], sides: Mapping[Sym, int], region: Region) -> None:
        self._n, self._limits, self._sides, self._region = n, limits, sides, region
        self._known: dict[Sym, Growth] = {}

    def of(self, e: Sym) -> Sym:
        """It may be infinite."""
        growth = self._growth(e)
        trend = self._trend(growth)
        if trend > 0:
            return self._strict_sign(growth.factor) * sympy.oo
        return growth.factor if trend == 0 else S.Zero

    def _finite(self, e: Sym) -> Sym:
        value = self.of(e)
        if value.has(sympy.oo, -sympy.oo):
            raise UndecidedError
        return value

    def _strict_sign(self, e: Sym) -> int:
        if sign := self._region.sign(e):
            return sign
        raise UndecidedError

    def _trend(self, growth: Growth) -> int:
        """Whether n^power exp(exponent) grows, stays or vanishes."""
        if growth.exponent == 0:
            return 0 if growth.power == 0 else self._strict_sign(growth.power)
        own = self._growth(growth.exponent)
        if self._trend(own) <= 0:
            raise UndecidedError
        return self._strict_sign(own.factor)

    def _folded(self, factor: Sym, power: Sym, exponent: Sym) -> Growth:
        exponent = sympy.expand(exponent, log=False, power_exp=False, power_base=False)
        if exponent != 0 and self._trend(self._growth(exponent)) <= 0:
            return Growth(factor * sympy.exp(self.of(exponent)), power)
        return Growth(factor, power, exponent)

    def _growth(self, e: Sym) -> Growth:
        if e not in self._known:
            found = self._by_rule(e)
            if found.factor.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
                raise UndecidedError
            self._known[e] = found._replace(factor=sympy.factor(found.factor))
        return self._known[e]

    def _by_rule(self, e: Sym) -> Growth:
        if e == self._n:
            return Growth(S.One, S.One)
        if e in self._limits or not e.has(self._n, *self._limits):
            return Growth(self._limits.get(e, e))
        if e.is_Add:
            return reduce(self._plus, map(self._growth, e.args))
        if e.is_Mul:
            factors, powers, exponents = zip(*map(self._growth, e.args), strict=True)
            return self._folded(sympy.Mul(*factors), sum(powers), sum(exponents))
        if isinstance(e, sympy.exp):
            return self._folded(S.One, S.Zero, e.args[0])
        if e.is_Pow:
            return self._power(*e.args)
        if isinstance(e, sympy.Piecewise):
            return self._growth(next((value for value, test in e.args if self._holds(test)), S.NaN))
        return Growth(self._function(e))

    def _plus(self, a: Growth, b: Growth) -> Growth:
        relative = self._folded(b.factor, b.power - a.power, b.exponent - a.exponent)
        trend = self._trend(relative)
        return b if trend > 0 else a if trend < 0 else a._replace(factor=a.factor + relative.factor)

    def _power(self, base: Sym, exponent: Sym) -> Growth:
        if exponent.has(self._n, *self._limits):
            if self._strict_sign(self._finite(base)) < 0:
                raise UndecidedError
            return self._folded(S.One, S.Zero, exponent * sympy.log(base, evaluate=False))
        factor, power, inner = self._growth(base)
        if exponent.is_integer:
            valid = exponent.is_positive or self._region.is_almost_never_zero(factor)
        else:
            valid = self._strict_sign(factor) > 0
        if not valid:
            raise UndecidedError
        return self._folded(factor**exponent, power * exponent, inner * exponent)

    def _holds(self, test: Sym) -> bool:
        """Whether it is true from some size on, if it is either that or false from some size on."""
        if test in (sympy.true, sympy.false):
            return bool(test)
        if isinstance(test, sympy.And | sympy.Or):
            return (all if isinstance(test, sympy.And) else any)(map(self._holds, test.args))
        if not test.is_Relational:
            raise UndecidedError
        return bool(test.func(self._strict_sign(self._growth(test.lhs - test.rhs).factor), 0))

    def _function(self, e: Sym) -> Sym:
        values = [self._finite(arg) for arg in e.args]
        if isinstance(e, sympy.floor):
            return self._floor(e.args[0], values[0])
        if isinstance(e, sympy.ceiling):
            return -self._floor(-e.args[0], -values[0])
        if isinstance(e, sympy.Max | sympy.Min):
            beaten = -1 if isinstance(e, sympy.Max) else 1
            return e.func(*[v for v in values if all(self._region.sign(v - other) != beaten for other in values)])
        if isinstance(e, _SMOOTH) or (isinstance(e, _SMOOTH_IF_POSITIVE) and self._strict_sign(values[0]) > 0):
            return e.func(*values)
        raise UndecidedError

    def _floor(self, e: Sym, limit: Sym) -> Sym:
        """At a whole number, where it jumps, all depends on the side from which its argument comes."""
        limit = sympy.expand(limit)
        if limit.is_integer:
            for statistic, side in self._sides.items():
                slope = e.diff(statistic)
                if slope.is_number and not (e - slope * statistic).expand().has(self._n, *self._limits):
                    return limit if slope * side > 0 else limit - 1
            raise UndecidedError
        moving = any(self._region.is_almost_never_zero(limit.diff(each)) for each in self._region.continuous)
        if moving or limit.is_integer is False:
            return sympy.floor(limit)
        raise UndecidedError
