"""Interval arithmetic on expressions.

Given an interval for each symbol, it builds a lower and an upper bound, which are expressions themselves and so can be
evaluated on many intervals at once. Each function is bounded by its values at the ends and at any turning points.
Branch and bound uses these to rule out stretches that cannot hold a peak.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import TypeAlias

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, PI, ZERO, add, call, const, mul, power, where
from propto.algebra.functions import FOLDED, FUNCTIONS
from propto.algebra.logs import ln
from propto.algebra.node import CONDITIONS, MARKERS, Expr, Intractable, Rows, node
from propto.algebra.tables import Table
from propto.arrays import Array
from propto.numerics.special.elementary import expit

Box: TypeAlias = tuple[Expr, Expr]

_ENDS = (".lower", ".upper")
_EXACTLY_ZERO = CONDITIONS | {"sym", "spike", "where"}
_TINY, _HUGE = const(2.3e-308), const(1e308)


def enclose(e: Expr, boxes: Mapping[str, Box], *, coarse: bool = False) -> Box:
    """A lower and an upper bound on `e`, to within rounding, while each named symbol stays between its two ends.

    Ends may be infinite, and a bound that evaluates to NaN is unknown. With `coarse`, a sum over the whole of table T
    runs over `hull(T)`, which the environment must hold as T + ".hull".
    """
    return _Enclosure(boxes, coarse)(e)


def hull(table: Table, bins: int = 64) -> Table:
    """Runs of adjacent rows, as their total weight and each numeric column's range. Runs are short at the extremes."""
    starts = _run_starts(len(table.weight), bins)
    columns = {
        name + end: extreme.reduceat(column, starts).astype(float)
        for name, column in table.columns.items()
        if column.dtype.kind in "biuf"
        for end, extreme in zip(_ENDS, (np.minimum, np.maximum), strict=True)
    }
    return Table(columns, np.add.reduceat(table.weight, starts))


