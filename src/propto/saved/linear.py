"""Expressions of the data as linear combinations of features, and one such combination in terms of others."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.model.expressions import truth

Form = dict[Expr, Fraction]
"""Feature -> coefficient. It is an identity, so it holds on every row and not only at values that were tried."""

_MOST_PRODUCTS = 256
_MOST_BITS = 4096  # of a coefficient, which nested squares would double at each level
_ROUNDING = Fraction(1, 10**14)  # coefficients such as log(2) are known only as floats


def form_of(e: Expr) -> Form:
    if not e.free:
        number = e.value if e.op == "const" else float(evaluate(e, {}))
        return _total([(ONE, Fraction(number))] if math.isfinite(build.to_float(number)) else [(e, Fraction(1))])
    return _expansion(e) or {e: Fraction(1)}


def _expansion(e: Expr) -> Form | None:
    match e.op:
        case "add":
            return _total(pair for term in e.args for pair in form_of(term).items())
        case "mul" | "and":
            return _product(map(form_of, e.args if e.op == "mul" else map(truth, e.args)))
        case "pow" if e.args[1].op == "const" and e.args[1].value == 2:
            return _product([form_of(e.args[0])] * 2)
        case "not":
            return form_of(1 - truth(e.args[0]))
        case "where":
            holds = truth(e.args[0])
            return form_of(holds * e.args[1] + (1 - holds) * e.args[2]) if _is_plain(e) else None
        case "hold":
            return form_of(e.args[0])
        case "ln" if e.args[0].nonnegative:
            return {build.call("log", e.args[0]): Fraction(1)}
    return None


def _is_plain(choice: Expr) -> bool:
    """Whether its sides can be multiplied by the condition: 0 times infinity is not 0."""
    return not any(isinstance(part.value, float) for side in choice.args[1:] for part in side.walk())


def _total(pairs: Iterable[tuple[Expr, Fraction]]) -> Form:
    found: Form = {}
    for feature, coefficient in pairs:
        found[feature] = found.get(feature, 0) + coefficient
    return {feature: coefficient for feature, coefficient in found.items() if coefficient}


def _product(factors: Iterable[Form]) -> Form | None:
    def times(left: Form | None, right: Form) -> Form | None:
        if left is None or len(left) * len(right) > _MOST_PRODUCTS:
            return None
        product = _total((f * g, a * b) for f, a in left.items() for g, b in right.items())
        return (
            None if any((c.numerator * c.denominator).bit_length() > _MOST_BITS for c in product.values()) else product
        )

    unit: Form | None = {ONE: Fraction(1)}
    return reduce(times, factors, unit)


class LinearSpan:
    """The linear combinations of some expressions, by exact elimination. Earlier ones are preferred."""

    def __init__(self, expressions: Iterable[Expr]) -> None:
        self._rows: list[tuple[Expr, Form, dict[int, Fraction]]] = []  # a pivot, a form, and the combination it is
        for place, e in enumerate(expressions):
            rest, taken = self._reduced(form_of(e))
            if rest:
                self._rows.append((next(iter(rest)), rest, {**{i: -c for i, c in taken.items()}, place: Fraction(1)}))

    def _reduced(self, form: Form) -> tuple[Form, dict[int, Fraction]]:
        rest: Form = dict(form)
        taken: dict[int, Fraction] = {}
        for pivot, row, combination in self._rows:
            if pivot in rest:
                multiple = rest[pivot] / row[pivot]
                for feature, coefficient in row.items():
                    left = rest.pop(feature, 0) - multiple * coefficient
                    if abs(left) > _ROUNDING * abs(multiple * coefficient):
                        rest[feature] = left
                for place, share in combination.items():
                    taken[place] = taken.get(place, 0) + multiple * share
        return rest, taken

    def combination(self, e: Expr) -> dict[int, float] | None:
        """The multiple of each expression, by its place, such that they add up to `e`; None if there is none."""
        rest, taken = self._reduced(form_of(e))
        return None if rest else {place: build.to_float(multiple) for place, multiple in taken.items() if multiple}
