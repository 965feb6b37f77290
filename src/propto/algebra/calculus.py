"""Symbolic differentiation.

The chain rule is applied with each function's derivative from `functions`. Results are written in forms whose signs
show, so that their interval enclosures are tight.
"""

from functools import lru_cache

from propto.algebra import build
from propto.algebra.build import HALF, ONE, ZERO, add, call, mul, power, where
from propto.algebra.functions import FUNCTIONS
from propto.algebra.logs import ln
from propto.algebra.node import CONDITIONS, MARKERS, Expr, Intractable

__all__ = ["Intractable", "derivative"]


@lru_cache(maxsize=1024)
def derivative(e: Expr, name: str, breaks: bool = False) -> Expr:
    """The piecewise derivative with respect to the symbol of this name.

    With `breaks`, each jump leaves a marker, which is 0 at points and has an infinite enclosure over an interval that
    holds the jump. Ask for it at every order, and the enclosure of the last derivative is valid across kinks.
    """
    return _Derivative(name, breaks)(e)


class _Derivative:
    def __init__(self, name: str, breaks: bool) -> None:
        self._name, self._breaks = name, breaks
        self._done: dict[Expr, Expr] = {}

    def __call__(self, e: Expr) -> Expr:
        if self._name not in e.free:
            return ZERO
        if e not in self._done:
            self._done[e] = self._rule(e)
        return self._done[e]

    def _rule(self, e: Expr) -> Expr:
        match e.op:
            case "sym":
                return ONE
            case "add":
                return add(*map(self, e.args))
            case "mul" if len(e.args) > build.LONG_PRODUCT:
                a, b = build.halves(e.args)
                return self(a) * b + a * self(b)
            case "mul":
                return add(*[mul(self(f), *e.args[:n], *e.args[n + 1 :]) for n, f in enumerate(e.args)])
            case "pow":
                return self._power(e)
            case "sum" if all(self._name not in group.free for group in e.args[1:]):
                return build.total(e.value, self(e.args[0]), *e.args[1:])
            case "ln" | "log" if (z := self._root_of_square(e.args[0])) is not None:
                return 2 * call("lorentz", z) * self(z)
            case "logaddexp":
                return call("blend", e.args[0] - e.args[1], *map(self, e.args))
            case "blend":
                z, a, b = e.args
                return call("blend", z, self(a), self(b)) + call("expit", z) * call("expit", -z) * (a - b) * self(z)
            case "abs":
                return call("sign", e.args[0]) * self(e.args[0])
            case "min" | "max":
                half = len(e.args) // 2  # so that a long list is not a deep expression
                a, b = call(e.op, *e.args[:half]), call(e.op, *e.args[half:])
                return where(call("lt", a, b) if e.op == "min" else call("lt", b, a), self(a), self(b))
            case "where":
                condition, yes, no = e.args
                jumps = [(yes - no) * marker for marker in self(condition).terms]
                return add(where(condition, self(yes), self(no)), *jumps)
        if e.op in CONDITIONS or e.op in MARKERS or e.op in ("sign", "floor"):
            return self._jump(e) if self._breaks else ZERO
        return self._chain(e)

    def _chain(self, e: Expr) -> Expr:
        rule = FUNCTIONS[e.op].partials if e.op in FUNCTIONS else None
        terms = []
        for arg, partial in zip(e.args, rule(*e.args) if rule else [None] * len(e.args), strict=True):
            if self._name in arg.free:
                if partial is None:
                    raise Intractable(f"no derivative of {e.op} with respect to {self._name} is known")
                terms.append(partial * self(arg))
        return add(*terms)

    def _power(self, e: Expr) -> Expr:
        base, exponent = e.args
        if self._name in exponent.free or (base.op == "mul" and exponent.op != "const"):
            return e * self(exponent * ln(base))
        slope = exponent * power(base, exponent - 1) * self(base)
        if self._breaks and not base.nonnegative and not exponent.nonnegative:
            return slope + call("pole", base)
        return slope

    def _root_of_square(self, e: Expr) -> Expr | None:
        """z, if e is a constant times 1 + z^2."""
        varying = [term for term in e.terms if self._name in term.free]
        if e.op != "add" or len(varying) > 1 or not e.nonnegative:
            return None
        rest = e - varying[0]
        powers = [build.split_exponent(factor) for factor in varying[0].factors]
        if not _is_positive(rest) or all(base.nonnegative for base, _ in powers):
            return None
        return mul(power(rest, -HALF), *[power(base, exponent / 2) for base, exponent in powers])

    def _jump(self, e: Expr) -> Expr:
        first = e.args[0]
        match e.op:
            case "lt" | "le":
                gap = e.args[1] - first
                return call("spike", gap) * self(gap)
            case "sign" | "floor":
                return call("spike", first if e.op == "sign" else first - call("floor", first)) * self(first)
            case "and" | "or":
                return add(*map(self, e.args))
            case "not":
                return -self(first)
            case "eq":
                return call("dipole", first - e.args[1])
        return call("pole" if e.op == "pole" else "dipole", first)


def _is_positive(e: Expr) -> bool:
    """For an expression that is never negative, whether its form also keeps it from 0."""
    return any(all(factor.op in ("const", "pi", "exp") for factor in term.factors) for term in e.terms)
