"""Writing an expression as a sum of coefficients times features of some of its symbols."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.logs import ln
from propto.algebra.node import Expr

Separated = dict[Expr, Expr]
"""Feature -> coefficient. What involves none of the symbols is the coefficient of the feature 1."""

_MOST_PRODUCTS = 256
_MOST_FORKS = 3


def separate(e: Expr, names: frozenset[str], whole: Callable[[Expr], bool] = lambda _: False) -> Separated:
    """`e` as a sum of coefficients that are free of `names` times features that are not.

    Sums and products are multiplied out, apart from subexpressions for which `whole` holds. Powers are left alone.
    """
    done: dict[Expr, Separated] = {}

    def visit(e: Expr) -> Separated:
        if e not in done:
            done[e] = {ONE: e} if e.free.isdisjoint(names) else {e: ONE} if whole(e) else split(e)
        return done[e]

    def split(e: Expr) -> Separated:
        if e.op == "add":
            return _gathered(pair for term in e.args for pair in visit(term).items())
        if e.op == "mul":
            return _multiplied([visit(factor) for factor in e.args]) or {e: ONE}
        if e.op == "where" and e.args[0].free.isdisjoint(names):
            yes, no = visit(e.args[1]), visit(e.args[2])
            return {f: build.where(e.args[0], yes.get(f, ZERO), no.get(f, ZERO)) for f in {**yes, **no}}
        if e.op == "sum":
            return _gathered(_summed(e, feature, coefficient) for feature, coefficient in visit(e.args[0]).items())
        if condition := _fork(e, names):
            return visit(build.where(condition, *[_branch(e, condition, side) for side in (1, 2)]))
        if e.op == "exp":
            return _as_powers(e.args[0], names, whole) or {e: ONE}
        if e.op == "pow" and e.args[0].op == "mul" and e.args[0].nonnegative:
            return _as_powers(e.args[1] * ln(e.args[0]), names, whole) or {e: ONE}
        return {e: ONE}

    return {feature: coefficient for feature, coefficient in visit(e).items() if coefficient is not ZERO}


def _fork(e: Expr, names: frozenset[str]) -> Expr | None:
    """A condition on other symbols that chooses between uses of the names, so that f(where(c, a, b)) can be split.

    Each branch is then evaluated on both sides of the condition, so it must be free of what the condition guards.
    """
    parts = list(e.walk())
    forks = [each for each in parts if each.op == "where" and each.args[0].free.isdisjoint(names) and each.free & names]
    conditions = {each.args[0] for each in forks}
    if not 0 < len(conditions) <= _MOST_FORKS or any(each.op in ("sum", "opaque", "integral") for each in parts):
        return None
    guarded = frozenset().union(*[condition.free for condition in conditions])
    branches = [part for each in forks for arg in each.args[1:] for part in arg.walk()]
    if e.op == "where" or any(part.op in ("pow", "ln", "log", "lgamma") and part.free & guarded for part in branches):
        return None
    return min(conditions, key=lambda condition: condition.key)


def _branch(e: Expr, condition: Expr, side: int) -> Expr:
    def chosen(each: Expr) -> Expr | None:
        return _branch(each.args[side], condition, side) if each.op == "where" and each.args[0] is condition else None

    return build.rewrite(e, chosen)


def _gathered(pairs: Iterable[tuple[Expr, Expr]]) -> Separated:
    coefficients = defaultdict(list)
    for feature, coefficient in pairs:
        number, feature = build.split_coefficient(feature)
        coefficients[feature].append(coefficient if number == 1 else number * coefficient)
    return {feature: build.add(*each) for feature, each in coefficients.items()}


def _multiplied(factors: list[Separated]) -> Separated | None:
    product = factors[0]
    for factor in factors[1:]:
        if min(len(product), len(factor)) > 1 and len(product) * len(factor) > _MOST_PRODUCTS:
            return None
        product = _gathered((f * g, c * d) for f, c in product.items() for g, d in factor.items())
    return product


def _summed(e: Expr, feature: Expr, coefficient: Expr) -> tuple[Expr, Expr]:
    columns = e.value.columns
    if feature.free.isdisjoint(columns):
        outside, inside = partition(coefficient, lambda factor: factor.free.isdisjoint(columns))
        return feature, outside * build.total(e.value, inside, *e.args[1:])
    outside, inside = partition(coefficient, lambda factor: factor.free.isdisjoint(columns))
    return build.total(e.value, inside * feature, *e.args[1:]), outside


def _as_powers(exponent: Expr, names: frozenset[str], whole: Callable[[Expr], bool]) -> Separated | None:
    """exp(k * (ln x - ln s)) as x^k times s^-k. Other exponentials stay whole, since their parts may overflow."""
    parts = separate(exponent, names)
    free = parts.pop(ONE, ZERO)
    if any(feature.op != "ln" for feature in parts):
        return None
    powers = [build.power(build.call("abs", feature.args[0]), power) for feature, power in parts.items()]
    coefficient, feature = partition(build.mul(*powers), lambda factor: factor.free.isdisjoint(names))
    simple = whole(feature) or all(power.op == "const" for power in parts.values())
    return {feature: coefficient * build.exp(free)} if simple else None


def partition(product: Expr, test: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    """The product of the factors that pass the test, and the product of the others."""
    passed = [test(factor) for factor in product.factors]
    return (
        build.mul(*[factor for factor, ok in zip(product.factors, passed, strict=True) if ok]),
        build.mul(*[factor for factor, ok in zip(product.factors, passed, strict=True) if not ok]),
    )


def affine(e: Expr, names: frozenset[str]) -> tuple[dict[str, Expr], Expr] | None:
    """The slopes and the intercept of `e` in these symbols, if it is affine in them."""
    parts = separate(e, names)
    intercept = parts.pop(ONE, ZERO)
    if any(feature.op != "sym" for feature in parts):
        return None
    return {feature.name: slope for feature, slope in parts.items()}, intercept


def affine_parts(e: Expr, names: frozenset[str]) -> dict[Expr, tuple[dict[str, Expr], Expr]]:
    """The outermost parts of `e` that involve these symbols and are affine in them, with what `affine` gives."""
    parts: dict[Expr, tuple[dict[str, Expr], Expr]] = {}

    def note(inner: Expr) -> Expr | None:
        if not inner.free.isdisjoint(names) and (found := affine(inner, names)):
            parts[inner] = found
        return inner if inner in parts or inner.free.isdisjoint(names) else None

    build.rewrite(e, note)
    return parts


@lru_cache(maxsize=1024)
def line(e: Expr, name: str) -> tuple[Expr, Expr] | None:
    """The slope and the intercept of `e` in one symbol, if it is affine in it."""
    found = affine(e, frozenset((name,)))
    return found and (found[0].get(name, ZERO), found[1])


def expanded(e: Expr) -> Expr:
    """With products of sums multiplied out."""
    return build.add(*[c * feature for feature, c in separate(e, e.free).items()])
