"""Evidence of consistency, from simulation.

Parameters are drawn from the prior, and the estimator is followed along one growing sample for each. The verdict rests
on how its errors change over the last two tenfold steps in size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propto.arrays import Array
from propto.decision.loss.loss import Loss
from propto.decision.risk.estimators import Estimator, FormulaEstimator
from propto.decision.risk.exact_risk import ExactRisk, check_defined
from propto.decision.risk.infinite_risk import unseen
from propto.decision.risk.risk import RiskEstimate, averaged, is_surely_finite
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.prior_predictive import draw_parameters, value_of
from propto.decision.simulation.samples import Samples, at_once
from propto.errors import ProptoError

_DRAWS, _COSTLY_DRAWS = 1000, 100
_FEWEST = 10  # samples that make evidence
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
    costly = not isinstance(estimator, FormulaEstimator) and any(need.kind == "rows" for need in estimator.needs or ())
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
def risks(experiment: Experiment, estimator: Estimator, loss: Loss, paths: Paths) -> list[RiskEstimate]:
    """Exact, unless that takes thousands of numerical posteriors for each size."""
    found = []
    for size, misses in zip(paths.rows.tolist(), paths.misses.T, strict=True):
        check_defined(misses)
        exact = None if estimator.depth else ExactRisk(experiment, estimator, loss, size).bayes()
        if exact:
            found.append(RiskEstimate(*exact, "exact"))
            continue
        values = misses**2 + unseen(experiment, estimator, loss, size, {}, 0)
        found.append(averaged(values, is_surely_finite(experiment, estimator, loss)))
    return found


@np.errstate(all="ignore")
def verdict(paths: Paths) -> bool | None:
    """Evidence from the last two tenfold steps in size. Errors that fall, but slowly, are evidence of nothing."""
    last = len(paths.rows) - 1
    middle, first = (int(np.searchsorted(paths.rows, paths.rows[-1] / times, side="right")) - 1 for times in (10, 100))
    if first < 0:
        return None
    errors = paths.estimates[:, [first, middle, last]].T - paths.truths
    errors = np.where(np.abs(errors) <= 1e-9 * np.quantile(np.abs(paths.truths), 0.9), 0.0, errors)
    errors = np.nan_to_num(errors, nan=1e300, posinf=1e300, neginf=-1e300)
    if _settle_elsewhere(errors) or _never_improve(errors):
        return False
    return True if _vanish(errors, paths.truths, np.sqrt(paths.rows[middle] / paths.rows[last])) else None


def _vanish(errors: Array, truths: Array, factor: float) -> bool:
    """Whether they fall by this factor, with no sign that a bias is emerging or that a few samples are left behind."""
    before, after = np.quantile(np.abs(errors[1:]), [0.5, 0.9, 0.98], axis=1, method="lower").T
    falling = (after <= factor * np.array([1.25, 1.25, 1.5]) * before).all() and after[-1] < 1e299
    patterns = np.array([np.ones(len(truths)), np.sign(truths - np.median(truths))])  # a shift, and a stretch
    leaning = np.abs(np.sign(errors[1:]) @ patterns.T) / len(truths)
    biased = (leaning[1] - leaning[0] > 3 * np.sqrt(2 / len(truths))).any()
    misses, moves = np.abs(errors[2]), np.abs(np.diff(errors, axis=0)).max(axis=0)
    return bool(falling and not biased and not ((misses > 3 * after[1]) & (misses > 8 * moves)).any())


def _settle_elsewhere(errors: Array) -> bool:
    """Whether the estimates that missed most are coming to rest, too soon for their shrinking steps to get there."""
    order = np.argsort(-np.abs(errors[1]), kind="stable")
    for count in {max(len(order) // times, _FEWEST) for times in (1, 10, 50)}:
        some = errors[:, order[:count]]
        (_, before, after), (moved, moving) = (np.abs(each).mean(axis=1) for each in (some, np.diff(some, axis=0)))
        ahead = moving**2 / (moved - moving) if moving else 0.0  # the sum of all later steps, if they shrink alike
        wrong = np.count_nonzero(some[2]) >= _FEWEST
        if wrong and moving <= moved / 2 and after >= 0.9 * before and after > 3 * ahead:
            return True
    return False


def _never_improve(errors: Array) -> bool:
    """Whether, of the errors that change over a hundredfold step in size, surely about as many rise as fall."""
    falls = np.sign(np.abs(errors[0]) - np.abs(errors[2]))
    falls = falls[falls != 0]
    return bool(len(falls) and falls.mean() < 3 / np.sqrt(len(falls)) < 0.2)
