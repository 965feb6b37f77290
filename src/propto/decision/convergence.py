"""One estimator followed along growing samples, each with its own parameters from the prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propto.arrays import Array
from propto.decision.estimators import Estimator, Formula
from propto.decision.exact_risk import ExactRisk, check_defined
from propto.decision.experiment import Experiment, at_once
from propto.decision.losses import Loss
from propto.decision.poles import unseen
from propto.decision.risk import Finding, averaged, is_surely_finite
from propto.decision.samples import Samples
from propto.decision.simulation import draw_parameters, value_of
from propto.errors import ProptoError

_DRAWS, _COSTLY_DRAWS, _PROBES = 1000, 100, 30
_SIZES = (10, 30, 100, 300, 1000, 3000, 10_000)


@dataclass(frozen=True)
class Paths:
    rows: Array  # (sizes,)
    estimates: Array  # (paths, sizes); each sample extends the one before it
    truths: Array  # (paths,)

    @property
    def misses(self) -> Array:
        return np.asarray(np.abs(self.estimates - self.truths[:, None]))


def usual_sizes(experiment: Experiment, estimator: Estimator) -> list[int]:
    """Fewer if the posterior needs every row, which makes each fit as costly as its sample is long."""
    costly = not isinstance(estimator, Formula) and any(need.kind == "rows" for need in estimator.needs or ())
    longest = min(map(len, experiment.columns.values()), default=1000 if costly else _SIZES[-1])
    return [size for size in _SIZES if size < longest] + [longest]


@np.errstate(all="ignore")
def followed(
    experiment: Experiment, estimator: Estimator, loss: Loss, sizes: Sequence[int], seed: int, count: int | None = None
) -> Paths:
    rng, step, parts = np.random.default_rng(seed), at_once(sizes[-1]), []
    count = count or (_COSTLY_DRAWS if estimator.depth > 1 else _DRAWS)
    if short := [name for name, column in experiment.columns.items() if len(column) < sizes[-1]]:
        raise ProptoError(f"{short[0]} has too few values for a sample of {sizes[-1]} rows.")
    parameters = draw_parameters(experiment.structure, experiment.constants, count, rng)
    for start in range(0, count, step):
        whole = experiment.simulated({name: v[start : start + step] for name, v in parameters.items()}, sizes[-1], rng)
        parts.append(np.column_stack([estimator(_first(whole, size)) for size in sizes]))
    truths = value_of(loss.target.value, {**experiment.constants, **parameters})
    return Paths(np.array(sizes), np.concatenate(parts), np.asarray(truths, dtype=float))


def _first(samples: Samples, size: int) -> Samples:
    rows = samples.rows.items()
    return Samples(
        samples.size,
        {n: ({c: v[..., :size] for c, v in columns.items()}, counts[:, :size]) for n, (columns, counts) in rows},
    )


@np.errstate(all="ignore")
def risks(experiment: Experiment, estimator: Estimator, loss: Loss, paths: Paths) -> list[Finding]:
    """Exact, unless that takes thousands of numerical posteriors for each size."""
    found = []
    for size, misses in zip(paths.rows.tolist(), paths.misses.T, strict=True):
        check_defined(misses)
        exact = None if estimator.depth else ExactRisk(experiment, estimator, loss, size).bayes()
        if exact:
            found.append(Finding(*exact, "exact"))
            continue
        rng = np.random.default_rng(0)
        parameters = draw_parameters(experiment.structure, experiment.constants, _PROBES, rng)
        samples = experiment.simulated(parameters, size, rng)
        values = misses**2 + unseen(experiment, estimator, loss, samples, parameters)
        found.append(averaged(values, is_surely_finite(experiment, estimator, loss)))
    return found


@np.errstate(all="ignore")
def verdict(paths: Paths) -> bool | None:
    """Evidence from the last two tenfold steps in size: errors that fall as root n does, or that have stopped."""
    last = len(paths.rows) - 1
    middle, first = (int(np.searchsorted(paths.rows, paths.rows[-1] / times, side="right")) - 1 for times in (10, 100))
    if first < 0:
        return None

    def typical(values: Array) -> Array:
        return np.asarray(np.quantile(np.nan_to_num(np.abs(values), nan=np.inf), [0.5, 0.9, 0.98], method="lower"))

    before, after = typical(paths.misses[:, middle]), typical(paths.misses[:, last])
    rounding = 1e-9 * typical(paths.truths)[1]
    allowed = np.sqrt(paths.rows[middle] / paths.rows[last]) * np.array([1.25, 1.25, 1.5])
    if (after <= allowed * before + rounding).all() and np.isfinite(after).all():
        return True
    moved, moving = (
        typical(paths.estimates[:, b] - paths.estimates[:, a]) for a, b in ((first, middle), (middle, last))
    )
    # While a strong prior still holds an estimate back, the error stays too, but the steps are growing.
    stuck = (after >= 0.85 * before) & (after > rounding) & (moving <= 1.3 * moved + rounding)
    return False if stuck.any() else None
