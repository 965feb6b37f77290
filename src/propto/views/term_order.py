"""Sums and products in a textbook's order: the prior's symbols first, then n, then the statistics."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import sympy

from propto.derivation.problem import Setting
from propto.derivation.products import exponential
from propto.derivation.symbolic import Surd, Sym, in_row
from propto.views.notation import (
    ATOM,
    OPERATOR,
    POWER,
    PRODUCT,
    SUM,
    Math,
    filled,
    joined,
)

Power = tuple[Sym, Sym]
_OVER_ROWS = 3  # the rank of a term with Σ or Π, which comes last so that its reach is plain


class Arithmetic(ABC):
    def __init__(self, setting: Setting) -> None:
        self._setting, self._statistics = setting, setting.statistics
        self._parameters = {setting.convert(each.symbol) for each in setting.parameters.values()}
        self._inline = False
        self.abbreviations: dict[Sym, Math] = {}
        """Long sums that have been given a letter."""

    @abstractmethod
    def __call__(self, e: Sym) -> Math: ...

    def in_a_row(self, e: Sym) -> Sym:
        """With each column indexed by the row."""
        setting = self._setting
        columns = {setting.convert.symbols[name] for each in setting.samples for name in each.observation.columns}
        return e.xreplace({column: in_row(column, setting.row) for column in columns})

    def _decimal(self, value: Sym) -> Math | None:
        """Where the model has no decimals, a fraction such as 5/2 stays one."""
        is_simple = value.is_Rational and 1 < value.q < 10 and not self._setting.decimals
        return None if is_simple else _digits(value)

    def _rank(self, e: Sym) -> tuple[object, ...]:
        kinds = {self._statistics[s].kind for s in e.free_symbols if s in self._statistics}
        rows = e.has(sympy.Indexed, sympy.Sum, sympy.Product, sympy.Integral)
        data = _OVER_ROWS if kinds & {"sum", "product"} or rows else 2 if kinds - {"size"} else len(kinds)
        return data, e.is_Add, not self._parameters.isdisjoint(e.free_symbols), e.as_coeff_Mul()[1].sort_key()

    def _sum(self, terms: Iterable[Sym]) -> Math:
        def place(term: Sym) -> tuple[object, ...]:
            negative, rank = _signed(term)[0], self._rank(term)
            return negative, not negative and rank[0] == _OVER_ROWS, term.is_number, rank

        terms = list(terms)
        halves = {term.as_coeff_Mul()[0].as_numer_denom()[1] for term in terms} == {2}
        if halves and all(term.as_coeff_Mul()[1].as_numer_denom()[1] == 1 for term in terms):
            negative, doubled = _signed(sympy.Add(*[2 * term for term in terms]))
            half = self._fraction(self(doubled), self(2))
            return filled("-{}", "-{}", half, level=SUM) if negative else half
        first, *others = sorted(terms, key=place)
        if others and others[-1] == 1 and first.has(sympy.exp):
            first, others = others[-1], [first, *others[:-1]]
        text, latex, _ = self(first)
        for term in others:
            negative, magnitude = _signed(term)
            sign, size = " - " if negative else " + ", self(magnitude)
            text, latex = text + sign + size.within(OPERATOR).text, latex + sign + size.within(OPERATOR).latex
        return Math(text, latex, SUM)

    def _small(self, e: Sym) -> Math:
        """For an exponent, where fractions are written on the line."""
        before, self._inline = self._inline, True
        try:
            return self(e)
        finally:
            self._inline = before

    def _fraction(self, above: Math, below: Math) -> Math:
        top, bottom = above.within(PRODUCT), below.within(POWER)
        simple = below.level == OPERATOR and " " not in below.text
        text = f"{above.text if above.level == OPERATOR and ' ' not in above.text else top.text}"
        line = " / " if " " in text + bottom.text or above.level == OPERATOR else "/"
        text += line + (below.text if simple else bottom.text)
        latex = f"{top.latex}/{bottom.latex}" if self._inline else rf"\frac{{{above.latex}}}{{{below.latex}}}"
        return Math(text, latex, PRODUCT)

    def _product(self, e: Sym) -> Math:
        negative, magnitude = _signed(e)
        if negative and (difference := _difference_in(magnitude)):  # -1 / (x - 1) is 1 / (1 - x)
            others = [factor for factor in sympy.Mul.make_args(magnitude) if factor != 1 / difference]
            return self(sympy.Mul(*others, 1 / -difference))
        if negative:
            return filled("-{}", "-{}", self(magnitude).within(OPERATOR), level=SUM)
        coefficient, rest = magnitude.as_coeff_Mul()
        above, under, aside = self._sides(coefficient, rest)
        if not under:
            return self._factors(above + aside)
        fraction = self._fraction(self._factors(above), self._factors(under))
        if not aside:
            return fraction
        whole = joined(" · ", r"\,", [fraction, self._factors(aside)], PRODUCT)
        if above or any(isinstance(base, sympy.Product) for base, _ in aside):
            return whole
        return whole._replace(text=self._fraction(self._factors(aside), self._factors(under)).text)

    def _sides(self, coefficient: Sym, rest: Sym) -> tuple[list[Power], list[Power], list[Power]]:
        """The factors above the line, below it and after it. A density's kernel follows its constant."""
        above: list[Power] = []
        under: list[Power] = []
        aside: list[Power] = []
        factors, typed = sympy.Mul.make_args(rest), self._setting.decimals
        exponents = [factor.args[0] for factor in factors if isinstance(factor, sympy.exp)]
        factors = [factor for factor in factors if not isinstance(factor, sympy.exp)]
        for factor in factors + [sympy.exp(sympy.Add(*exponents), evaluate=False)] * bool(exponents):
            base, exponent = self._written_out(*(factor.args if factor.is_Pow else (factor, sympy.S.One)))
            if (
                typed
                and base.is_Add
                and exponent.is_Number
                and ((scale := _common_scale(base)) ** exponent).is_Rational
            ):
                base, coefficient = sympy.Add(*[term / scale for term in base.args]), coefficient * scale**exponent
            is_root = factor.is_Pow and exponent == sympy.S.Half and base.is_Integer and coefficient.is_Rational
            if is_root and (coefficient.q % base == 0 or (typed and 1 / sympy.sqrt(sympy.pi) in factors)):
                coefficient, exponent = coefficient * base, -exponent  # SymPy holds 1/√2 as √2/2
            unknown = not self._parameters.isdisjoint(base.free_symbols | exponent.free_symbols)
            if (
                unknown
                and (isinstance(base, sympy.exp) or not exponent.is_number)
                and not isinstance(base, sympy.gamma)
            ):
                aside.append((base, exponent))
            elif all(term.could_extract_minus_sign() for term in sympy.Add.make_args(exponent)):
                under.append((base, -exponent))
            else:
                (aside if isinstance(base, sympy.Product) else above).append((base, exponent))
        for side, number in zip((above, under), self._ends(coefficient, rest != 1), strict=True):
            side += [(number, sympy.S.One)] * (number != 1)
        return [pair for pair in above if pair[0] != 1], under, aside

    def _ends(self, coefficient: Sym, may_divide: bool) -> tuple[Sym, Sym]:
        """A number as its parts above the line and below it. One that the model has is kept as it is there."""
        typed, (above, under) = self._setting.decimals, coefficient.as_numer_denom()
        is_decimal = self._decimal(coefficient) and (above != 1 or coefficient < 1e-9 or coefficient in typed)
        if may_divide and self._is_inverse(coefficient):
            return sympy.S.One, 1 / coefficient
        return (coefficient, sympy.S.One) if is_decimal else (above, under)

    def _written_out(self, base: Sym, exponent: Sym) -> Power:
        """A product over the rows in full, and as one over a product if that is shorter. Likewise for 1/0.7."""
        if isinstance(base, Surd):
            base, exponent = base.args[0], base.args[1] * exponent
        if self._is_inverse(base):
            return 1 / base, -exponent
        if base in self._statistics and self._statistics[base].kind == "product":
            factor = self.in_a_row(exponential(self._statistics[base].formula))
            base = sympy.Product(factor, (self._setting.row, 1, sympy.Dummy()))
        if isinstance(base, sympy.Product) and base.function.as_numer_denom()[0] == 1:
            return sympy.Product(1 / base.function, *base.limits), -exponent
        return base, exponent

    def _is_inverse(self, value: Sym) -> bool:
        """Whether a number reads better as one over a decimal."""
        typed = self._setting.decimals
        if not (typed and value.is_Rational and value > 0) or value in typed:
            return False
        return 1 / value in typed or (not _digits(value) and bool(_digits(1 / value)))

    def _factors(self, pairs: list[tuple[Sym, Sym]]) -> Math:
        alike = defaultdict(list)  # 2^(n/2) π^(n/2) is (2π)^(n/2), and √2 √v is √(2v)
        for base, exponent in pairs:
            merges = exponent == sympy.S.Half or (base.is_number and exponent != 1)
            alike[exponent, None if merges else base].append(base)
        merged = [(sympy.Mul(*bases), exponent) for (exponent, _), bases in alike.items()]

        def place(pair: tuple[Sym, Sym]) -> tuple[object, ...]:
            base, exponent = pair
            last = base in self._statistics and self._statistics[base].kind in ("sum", "product") and exponent == 1
            last = last or isinstance(base, sympy.Product | sympy.Sum | sympy.Integral | sympy.log)
            unknown = not self._parameters.isdisjoint(base.free_symbols)
            size = base in self._statistics and self._statistics[base].kind == "size"
            order = not base.is_number, not size, not isinstance(base, sympy.binomial), unknown, base.is_Function
            return last, isinstance(base, sympy.exp), not (base.is_Number and exponent == 1), order, self._rank(base)

        parts = [self._power(*pair) for pair in sorted(merged, key=place)]
        if len(parts) < 2:
            return parts[0] if parts else self(1)
        parts = [part.within(POWER) for part in parts[:-1]] + [parts[-1].within(OPERATOR)]
        tight = parts[0].text.isdecimal() and not parts[1].text[0].isdecimal() and len(parts[1].text) < 3
        gap = "" if tight else " · " if parts[1].text[0].isdecimal() and self._setting.decimals else " "
        text = parts[0].text + gap + " ".join(part.text for part in parts[1:])
        latex = parts[0].latex
        for before, part in pairwise(parts):
            latex += r" \cdot " if part.latex[0].isdecimal() else " " if before.text.isdecimal() else r"\,"
            latex += part.latex
        return Math(text, latex, PRODUCT)

    def _power(self, base: Sym, exponent: Sym) -> Math:
        if exponent == sympy.S.Half:
            inside = self(base)
            return Math("√" + inside.within(ATOM).text, rf"\sqrt{{{inside.latex}}}", POWER)
        return self(base) if exponent == 1 else self(base).sup(self._small(exponent))


