"""The chance that a study succeeds, and the size from which that chance stays above a target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.decision.censoring import recorded
from propto.decision.exact_power import OutOfReachError, exact_outcome
from propto.decision.experiment import at_once
from propto.decision.reductions import Stage
from propto.decision.samples import Samples
from propto.decision.simulation import draw_samples
from propto.decision.trial import Outcome, Rule, Trial
from propto.errors import ProptoError
from propto.inference.answers import law_of
from propto.model import Query

_DRAWS, _COSTLY_DRAWS = 10_000, 500  # the first gives a standard error of 0.005 at most
_MOST_ROWS = 50_000
_LARGEST_SIZE = 2**24


@np.errstate(all="ignore")
def outcome(trial: Trial, stages: Mapping[str, Sequence[Stage]], rules: Sequence[Rule], seed: int) -> Outcome:
    trial.world.prior  # noqa: B018  (refuses to average over an improper prior)
    with suppress(OutOfReachError):
        return exact_outcome(trial, stages, rules)
    rows = sum(stage.rows for each in stages.values() for stage in each)
    if rows > _MOST_ROWS:
        raise ProptoError(f"This design must be simulated, which allows {_MOST_ROWS:,} rows, but it has {rows:,}.")
    draws = _COSTLY_DRAWS if trial.analysis.depth > 1 else _DRAWS
    rng, step = np.random.default_rng(seed), at_once(rows)
    stops = sum(_stops(trial, stages, rules, min(step, draws - start), rng) for start in range(0, draws, step))
    success, futility = np.asarray(stops) / draws
    chance = (success.sum() * draws + 1) / (draws + 2)  # so that no successes is not taken for no error
    return Outcome(success.tolist(), futility.tolist(), float(np.sqrt(chance * (1 - chance) / draws)), "simulation")


def _stops(
    trial: Trial, stages: Mapping[str, Sequence[Stage]], rules: Sequence[Rule], size: int, rng: np.random.Generator
) -> Array:
    """How many of some simulated studies stop at each look: with success, and for futility."""
    world, truth = trial.world, trial.true_values(size, rng)
    seen: dict[str, list[dict[str, Array]]] = {name: [] for name in stages}
    stops, going, start = np.zeros((2, len(rules))), np.arange(size), 0
    for look, rule in enumerate(rules):
        rows = {name: each[look].rows for name, each in stages.items()}
        first = next(iter(stages.values()))[look]
        inputs: dict[str, Any] = {**_covariates(world.columns, first, start, set(rows.values())), **first.inputs}
        known = {**world.constants, **inputs}
        drawn = recorded(world.structure, draw_samples(world.structure, known, truth, rows, rng), known)
        start += first.rows
        columns = {}
        for each in trial.analysis.structure.observations:
            name = each.name
            seen[name].append({c: np.broadcast_to((inputs | drawn)[c], drawn[name].shape) for c in each.columns})
            joined = {column: np.hstack([part[column][going] for part in seen[name]]) for column in each.columns}
            columns[name] = joined, np.ones(joined[name].shape)
        wins, goes_on = trial.chance(Samples(len(going), columns)) > np.array(rule.limits)[:, None]
        stops[:, look] = wins.sum(), (~goes_on).sum()
        if not len(going := going[goes_on & ~wins]):
            break
    return stops


def _covariates(columns: Mapping[str, Array], stage: Stage, start: int, rows: set[int]) -> dict[str, Array]:
    found = {name: values[start : start + stage.rows] for name, values in columns.items() if name not in stage.inputs}
    if short := [name for name, values in found.items() if {len(values)} != rows]:
        raise ProptoError(f"{short[0]} needs a value for each row of the study, but it has {len(columns[short[0]])}.")
    return found


@np.errstate(all="ignore")
def size_needed(trial: Trial, at: Callable[[int], Outcome], target: float) -> int:
    """Power rises in teeth. From a size where even a lost tooth leaves enough, go back to the last dip."""
    ceiling = float(law_of(trial.world.prior, Query(trial.event, ()), "the event").pmf(np.ones(1))[0])
    if ceiling <= target:
        raise ProptoError(
            f"No size keeps the power above {target:g}: the event is true with probability {ceiling:.4g}, "
            "and a large study can only find that out."
        )
    at = cache(at)

    def is_safe(size: int) -> bool:
        return sum(at(size).success) - at(size).tooth >= target

    high = 1
    while not (
        is_safe(high) and is_safe(2 * high) and (high > 32 or all(is_safe(2**k) for k in range(high.bit_length(), 8)))
    ):
        if (high := 2 * high) > _LARGEST_SIZE:
            raise ProptoError(f"The power stays below {target:g} up to a size of {_LARGEST_SIZE:,}.")
    low = high // 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_safe(middle) else (middle, high)
    while high > 1 and sum(at(high - 1).success) >= target:
        high -= 1
    return high
