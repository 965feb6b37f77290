"""Comparisons rewritten so that they hold their truth where both sides round to the same float.

Two chances within 1e-400 of 1 are equal as floats, though their logits differ. With each bounded variable written in
the exponential of its coordinate, a difference of ratios goes over a common denominator, where the terms that would
cancel do so exactly. What is left is summed in logs, the positive terms apart from the negative ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import MINUS_INF, ONE, ZERO, call, where
from propto.algebra.collect import line, separate
from propto.algebra.logs import ln, log_sum
from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import CONDITIONS, Expr
from propto.engines.coordinates import Mapped
from propto.model.factoring import factored

_NOTHING = -1e200  # stands for the log of 0, so that two of them have a difference
_WIDE = (0, 1, -1, 4, -4, 16, -16, 64, -64)
_GRADED = (*_WIDE, *[side * 8.0**-n for n in range(1, 6) for side in (1, -1)])


class Comparisons(NamedTuple):
    event: Expr  # in the coordinates
    kinks: tuple[Expr, ...]  # conditions at whose edges its chance, along the exact variable, changes abruptly
    doubts: tuple[Expr, ...]  # differences whose signs decide it, and in which terms may still cancel


@lru_cache(maxsize=256)
def in_logs(event: Expr, maps: tuple[Mapped, ...], exact: str) -> Comparisons:
    """`exact` is the variable along which the event will be solved."""
    writer = _Writer(maps, exact)
    return Comparisons(writer.condition(event), tuple(writer.kinks), tuple(writer.doubts))


class _Writer:
    def __init__(self, maps: Sequence[Mapped], exact: str) -> None:
        self._maps, self._exact = maps, exact
        self._names = frozenset(each.name for each in maps)
        self._odds = {each.u.name: build.symbol(f"{each.name}#odds", nonnegative=True) for each in maps}
        self._variables = frozenset((exact, *self._odds, *(odds.name for odds in self._odds.values())))
        self.kinks = {call("lt", a.u, b.u): None for n, a in enumerate(maps) for b in maps[:n]}
        self.doubts: dict[Expr, None] = {}

    def condition(self, e: Expr) -> Expr:
        if e.op in ("and", "or", "not"):
            return call(e.op, *map(self.condition, e.args))
        if e.free.isdisjoint(self._names):
            return e
        if e.op not in CONDITIONS:
            return call("not", self.condition(call("eq", e, 0)))
        for side, each in enumerate(e.args):
            if each.op in ("min", "max") and e.op != "eq":
                parts = [call(e.op, e.args[0], arg) if side else call(e.op, arg, e.args[1]) for arg in each.args]
                return self.condition(call("or" if (each.op == "max") == side else "and", *parts))
        for part in (part for arg in e.args for part in arg.walk() if not part.free.isdisjoint(self._names)):
            if fork := _fork(part):
                test, (yes, no) = self.condition(fork[0]), (build.rewrite(e, {part: b}.get) for b in fork[1:])
                return call(
                    "or", call("and", test, self.condition(yes)), call("and", call("not", test), self.condition(no))
                )
        return self._compared(e.op, e.args[1] - e.args[0])

    def _compared(self, op: str, gap: Expr) -> Expr:
        """That 0 is below the gap, or equal to it."""
        gap = self._unlogged(gap)
        for each in reversed(self._maps):
            gap = each.into(gap)
        lifted = apart_from(self._variables, "#sign")
        fraction = factored(self._rational(_canonical(lifted(gap))))
        signed = [base for base, power in map(build.split_exponent, fraction.factors) if not (base**power).nonnegative]
        restored = build.substitution(lifted.parts)
        terms = separate(restored(_multiplied_out(build.mul(*signed))), self._variables)
        total = build.add(*map(build.mul, terms, terms.values()))
        below, above = self._sides(total)
        if any(part.op not in ("sym", "mul", "pow", "const") for feature in terms for part in feature.walk()):
            self.doubts[above - below] = None
        along = self._odds.get(self._exact, build.symbol(self._exact))
        along = along if along.name in total.free else build.symbol(self._exact)
        found = line(total, along.name)
        if not found or any(self._exact in each.free for each in found):
            return call(op, below, above)
        self._note(found[0], _GRADED)
        self._note(found[1], _GRADED)
        self._note(found[0] + found[1], _WIDE)
        (slope, log_slope), (intercept, log_intercept) = map(self._signed_log, found)
        ratio, variable = _finite(log_intercept) - _finite(log_slope), build.symbol(self._exact)
        if along.name == self._exact:
            return call(op, 0, slope * variable + intercept * build.exp(call("min", ratio, 700)))
        beyond = call("lt", ratio, variable)
        return where(beyond, call(op, 0, slope), call(op, 0, intercept))

    def _unlogged(self, gap: Expr) -> Expr:
        """A sum of logs has the sign of a ratio less 1."""
        parts = separate(gap, self._names)
        rest = parts.pop(ONE, ZERO)
        if not parts or not all(log.op in ("ln", "log") and power.op == "const" for log, power in parts.items()):
            return gap
        unit = min(abs(power.value) for power in parts.values())
        ratio = build.mul(*[log.args[0] ** (power / unit) for log, power in parts.items()])
        return ratio - build.exp(-rest / unit) if all(log.args[0].op != "abs" for log in parts) else gap

    def _rational(self, e: Expr) -> Expr:
        """In the exponentials of the coordinates, as far down as sums, products and whole powers go."""
        if e.op in ("add", "mul") or (e.op == "pow" and build.is_whole(e.args[1])):
            return build.rebuild(e, map(self._rational, e.args))
        if e.op == "expit" and (odds := self._rational(build.exp(e.args[0]))).op != "exp":
            return odds / (1 + odds) if odds.op == "sym" else 1 / (1 + 1 / odds)
        if e.op == "exp":
            powers = [build.split_coefficient(term) for term in e.args[0].terms]
            if all(u.op == "sym" and u.name in self._odds for _, u in powers):
                return build.mul(*[self._odds[u.name] ** power for power, u in powers])
        return e

    def _note(self, coefficient: Expr, offsets: Sequence[float]) -> None:
        """Where a coefficient's terms balance, the crossing runs off to a bound like the log of the distance."""
        for u, odds in self._odds.items():
            if odds.name in coefficient.free and u not in coefficient.free and (found := line(coefficient, odds.name)):
                balance = self._signed_log(found[1])[1] - self._signed_log(found[0])[1]
                if found[1] is not ZERO:
                    self.kinks |= {call("lt", build.symbol(u), call("hold", balance) + x): None for x in offsets}

    def _sides(self, e: Expr) -> tuple[Expr, Expr]:
        """The logs of the sums of the negative terms and of the positive ones."""
        parts = separate(e, self._variables) if e.free & self._variables else dict.fromkeys(e.terms, ONE)
        terms = [(*self._signed_log(feature), *self._signed_log(number)) for feature, number in parts.items()]
        below, above = (
            log_sum([where(call("lt", 0, side * s * t), a + b, MINUS_INF) for s, a, t, b in terms]) for side in (-1, 1)
        )
        return below, above

    def _signed_log(self, e: Expr) -> tuple[Expr, Expr]:
        if e.op == "const":
            return build.const((e.value > 0) - (e.value < 0)), ln(e)
        if e.op == "mul":
            signs, logs = zip(*map(self._signed_log, e.args), strict=True)
            return build.mul(*signs), build.add(*logs)
        if e.op == "pow" and build.is_whole(e.args[1]):
            sign, log = self._signed_log(e.args[0])
            return sign ** abs(e.args[1].value), e.args[1] * log
        if e.op == "add" and (e.free & self._variables or any(part.op == "exp" for part in e.walk())):
            below, above = self._sides(e)
            gap = _finite(above) - _finite(below)
            if MINUS_INF in (below, above):
                return (ONE, above) if below is MINUS_INF else (-ONE, below)
            return call("sign", gap), call("max", below, above) + call("log1mexp", -call("abs", gap))
        if e.op == "softplus":
            return ONE, where(call("lt", e.args[0], -40), e.args[0], ln(e))
        e = build.substitute(e, {odds.name: build.exp(build.symbol(u)) for u, odds in self._odds.items()})
        return ONE if e.nonnegative else call("sign", e), ln(e)


def _finite(log: Expr) -> Expr:
    return call("max", log, _NOTHING)


def _canonical(e: Expr) -> Expr:
    return build.call(e.op, *map(_canonical, e.args)) if e.args and e.value is None else e


def _fork(e: Expr) -> tuple[Expr, Expr, Expr] | None:
    """A condition, and what `e` is when that holds and when it fails."""
    if e.op == "where":
        return e.args[0], e.args[1], e.args[2]
    if e.op == "abs":
        return call("lt", 0, e.args[0]), e.args[0], -e.args[0]
    if e.op in ("min", "max"):
        first, rest = e.args[0], call(e.op, *e.args[1:])
        return (call("lt", first, rest) if e.op == "min" else call("lt", rest, first)), first, rest
    return (e, ONE, ZERO) if e.op in CONDITIONS else None


def _multiplied_out(e: Expr) -> Expr:
    """With whole powers of sums expanded too."""
    if e.op == "add":
        return build.add(*map(_multiplied_out, e.args))
    for base, power in map(build.split_exponent, e.factors):
        if base.op == "add" and build.is_whole(power) and 0 < power.value <= 8:
            return build.add(*[_multiplied_out(e / base * term) for term in base.args])
    return e
