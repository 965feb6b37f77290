"""The audit that every numerical fit must pass.

Bayes' theorem says that at any point, the log posterior density plus the log evidence equals the log of prior times
likelihood. The left side comes from the fitted steps, with every shortcut that they took, and the right side from
`log_joint`, with none. If the two differ at a few posterior points by more than rounding, the fit is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from propto.algebra.build import to_float
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.data import Source, reduce
from propto.errors import ProptoError
from propto.inference.joint import Joint, environment_of
from propto.kernel.kernel import Kernel
from propto.numerics.tolerances import AUDIT, AUDIT_PER_GROUP, ROUNDING

_LEVELS = np.array([0.3, 0.62, 0.85])  # of the quantiles at which a conditional law is tried
_MANY_GROUPS = 2000  # from which one point is tried, since it holds a value for each
_WORST_ROUNDING = 0.3  # in log density
_MOST_ROWS = 1000  # that are read again; with more, the fit's statistics stand for them


@np.errstate(all="ignore")
def audited(joint: Joint, source: Source | None = None) -> Joint:
    """The fit, unless it disagrees with its model. `source` holds the rows, if they are all still at hand."""
    if joint.rounding > _WORST_ROUNDING:
        raise ProptoError(
            "The model fits the rows so closely that their residuals are lost in rounding. Subtract a rough fit from "
            "the response, and model what is left."
        )
    if joint.method == "closed form":
        return joint
    groups = sum(len(each.rows) for each in joint.reduced.statistics)
    points, fitted, has_evidence = fitted_log_joint(joint, 3 if groups < _MANY_GROUPS else 1)
    if len(fitted) == 1 and not has_evidence:  # only differences can be checked
        points, fitted, _ = fitted_log_joint(joint, 2)
    kernel, environment = _likelihood(joint, source)
    log_joint = joint.analysis.log_joint(kernel, has_evidence)
    gaps = fitted - log_joint(joint.labels, environment, points)
    usable = np.isfinite(gaps)  # a point within rounding of a bound tells nothing
    gaps = np.abs(gaps[usable] - (0.0 if has_evidence else gaps[usable][:1]))
    tolerance = AUDIT + AUDIT_PER_GROUP * groups
    if (gaps > tolerance).any():
        rounding = 100 * ROUNDING * log_joint.magnitude(joint.labels, environment, points)[usable].max()
        if gaps.max() > tolerance + rounding:
            raise ProptoError(
                f"The fit failed its audit: its log density differs from the model's own by {gaps.max():.2g}, so its "
                "numbers cannot be trusted. This is a fault in propto. Another way of writing the model may avoid it."
            )
    return joint


def _likelihood(joint: Joint, source: Source | None) -> tuple[Kernel, Environment]:
    in_memory = source is not None and not source.summaries and (source.table is None or source.table.in_memory)
    if source is None or not in_memory or sum(int(each.rows.sum()) for each in joint.reduced.statistics) > _MOST_ROWS:
        return joint.plan.kernel, joint.environment
    kernel = joint.analysis.row_by_row
    return kernel, environment_of(kernel, reduce(source, [ledger.request for ledger in kernel.ledgers]))


@np.errstate(all="ignore")
def fitted_log_joint(joint: Joint, count: int) -> tuple[dict[str, Array], Array, bool]:
    """Some posterior points, and at each the fitted log density plus the log evidence, if there is one."""
    known: dict[str, Any] = dict(joint.environment)
    known |= {name: np.full(count, evaluate(value, known)) for name, value in joint.plan.fixed.items()}
    generator, total = np.random.default_rng(0), np.zeros(count)
    for place, step in enumerate(joint.steps):
        values, log_density = step.witnesses_given(joint, known, np.resize(np.roll(_LEVELS, place), count), generator)
        known |= values
        total += log_density
    try:
        log_evidence = sum(_number(term, joint.environment) for term in joint.evidence_terms())
    except ProptoError:  # an improper prior
        log_evidence = np.nan
    points = {each.name: known[each.name] for each in joint.plan.structure.parameters}
    return (points, total, False) if np.isnan(log_evidence) else (points, total + log_evidence, True)


def _number(term: Expr | float, environment: Environment) -> float:
    if isinstance(term, float):
        return term
    return to_float(term.value) if term.op == "const" else float(evaluate(term, environment))
