"""The data that say what an observed value means: 3 of 10 is not 3 of 100, and a life of 5 is not one of over 5."""

from collections import defaultdict
from collections.abc import Set

from propto.algebra.build import INF, MINUS_INF, ZERO, call, where
from propto.algebra.node import Expr
from propto.language.syntax import Call
from propto.model.distributions import signatures
from propto.model.expressions import Translator

_ROLES = {
    ("Binomial", "n"): "trials",
    ("BetaBinomial", "n"): "trials",
    ("Hypergeometric", "draws"): "trials",
    ("Truncated", "lower"): "lower bounds",
    ("Truncated", "upper"): "upper bounds",
}


def context_of(node: Call, x: Expr, names: Translator, parameters: Set[str]) -> dict[str, Expr]:
    """By role, in terms that do not depend on the family or on the names of the columns."""
    found: dict[str, set[Expr]] = defaultdict(set)
    for each in signatures.nested(node):
        for keyword, argument in each.keywords.items():
            if (role := _ROLES.get((each.name, keyword))) and isinstance(value := names.value(argument), Expr):
                found[role].add(value)
    if node.name == "Censored":
        found["censoring"].add(_censoring(node, x, names))
    agreed = {role: values.pop() for role, values in found.items() if len(values) == 1}
    return {role: e for role, e in agreed.items() if e.free.isdisjoint(parameters) and e not in (INF, MINUS_INF)}


def _censoring(node: Call, x: Expr, names: Translator) -> Expr:
    """0 for an exact value, 1 if the real one is above it, 2 if it is below, and 3 plus the width of an interval."""
    given = {key: names.scalar(node.keywords[key]) for key in ("right", "left", "until") if key in node.keywords}
    if (end := given.get("until")) is None:
        return given.get("right", ZERO) + 2 * given.get("left", ZERO)
    return where(call("eq", x, end), 0, where(call("lt", end, INF), 3 + call("hold", end - x), 1))
