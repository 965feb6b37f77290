"""Our expressions as SymPy's, by walking them. No text is ever parsed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sympy

from propto.algebra.node import CONDITIONS, Expr
from propto.derivation.products import exponential
from propto.derivation.symbolic import Phi, Sym, in_row, number, power, special


def _log(x: Sym) -> Sym:
    """SymPy's own log of 0 has no sign, and cannot be compared."""
    return -sympy.oo if x.is_zero else sympy.log(x)


def _lgamma(a: Sym) -> Sym:
    return sympy.loggamma(a, evaluate=a in (1, 2))


def _gamma_share(tail: Any) -> Callable[[Sym, Sym], Sym]:
    return lambda a, x: _log(special(tail, a, x)) - _lgamma(a)


def _expit(z: Sym) -> Sym:
    return 1 / (1 + sympy.exp(-z))


def _log1p_ratio(order: Sym, t: Sym) -> Sym:
    s = sympy.Dummy()
    return (sympy.diff(sympy.log(1 + s) / s, s, order) * (-1) ** order / sympy.factorial(order)).subs(s, t)


_FUNCTIONS: dict[str, Callable[..., Sym]] = {
    "add": sympy.Add,
    "pow": power,
    "pi": lambda: sympy.pi,
    "exp": sympy.exp,
    "expm1": lambda x: sympy.exp(x) - 1,
    "log": sympy.log,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "atan": sympy.atan,
    "tanh": sympy.tanh,
    "probit_of_logit": lambda z: sympy.sqrt(2) * sympy.erfinv(2 * _expit(z) - 1),
    "log1p_ratio": _log1p_ratio,
    "opaque": lambda *args: sympy.Function("L", positive=True)(*args),
    "hold": lambda x: x,
    "elapsed": lambda x: x,
    "logarithm": lambda x: x,
    "expit": _expit,
    "softplus": lambda z: sympy.log(1 + sympy.exp(z)),
    "log1mexp": lambda a: _log(1 - sympy.exp(a)),
    "logaddexp": lambda a, b: sympy.log(sympy.exp(a) + sympy.exp(b)),
    "blend": lambda z, a, b: a if a == b else _expit(z) * a + _expit(-z) * b,
    "sign": sympy.sign,
    "floor": sympy.floor,
    "Phi": Phi,
    "log_Phi": lambda z: sympy.log(Phi(z)),
    "log_i0": lambda x: sympy.log(sympy.besseli(0, x)),
    "bessel_ratio": lambda x: sympy.besseli(1, x) / sympy.besseli(0, x),
    "gamma": lambda a: special(sympy.gamma, a),
    "lgamma": _lgamma,
    "lpoch": lambda a, k: _lgamma(a + k) - _lgamma(a),
    "digamma": lambda a: sympy.polygamma(0, a, evaluate=False),
    "trigamma": lambda a: sympy.polygamma(1, a, evaluate=False),
    "choose": lambda n, k: special(sympy.binomial, n, k),
    "log_gamma_lower": _gamma_share(sympy.lowergamma),
    "log_gamma_upper": _gamma_share(sympy.uppergamma),
    "log_beta_lower": lambda a, b, x: _log(sympy.betainc(a, b, 0, x) / special(sympy.beta, a, b)),
}
_TESTS = {"lt": sympy.Lt, "le": sympy.Le, "eq": sympy.Eq}
_CONNECTIVES = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}


