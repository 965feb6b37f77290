"""SymPy expressions as a person would write them."""

from __future__ import annotations

import sympy

from propto.algebra.build import ONE
from propto.derivation.families import NamedLaw
from propto.derivation.products import exponential
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Surd, Sym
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
    listed,
    upright,
)
from propto.views.term_order import Arithmetic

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
_ONE_SPELLING = ("Bernoulli", "Beta", "Point", "Poisson", "Uniform")  # typeset without keywords
_BRACKETS = {"floor": "⌊⌋", "ceiling": "⌈⌉", "Abs": "||"}
_SIGNS = {
    "==": ("=", "="),
    "!=": ("≠", r"\neq"),
    "<": ("<", "<"),
    ">": (">", ">"),
    "<=": ("≤", r"\leq"),
    ">=": ("≥", r"\geq"),
}
_NUMBERS = {
    -sympy.oo: Math("-∞", r"{-\infty}", SUM),
    sympy.pi: Math("π", r"\pi "),
    sympy.oo: Math("∞", r"\infty "),
    sympy.E: Math("e", "e"),
}
_ONE = Math("1", "1")


class Writer(Arithmetic):
    """Call it with an expression in a setting's symbols."""

    def __call__(self, e: Sym) -> Math:
        e = sympy.S(e) if isinstance(e, int) else e
        if e in self.abbreviations:
            return self.abbreviations[e]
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
        if isinstance(e, sympy.Tuple):
            return listed(map(self, e)).bracketed()
        if e.is_Add:
            return self._sum(e.args)
        if e.is_Number and e >= 0 and (digits := self._decimal(e)):
            return digits
        if e.is_Mul or e.is_Pow or e.is_Number or isinstance(e, Surd):
            return self._product(e)
        return self._function(e)

    def law(self, named: NamedLaw) -> Math:
        arguments = [filled("{}={}", "{} = {}", upright(key), self(value)) for key, value in named.arguments.items()]
        law = upright(named.family).of(*arguments)
        if named.family in _ONE_SPELLING:
            law = law._replace(latex=upright(named.family).of(*map(self, named.arguments.values())).latex)
        if named.family == "Dirichlet":
            law = law._replace(latex=upright(named.family).of(*map(self, named.arguments["alpha"])).latex)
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

    def over_rows(self, sign: str, body: Math) -> Math:
        text, latex = ("Σ", r"\sum") if sign == "sum" else ("Π", r"\prod")
        space = "" if len(body.text) == 2 or (len(body.text) == 3 and body.text[-1] in "²³!") else " "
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

    def _function(self, e: Sym) -> Math:
        name = type(e).__name__
        if name in _BRACKETS:
            return self(e.args[0]).bracketed(*_BRACKETS[name])
        match name:
            case "exp" if e.args[0].has(sympy.log) and not (undone := exponential(e.args[0])).has(sympy.exp):
                return self(undone)
            case "exp":
                small = self._small(e.args[0])
                long = (
                    "e" in self._setting.structure.symbols
                    or len(small.text) > 16
                    or "/(" in small.text.replace(" ", "")
                )
                return Math("exp", r"\exp").of(self(e.args[0])) if long else _NUMBERS[sympy.E].sup(small)
            case "log" if e.args[0].is_Atom or isinstance(e.args[0], sympy.Indexed):
                return filled("log {}", r"\log {}", self(e.args[0]).within(ATOM), level=PRODUCT)
            case "factorial":
                return filled("{}!", "{}!", self(e.args[0]).within(ATOM), level=POWER)
            case "binomial":
                return filled("C({}, {})", r"\binom{{}}{{}}", *map(self, e.args))
            case "polygamma":
                return Math("ψ" + "′" * int(e.args[0]), r"\psi" + "'" * int(e.args[0])).of(self(e.args[1]))
            case "besseli":
                return letter("I").sub(self(e.args[0])).of(self(e.args[1]))
            case "betainc":
                ends = [
                    _FUNCTIONS["beta"].sub(self(end)).of(*map(self, e.args[:2])) for end in e.args[:1:-1] if end != 0
                ]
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
            if value not in (0, sympy.nan):  # SymPy leaves NaN in cases that cannot arise
                indicator = filled("1{}", r"\mathbf{1}{}", self(left & condition).bracketed("[", "]"))
                factors = [indicator] if value == 1 else [indicator, self(value).within(PRODUCT)]
                terms.append(joined(" ", r"\,", factors, PRODUCT))
            left &= ~condition
        return joined(" + ", " + ", terms, SUM)
