"""Solving equations and inequalities for one symbol, by undoing one function at a time."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

from propto.algebra import build
from propto.algebra.build import MINUS_ONE, ONE, ZERO, call
from propto.algebra.collect import line, partition, separate
from propto.algebra.logs import ln, log
from propto.algebra.node import CONDITIONS, Expr

Bound = tuple[Literal["lower", "upper"], Expr]

_MOST_CROSSINGS = 1024  # their number can double with each level of nesting


def switches(e: Expr) -> list[Expr]:
    """Expressions that change sign wherever `e` has a kink or a jump, apart from those of `floor` and inside sums."""
    found: dict[Expr, None] = {}
    seen, waiting = {e}, [e]
    while waiting:
        current = waiting.pop()
        if current.op in ("abs", "sign"):
            found[current.args[0]] = None
        elif current.op in ("lt", "le", "eq", "min", "max"):
            found.update({a - b: None for n, a in enumerate(current.args) for b in current.args[:n]})
        if current.op not in ("sum", "integral"):
            waiting += [arg for arg in current.args if arg not in seen]
            seen.update(current.args)
    return list(found)


def breaks(*parts: Expr) -> list[Expr]:
    """For each switch its sign, if a part jumps there, or else its size: they break wherever the parts do.

    As unused arguments of an opaque function, they tell an outer integral where to cut.
    """
    stepped = {s for part in parts for e in part.walk() if e.op in ("lt", "le", "sign") for s in switches(e)}
    return [build.call("sign" if s in stepped else "abs", s) for s in {s: 0 for part in parts for s in switches(part)}]


def is_smooth(e: Expr, names: frozenset[str]) -> bool:
    """Whether `e` has no kink or jump in these symbols."""
    breaking = CONDITIONS | {"abs", "sign", "min", "max", "floor"}
    return not any(each.op in breaking and not each.free.isdisjoint(names) for each in e.walk())


@lru_cache(maxsize=4096)
def crossings(e: Expr, name: str, target: Expr = ZERO) -> list[Expr] | None:
    """Values of the symbol that include all at which `e - target` can change sign: zeros, poles and jumps.

    Some may be spurious, or NaN. None if they cannot be written down.
    """
    if name not in e.free:
        return []
    if found := line(e, name):
        return [(target - found[1]) / found[0]]
    equations = _undone(e, name, target)
    if equations is None:
        return None
    roots: dict[Expr, None] = {}
    for inner, value in equations:
        each = crossings(inner, name, value)
        if each is None or len(each) > _MOST_CROSSINGS:
            return None
        roots.update(dict.fromkeys(each))
    return list(roots)


def _undone(e: Expr, name: str, target: Expr) -> list[tuple[Expr, Expr]] | None:
    """Simpler equations, whose solutions include those of e = target."""
    first = e.args[0]
    match e.op:
        case "add":
            inside = [term for term in e.args if name in term.free]
            if len(inside) == 1:
                return [(inside[0], target - build.add(*[term for term in e.args if term is not inside[0]]))]
            return _log_ratio(e, name, target)
        case "mul":
            inside_product, outside = partition(e, lambda factor: name in factor.free)
            return [(inside_product, target / outside)] if outside is not ONE else _quotient(e, target)
        case "pow" if name not in e.args[1].free:
            root = build.power(call("abs", target), 1 / e.args[1])
            return [(first, root), (first, ZERO), (first, -root)] if not first.nonnegative else [(first, root)]
        case "pow" if name not in first.free:
            return [(e.args[1], log(target) / log(first))]
        case "abs" | "ln":
            size = target if e.op == "abs" else build.exp(target)
            return [(first, size)] if first.nonnegative else [(first, size), (first, -size)]
        case "log":
            return [(first, build.exp(target)), (first, ZERO)]
        case "floor":
            return [(first, call("floor", target)), (first, call("floor", target) + 1)]
        case "min" | "max" | "hold":
            return [(arg, target) for arg in e.args]
        case "where":
            return [(first, ZERO), (e.args[1], target), (e.args[2], target)]
        case "lt" | "le" | "eq":
            free = [name not in arg.free for arg in e.args]
            return [(first, e.args[1]) if free[1] else (e.args[1], first) if free[0] else (first - e.args[1], ZERO)]
        case "and" | "or" | "not":
            return [(arg, ZERO) for arg in e.args]
    inverse = _inverse(e.op, target)
    return [(first, inverse)] if inverse else None


def _inverse(op: str, value: Expr) -> Expr | None:
    """The inverse of an increasing function; infinite beyond its range."""
    positive = call("max", value, 0)
    match op:
        case "exp":
            return ln(positive)
        case "expit":
            return ln(positive) - ln(call("max", 1 - value, 0))
        case "softplus":
            return positive + call("log1mexp", -positive)
        case "tanh":
            return (ln(call("max", 1 + value, 0)) - ln(call("max", 1 - value, 0))) / 2
        case "probit_of_logit":
            return call("log_Phi", value) - call("log_Phi", -value)
        case "Phi":
            return build.opaque(_normal_quantile, call("min", positive, 1))
    return None


def _normal_quantile(_: Any, probability: Any) -> Any:
    from scipy.special import ndtri

    return ndtri(probability)


def _quotient(product: Expr, target: Expr) -> list[tuple[Expr, Expr]] | None:
    if target is ZERO:
        return [(factor, ZERO) for factor in product.args]
    below, above = partition(product, lambda factor: build.split_exponent(factor)[1] is MINUS_ONE)
    return None if below is ONE else [(above - target / below, ZERO), (1 / below, ZERO)]


def _log_ratio(e: Expr, name: str, target: Expr) -> list[tuple[Expr, Expr]] | None:
    """log(a) - log(b) = t, as in a logit."""
    parts = separate(e, frozenset((name,)))
    free = parts.pop(ONE, ZERO)
    if len(parts) == 1:
        ((feature, coefficient),) = parts.items()
        return None if feature is e else [(feature, (target - free) / coefficient)]
    if len(parts) != 2:
        return None
    (a, c), (b, d) = parts.items()
    if c + d is not ZERO or not {a.op, b.op} <= {"ln", "log"}:
        return None
    ratio = build.exp((target - free) / c)
    signs = (1,) if all(f.op == "log" or f.args[0].nonnegative for f in (a, b)) else (1, -1)
    return [*[(a.args[0] - sign * ratio * b.args[0], ZERO) for sign in signs], (a.args[0], ZERO), (b.args[0], ZERO)]


def bounds(constraint: Expr, name: str) -> list[Bound] | None:
    """The bounds on the symbol that say `constraint >= 0`, if there are such."""
    parts = separate(constraint, frozenset((name,)))
    free = parts.pop(ONE, ZERO)
    if len(parts) != 1:
        return None
    ((feature, coefficient),) = parts.items()
    if not (coefficient.nonnegative or (-coefficient).nonnegative):
        return None
    return _bounded(feature, name, -free / coefficient, above=coefficient.nonnegative)


def _bounded(feature: Expr, name: str, limit: Expr, above: bool) -> list[Bound] | None:
    if feature.op == "sym":
        return [("lower" if above else "upper", limit)]
    first = feature.args[0]
    if feature.op == "pow" and feature.args[1].op == "const" and feature.nonnegative:
        exponent = feature.args[1].value
        limit = build.power(call("max", limit, 0), 1 / feature.args[1])
        sides, above = [call("abs", first)], above == (exponent > 0)
    elif feature.op == "abs" and not above:
        sides = [first, -first]
    elif feature.op == ("min" if above else "max"):
        sides = list(feature.args)
    elif feature.op == "log" or (feature.op == "ln" and first.nonnegative):
        sides, limit = [first], build.exp(limit)
    elif inverse := _inverse(feature.op, limit):
        sides, limit = [first], inverse
    else:
        return None
    each = [bounds(side - limit if above else limit - side, name) for side in sides]
    return None if None in each else [bound for found in each for bound in found or ()]


def cusps(value: Expr) -> list[Expr]:
    """The subexpressions with a cusp: roots and logs of something with a kink at 0, as in sqrt(abs(x))."""
    rough = [e for e in value.walk() if e.op in ("log", "ln") or (e.op == "pow" and e.args[1].op == "const")]
    return [e for e in rough if e.args[0].op != "add" and switches(e.args[0]) and not build.is_whole(e.args[-1])]
