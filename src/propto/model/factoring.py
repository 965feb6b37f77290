"""Sums of fractions as products, whose logarithms then fall into separate terms."""

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import expanded
from propto.algebra.node import Expr


def factored(e: Expr) -> Expr:
    """The same value, with each sum put over a common denominator and its common factors taken out."""
    return build.mul(*_factors(e))


def _factors(e: Expr) -> list[Expr]:
    """They are kept apart until the end, since -1 times 1 - p would become p - 1 and no longer cancel."""
    if e.op == "mul":
        return [factor for arg in e.args for factor in _factors(arg)]
    if e.op == "pow" and build.is_whole(e.args[1]):
        return [factor ** e.args[1] for factor in _factors(e.args[0])]
    if e.op != "add":
        return [e]
    terms = [factored(term) for term in e.args]
    outside = _common_factor(terms)
    inside = expanded(build.add(*[term / outside for term in terms]))
    if inside.op != "add":
        return [outside, inside]
    more = _common_factor(list(inside.args))
    rest = build.add(*[term / more for term in inside.args])
    leading = ONE * build.split_coefficient(rest.terms[0])[0]
    return [outside, more, leading, build.add(*[term / leading for term in rest.terms])]


def _common_factor(terms: list[Expr]) -> Expr:
    """Each base to the lowest power that it has in any term, which clears the denominators too."""
    powers = [dict(build.split_exponent(f) for f in term.factors if f.op != "const") for term in terms]
    common = []
    for base in {base: None for each in powers for base in each}:
        exponents = [each.get(base, ZERO) for each in powers]
        if all(exponent.op == "const" for exponent in exponents):
            common.append(base ** min(exponent.value for exponent in exponents))
        elif len(set(exponents)) == 1:
            common.append(base ** exponents[0])
    return build.mul(*common)