class Converter:
    """Call it with an `Expr`. A name that is not among `symbols` becomes a real symbol, with its sign if known.

    `facts` are known not to be negative, and `strict` to be positive. They settle the sign within ln|x|, and which of
    several bounds is the one that binds. `sizes` gives the number of rows in each table that a sum runs over.
    """

    def __init__(self, symbols: Mapping[str, Sym] | None = None) -> None:
        self.symbols = dict(symbols or {})
        self.sizes: dict[str, tuple[Sym, Sym]] = {}
        self.facts: list[Sym] = []
        self.strict: list[Sym] = []

    def assuming(self, facts: Iterable[Sym] = (), symbols: Mapping[str, Sym] | None = None) -> Converter:
        other = Converter({**self.symbols, **(symbols or {})})
        other.sizes, other.strict = self.sizes, self.strict
        other.facts = self.facts + [fact for fact in facts if fact.free_symbols and not fact.has(sympy.oo, -sympy.oo)]
        return other

    def __call__(self, e: Expr) -> Sym:
        match e.op:
            case "const":
                return number(e.value)
            case "sym" | "at":
                if e.name not in self.symbols:
                    self.symbols[e.name] = sympy.Symbol(e.name, real=True, nonnegative=e.nonnegative or None)
                return self.symbols[e.name]
            case "ln" | "abs":
                size = self.magnitude(self(e.args[0]))
                return size if e.op == "abs" else _log(size)
            case "mul" | "times":
                return self._product([self(arg) for arg in e.args])
            case "min" | "max":
                return self._extreme(e.op, [self(arg) for arg in e.args])
            case "where":
                holds = self.condition(e.args[0])
                if holds in (sympy.true, sympy.false):  # the other branch may be undefined
                    return self(e.args[1] if holds else e.args[2])
                return sympy.Piecewise((self(e.args[1]), holds), (self(e.args[2]), True))
            case "sum":
                rows, size = self.sizes[e.value.table]
                each = {name: in_row(self.symbols[name], rows) for name in e.value.columns if name in self.symbols}
                return sympy.Sum(self(e.args[0]).xreplace({self.symbols[n]: each[n] for n in each}), (rows, 1, size))
            case "integral":
                return self._log_integral(e)
        if e.op in CONDITIONS:
            return sympy.Piecewise((1, self.condition(e)), (0, True))
        return (_FUNCTIONS.get(e.op) or sympy.Function(e.op))(*map(self, e.args))

    def condition(self, e: Expr) -> Sym:
        if e.op in _CONNECTIVES:
            return _CONNECTIVES[e.op](*map(self.condition, e.args))
        if e.op == "is":
            return sympy.Eq(self(e.args[0]), sympy.Symbol(repr(e.value)))
        if e.op not in _TESTS:
            return sympy.Ne(self(e), 0)
        left, right = map(self, e.args)
        holds = self.is_positive if e.op == "lt" else self.is_nonnegative
        return sympy.true if e.op != "eq" and holds(right - left) else _TESTS[e.op](left, right)

    def _product(self, factors: list[Sym]) -> Sym:
        """A count of 0 times log 0 is 0, as it is in a fit."""
        infinite = [factor for factor in factors if factor in (sympy.oo, -sympy.oo)]
        count = sympy.Mul(*[factor for factor in factors if factor not in infinite])
        sign = 1 if not infinite or self.is_nonnegative(count) else -1 if self.is_nonnegative(-count) else 0
        if not infinite or not sign:
            return sympy.Mul(*factors)
        return sympy.Piecewise((0, sympy.Eq(count, 0)), (sympy.Mul(sign, *infinite), True))

    def _log_integral(self, e: Expr) -> Sym:
        variable = sympy.Symbol(e.value.name, real=True, positive=e.args[1].nonnegative or None)
        lower, upper = map(self, e.args[1:])
        inside = self.assuming([variable - lower, upper - variable], {e.value.name: variable})
        total = sympy.Sum if e.value.integer else sympy.Integral
        return sympy.log(total(exponential(inside(e.args[0])), (variable, lower, upper)), evaluate=False)

    def _slacks(self, value: Sym, facts: list[Sym]) -> Iterable[Sym]:
        """What is left of a value once a multiple of one fact is taken from it."""
        for fact in facts:
            if fact.free_symbols <= value.free_symbols | {s for s in fact.free_symbols if s.is_nonnegative}:
                shares = {sympy.S.One}
                shares |= {term / own for term in sympy.Add.make_args(value) for own in sympy.Add.make_args(fact)[-1:]}
                for share in shares:
                    if share.is_positive and (share.is_Number or share.free_symbols.isdisjoint(fact.free_symbols)):
                        yield value - sympy.Add(*[share * term for term in sympy.Add.make_args(fact)])

    def is_nonnegative(self, value: Sym) -> bool:
        if value.is_extended_nonnegative or not value.free_symbols:
            return bool(value.is_extended_nonnegative)
        return any(rest.is_nonnegative for rest in self._slacks(value, self.facts + self.strict))

    def is_positive(self, value: Sym) -> bool:
        if value.is_extended_positive or not value.free_symbols:
            return bool(value.is_extended_positive)
        if value.is_Mul or value.is_Pow:
            return all(self.is_positive(part) for part in (value.args if value.is_Mul else [value.base]))
        return any(rest.is_positive for rest in self._slacks(value, self.facts)) or any(
            rest.is_nonnegative for rest in self._slacks(value, self.strict)
        )

    def magnitude(self, value: Sym) -> Sym:
        return value if self.is_nonnegative(value) else -value if self.is_nonnegative(-value) else sympy.Abs(value)

    def _extreme(self, op: str, values: list[Sym]) -> Sym:
        sign = 1 if op == "max" else -1
        for value in list(values):
            if any(other is not value and self.is_nonnegative(sign * (other - value)) for other in values):
                values.remove(value)
        return (sympy.Max if op == "max" else sympy.Min)(*values)
