"""Samples that make a loss infinite, but are too rare for a simulation to meet."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO
from propto.algebra.enclosure import Box, enclose
from propto.arrays import Array
from propto.decision.estimators import Estimator, Formula, Function
from propto.decision.exact_risk import check_defined, losses
from propto.decision.experiment import Experiment
from propto.decision.losses import Loss
from propto.decision.samples import Samples
from propto.decision.simulation import value_of
from propto.decision.statistic import ROWS

_TRIED = 500


def unseen(
    experiment: Experiment, estimator: Estimator, loss: Loss, samples: Samples, parameters: Mapping[str, Array]
) -> float:
    """What such samples add to the risk: infinity, NaN if that may be so, or 0 if none are known."""
    if not isinstance(estimator, Formula | Function):
        return 0.0
    if _is_infinite_when_level(experiment, estimator, loss, samples, parameters):
        return np.inf
    rows = next(iter(samples.rows.values()))[1].shape[1]
    return np.nan if _may_cross_a_pole(experiment, estimator, loss, rows) else 0.0


def _is_infinite_when_level(
    experiment: Experiment, estimator: Estimator, loss: Loss, samples: Samples, parameters: Mapping[str, Array]
) -> bool:
    """A discrete sample may repeat one value throughout, which is where 1 / mean(x) and 1 / sd(x) fail."""
    laws = [experiment.structure.distributions[name] for name in experiment.observed]
    if experiment.columns or any(piece.kind == "continuous" for law in laws for piece in law.pieces):
        return False
    size = min(samples.size, _TRIED)
    rows = {
        name: ({c: np.broadcast_to(v[:size, :1], v[:size].shape) for c, v in columns.items()}, counts[:size])
        for name, (columns, counts) in samples.rows.items()
    }
    known = {**experiment.constants, **{name: values[:size] for name, values in parameters.items()}}
    values = losses(loss, estimator(Samples(size, rows)), known)
    check_defined(values)
    return bool(np.isposinf(values).any())


def _may_cross_a_pole(experiment: Experiment, estimator: Estimator, loss: Loss, rows: int) -> bool:
    """Whether a formula of continuous data divides, unguarded, by something that can take either sign."""
    if not isinstance(estimator, Formula) or loss.text not in ("quadratic", "absolute"):
        return False
    value, laws = estimator.statistic.value, {n: experiment.structure.distributions[n] for n in experiment.observed}
    guarded = any(e.op in ("where", "min", "max") for e in value.walk())
    if guarded or all(piece.kind != "continuous" for law in laws.values() for piece in law.pieces):
        return False
    boxes: dict[str, Box] = {
        name: (ZERO if law.lower.nonnegative else MINUS_INF, INF if law.upper.free else law.upper)
        for name, law in laws.items()
    }
    boxes |= {name: (build.const(v.min()), build.const(v.max())) for name, v in experiment.columns.items()}
    for name, (kind, of) in estimator.statistic.aggregates.items():
        boxes[name] = (ZERO, INF) if kind in ("var", "sd") else enclose(of * (rows if kind == "sum" else 1), boxes)
    known = {**experiment.constants, ROWS: float(rows)}
    divisors = [e.args[0] for e in value.walk() if e.op == "pow" and e.args[1].op == "const" and e.args[1].value <= -1]
    ranges = [[value_of(end, known) for end in enclose(divisor, boxes)] for divisor in divisors]
    return any(least < 0 < most for least, most in ranges)
