"""Choosing the variable that Rao-Blackwellisation treats exactly.

The more that variable spreads the value, the smoother is what remains to be averaged over the others. So each candidate
is redrawn in turn, at a few joint draws, to see which moves the value most.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.algebra.collect import affine_parts
from propto.algebra.node import CONDITIONS, Expr
from propto.algebra.solve import crossings, switches
from propto.arrays import Array
from propto.inference.joint import Joint
from propto.marginals.question import Question, Variable
from propto.marginals.rao_blackwell.change_of_variable import LEVEL
from propto.marginals.rao_blackwell.narrow_bumps import flanks
from propto.marginals.rao_blackwell.product_rule import evaluated, origin


def most_influential(joint: Joint, question: Question, candidates: list[Variable], draws: dict[str, Array]) -> Variable:
    count = len(draws[candidates[0].names[0]])
    before = parts_at(joint, question.value, draws, count)

    def influence(variable: Variable) -> float:
        """How much redrawing it moves the value; for an event, the product over its comparisons."""
        after = parts_at(joint, question.value, draws | {n: np.roll(draws[n], 1) for n in variable.names}, count)
        return float(np.log(np.median(np.nan_to_num(np.abs(after - before)), axis=1) + 1e-300).sum())

    ranked = sorted(candidates, key=influence, reverse=True)
    return next((variable for variable in ranked if not _is_buried(question, variable)), ranked[0])


def _is_buried(question: Question, variable: Variable) -> bool:
    """Whether the value cannot be solved for it, and a Normal variable had better be the exact one.

    That is so if its own nodes are few, if it sets that variable's spread, or if each value is a sum over rows.
    """
    steps, value = [each.step for each in question.variables], question.value
    normals = {step.names[0] for step in steps if step.is_standard_normal}
    if not normals or variable.names[0] in normals:
        return False
    slopes = [s for each, _ in affine_parts(value, frozenset(normals)).values() for s in each.values()]
    holders = [*slopes, *(e for e in value.walk() if e.op == "sum")]
    names = [n for n in variable.names if len(variable.names) == 1 or any(n in each.free for each in holders)]
    return bool(slopes) and any(crossings(value, name, LEVEL) is None for name in names)


def branches(e: Expr) -> tuple[Expr, ...]:
    """The values between which it chooses."""
    return e.args[e.op == "where" :] if e.op in ("min", "max", "where") else ()


def branches_at(joint: Joint, value: Expr, values: dict[str, Array], count: int) -> Array:
    return np.array(evaluated(joint, replace(origin(count), values=values), *branches(value)))


def parts_at(joint: Joint, value: Expr, values: dict[str, Array], count: int) -> Array:
    """The value unless it is an event, and the difference in each of its comparisons, at some points."""
    parts = [e for e in (*switches(value), *flanks(value)[:1]) if e.free] + ([] if value.op in CONDITIONS else [value])
    return np.array(evaluated(joint, replace(origin(count), values=values), *parts))
