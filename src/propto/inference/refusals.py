"""The words for a posterior that does not exist or cannot be vouched for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from propto.algebra.program import Environment, evaluate
from propto.engines.conjugate.gaussian import listed
from propto.engines.quadrature.mass_search import Status
from propto.engines.step import Step
from propto.errors import DataError, ImproperError, NotSettledError, ProptoError
from propto.inference.labels import Groupings
from propto.inference.plan import Plan
from propto.kernel.ledger import group_index


class RefusedFit(Protocol):
    """What a refusal reads of the fit that it stops."""

    plan: Plan
    steps: tuple[Step, ...]
    labels: Groupings

    @property
    def environment(self) -> Environment: ...


def refusal(joint: RefusedFit, steps: Sequence[Step], status: Status, group: int | None = None) -> ProptoError:
    names = [name for step in steps for name in step.names]
    if group is not None:
        names = [f"{name}[{joint.labels(steps[0].keys).written(group)}]" for name in names]
    else:
        dependants = [step for step in joint.steps if step.parents.intersection(names)]
        names += [name for step in dependants for name in step.names]
    levels = {name for step in joint.steps if step.grouped for name in step.parents if "@" in name}
    who = listed([name for name in names if name not in levels]) or "the parameters"
    if status == Status.IMPROPER and _is_shown(joint, steps):
        return ImproperError(
            f"The posterior of {who} is improper: prior times likelihood has no finite integral, "
            "so the data do not pin it down. Give a proper prior, or more data."
        )
    if status == Status.IMPOSSIBLE:
        return DataError(
            f"The data are impossible under the model: no value of {who} that the prior allows could produce them"
            f"{_clash(joint, steps, group)}."
        )
    return NotSettledError(
        f"The posterior of {who} could not be integrated accurately. It may have an extremely heavy tail, "
        "or be too rough. Try a proper prior with lighter tails, or rescale the data."
    )


def _is_shown(joint: RefusedFit, steps: Sequence[Step]) -> bool:
    """Whether a divergence can be believed.

    Under proper priors it takes a coincidence in the data, which a formula or one plain integral shows. Inner
    integrals and probes in several dimensions can instead be misled by overflow, or by mass that lies far out.
    """
    if any(evaluate(total.value, joint.environment) == np.inf for total in joint.plan.prior_totals.values()):
        return True
    spans = [span for step in steps for span in step.spans if not span.formula]
    return len(steps) == 1 and not any(part.op == "opaque" for span in spans for part in span.log_kernel.walk())


def _clash(joint: RefusedFit, steps: Sequence[Step], group: int | None) -> str:
    step = steps[0] if steps else None
    if step is None or step.only is None or step.parents:
        return ""
    environment = {**joint.environment, group_index(step.keys).name: group}
    lower, upper = (float(evaluate(end, environment)) for end in (step.only.lower, step.only.upper))
    clash = np.ceil(lower) > np.floor(upper) if step.only.integer else lower >= upper
    name = step.names[0]
    return f", since they need {name} >= {lower:.12g} and {name} <= {upper:.12g} at once" if clash else ""
