"""Whether the evidences of two fits are of the same data, so that their ratio means something.

The observed values and their weights must agree, in any order. So must what qualifies them: trials, censoring and
bounds of truncation. Covariates need not, so where both fits passed over some rows, there must be a sign that those
were the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.data.request import Statistics
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.model.structure import Observation

_OPENING = "Two models can be compared only on the same data, but"


class _Seen:
    """One observed variable, which the two fits may name differently."""

    def __init__(self, joint: Joint, observation: Observation, statistics: Statistics) -> None:
        self.joint, self.observation, self.statistics, self.record = (
            joint,
            observation,
            statistics,
            statistics.provenance,
        )
        self.name, self.fingerprint = observation.name, joint.reduced.fingerprints[observation.name]
        self.counts = int(statistics.rows.sum()), statistics.censored
        self.inputs = {*observation.columns, *observation.keys} - {self.name}
        self.selectors = self.inputs | {"#weights", f"#if {observation.condition}"}  # all that could exclude a row

    def __str__(self) -> str:
        rows, censored = self.counts
        return f"{rows:,} of {self.name}" + f" ({censored:,} censored)" * bool(censored)

    def form(self) -> Expr:
        """What is observed, as a function of its columns. The name of a lone one does not matter."""
        e, scalars = self.observation.definition or build.symbol(self.name), self.joint.reduced.scalars
        columns = e.free.difference(scalars) or e.free
        values = {name: build.const(float(f"{scalars[name]:.12g}")) for name in e.free - columns}
        values |= {name: build.symbol(name if len(columns) > 1 else "#value") for name in columns}
        return build.substitute(e, values)

    def constant(self, role: str) -> float | None:
        e, scalars = self.observation.context[role], self.joint.reduced.scalars
        return float(evaluate(e, scalars)) if e.free <= scalars.keys() else None

    def exclusions(self) -> set[str]:
        """Those of the selectors that may have excluded a row that has a value."""
        record, condition = self.record, self.observation.condition
        found = set() if condition is ONE else {f"#if {condition}"}
        if record is None:
            return found | (self.inputs if self.statistics.left_out else set())
        if record.skipped and not record.skipped.rows:
            return set()
        return found | self.inputs.intersection(record.gaps) | ({"#weights"} if record.weighted else set())

    def measures(self) -> set[bool]:
        """Whether each piece of its distribution has a density. Vectors, which have no pieces, give nothing."""
        distribution = self.joint.plan.structure.distributions.get(self.name)
        return {piece.kind == "continuous" for piece in distribution.pieces} if distribution else set()


def _seen(joint: Joint) -> list[_Seen]:
    pairs = zip(joint.plan.structure.observations, joint.reduced.statistics, strict=True)
    found = [_Seen(joint, observation, statistics) for observation, statistics in pairs if statistics.rows.any()]
    return sorted(found, key=lambda each: (each.counts, each.fingerprint, str(each.form()), each.name))


def check_comparable(first: Joint, second: Joint, statistics_agree: Callable[[], bool]) -> None:
    """Where a fit has no record of its rows, it is enough that its statistics are those of the other's data."""
    ones, others = _seen(first), _seen(second)
    if [each.counts for each in ones] != [each.counts for each in others]:
        one, other = (", ".join(map(str, each)) or "none" for each in (ones, others))
        raise ProptoError(f"{_OPENING} the rows differ: the first fit has {one}, and the second has {other}.")
    for a, b in zip(ones, others, strict=True):
        if a.form() is not b.form():
            raise ProptoError(
                f"{_OPENING} one observes {a.name} and the other {b.name}, which differ. Observe the same in both: "
                "for log(y) ~ Normal(...), write y ~ LogNormal(...)."
            )
        if a.fingerprint != b.fingerprint:
            raise ProptoError(f"{_OPENING} the values or the weights of {a.name} differ between these fits.")
        doubts = [*filter(None, (_check_context(a, b), _check_rows(a, b)))]
        if doubts and not statistics_agree():
            raise ProptoError(f"{_OPENING} {doubts[0]}")
        if a.measures() and b.measures() and a.measures() != b.measures():
            raise ProptoError(
                f"One model gives values of {a.name} a probability and the other a density, so their ratio would "
                "depend on the units. Use Censored(D, until=) to give rounded values a probability."
            )


def _check_context(a: _Seen, b: _Seen) -> str:
    """Refuses a difference, and words a doubt. Numbers that are written in both models are hypotheses, not data."""
    doubt = ""
    for role in sorted(a.observation.context.keys() & b.observation.context.keys()):
        named = [str(e) for each in (a, b) if (e := each.observation.context[role]).free]
        if not (a.statistics.censored if role == "censoring" else named):
            continue
        values = a.constant(role), b.constant(role)
        prints: list[float | None] = [each.record.context.get(role) if each.record else None for each in (a, b)]
        if values[0] is not None and values[1] is not None:
            if values[0] != values[1] and role != "censoring":
                raise ProptoError(f"{_OPENING} {named[0]} is {values[0]:g} in one and {values[1]:g} in the other.")
            prints = [values[0], values[1]]
        if None in prints:
            doubt = f"one fit has no record of the {role} of {a.name}. Fit its data again."
            if str(a.observation.context[role]) != str(b.observation.context[role]):
                raise ProptoError(f"{_OPENING} {doubt}")
        elif prints[0] != prints[1]:
            raise ProptoError(f"{_OPENING} these fits differ in the {role} of {a.name}.")
    return doubt


def _check_rows(a: _Seen, b: _Seen) -> str:
    """Likewise. In one table, if one fit's rows are among the other's and are as many, they are the same."""
    reasons = a.exclusions(), b.exclusions()
    if not all(reasons) or (a.record and b.record and a.record.skipped and a.record.skipped == b.record.skipped):
        return ""
    if a.record is None or b.record is None:
        if reasons[0] == reasons[1] and a.inputs.isdisjoint(reasons[0]):
            return ""
        return f"one fit has no record of which rows of {a.name} it left out. Fit its data again."
    totals = a.record.covariates, b.record.covariates
    shared = totals[0].keys() & totals[1].keys()
    alike = all(math.isclose(totals[0][name], totals[1][name], rel_tol=1e-11, abs_tol=1e-9) for name in shared)
    if a.observation.keys == b.observation.keys:
        sizes = [np.sort(each.statistics.rows[each.statistics.rows > 0]) for each in (a, b)]
        alike &= np.array_equal(sizes[0], sizes[1])
    if alike and (reasons[0] <= b.selectors or reasons[1] <= a.selectors):
        return ""
    raise ProptoError(
        f"{_OPENING} these fits left out rows of {a.name}, and nothing shows that those were the same rows. "
        "Drop the rows that either model cannot use, and fit both to what is left."
    )
