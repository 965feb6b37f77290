"""The likelihood of data already fitted, as fixed terms that every possible new sample shares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr, Rows, node
from propto.decision.design.arms import in_arm
from propto.decision.simulation.experiment import EARLIER, Experiment
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.kernel.kernel import Term
from propto.kernel.ledger import group_index
from propto.model.structure import Observation, Part


def arms_of(joint: Joint) -> list[str]:
    keys = next((parameter.keys for parameter in joint.plan.structure.parameters if parameter.keys), ())
    return [str(label) for label in joint.labels(keys).columns[0]] if keys else []


def continued(experiment: Experiment, joint: Joint) -> Experiment:
    """The experiment, for someone who already has this posterior."""
    tables: dict[str, Any] = {}

    def settled(terms: tuple[Term, ...]) -> Iterator[Expr]:
        for term in terms:
            if not term.value.free.isdisjoint(joint.analysis.names):
                for group, label in enumerate(arms_of(joint)) if term.keys else [(0, "")]:
                    names = _renaming(experiment, joint, label) | {group_index(term.keys).name: build.const(group)}
                    yield _in_numbers(term.value, joint, names, group, tables)

    kernel = joint.plan.kernel
    parts = [Part(ONE, each, ()) for value in settled(kernel.terms) for each in value.terms]
    parts.append(Part(ONE, ZERO, tuple(settled(kernel.constraints))))
    earlier = Observation(EARLIER, (EARLIER,), (), ONE, tuple(parts), (), ())
    return replace(experiment, constants=experiment.constants | tables, earlier=earlier)


def _renaming(experiment: Experiment, joint: Joint, label: str) -> dict[str, Expr]:
    own = {parameter.name: parameter.symbol for parameter in experiment.structure.parameters}
    names = {
        p.name: in_arm(p.name, label) if p.keys else p.name
        for p in joint.plan.structure.parameters
        if label or not p.keys
    }
    if lost := [name for name in names.values() if name not in own]:
        raise ProptoError(f"The earlier data tell of {lost[0]}, so the plan must include it, if only with a size of 0.")
    return {old: own[new] for old, new in names.items()}


def _in_numbers(e: Expr, joint: Joint, names: Mapping[str, Expr], group: int, tables: dict[str, Any]) -> Expr:
    def rule(part: Expr) -> Expr | None:
        if part.op == "sum":  # the new samples' tables have the same names
            table = f"{EARLIER}{part.value.table}"
            tables[table] = joint.environment[part.value.table]
            return node("sum", tuple(build.rewrite(arg, rule) for arg in part.args), Rows(table, part.value.columns))
        if part.op not in ("sym", "at") or part.name in names or part.name not in joint.environment:
            return names.get(part.name) if part.op == "sym" else None
        value = float(joint.environment[part.name][group] if part.op == "at" else joint.environment[part.name])
        return build.exact(value) if math.isfinite(value) else build.const(value)

    return build.rewrite(e, rule)
