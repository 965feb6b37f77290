"""Finding the parts of a question that share no variable, and so are independent.

The moments of a sum or a product follow from those of its independent operands. A subexpression whose variables appear
nowhere else can be replaced by one variable with its law, which lowers the dimension of what is left to integrate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

from propto.algebra import build
from propto.algebra.node import Expr
from propto.engines.conditional import Conditional
from propto.marginals.question import Question, Variable, needed_for

_MOST_PAIRED = 12  # variables: each pair costs a table, even if only a mean is wanted


def about(question: Question, value: Expr) -> Question:
    """The question of another value, with only the variables that it needs."""
    return replace(question, value=value, variables=tuple(needed_for(value, list(question.variables))))


def independent_operands(question: Question) -> list[Question]:
    """The terms of a sum or the factors of a product, gathered into as many independent questions as they allow."""
    value = question.value
    if value.op not in ("add", "mul"):
        return [question]
    clusters: list[tuple[set[Variable], list[Expr]]] = []
    for operand in sorted(value.args, key=lambda arg: not about(question, arg).variables):
        variables, operands = set(about(question, operand).variables), [operand]
        for cluster in [each for each in clusters if each[0] & variables] if variables else clusters[:1]:
            clusters.remove(cluster)
            variables, operands = variables | cluster[0], operands + cluster[1]
        clusters.append((variables, operands))
    return [about(question, build.call(value.op, *operands)) for _, operands in clusters]


def with_parts_merged(question: Question, most: int, single: Callable[[Question, str], Conditional | None]) -> Question:
    """Replace self-contained parts, of two to `most` variables, each by one variable with the `single` law given."""
    while question.dimensions > 2:
        for part in _self_contained(question, most):
            name = f"#part{abs(part.value.key)}"
            if step := single(part, name):
                value = _without(question.value, part.value, step.variable)
                question = about(replace(question, variables=(Variable(step), *question.variables)), value)
                break
        else:
            break
    return question


def _self_contained(question: Question, most: int) -> list[Question]:
    """Subexpressions whose variables appear nowhere else, the smallest first. A long sum is taken in pairs."""
    found = []
    for e in question.value.walk():
        operands = independent_operands(about(question, e))
        single = [each.value for each in operands if each.dimensions == 1 and question.dimensions <= _MOST_PAIRED]
        pairs = [about(question, build.call(e.op, *pair)) for pair in combinations(single, 2)]
        for part in {each for each in (about(question, e), *operands, *pairs) if 1 < each.dimensions <= most}:
            rest = about(question, _without(question.value, part.value, build.symbol("#part")))
            if rest.variables and set(rest.variables).isdisjoint(part.variables):
                found.append(part)
    return sorted(found, key=lambda part: (part.dimensions, part.value.key))


def _without(whole: Expr, part: Expr, symbol: Expr) -> Expr:
    """`part` may be a node, or some of the operands of a sum or a product."""

    def rule(e: Expr) -> Expr | None:
        if e is part:
            return symbol
        if e.op == part.op and e.op in ("add", "mul") and set(part.args) < set(e.args):
            return build.call(e.op, symbol, *[arg for arg in e.args if arg not in part.args])
        return None

    return build.rewrite(whole, rule)
