"""SymPy expressions as a person would write them: the prior's symbols first, then n, then the statistics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import sympy

from propto.algebra.build import ONE
from propto.derivation.families import Named
from propto.derivation.products import exponential
from propto.derivation.setting import Setting
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym, in_row
from propto.views.notation import (
    ATOM,
    OPERATOR,
    POWER,
    PRODUCT,
    RELATION,
    SUM,
    Math,
    filled,
    joined,
    letter,
    upright,
)

_FUNCTIONS = {
    "gamma": Math("Γ", r"\Gamma"),
    "uppergamma": Math("Γ", r"\Gamma"),
    "lowergamma": Math("γ", r"\gamma"),
    "loggamma": Math("log Γ", r"\log\Gamma"),
    "beta": Math("B", r"\mathrm{B}"),
    "Phi": Math("Φ", r"\Phi"),
    "zeta": Math("ζ", r"\zeta"),
    "Max": Math("max", r"\max"),
    "Min": Math("min", r"\min"),
    "log": Math("log", r"\log"),
    "sin": Math("sin", r"\sin"),
    "cos": Math("cos", r"\cos"),
}
_BRACKETS = {"floor": "⌊⌋", "ceiling": "⌈⌉", "Abs": "||"}
_SIGNS = {
    "==": ("=", "="),
    "!=": ("≠", r"\neq"),
    "<": ("<", "<"),
    ">": (">", ">"),
    "<=": ("≤", r"\leq"),
    ">=": ("≥", r"\geq"),
}
_NUMBERS = {-sympy.oo: Math("-∞", r"-\infty ", SUM), sympy.pi: Math("π", r"\pi "), sympy.oo: Math("∞", r"\infty "), sympy.E: Math("e", "e")}
_ONE = Math("1", "1")
Power = tuple[Sym, Sym]


class Writer:
    """Call it with an expression in a setting's symbols."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._statistics = setting, setting.statistics
        self._parameters = {setting.convert(each.symbol) for each in setting.parameters.values()}
        self._inline = False
        self._e = "e" not in setting.structure.symbols

    def __call__(self, e: Sym) -> Math:
        e = sympy.S(e) if isinstance(e, int) else e
        if e in _NUMBERS:
            return _NUMBERS[e]
        if e.is_Relational:
            text, latex = _SIGNS[e.rel_op]
            return joined(f" {text} ", f" {latex} ", map(self, e.args))
        if isinstance(e, sympy.And | sympy.Or):
            word = type(e).__name__.lower()
            parts = (self(arg).bracketed() if isinstance(arg, sympy.And | sympy.Or) else self(arg) for arg in e.args)
            return joined(f" {word} ", rf"\ \mathrm{{{word}}}\ ", parts)
        if isinstance(e, sympy.Indexed):
            return letter(e.base.label.name).sub(self(e.indices[0]))
        if e.is_Symbol:
            return self._statistic(self._statistics[e]) if e in self._statistics else letter(e.name)
        if e.is_Add:
            return self._sum(e.args)
        if e.is_Number and e >= 0 and (digits := _decimal(e)):
            return digits
        if e.is_Mul or e.is_Pow or e.is_Number:
            return self._product(e)
        return self._function(e)

    def law(self, named: Named) -> Math:
        arguments = [filled("{}={}", "{} = {}", upright(key), self(value)) for key, value in named.arguments.items()]
        law = upright(named.family).of(*arguments)
        if named.within is None:
            return law
        ends = self.between(named.within[0], named.subject, named.within[1])
        return filled("{} truncated to {}", r"{}\ \mathrm{truncated\ to}\ {}", law, ends)

    def between(self, lower: Sym, value: Sym, upper: Sym) -> Math:
        if lower is -sympy.oo and upper is sympy.oo:
            return joined(" < ", " < ", map(self, (lower, value, upper)))
        if upper is sympy.oo:
            return self(sympy.Ge(value, lower, evaluate=False))
        return joined(" ≤ ", r" \leq ", [self(e) for e in (lower, value, upper) if e is not -sympy.oo])

    def in_a_row(self, e: Sym) -> Sym:
        """With each column indexed by the row."""
        setting = self._setting
        columns = {setting.convert.symbols[name] for each in setting.samples for name in each.observation.columns}
        return e.xreplace({column: in_row(column, setting.row) for column in columns})

    def over_rows(self, sign: str, body: Math) -> Math:
        text, latex = ("Σ", r"\sum") if sign == "sum" else ("Π", r"\prod")
        space = "" if body.level == ATOM and len(body.text) <= 2 else " "
        row = self(self._setting.row).latex
        return filled(f"{text}{space}{{}}", f"{latex}_{{{row}}} {{}}", body.within(PRODUCT), level=OPERATOR)

    def _statistic(self, statistic: Statistic) -> Math:
        f, kind = statistic.formula, statistic.kind
        if kind in ("size", "squares", "value"):
            return letter(statistic.symbol.name)
        if kind == "product":
            return self._product(statistic.symbol)
        if kind == "sum":
            return self.over_rows("sum", self(self.in_a_row(f)))
        if kind == "mean":
            return self.mean(f)
        if not f.is_Symbol:
            return _FUNCTIONS[kind.title()].sub(self(self._setting.row)).of(self(self.in_a_row(f)))
        sample = next(each for each in self._setting.samples if each.observation.name == statistic.variable)
        return letter(f.name).sub((_ONE if kind == "min" else self(self._setting.convert(sample.size))).bracketed())

    def mean(self, f: Sym) -> Math:
        if f.is_Symbol and len(letter(f.name).text) == 1:
            return letter(f.name).accented("\u0304", "bar", "overline")
        return filled("mean({})", r"\overline{{}}", self(f))

    def definition(self, statistic: Statistic) -> Math:
        """What a sum of squares or of products about the means stands for."""
        convert, factors = self._setting.convert, []
        weight = self.in_a_row(convert(statistic.weight))
        for f in dict.fromkeys(map(convert, (statistic.function, statistic.partner))):
            centre = self.mean(f)
            if statistic.weight is not ONE:
                centre = self._fraction(*(self.over_rows("sum", self(e)) for e in (weight * self.in_a_row(f), weight)))
            factors.append(joined(" - ", " - ", [self(self.in_a_row(f)), centre]).bracketed())
        factors = factors if len(factors) > 1 else [factors[0].sup(self(2))]
        factors = factors if weight == 1 else [self(weight).within(POWER), *factors]
        return self.over_rows("sum", joined(" ", r"\,", factors, PRODUCT))

    def _rank(self, e: Sym) -> tuple[object, ...]:
        kinds = {self._statistics[s].kind for s in e.free_symbols if s in self._statistics}
        rows = e.has(sympy.Indexed, sympy.Sum, sympy.Product, sympy.Integral)
        data = 3 if kinds & {"sum", "product"} or rows else 2 if kinds - {"size"} else len(kinds)
        return data, e.is_Add, not self._parameters.isdisjoint(e.free_symbols), e.as_coeff_Mul()[1].sort_key()

    def _sum(self, terms: Iterable[Sym]) -> Math:
        def place(term: Sym) -> tuple[object, ...]:
            return term.could_extract_minus_sign(), term.is_number, self._rank(term)

        first, *others = sorted(terms, key=place)
        if others and others[-1] == 1 and first.has(sympy.exp):
            first, others = others[-1], [first, *others[:-1]]
        text, latex, _ = self(first)
        for term in others:
            sign, size = (" - ", self(-term)) if term.could_extract_minus_sign() else (" + ", self(term))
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
        coefficient, rest = e.as_coeff_Mul()
        if coefficient.is_negative:
            return filled("-{}", "-{}", self(-e).within(OPERATOR), level=SUM)
        above, under, aside = self._sides(coefficient, rest)
        if not under:
            return self._factors(above + aside)
        fraction = self._fraction(self._factors(above), self._factors(under))
        if not aside:
            return fraction
        whole = joined(" · ", r"\,", [fraction, self._factors(aside)], PRODUCT)
        return whole if above else whole._replace(text=self._fraction(self._factors(aside), self._factors(under)).text)

    def _sides(self, coefficient: Sym, rest: Sym) -> tuple[list[Power], list[Power], list[Power]]:
        """The factors above the line, below it and after it. A density's kernel follows its constant."""
        above, under, aside = [], [], []
        factors = sympy.Mul.make_args(rest)
        exponents = [factor.args[0] for factor in factors if isinstance(factor, sympy.exp)]
        factors = [factor for factor in factors if not isinstance(factor, sympy.exp)]
        for factor in factors + [sympy.exp(sympy.Add(*exponents), evaluate=False)] * bool(exponents):
            base, exponent = self._written_out(*(factor.args if factor.is_Pow else (factor, sympy.S.One)))
            if exponent == sympy.S.Half and base.is_Integer and coefficient.is_Rational and coefficient.q % base == 0:
                coefficient, exponent = coefficient * base, -exponent  # SymPy holds 1/√2 as √2/2
            unknown = not self._parameters.isdisjoint(base.free_symbols | exponent.free_symbols)
            if unknown and (isinstance(base, sympy.exp) or not exponent.is_number) and not isinstance(base, sympy.gamma):
                aside.append((base, exponent))
            elif all(term.could_extract_minus_sign() for term in sympy.Add.make_args(exponent)):
                under.append((base, -exponent))
            else:
                (aside if isinstance(base, sympy.Product) else above).append((base, exponent))
        ends = (coefficient, sympy.S.One) if _decimal(coefficient) else coefficient.as_numer_denom()
        for side, number in zip((above, under), ends, strict=True):
            side += [(number, sympy.S.One)] * (number != 1)
        return [pair for pair in above if pair[0] != 1], under, aside

    def _written_out(self, base: Sym, exponent: Sym) -> Power:
        """A product over the rows in full, and as one over a product if that is shorter."""
        if base in self._statistics and self._statistics[base].kind == "product":
            factor = self.in_a_row(exponential(self._statistics[base].formula))
            base = sympy.Product(factor, (self._setting.row, 1, sympy.Dummy()))
        if isinstance(base, sympy.Product) and base.function.as_numer_denom()[0] == 1:
            return sympy.Product(1 / base.function, *base.limits), -exponent
        return base, exponent

    def _factors(self, pairs: list[tuple[Sym, Sym]]) -> Math:
        alike = defaultdict(list)  # 2^(n/2) π^(n/2) is (2π)^(n/2), and √2 √v is √(2v)
        for base, exponent in pairs:
            merges = exponent == sympy.S.Half or (base.is_number and exponent != 1)
            alike[exponent, None if merges else base].append(base)
        merged = [(sympy.Mul(*bases), exponent) for (exponent, _), bases in alike.items()]

        def place(pair: tuple[Sym, Sym]) -> tuple[object, ...]:
            base, exponent = pair
            last = base in self._statistics and self._statistics[base].kind in ("sum", "product") and exponent == 1
            last = last or isinstance(base, sympy.Product | sympy.Sum | sympy.Integral)
            unknown = not self._parameters.isdisjoint(base.free_symbols)
            return last, isinstance(base, sympy.exp), not base.is_number, unknown, base.is_Function, self._rank(base)

        parts = [self._power(*pair) for pair in sorted(merged, key=place)]
        if len(parts) < 2:
            return parts[0] if parts else _ONE
        parts = [part.within(POWER) for part in parts[:-1]] + [parts[-1].within(OPERATOR)]
        tight = parts[0].text.isdecimal() and not parts[1].text[0].isdecimal() and len(parts[1].text) < 3
        text = parts[0].text + ("" if tight else " ") + " ".join(part.text for part in parts[1:])
        latex = parts[0].latex + "".join((r" \cdot " if p.latex[0].isdecimal() else r"\,") + p.latex for p in parts[1:])
        return Math(text, latex, PRODUCT)

    def _power(self, base: Sym, exponent: Sym) -> Math:
        if exponent == sympy.S.Half:
            inside = self(base)
            return Math("√" + inside.within(ATOM).text, rf"\sqrt{{{inside.latex}}}", POWER)
        return self(base) if exponent == 1 else self(base).sup(self._small(exponent))

    def _function(self, e: Sym) -> Math:
        name = type(e).__name__
        if name in _BRACKETS:
            return self(e.args[0]).bracketed(*_BRACKETS[name])
        match name:
            case "exp":
                small = self._small(e.args[0])
                long = not self._e or len(small.text) > 16 or "/(" in small.text.replace(" ", "")
                return Math("exp", r"\exp").of(self(e.args[0])) if long else _NUMBERS[sympy.E].sup(small)
            case "log" if e.args[0].is_Atom or isinstance(e.args[0], sympy.Indexed):
                return filled("log {}", r"\log {}", self(e.args[0]).within(ATOM), level=PRODUCT)
            case "factorial":
                return filled("{}!", "{}!", self(e.args[0]).within(ATOM), level=POWER)
            case "binomial":
                return filled("C({}, {})", r"\binom{{}}{{}}", *map(self, e.args))
            case "besseli":
                return letter("I").sub(self(e.args[0])).of(self(e.args[1]))
            case "betainc":
                ends = [_FUNCTIONS["beta"].sub(self(end)).of(*map(self, e.args[:2])) for end in e.args[:1:-1] if end != 0]
                return joined(" - ", " - ", ends, SUM)
            case "Piecewise":
                return self._pieces(e)
            case "Sum" | "Product" | "Integral":
                return self._operator(name, e.function, *e.limits[-1]) if len(e.limits) == 1 else self._nested(e)
            case "Not":
                return filled("not {}", r"\mathrm{not}\ {}", self(e.args[0]).bracketed(), level=RELATION)
        return _FUNCTIONS.get(name, upright(name)).of(*map(self, e.args))

    def _nested(self, e: Sym) -> Math:
        return self._operator(type(e).__name__, e.func(e.function, *e.limits[:-1]), *e.limits[-1])

    def _operator(self, name: str, body: Sym, variable: Sym, lower: Sym, upper: Sym) -> Math:
        if variable == self._setting.row:
            return self.over_rows(name.lower(), self(body))
        return self.total(self(body), variable, lower, upper, name != "Integral")

    def total(self, body: Math, variable: Sym, lower: Sym, upper: Sym, integer: bool) -> Math:
        """An integral, or a sum over whole numbers."""
        t, body, ends = self(variable), body.within(OPERATOR), (self._small(lower), self._small(upper))
        if integer:
            return filled("Σ[{} = {} to {}] {}", r"\sum_{{} = {}}^{{}} {}", t, *ends, body, level=OPERATOR)
        return filled("∫[{} to {}] {} d{}", r"\int_{{}}^{{}} {}\,d{}", *ends, body, t, level=OPERATOR)

    def _pieces(self, e: Sym) -> Math:
        """As a sum of indicators, which needs no environment to typeset."""
        terms, left = [], sympy.true
        for value, condition in e.args:
            if value != 0:
                indicator = filled("1{}", r"\mathbf{1}{}", self(left & condition).bracketed("[", "]"))
                factors = [indicator] if value == 1 else [indicator, self(value).within(PRODUCT)]
                terms.append(joined(" ", r"\,", factors, PRODUCT))
            left &= ~condition
        return joined(" + ", " + ", terms, SUM)


def _decimal(value: Sym) -> Math | None:
    """Whole numbers and decimals as a user would have typed them. None for a fraction such as 1/2 or 2/7."""
    if not value.is_finite or (value.is_Rational and value.q > 1 and (value.q < 10 or 10**20 % value.q)):
        return None
    mantissa, _, exponent = (f"{float(value):.15g}" if abs(value) < 1e300 else f"{sympy.Float(value, 15)}").partition("e")
    if not exponent:
        return Math(mantissa, mantissa)
    return Math(f"{mantissa}e{int(exponent)}", rf"{mantissa} \times 10^{{{int(exponent)}}}", PRODUCT)
