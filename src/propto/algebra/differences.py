"""f(a + h) - f(a) without catastrophic cancellation.

Each operation has a rule for the change in its result, given the changes in its arguments, as exp(a) expm1(h) is for
exp. So the large values at the anchor a are never subtracted from each other.
"""

from collections.abc import Mapping

from propto.algebra import build
from propto.algebra.build import HALF, ONE, ZERO, add, call, exp, mul, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr, node
from propto.numerics.special.increments import LONG_STEP


def difference(e: Expr, moves: Mapping[str, tuple[Expr, Expr]]) -> Expr:
    """e(anchor + offset) - e(anchor), given each moving name's (anchor, offset). It must be finite at the anchor.

    The result is for evaluation: take derivatives and enclosures of `e` itself.
    """
    return _Move(moves).step(e)


def _hold(e: Expr) -> Expr:
    return call("hold", e) if e.op == "add" else e


def _is_small(step: Expr, start: Expr = ONE) -> Expr:
    return call("lt", node("abs", (step,)), HALF * call("abs", start))


def _log1p(x: Expr) -> Expr:
    return node("log", (1 + _hold(x),))


class _Move:
    """Gives each subexpression's value at the `start` (the anchor), its `step`, and its value at the `end`."""

    def __init__(self, moves: Mapping[str, tuple[Expr, Expr]]) -> None:
        self._moves, self._names = moves, frozenset(moves)
        self.start = build.substitution({name: anchor for name, (anchor, _) in moves.items()})
        self._steps: dict[Expr, Expr] = {}
        self._ends: dict[Expr, Expr] = {}

    def _is_moving(self, e: Expr) -> bool:
        return not self._names.isdisjoint(e.free)

    def _split(self, parts: tuple[Expr, ...]) -> tuple[list[Expr], list[Expr]]:
        """Those that stay, and those that move."""
        return [part for part in parts if not self._is_moving(part)], list(filter(self._is_moving, parts))

    def _inside(self, e: Expr) -> "_Move":
        return _Move({name: move for name, move in self._moves.items() if name not in e.bound})

    def _is_linear(self, e: Expr) -> bool:
        return all(
            part.op in ("sym", "add") or (part.op == "mul" and len(self._split(part.args)[1]) == 1)
            for part in filter(self._is_moving, e.walk())
        )

    def end(self, e: Expr) -> Expr:
        if not self._is_moving(e):
            return e
        if e not in self._ends:
            self._ends[e] = self._end(e)
        return self._ends[e]

    def _end(self, e: Expr) -> Expr:
        if e.bound:
            return build.rebuild(e, (self._inside(e).end(e.args[0]), *map(self.end, e.args[1:])))
        if e.op not in ("sym", "add"):
            return build.rebuild(e, map(self.end, e.args))
        stepped = _hold(_hold(self.start(e)) + self.step(e))
        if self._is_linear(e):
            return stepped
        afresh = add(*map(self.end, e.args))
        if e.nonnegative:
            return afresh
        # Terms that cancel each other keep their digits only as a step from the start.
        return where(_is_small(self.step(e), self.start(add(*self._split(e.args)[1]))), stepped, afresh)

    def step(self, e: Expr) -> Expr:
        if not self._is_moving(e):
            return ZERO
        if e not in self._steps:
            self._steps[e] = self._step(e)
        return self._steps[e]

    def _subtracted(self, e: Expr) -> Expr:
        return _hold(_hold(self.end(e)) - _hold(self.start(e)))

    def _path(self, e: Expr) -> tuple[Expr, Expr, Expr]:
        return self.start(e), self.step(e), self.end(e)

    def _step(self, e: Expr) -> Expr:
        match e.op:
            case "sym":
                return _hold(self._moves[e.name][1])
            case "add" | "hold":
                return _hold(add(*map(self.step, e.args)))
            case "mul":
                return self._product(e)
            case "pow":
                return self._power(e)
            case "sum" if not self._split(e.args[1:])[1]:
                return build.total(e.value, self._inside(e).step(e.args[0]), *e.args[1:])
            case "where":
                return self._where(e)
            case "lpoch":
                return self._lpoch(*e.args)
            case "blend":
                z, a, b = e.args
                shifted = self.step(call("expit", z)) * self.start(_hold(a) - _hold(b))
                return _hold(call("blend", self.end(z), self.step(a), self.step(b)) + shifted)
            case "logaddexp":
                a, b = map(self.step, e.args)
                ratio = call("blend", self.start(e.args[0] - e.args[1]), call("expm1", a), call("expm1", b))
                near = call("and", _is_small(ratio), call("lt", call("max", a, b), LONG_STEP))
                return where(near, _log1p(ratio), self._subtracted(e))
        return self._of_one_argument(e) if len(e.args) == 1 and e.value is None else self._subtracted(e)

    def _of_one_argument(self, e: Expr) -> Expr:
        start, step, end = self._path(e.args[0])
        match e.op:
            case "ln":
                return call("log_step", start, step, end)
            case "exp" | "expm1":
                return call("exp_step", exp(start), step, end)
            case "softplus":
                return call("softplus_step", start, call("expit", start), step)
            case "lgamma":
                return call("lgamma_step", start, step, end)
            case "sin" | "cos":
                slope = call("cos", start + step / 2) if e.op == "sin" else -call("sin", start + step / 2)
                near, change = _is_small(step), 2 * slope * call("sin", step / 2)
            case "expit":
                near, change = _is_small(step), self.start(e) * call("expit", -end) * call("expm1", step)
            case "log":
                near, change = _is_small(step, start), _log1p(step / start)
            case "log1mexp":
                ratio = -call("expm1", step) / call("expm1", -start)
                near, change = call("and", _is_small(ratio), _is_small(step)), _log1p(ratio)
            case "abs":
                near, change = _is_small(step, start), call("sign", start) * step
            case _:
                return self._subtracted(e)
        return where(near, change, self._subtracted(e))

    def _product(self, e: Expr) -> Expr:
        fixed, moving = self._split(e.args)
        if len(moving) == 1:
            return mul(*fixed, self.step(moving[0]))
        first, *others = sorted(moving, key=lambda factor: len(factor.free))
        start, step, rest = self.start(first), self.step(first), mul(*others)
        # Once the first factor has changed much, the product rule's cross term may dwarf both values.
        by_parts = step * self.end(rest) + start * self.step(rest)
        return mul(*fixed, where(_is_small(step, start), by_parts, self._subtracted(mul(*moving))))

    def _power(self, e: Expr) -> Expr:
        base, exponent = e.args
        if self._is_moving(exponent):
            logarithm = exponent * ln(base)
            return call("exp_step", self.start(e), self.step(logarithm), self.end(logarithm))
        start, step = self.start(base), self.step(base)
        if exponent is build.const(2):
            return step * (2 * _hold(start) + step)
        growth = exponent * _log1p(step / start)
        near = call("and", _is_small(step, start), call("lt", growth, LONG_STEP))
        return where(near, self.start(e) * call("expm1", growth), self._subtracted(e))

    def _where(self, e: Expr) -> Expr:
        condition, yes, no = e.args
        same_branch = where(self.start(condition), self.step(yes), self.step(no))
        return where(call("eq", self.start(condition), self.end(condition)), same_branch, self._subtracted(e))

    def _lpoch(self, a: Expr, k: Expr) -> Expr:
        if not self._is_moving(a) or not self._is_moving(a + k):
            return self.step(node("lgamma", (a + k,))) - self.step(node("lgamma", (a,)))
        change = call("lpoch_step", *self._path(a), self.start(k))
        if self._is_moving(k):
            return change + call("lgamma_step", self.end(a) + self.start(k), self.step(k), self.end(a + k))
        return change
