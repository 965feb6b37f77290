"""The chance that a study succeeds: exact where that is possible, and otherwise simulated."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from propto import queries
from propto.arrays import Array
from propto.decision.design.exact_power import OutOfReachError, exact_outcome
from propto.decision.design.trial import Outcome, StoppingRule, Trial
from propto.decision.simulation.samples import Samples, at_once, batch_sizes
from propto.decision.simulation.sampling_distributions import Cohort
from propto.errors import ProptoError

_DRAWS, _COSTLY_DRAWS = 10_000, 500  # three standard errors are at most 0.015, and 0.067
_MOST_ROWS = 50_000


@np.errstate(all="ignore")
def outcome(trial: Trial, stages: Mapping[str, Sequence[Cohort]], rules: Sequence[StoppingRule], seed: int) -> Outcome:
    trial.world.prior  # noqa: B018  (refuses to average over an improper prior)
    with suppress(OutOfReachError):
        return exact_outcome(trial, stages, rules)
    rows = sum(stage.rows for each in stages.values() for stage in each)
    if rows > _MOST_ROWS:
        raise ProptoError(f"This design must be simulated, which allows {_MOST_ROWS:,} rows, but it has {rows:,}.")
    draws = _COSTLY_DRAWS if trial.analysis.depth > 1 else _DRAWS
    rng = np.random.default_rng(seed)
    stops = sum(_stops(trial, stages, rules, size, rng) for size in batch_sizes(draws, at_once(rows)))
    success, futility = np.asarray(stops) / draws
    chance = (success.sum() * draws + 1) / (draws + 2)  # so that no successes is not taken for no error
    return Outcome(success.tolist(), futility.tolist(), float(np.sqrt(chance * (1 - chance) / draws)), "simulation")


def _stops(
    trial: Trial,
    stages: Mapping[str, Sequence[Cohort]],
    rules: Sequence[StoppingRule],
    size: int,
    rng: np.random.Generator,
) -> Array:
    """How many of some simulated studies stop at each look: with success, and for futility."""
    stops, going = np.zeros((2, len(rules))), np.arange(size)
    for look, (rule, samples) in enumerate(zip(rules, studies(trial, stages, size, rng), strict=True)):
        wins, goes_on = trial.chance(samples.only(going)) > np.array(rule.limits)[:, None]
        stops[:, look] = wins.sum(), (~goes_on).sum()
        if not len(going := going[goes_on & ~wins]):
            break
    return stops


def studies(
    trial: Trial, stages: Mapping[str, Sequence[Cohort]], size: int, rng: np.random.Generator
) -> Iterator[Samples]:
    """The data so far of some simulated studies, at each look."""
    world, truth, start = trial.world, queries.draws(trial.world.prior, size, rng), 0
    seen: dict[str, list[dict[str, Array]]] = {name: [] for name in stages}
    for look, first in enumerate(next(iter(stages.values()))):
        rows = {name: each[look].rows for name, each in stages.items()}
        inputs: dict[str, Any] = {**_covariates(world.columns, first, start, set(rows.values())), **first.inputs}
        fresh = world.simulated(truth, rows, rng, inputs)
        start += first.rows
        columns = {}
        for each in trial.analysis.structure.observations:
            name, (added, counts) = each.name, fresh.rows[each.name]
            seen[name].append({column: np.broadcast_to(added[column], counts.shape) for column in each.columns})
            joined = {column: np.hstack([part[column] for part in seen[name]]) for column in each.columns}
            columns[name] = joined, np.ones(joined[name].shape)
        yield Samples(size, columns)


def _covariates(columns: Mapping[str, Array], stage: Cohort, start: int, rows: set[int]) -> dict[str, Array]:
    found = {name: values[start : start + stage.rows] for name, values in columns.items() if name not in stage.inputs}
    if short := [name for name, values in found.items() if {len(values)} != rows]:
        raise ProptoError(f"{short[0]} needs a value for each row of the study, but it has {len(columns[short[0]])}.")
    return found
