"""Reading a loss, and what its formula alone says of the best estimate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.collect import expanded, line
from propto.algebra.enclosure import enclose
from propto.algebra.node import MARKERS, Expr, Intractable
from propto.algebra.program import evaluate
from propto.algebra.solve import cusps, switches
from propto.caching import cached_property
from propto.errors import ProptoError
from propto.language.syntax import near_miss
from propto.model import Query, read_query
from propto.model.structure import Structure

ESTIMATE = build.symbol("#estimate")
TRUTH = build.symbol("#truth")
_PREDICTED = build.symbol("#predicted")
NAMED = ("quadratic", "absolute", "zero-one")


@dataclass(frozen=True)
class Loss:
    text: str  # one of `NAMED`, or as it was written
    query: Query  # its value is in `ESTIMATE` and the parameters
    target: Query  # what is estimated

    @property
    def value(self) -> Expr:
        return self.query.value

    @cached_property
    def slope(self) -> Expr | None:
        """The derivative in the estimate, unless the loss jumps or has a cusp: its mean then misleads, or is hard."""
        if any(e.op != "pow" or e.args[1].value < 1 for e in cusps(self.value)):
            return None
        try:
            marked = derivative(self.value, ESTIMATE.name, breaks=True)
        except Intractable:
            return None
        return derivative(self.value, ESTIMATE.name) if _is_unbroken(marked) else None

    def in_truth(self, e: Expr) -> Expr:
        """With `TRUTH` for what is estimated. Other parameters remain only if the loss sees more than that."""
        target = self.target.value
        written = build.rewrite(e, {target: TRUTH}.get)
        for name in sorted(written.free & target.free):  # a sum may have been merged with the terms about it
            if (found := line(target, name)) and not found[0].free:
                solved = build.rewrite(build.substitute(e, {name: (TRUTH - found[1]) / found[0]}), _one_sided)
                return solved if solved.free.isdisjoint(target.free) else written
        return written

    def is_convex(self, scalars: Mapping[str, float]) -> bool:
        """Whether it provably is in the estimate, whatever the truth, so that its mean has one valley."""
        if self.slope is None:
            return False
        try:
            bend = derivative(self.slope, ESTIMATE.name, breaks=True)
            unknowns = [e for e in bend.walk() if e.op == "sym" and e.name not in scalars]
            least = enclose(
                bend, {e.name: (build.ZERO if e.nonnegative else build.MINUS_INF, build.INF) for e in unknowns}
            )[0]
        except Intractable:
            return False
        return bend.nonnegative or (least.free <= scalars.keys() and bool(evaluate(least, scalars) >= 0))

    def is_window(self, scalars: Mapping[str, float]) -> bool:
        """Whether it is 1 beyond a fixed distance from the truth and 0 within it: one peak then makes one valley."""
        if self.value.op not in ("lt", "le"):
            return False
        reach, distance = self.value.args
        miss = ESTIMATE - self.target.value
        return reach.free <= scalars.keys() and distance.op == "abs" and distance.args[0] in (miss, -miss)

    def quantile(self, scalars: Mapping[str, float]) -> float | None:
        """If the loss is a line on each side of the truth, the chance whose quantile is the best estimate."""
        miss = build.symbol("#miss")
        value = build.rewrite(build.substitute(self.value, {ESTIMATE.name: self.target.value + miss}), _one_sided)
        if self.slope is None or not value.free <= {miss.name, *scalars} or any(e.op == "floor" for e in value.walk()):
            return None
        kinks = [line(switch, miss.name) for switch in switches(value)]
        bend = derivative(derivative(value, miss.name), miss.name)
        if bend is not build.ZERO or not all(kink and kink[1] is build.ZERO for kink in kinks):
            return None
        under, exact, over = np.broadcast_to(evaluate(value, {**scalars, miss.name: np.array([-1.0, 0, 1])}), 3)
        return float((under - exact) / (under + over - 2 * exact)) if under > exact < over else None


def _one_sided(e: Expr) -> Expr | None:
    """A comparison with 0, in which whatever stands on both sides cancels."""
    return build.call(e.op, e.args[0] - e.args[1], build.ZERO) if e.op in ("lt", "le") else None


def _is_unbroken(marked: Expr) -> bool:
    """Whether each marker of a jump has a factor that vanishes where it stands."""
    for marker in (e for e in marked.walk() if e.op in MARKERS and e.op != "pole"):
        found = line(marker.args[0], ESTIMATE.name)
        if not found:
            return False
        size = derivative(build.rewrite(marked, {marker: build.symbol("#jump")}.get), "#jump")
        if expanded(build.substitute(size, {ESTIMATE.name: -found[1] / found[0]})) is not build.ZERO:
            return False
    return True


def read_loss(text: str, structure: Structure, target: Query, predicted: str | None = None) -> Loss:
    """A named loss for estimating `target`, or an expression in `estimate` and the parameters.

    If the target is a prediction, the expression holds its name, `predicted`, in place of the parameters.
    """
    choices = "'quadratic', 'absolute', 'zero-one', or an expression in estimate, such as 'abs(estimate / theta - 1)'"
    if not isinstance(text, str):
        raise ProptoError(f"A loss is {choices}, not {text!r:.80}.")
    if text in NAMED:
        miss = ESTIMATE - target.value
        values = miss**2, build.call("abs", miss), build.call("not", build.call("eq", ESTIMATE, target.value))
        return Loss(text, Query(values[NAMED.index(text)], target.keys, target.picks), target)
    if "estimate" not in text:
        raise ProptoError(f"A loss is {choices}, but it is {text!r:.80}.{near_miss(text, NAMED) or ''}")
    query = read_query(text, structure, {"estimate": ESTIMATE} | ({predicted: _PREDICTED} if predicted else {}))
    if predicted:
        if query.picks or any(parameter.name in query.value.free for parameter in structure.parameters):
            raise ProptoError(f"A loss for a prediction is written in estimate and {predicted}, with no parameter.")
        query = Query(build.substitute(query.value, {_PREDICTED.name: target.value}), (), target.picks)
    if ESTIMATE.name not in query.value.free:
        raise ProptoError(f"The loss {text} does not depend on the estimate.")
    if not set(query.keys) <= set(target.keys):
        raise ProptoError(
            f"The loss {text} has a value for each {' and '.join(query.keys)}, but the estimate does not. "
            "Pick one group in it, as in p['A']."
        )
    return Loss(text, Query(query.value, target.keys, query.picks), target)
