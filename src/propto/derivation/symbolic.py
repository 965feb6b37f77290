"""SymPy's numbers and special functions, built so that it never works out anything huge."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, TypeAlias

import sympy

Sym: TypeAlias = Any
"""A SymPy expression."""

ROW = sympy.Symbol("i", integer=True, positive=True)
_LARGEST_WORKED_OUT = 12  # SymPy would write out the factorial or the power of any whole number


class Phi(sympy.Function):  # type: ignore[misc]
    """The standard normal distribution function."""

    @classmethod
    def eval(cls, z: Sym) -> Sym:
        return {sympy.oo: sympy.S.One, -sympy.oo: sympy.S.Zero, sympy.S.Zero: sympy.S.Half}.get(z)

    def _eval_rewrite_as_erfc(self, z: Sym, **_: Any) -> Sym:
        return sympy.erfc(-z / sympy.sqrt(2)) / 2

    def _eval_evalf(self, precision: int) -> Sym:
        return self.rewrite(sympy.erfc)._eval_evalf(precision)

    def _eval_is_positive(self) -> bool:
        return True


class Surd(sympy.Function):  # type: ignore[misc]
    """A power of two numbers that is left as it was written: SymPy would make 49√70/1000 of 0.7^2.5."""

    def _eval_evalf(self, precision: int) -> Sym:
        return sympy.Pow(*self.args)._eval_evalf(precision)

    def _eval_is_positive(self) -> bool:
        return True


def special(function: Any, *args: Sym) -> Sym:
    """A gamma-like function, worked out only at small whole numbers and at 1/2."""
    small = all((arg.is_Integer and abs(arg) <= _LARGEST_WORKED_OUT) or arg == sympy.S.Half for arg in args)
    return function(*args, evaluate=small or (any(arg == 1 for arg in args[:1]) and len(args) == 2))


def power(base: Sym, exponent: Sym) -> Sym:
    large = exponent.is_Rational and abs(exponent) > 4 * _LARGEST_WORKED_OUT
    return base ** (sympy.Float(exponent, 40) if large else exponent)


def written_power(base: Sym, exponent: Sym) -> Sym:
    """A power in a density. A square root that leaves only √2 is worked out, since that belongs with √π."""
    if not (base.is_Rational and base > 0 and base != 1 and exponent.is_Rational) or exponent.is_Integer:
        return power(base, exponent)
    if abs(exponent) == sympy.S.Half and (sympy.sqrt(base).is_Rational or sympy.sqrt(2 * base).is_Rational):
        return base**exponent
    return Surd(base, abs(exponent)) ** sympy.sign(exponent)


def number(value: Fraction | float) -> Sym:
    """A float that is a simple fraction but for its rounding is taken as that fraction."""
    if not isinstance(value, Fraction):
        return sympy.Float(value)
    simple = value.limit_denominator(1000)
    value = simple if abs(simple - value) < abs(value) * Fraction(1, 2**50) else value
    return sympy.Rational(value.numerator, value.denominator)


def in_row(column: Sym, row: Sym = ROW) -> Sym:
    """A column's value in one row."""
    return sympy.IndexedBase(column)[row]
