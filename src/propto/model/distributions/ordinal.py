"""Ordered categories: which ones an `OrderedLogistic` has, and their probabilities.

A row falls in the category between two cutpoints when a logistic variable centred on `eta` does. That probability is a
difference of two values of `expit`, which factors into three terms that keep their digits in both tails.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from propto.algebra import build
from propto.algebra.build import call
from propto.algebra.node import Expr
from propto.algebra.printing import number_text
from propto.language import written
from propto.language.syntax import Call, Items, Number, Unary
from propto.language.writing import written_name
from propto.model.distributions import signatures
from propto.model.expressions import listed


def log_chances(eta: Expr, cuts: Sequence[Expr]) -> list[Expr]:
    below = [-call("softplus", eta - cut) for cut in cuts]
    above = [-call("softplus", cut - eta) for cut in cuts]
    between = [above[j] + below[j + 1] + call("log1mexp", a - b) for j, (a, b) in enumerate(pairwise(cuts))]
    return [below[0], *between, above[-1]]


def scale_of(node: Call) -> str:
    """The name under which a model keeps the numbers of the categories. Variables with the same cutpoints share it."""
    return f"the categories of {written(node.keywords['cut'])}"


def given_numbers(node: Call) -> tuple[str, ...]:
    """The labels, if they are given and are numbers."""
    labels = node.keywords.get("labels")
    if not isinstance(labels, Items) or signatures.has_text_labels(node):
        return ()
    signed = [each.operand if isinstance(each, Unary) and each.operator == "-" else each for each in labels.items]
    if all(isinstance(each, Number) for each in signed):
        numbers = tuple(map(written, labels.items))
        if len(set(map(float, numbers))) == len(numbers) > 0:
            return numbers
    raise labels.place.error("labels must be different numbers or quoted labels, lowest first, such as [1, 2, 3].")


def numbers_in(node: Call, name: str, seen: Sequence[str], count: int) -> tuple[str, ...]:
    """The numbers of `count` categories, given the distinct values in the data. With no data they start from 1."""
    if not seen:
        return tuple(str(number + 1) for number in range(count))
    name = written_name(name)
    try:
        numbers = sorted(set(map(float, seen)))
    except ValueError:
        raise node.place.error(
            f"{name} is text ({listed(seen)}), which has no order of its own. Name its categories from lowest to "
            f"highest with labels=[...]."
        ) from None
    if all(number.is_integer() for number in numbers) and numbers[-1] - numbers[0] == count - 1:
        return tuple(str(math.floor(numbers[0]) + step) for step in range(count))
    if len(numbers) == count and all(map(math.isfinite, numbers)):
        return tuple(map(repr, numbers))
    values = ", ".join(map(number_text, numbers[:12])) + ", ..." * (len(numbers) > 12)
    advice = "Name them all, as in labels=[1, 2, 3]" if len(numbers) < count else "Give one cutpoint fewer than values"
    raise node.place.error(
        f"{count - 1} cutpoints make {count} categories, but {name} has the values {values}. {advice}."
    )


def values_of(numbers: Sequence[str]) -> list[Expr]:
    return [build.const(float(number)) for number in numbers]