@lru_cache(maxsize=64)
def _run_starts(size: int, bins: int) -> Array:
    even = np.linspace(0, size, bins - bins // 2, endpoint=False)
    graded = size * expit(np.linspace(-1, 1, bins // 2) * np.log(max(size - 1, 1)))
    return np.arange(size) if size <= bins else np.unique(np.rint(np.append(even, graded)).astype(np.intp))


class _Enclosure:
    def __init__(self, boxes: Mapping[str, Box], coarse: bool, *, compared: bool = False) -> None:
        self._boxes, self._coarse = boxes, coarse
        # Where a function is not real, nor is what holds it, so those points need no bounds. But a comparison with NaN
        # is just false: what is compared has unknown bounds unless it is real throughout.
        self._compared = self if compared else _Enclosure(boxes, coarse, compared=True)
        self._names = frozenset(boxes)
        self._done: dict[Expr, Box] = {}

    def __call__(self, e: Expr) -> Box:
        if self._is_fixed(e):
            return e, e
        if e not in self._done:
            self._done[e] = self._rule(e)
        return self._done[e]

    def _is_fixed(self, e: Expr) -> bool:
        return self._names.isdisjoint(e.free)

    def _rule(self, e: Expr) -> Box:
        match e.op:
            case "sym":
                return self._boxes[e.name]
            case "mul":
                return self._product(e)
            case "add" if (factored := self._factored(e)) is not None:
                return self(factored)
            case "sum" if all(map(self._is_fixed, e.args[1:])):
                return self._sum(e)
            case "lpoch" if not self._is_fixed(e.args[1]):
                return self(call("lgamma", add(*e.args)) - call("lgamma", e.args[0]))
            case "choose":
                return self(node("exp", (ln(e),)))
        if e.op not in FUNCTIONS and e.op not in ("add", "pow"):
            raise Intractable(f"no bounds on {e.op} are known")
        boxes = list(map(self._compared if e.op in CONDITIONS or e.op in MARKERS else self, e.args))
        if limits := _real_only_within(e):
            boxes[0] = _unknown_beyond(boxes[0], *limits) if self._compared is self else _clipped(boxes[0], *limits)
        return _RULES[e.op](e, *boxes) if e.op in _RULES else _declared(e, boxes)

    def _factored(self, e: Expr) -> Expr | None:
        """The sum with its commonest exponential taken out, so that terms cancel before they are magnified."""
        counts = Counter(f for term in e.args for f in term.factors if f.op == "exp" and not self._is_fixed(f))
        for common, count in counts.most_common(1):
            if count > 1:
                rests = [
                    mul(*[f for f in term.factors if f is not common]) for term in e.args if common in term.factors
                ]
                return add(common * call("hold", add(*rests)), *[term for term in e.args if common not in term.factors])
        return None

    def _product(self, e: Expr) -> Box:
        number, rest = build.split_coefficient(e)
        fixed = mul(abs(number), *filter(self._is_fixed, rest.factors))
        boxed = sorted((f for f in rest.factors if not self._is_fixed(f)), key=lambda f: not f.nonnegative)
        if len(boxed) > build.LONG_PRODUCT:
            boxed = list(build.halves(boxed))
        boxes = [_within_range(f, self(f)) if len(boxed) > 1 else self(f) for f in boxed]
        box, nonnegative = boxes[0], boxed[0].nonnegative
        for factor, other in zip(boxed[1:], boxes[1:], strict=True):
            if factor.nonnegative:
                box = _times(box[0], other[0]), _times(box[1], other[1])
            elif nonnegative:
                box = _scaled(other[0], box)[0], _scaled(other[1], box)[1]
            else:
                box = _at_corners(_times, "~~", [box, other])
            nonnegative = factor.nonnegative
        lower, upper = _scaled(fixed, box)
        return (-upper, -lower) if number < 0 else (lower, upper)

    def _sum(self, e: Expr) -> Box:
        rows, (summand, *group) = e.value, e.args
        boxes = {name: box for name, box in self._boxes.items() if name not in rows.columns}
        if self._coarse and not group and _reads_as_numbers(summand, rows.columns):
            signs = {each.name: each.nonnegative for each in summand.walk() if each.op == "sym"}
            for column in rows.columns:
                lower, upper = (build.symbol(column + end, signs.get(column, False)) for end in _ENDS)
                boxes[column] = lower, upper
            rows = Rows(rows.table + ".hull", tuple(column + end for column in rows.columns for end in _ENDS))
        lower, upper = _Enclosure(boxes, self._coarse, compared=self._compared is self)(summand)
        return build.total(rows, lower, *group), build.total(rows, upper, *group)


def _reads_as_numbers(summand: Expr, columns: Sequence[str]) -> bool:
    """Whether no column serves as a label or an index, for which a range means nothing."""
    exact = ("is", "at", "opaque", "integral", "sum")
    return all(each.free.isdisjoint(columns) for each in summand.walk() if each.op in exact)


def _times(a: Expr, b: Expr) -> Expr:
    return call("times", a, b)


def _scaled(factor: Expr, box: Box) -> Box:
    rising = ONE if factor.nonnegative else call("le", 0, factor)
    return _times(factor, where(rising, *box)), _times(factor, where(rising, box[1], box[0]))


def _within_range(e: Expr, box: Box) -> Box:
    """The box, widened where a bound has underflowed or overflowed, since another factor may undo that."""
    if e.op in _EXACTLY_ZERO or not e.nonnegative:
        return box
    return (box[0] if e.op == "expit" else call("min", box[0], _HUGE)), call("max", box[1], _TINY)


def _real_only_within(e: Expr) -> Box | None:
    """The range of the first argument beyond which the value is NaN."""
    is_root = e.op == "pow" and e.args[1].op == "const" and not build.is_whole(e.args[1])
    if (e.op == "log" or is_root) and not e.args[0].nonnegative:
        return ZERO, INF
    return (MINUS_INF, ZERO) if e.op == "log1mexp" else None


def _unknown_beyond(box: Box, least: Expr, most: Expr) -> Box:
    within = call("and", call("le", least, box[0]), call("le", box[1], most))
    return where(within, box[0], np.nan), where(within, box[1], np.nan)


def _clipped(box: Box, least: Expr, most: Expr) -> Box:
    return call("min", call("max", box[0], least), most), call("min", call("max", box[1], least), most)


def _at_corners(function: Callable[..., Expr], slopes: str, boxes: Sequence[Box]) -> Box:
    """Bounds on a function that is monotonic in each argument."""

    def extreme(op: str, side: int) -> Expr:
        ends = [
            dict.fromkeys(box if slope == "~" else [box[side ^ (slope == "-")]])
            for slope, box in zip(slopes, boxes, strict=True)
        ]
        return call(op, *[function(*corner) for corner in product(*ends)])

    return extreme("min", 0), extreme("max", 1)


def _at_turns(op: str, box: Box) -> Box:
    """Bounds on a function of one argument: its peaks and its troughs alternate, and the ends count among them."""
    function = FUNCTIONS[op]
    turns = [call("min", call("max", turn, box[0]), box[1]) for turn in function.turns]
    values = [call(op, point) for point in (box[0], *turns, box[1])]
    first_trough = int(function.slopes[0] == "-")
    return call("min", *values[first_trough::2]), call("max", *values[1 - first_trough :: 2])


def _only_if_nonnegative(e: Expr, box: Box, tests: Sequence[Expr]) -> Box:
    valid = call("and", *[call("le", 0, test) for test in tests if not test.nonnegative])
    return where(valid, box[0], ZERO if e.nonnegative else MINUS_INF), where(valid, box[1], INF)


def _declared(e: Expr, boxes: Sequence[Box]) -> Box:
    function = FUNCTIONS[e.op]
    slopes = "+" * len(boxes) if e.op in FOLDED else function.slopes or "?" * len(boxes)
    if e.op == "lpoch" and e.args[1].nonnegative:
        slopes = "+?"
    if function.turns:
        box = _at_turns(e.op, boxes[0])
    elif any(slope == "?" and lower is not upper for slope, (lower, upper) in zip(slopes, boxes, strict=True)):
        return ZERO if e.nonnegative else MINUS_INF, INF
    else:
        box = _at_corners(lambda *args: call(e.op, *args), slopes, boxes)
    return _only_if_nonnegative(e, box, function.domain(*[lower for lower, _ in boxes]))


def _size(e: Expr) -> Expr:
    """The absolute value, kept even where it changes only -0.0, whose reciprocal has the wrong sign."""
    return call("abs", e) if e.op in ("const", "exp") else node("abs", (e,))


def _power(e: Expr, base: Box, exponent: Box) -> Box:
    (lower, upper), p = base, e.args[1]
    if p.op != "const":
        slopes = "+~" if p.nonnegative else "~~"
        box = _at_corners(lambda b, k: power(_size(b), k), slopes, [base, exponent])
        return box if e.args[0].nonnegative else _only_if_nonnegative(e, box, [lower])
    signed = build.is_whole(p) and not e.args[0].nonnegative
    if signed and e.nonnegative:
        lower, upper = call("max", 0, lower, -upper), call("max", -lower, upper)
    elif signed and p.value < 0:
        above, below = call("le", 0, lower), call("le", upper, 0)
        at_lower, at_upper = _size(lower) ** p, _size(upper) ** p
        return (
            where(above, at_upper, where(below, -at_upper, MINUS_INF)),
            where(above, at_lower, where(below, -at_lower, INF)),
        )
    return (lower**p, upper**p) if p.value > 0 else (_size(upper) ** p, _size(lower) ** p)


def _where(e: Expr, condition: Box, yes: Box, no: Box) -> Box:
    always, ever = condition
    if always is ever:
        return where(always, yes[0], no[0]), where(always, yes[1], no[1])
    return (
        where(always, yes[0], where(ever, call("min", yes[0], no[0]), no[0])),
        where(always, yes[1], where(ever, call("max", yes[1], no[1]), no[1])),
    )


def _comparison(e: Expr, left: Box, right: Box) -> Box:
    """Each bound rests on a comparison that holds, since one with an unknown end (NaN) never does."""
    if e.op == "eq":
        always = call("and", call("le", left[1], right[0]), call("le", right[1], left[0]))
        return always, call("not", _apart(left, right, "lt"))
    return call(e.op, left[1], right[0]), call("not", call("le" if e.op == "lt" else "lt", right[1], left[0]))


def _apart(left: Box, right: Box, op: str) -> Expr:
    return call("or", call(op, left[1], right[0]), call(op, right[1], left[0]))


def _marker(e: Expr, box: Box) -> Box:
    clear = _apart(box, (ZERO, ZERO), "le" if e.op == "pole" else "lt")
    return where(clear, 0, ZERO if e.op == "spike" else MINUS_INF), where(clear, 0, INF)


def _wave(e: Expr, box: Box) -> Box:
    def bound(op: str, extreme: int, phase: float) -> Expr:
        first, last = (call("floor", end / (2 * PI) - phase) for end in box)
        return where(call("lt", last - first, 1), call(op, *[call(e.op, end) for end in box]), extreme)

    peak = 0.25 if e.op == "sin" else 0.0
    return bound("min", -1, peak + 0.5), bound("max", 1, peak)


_RULES: dict[str, Callable[..., Box]] = {
    "add": lambda e, *boxes: _at_corners(add, "+" * len(boxes), boxes),
    "pow": _power,
    "where": _where,
    **dict.fromkeys(("lt", "le", "eq"), _comparison),
    **dict.fromkeys(("sin", "cos"), _wave),
    **dict.fromkeys(MARKERS, _marker),
}
