"""Expressions compiled to a list of NumPy calls, with sums over rows taken in cache-sized blocks.

Equal subexpressions are computed once, constants are folded, and temporaries are reused. Forms that would lose digits,
such as exp(x) - 1 and log(1 + x), are compiled to expm1 and log1p.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from propto.algebra import build, tables
from propto.algebra.build import ONE
from propto.algebra.functions import FOLDED, FUNCTIONS, LOGARITHMS
from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import CONDITIONS, MARKERS, Expr, Intractable, node
from propto.caching import Cache
from propto.numerics.special.elementary import log1p

Environment: TypeAlias = Mapping[str, Any]
"""Values by name: numbers and arrays for symbols, an array for each `at`, a `Table` for each `sum`."""

_CACHE = "#cache"

# Once glibc has freed a block this large (its pages are never touched), it stops handing our temporaries back to the
# system and faulting them in again, which otherwise takes several times as long as the arithmetic on them.
np.empty(2**25 - 2**16, np.uint8)


class Program:
    """Evaluates several expressions at once, sharing their common parts. Arrays broadcast.

    It leaves NumPy's warnings alone: callers that expect infinities set `np.errstate` once, outside their loops.
    """

    def __init__(self, outputs: Sequence[Expr], real: type = np.float64) -> None:
        self._real = real
        self._initial: list[Any] = [None]  # slot 0 holds the environment
        self._inputs: list[tuple[int, str]] = []
        self._steps: list[tuple[Callable[..., Any], tuple[int, ...], int]] = []
        self._slots: dict[Expr, int] = {}
        self._sums = _sums_by_pass(outputs)
        self.size = len(outputs)
        self._outputs = [self._slot(output) for output in outputs]
        self._reuse_slots()
        del self._slots, self._sums

    def __call__(self, environment: Environment) -> list[Any]:
        values = self._initial.copy()
        values[0] = environment
        for slot, name in self._inputs:
            values[slot] = environment[name]
        for function, arguments, target in self._steps:
            if len(arguments) == 2:
                values[target] = function(values[arguments[0]], values[arguments[1]])
            elif len(arguments) == 1:
                values[target] = function(values[arguments[0]])
            else:
                values[target] = function(*[values[slot] for slot in arguments])
        return [values[slot] for slot in self._outputs]

    def _new(self, value: Any = None) -> int:
        self._initial.append(value)
        return len(self._initial) - 1

    def _step(self, function: Callable[..., Any], *arguments: int) -> int:
        if all(self._initial[slot] is not None for slot in arguments):
            with np.errstate(all="ignore"):
                return self._new(function(*[self._initial[slot] for slot in arguments]))
        self._steps.append((function, arguments, self._new()))
        return self._steps[-1][2]

    def _slot(self, e: Expr) -> int:
        if e not in self._slots:
            self._slots[e] = self._compile(e)
        return self._slots[e]

    def _compile(self, e: Expr) -> int:
        match e.op:
            case "const" | "pi":
                return self._new(self._real(math.pi if e.op == "pi" else build.to_float(e.value)))
            case "sym":
                self._inputs.append((self._new(), e.name))
                return self._inputs[-1][0]
            case "at":
                return self._step(lambda environment, index: environment[e.name][index], 0, self._slot(e.args[0]))
            case "is":  # of a column that is not text, the environment has the answer, under this expression's text
                text = f"({e})"
                return self._step(
                    lambda known, column: known[text] if text in known else np.equal(column, e.value) * 1.0,
                    0,
                    self._slot(e.args[0]),
                )
            case "opaque":
                return self._step(e.value, 0, *map(self._slot, e.args))
            case "hold" | "logarithm":
                return self._slot(e.args[0])
            case "add":
                return self._add(e)
            case "mul":
                return self._multiply(e.args)
            case "pow":
                return self._power(*e.args)
            case "sum":
                return self._sum(e)
            case "ln" | "log":
                return self._logarithm(e)
            case "integral":
                raise Intractable("an integral must be replaced by its value before it is evaluated")
        if e.op in CONDITIONS:
            return self._step(np.multiply, self._truth(e), self._slot(ONE))
        function = FUNCTIONS[e.op].evaluate
        slots = [self._slot(arg) for arg in e.args]
        if e.op in FOLDED:
            return self._fold(function, slots)
        return self._step(function, *slots)

    def _truth(self, e: Expr) -> int:
        """A condition as booleans, which are cheaper to combine than the numbers that it otherwise stands for."""
        if e.op not in CONDITIONS or e.op == "is":
            return self._slot(e)
        slots = [(self._truth if e.op in ("and", "or", "not") else self._slot)(arg) for arg in e.args]
        return (
            self._step(FUNCTIONS[e.op].evaluate, *slots)
            if e.op == "not"
            else self._fold(FUNCTIONS[e.op].evaluate, slots)
        )

    def _fold(self, function: Callable[..., Any], slots: list[int]) -> int:
        result = slots[0]
        for slot in slots[1:]:
            result = self._step(function, result, slot)
        return result

    def _add(self, e: Expr) -> int:
        if e.args[0].op == "const":
            for term in e.args[1:]:  # exp(a) - 1
                number, rest = build.split_coefficient(term)
                if rest.op == "exp" and number == -e.args[0].value:
                    others = [other for other in e.args[1:] if other is not term]
                    return self._slot(build.add(number * node("expm1", rest.args), *others))
        terms = sorted(e.args, key=lambda term: (len(term.free), build.split_coefficient(term)[0] == -1))
        result = self._slot(terms[0])
        for term in terms[1:]:
            number, rest = build.split_coefficient(term)
            if number == -1:
                result = self._step(operator.sub, result, self._slot(rest))
            else:
                result = self._step(operator.add, result, self._slot(term))
        return result

    def _multiply(self, factors: tuple[Expr, ...]) -> int:
        if any(factor.op in MARKERS for factor in factors):
            return self._slot(build.ZERO)  # even where the jump is infinite
        infinite = (build.INF, build.MINUS_INF)  # what the logarithm of 0 becomes once a value is put in
        logarithms = [factor for factor in factors if factor.op in LOGARITHMS or factor in infinite]
        below = [f for f in factors if f.op == "pow" and f.args[1].op == "const" and f.args[1].value < 0]
        above = sorted((f for f in factors if f not in logarithms and f not in below), key=lambda f: len(f.free))
        if not above and not below:
            above, logarithms = logarithms[:1], logarithms[1:]
        result = self._fold(operator.mul, [self._slot(factor) for factor in above or [ONE]])
        for factor in below:
            result = self._step(np.divide, result, self._slot(build.power(factor.args[0], -factor.args[1])))
        for factor in logarithms:
            multiply = operator.mul if self._initial[result] else _times_logarithm
            result = self._step(multiply, result, self._slot(factor))
        return result

    def _power(self, base: Expr, exponent: Expr) -> int:
        if exponent.op == "const":
            if exponent.value in (2, 0.5):
                return self._step(np.square if exponent.value == 2 else np.sqrt, self._slot(base))
            if exponent.value in (-1, -2, -0.5):
                return self._step(np.divide, self._slot(ONE), self._slot(build.power(base, -exponent)))
            if exponent.value in (3, 4):
                half = self._slot(node("pow", (base, build.const(2))))
                return self._step(operator.mul, half, half if exponent.value == 4 else self._slot(base))
        return self._step(partial(np.power, dtype=self._real), self._slot(base), self._slot(exponent))

    def _logarithm(self, e: Expr) -> int:
        argument = e.args[0]
        signed = e.op == "ln" and not argument.nonnegative
        if argument.op == "add" and argument.args[0] is ONE:
            plain = np.log1p if self._real is np.float64 else log1p
            return self._step(_log_abs_1p if signed else plain, self._slot(argument - 1))
        return self._step(np.log, self._step(np.abs, self._slot(argument)) if signed else self._slot(argument))

    def _sum(self, e: Expr) -> int:
        together = self._sums[e]
        summation = _summation(*together)
        results = self._step(summation, 0, *map(self._slot, summation.inputs))
        for place, each in enumerate(together):
            self._slots[each] = self._step(operator.itemgetter(place), results)
        return self._slots[e]

    def _reuse_slots(self) -> None:
        """Overwrite each temporary once it is spent, so that NumPy gets its memory back while it is still in cache."""
        last_use = {slot: n for n, (_, arguments, _) in enumerate(self._steps) for slot in arguments}
        moved: dict[int, int] = {}
        spare: list[int] = []
        for n, (function, arguments, target) in enumerate(self._steps):
            spare += {moved[s] for s in arguments if s in moved and last_use[s] == n and s not in self._outputs}
            moved[target] = spare.pop() if spare else target
            self._steps[n] = (function, tuple(moved.get(slot, slot) for slot in arguments), moved[target])
        self._outputs = [moved.get(slot, slot) for slot in self._outputs]


def _times_logarithm(coefficient: Any, logarithm: Any) -> Any:
    """A product in which 0 * log(0) is 0."""
    if not isinstance(coefficient, np.ndarray):
        return coefficient * logarithm if coefficient else np.zeros(np.shape(logarithm))[()]
    product = coefficient * logarithm
    return np.where(coefficient == 0, 0.0, product)[()] if np.count_nonzero(product != product) else product


def _log_abs_1p(x: Any) -> Any:
    return np.log1p(np.maximum(x, -2.0 - x))


def _sums_by_pass(outputs: Iterable[Expr]) -> dict[Expr, list[Expr]]:
    """For each sum, those that share its pass over the rows: the same rows, and none inside another."""
    passes: dict[tuple[Any, ...], list[Expr]] = {}
    together: dict[Expr, list[Expr]] = {}
    depths: dict[Expr, int] = {}

    def depth(e: Expr, reached: bool) -> int:
        if e not in depths or (reached and e not in seen):
            if reached:
                seen.add(e)
            inner = [depth(arg, reached and e.op != "sum") for arg in e.args]
            depths[e] = max(inner, default=0) + (e.op == "sum")
            if e.op == "sum" and reached:
                outside = apart_from(e.bound, "#")
                outside(e.args[0])
                for needed in (*outside.parts.values(), *e.args[1:]):
                    depth(needed, True)
                together[e] = passes.setdefault((e.value, e.args[1:], depths[e], bool(e.free)), [])
                together[e].append(e)
        return depths[e]

    seen: set[Expr] = set()
    for output in outputs:
        depth(output, True)
    return together


@lru_cache(maxsize=4096)
def _summation(*sums: Expr) -> tables.Summation:
    """Shared between programs, so that a table prepares its columns for them once."""
    return tables.Summation(sums, Program)


@lru_cache(maxsize=4096)
def compiled(*outputs: Expr, real: type = np.float64) -> Program:
    """`real` is the type of its constants."""
    return Program(outputs, real)


def with_cache(environment: Environment) -> dict[str, Any]:
    """A copy with an empty cache, which copies of it will share. Each new set of data needs its own."""
    return {**environment, _CACHE: Cache()}


def cache_of(environment: Environment) -> Cache[Hashable, Any]:
    """Where to keep results that depend on the environment's data alone, such as a factored matrix."""
    return environment.get(_CACHE) or Cache()


def evaluate(e: Expr, environment: Environment) -> Any:
    """The value of one expression, with infinities and NaN passed on silently."""
    with np.errstate(all="ignore"):
        return compiled(e)(environment)[0]
