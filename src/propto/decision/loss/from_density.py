"""The expected loss from a table of the marginal density, if the loss involves only what is estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.algebra.solve import crossings, switches
from propto.arrays import Array
from propto.decision.loss.loss import ESTIMATE, TRUTH, Loss
from propto.inference.joint import Joint
from propto.queries import DensityTable

_MOST_GROUPS = 100  # beyond which the groups' shared parameters need few nodes anyway
_LEVEL = 3
_FAR, _DOUBT = np.array([1e-9]), 1e-5
_TAME = ("sym", "add", "mul", "abs", "min", "max", "where", "lt", "le", "and", "or", "not")


@dataclass(frozen=True)
class TabledMeans:
    """Stands in for `Expectation`, with each group's density held as a piecewise polynomial."""

    loss: Loss
    tables: Sequence[DensityTable]
    kinks: Sequence[Expr]
    scalars: Mapping[str, float]

    @classmethod
    def found(cls, joint: Joint, loss: Loss, groups: Array) -> TabledMeans | None:
        """None where tables cannot serve, or would save nothing."""
        value, scalars = loss.in_truth(loss.value), joint.reduced.scalars
        roots = [crossings(switch, TRUTH.name) for switch in switches(value) if TRUTH.name in switch.free]
        if not value.free <= {TRUTH.name, ESTIMATE.name, *scalars} or None in roots or len(groups) > _MOST_GROUPS:
            return None
        if not _is_tame(value, loss.target.value.nonnegative):
            return None
        tables = []
        for group in groups:
            if not (table := DensityTable.of(joint, loss.target, "the quantity to estimate", group)):
                return None
            tables.append(table)
        return cls(loss, tables, [root for each in roots for root in each or ()], scalars)

    def of(self, e: Expr, estimates: Array, members: Array) -> Array:
        e = self.loss.in_truth(e)
        return np.array([self._mean(e, *each) for each in zip(estimates, members, strict=True)])

    def _mean(self, e: Expr, estimate: float, member: int) -> float:
        return float(self._terms(e, estimate, member, _LEVEL)[1].sum())

    def _terms(self, e: Expr, estimate: float, member: int, level: int) -> tuple[Array, Array]:
        """Some values of the truth, and what each adds to the mean."""
        known = {**self.scalars, ESTIMATE.name: estimate}
        truths, weights = self.tables[member].rule(level, [evaluate(kink, known) for kink in self.kinks])
        return truths, weights * evaluate(e, {**known, TRUTH.name: truths})

    def vouches_for(self, estimates: Array) -> bool:
        """Whether finer nodes agree on each expected loss, and the tails, where a table stops, add nothing to it."""
        value = self.loss.in_truth(self.loss.value)
        for member, (table, estimate) in enumerate(zip(self.tables, estimates, strict=True)):
            truths, terms = self._terms(value, estimate, member, _LEVEL + 2)
            far = (truths < table.law.ppf(_FAR)) | (truths > table.law.isf(_FAR))
            doubt = abs(terms.sum() - self._mean(value, estimate, member)) + np.abs(terms[far]).sum()
            if not doubt <= _DOUBT * np.abs(terms).sum() < np.inf:
                return False
        return True


def _is_tame(value: Expr, positive: bool) -> bool:
    """Whether it has no pole inside the support and grows like a power, so that nothing hides beyond a table."""
    return all(
        e.op in _TAME
        or (e.op == "pow" and e.args[1].op == "const" and (e.args[1].value > 0 or (positive and e.args[0] is TRUTH)))
        for e in value.walk()
        if TRUTH.name in e.free
    )
