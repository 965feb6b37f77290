"""Columns that a grouped prior or quantity uses, which must be constant within each of its groups."""

from collections.abc import Callable, Set

from propto.algebra import build
from propto.algebra.node import Expr
from propto.model.structure import Covariate


def by_group(e: Expr, columns: Set[str], keys: tuple[str, ...], put: Callable[[Covariate], Expr]) -> Expr:
    """With what `put` gives in place of each of these columns, and of each comparison of one with a label."""

    def rule(part: Expr) -> Expr | None:
        if part.free.isdisjoint(columns):
            return part
        return put(Covariate(part, keys)) if part.op in ("sym", "is") else None

    return build.rewrite(e, rule)
