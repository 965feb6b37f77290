"""From a log density back to the product that a person would write, and formulas made short. All work is bounded."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import combinations_with_replacement

import sympy

from propto.derivation.symbolic import Sym, power, special, written_power

_MOST_TERMS = 120  # of a formula multiplied out; a larger one is left as it is
_MOST_UNKNOWNS = 12
_LARGEST_FACTORED = 10**40  # SymPy looks for primes as large as the coefficients
_LOGS = (sympy.log, sympy.loggamma, sympy.Sum, sympy.Piecewise)


def _linear_in_logs(e: Sym) -> dict[Sym, Sym]:
    """Each logarithm's coefficient; what is left is the coefficient of 1."""
    if isinstance(e, sympy.Piecewise) and len(e.args) == 2 and e.args[1].expr == 0 and e.args[0].expr.func is sympy.log:
        return {e.args[0].expr: sympy.Piecewise((1, e.args[0].cond), (0, True))}
    if isinstance(e, _LOGS) and e.has(*_LOGS[:2], -sympy.oo):
        return {e: sympy.S.One}
    if e.is_Add:
        total: dict[Sym, Sym] = defaultdict(lambda: sympy.S.Zero)
        for atom, coefficient in (pair for term in e.args for pair in _linear_in_logs(term).items()):
            total[atom] += coefficient
        return dict(total)
    if e.is_Mul:
        holders = [factor for factor in e.args if set(_linear_in_logs(factor)) != {1}]
        if len(holders) == 1:
            others = sympy.Mul(*[factor for factor in e.args if factor is not holders[0]])
            return {atom: others * coefficient for atom, coefficient in _linear_in_logs(holders[0]).items()}
    return {sympy.S.One: e}


def exponential(log_value: Sym) -> Sym:
    """exp(log_value), with each logarithm undone and gamma functions gathered into B(a, b) and binomials."""
    if log_value is sympy.S.NegativeInfinity:
        return sympy.S.Zero
    parts = _linear_in_logs(log_value)
    rest = parts.pop(sympy.S.One, sympy.S.Zero)
    parts = {atom: c for atom, coefficient in parts.items() if (c := multiplied_out(coefficient)) != 0}
    gammas = {atom.args[0]: parts.pop(atom) for atom in list(parts) if isinstance(atom, sympy.loggamma)}
    factors = [written_power(_undone(atom), coefficient) for atom, coefficient in parts.items()]
    return sympy.Mul(*factors, *_gamma_factors(gammas), sympy.exp(tidy_terms(rest)))


def _undone(logarithm: Sym) -> Sym:
    if isinstance(logarithm, sympy.Sum):
        return sympy.Product(exponential(logarithm.function), *logarithm.limits)
    if isinstance(logarithm, sympy.Piecewise):
        return sympy.Piecewise(*[(exponential(value), condition) for value, condition in logarithm.args])
    inner = {e: exponential(e.args[0]) for e in logarithm.args[0].atoms(sympy.exp)}
    return logarithm.args[0].xreplace(inner)


def _gamma_factors(exponents: dict[Sym, Sym]) -> list[Sym]:
    factors = []
    ordered = sorted(exponents, key=sympy.default_sort_key)[:_MOST_UNKNOWNS]
    for a, b in combinations_with_replacement(ordered, 2):
        share = exponents[a] / 2 if a == b else exponents[a]
        if share == 0 or exponents[a] != exponents[b]:
            continue
        for total in (total for total in ordered if exponents[total] == -share):
            gap = multiplied_out(a + b - total)
            if gap == 0 or (gap == 1 and share.could_extract_minus_sign()):
                fewer = min(a - 1, b - 1, key=sympy.count_ops)
                whole = special(sympy.beta, a, b) if gap == 0 else 1 / special(sympy.binomial, total - 1, fewer)
                factors.append(power(whole, share))
                exponents.update(dict.fromkeys((a, b, total), sympy.S.Zero))
                break
    for a in ordered:  # Γ(a + 1) / Γ(a) is a
        if exponents[a] != 0 and exponents.get(a + 1) == -exponents[a]:
            factors.append(power(a, -exponents[a]))
            exponents[a] = exponents[a + 1] = sympy.S.Zero
    return factors + [power(gamma(a), exponent) for a, exponent in exponents.items() if exponent != 0]


def gamma(a: Sym) -> Sym:
    is_count = a.is_integer and a.as_coeff_Add()[0] == 1 and a.free_symbols
    return sympy.factorial(a - 1) if is_count else special(sympy.gamma, a)


def _terms(e: Sym) -> float:
    """A bound on the number of terms above and below the line, were it put over one denominator."""
    if e.is_Add:
        below = math.prod(_terms(p.base) for p in e.atoms(sympy.Pow) if p.exp.is_negative)
        return sum(map(_terms, e.args)) * min(below, 1e9)
    if e.is_Mul:
        return min(math.prod(map(_terms, e.args)), 1e9)
    if e.is_Pow and e.exp.is_Integer:
        return math.inf if abs(e.exp) > 6 else float(min(_terms(e.base), 1e9) ** abs(int(e.exp)))
    return 1


def _masked(e: Sym) -> tuple[Sym, dict[Sym, Sym]]:
    """A rational function of plain symbols, and what each new symbol hides."""
    hidden: dict[Sym, Sym] = {}

    def mask(part: Sym) -> Sym:
        if part.is_Add or part.is_Mul:
            return part.func(*map(mask, part.args))
        if part.is_Pow and part.exp.is_Integer and abs(part.exp) <= 6:
            return mask(part.base) ** part.exp
        is_plain = part.is_Symbol or (part.is_Rational and max(abs(part.p), part.q) < _LARGEST_FACTORED)
        return part if is_plain else hidden.setdefault(part, sympy.Dummy())

    return mask(e), {dummy: part for part, dummy in hidden.items()}


def multiplied_out(e: Sym) -> Sym:
    masked, hidden = _masked(e)
    return sympy.expand(masked).xreplace(hidden) if _terms(masked) <= _MOST_TERMS else e


def _length(e: Sym) -> int:
    """Fractions within fractions count against a formula."""
    sums = [p.base for p in e.atoms(sympy.Pow) if p.exp.is_negative and p.base.is_Add]
    sums += [factor for product in e.atoms(sympy.Mul) for factor in product.args if factor.is_Add]
    nested = sum(term.as_numer_denom()[1] != 1 for each in sums for term in each.args)
    return int(sympy.count_ops(e) + 3 * nested)


def tidy(e: Sym) -> Sym:
    """The shortest of a few ways to write a rational function of symbols and other functions."""
    masked, hidden = _masked(e)
    if masked.is_Atom:
        return e
    if _terms(masked) > 8 * _MOST_TERMS or len(masked.free_symbols) > _MOST_UNKNOWNS:
        return e.func(*map(tidy, e.args))
    ways = [masked, sympy.factor(masked)]
    ways.append(masked.func(*map(tidy, masked.args)))
    ways += [multiplied_out(masked)] if masked.is_Add else []
    return min(ways, key=_length).xreplace(hidden)


def tidy_terms(e: Sym) -> Sym:
    """The same, term by term, with like terms together."""
    flat = multiplied_out(e)
    return flat if _length(flat) < _length(e) else sympy.Add(*map(tidy, sympy.Add.make_args(e)))