def _signed(e: Sym) -> tuple[bool, Sym]:
    """Whether a product is written with a minus sign, and the rest of it: (-a - b) c is -(a + b) c."""
    negative, factors = False, []
    for factor in sympy.Mul.make_args(e):
        base, exponent = factor.args if factor.is_Pow and factor.exp in (-1, 2) else (factor, 1)
        flips = all(term.as_coeff_Mul()[0].is_extended_negative for term in sympy.Add.make_args(base))
        negative ^= flips and exponent != 2
        factors.append((-base) ** exponent if flips else factor)
    return negative, sympy.Mul(*factors) if factors != list(sympy.Mul.make_args(e)) else e


def _difference_in(product: Sym) -> Sym | None:
    """A denominator such as x - 1."""
    sums = (f.base for f in sympy.Mul.make_args(product) if f.is_Pow and f.exp == -1 and f.base.is_Add)
    return next((each for each in sums if len(each.args) == 2 and each.as_coeff_Add()[0] == -1), None)


def _common_scale(total: Sym) -> Sym:
    """What to divide a sum by so that it reads n + 0.7, and not 10n + 7."""
    parts = [term.as_coeff_Mul() for term in total.args]
    scales = sorted((abs(number) for number, rest in parts if rest != 1 and number.is_Rational), reverse=True)
    return next((each for each in scales if all(_digits(number / each) for number, _ in parts)), sympy.S.One)


def _digits(value: Sym) -> Math | None:
    """Whole numbers and decimals as a user would have typed them. None for a fraction such as 2/7."""
    if not value.is_finite or (value.is_Rational and 10**20 % value.q):
        return None
    mantissa, _, exponent = (f"{float(value):.15g}" if abs(value) < 1e300 else f"{sympy.Float(value, 15)}").partition(
        "e"
    )
    if not exponent:
        return Math(mantissa, mantissa)
    return Math(f"{mantissa}e{int(exponent)}", rf"{mantissa} \times 10^{{{int(exponent)}}}", PRODUCT)
