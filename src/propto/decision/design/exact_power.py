"""Exact power, by sums or integrals over each arm's total, where those totals are sufficient.

With interim looks, the chance of reaching each combination of counts without having stopped is carried from look to
look by recursion, as in group sequential designs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from scipy import special

from propto.algebra.build import ONE
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.decision.design.decision_boundary import DecisionBoundary, direction
from propto.decision.design.trial import Outcome, StoppingRule, Trial
from propto.decision.simulation.experiment import Experiment, is_fixed
from propto.decision.simulation.integration import integrate
from propto.decision.simulation.marginal_distribution import MarginalDistribution
from propto.decision.simulation.planned_censoring import is_censored
from propto.decision.simulation.prior_predictive import value_of
from propto.decision.simulation.sampling_distributions import Cohort, SamplingDistribution, T, Total, total_of
from propto.model.distributions.distribution import Draw
from propto.model.structure import Parameter

_LEFT_OUT = 1e-13  # of each tail of each count
_LONGEST, _MOST_CELLS, _MOST_FITS, _MOST_LINES = 200_000, 3e7, 30_000, 20_000
_MOST_COSTLY_FITS = 300
_SCORES = np.linspace(-7.2, 7.2, 97)


class OutOfReachError(Exception):
    """No exact route applies, or it would be too long."""


def own_parameters(experiment: Experiment, totals: Sequence[Total], independent: bool) -> list[Parameter | None] | None:
    """Each arm's one unknown, if it has any, provided that they are independent."""
    used = [[p for p in experiment.unknowns if p.name in total.log_density.free] for total in totals]
    names = [p.name for each in used for p in each]
    tied = {p.name for p in experiment.structure.parameters if is_fixed(p)} - experiment.known.keys()
    if tied or any(len(each) > 1 for each in used) or len(set(names)) < len(names):
        return None
    if len(names) > 1 and not independent:
        return None
    return [each[0] if each else None for each in used]


class _Look:
    """The totals so far: as the analysis sees them, and with their true laws."""

    def __init__(self, trial: Trial, stages: Mapping[str, Sequence[Cohort]]) -> None:
        self.totals, true = _totals(trial.analysis, stages), _totals(trial.world, stages)
        if not all(total.determines(trial.analysis.needs) for total in self.totals):
            raise OutOfReachError
        parameters = own_parameters(trial.world, true, trial.world.before.plan.is_independent)
        if parameters is None:
            raise OutOfReachError
        self.laws = [MarginalDistribution(trial.world, *each) for each in zip(true, parameters, strict=True)]
        analysed = own_parameters(trial.analysis, self.totals, trial.analysis.after.plan.is_independent)
        rising = direction(trial.analysis, trial.event, self.totals[-1], analysed[-1]) if analysed else 0
        self.surface = DecisionBoundary(trial, self.totals, rising)


def _totals(experiment: Experiment, stages: Mapping[str, Sequence[Cohort]]) -> list[Total]:
    found = []
    for observation in experiment.structure.observations:
        own = stages[observation.name]
        total = total_of(experiment.structure.distributions[observation.name], own)
        plain = observation.condition is ONE and not is_censored(observation)
        if not (total and plain and set(observation.columns) <= {observation.name, *own[0].inputs}):
            raise OutOfReachError
        found.append(total)
    return found


def exact_outcome(trial: Trial, stages: Mapping[str, Sequence[Cohort]], rules: Sequence[StoppingRule]) -> Outcome:
    looks = [_Look(trial, {name: each[: n + 1] for name, each in stages.items()}) for n in range(len(rules))]
    totals = looks[0].totals
    if all(total.integer for total in totals):
        return _counted(trial, looks, stages, rules)
    if len(looks) > 1 or len(totals) > 2 or any(total.integer or not total.rows for total in totals):
        raise OutOfReachError
    chance, error = (_one_measurement if len(totals) == 1 else _two_measurements)(looks[0], rules[0].limits[0])
    if not error < 1e-6:
        raise OutOfReachError
    return Outcome([chance], [0.0], error, "exact")


def _counted(
    trial: Trial, looks: list[_Look], stages: Mapping[str, Sequence[Cohort]], rules: Sequence[StoppingRule]
) -> Outcome:
    """The totals are sufficient, so given them, the chance of not having stopped is free of the parameters."""
    success, futility, error = [], [], 0.0
    earlier: list[Array] = []
    unstopped = np.ones(())
    for n, (look, rule) in enumerate(zip(looks, rules, strict=True)):
        counts, masses = zip(*map(_likely_counts, look.laws), strict=True)
        cells, lines = math.prod(map(len, counts)), math.prod(map(len, counts[:-1]))
        searched = look.surface.rising and lines <= _MOST_LINES
        fits = _MOST_COSTLY_FITS if trial.analysis.depth > 1 else _LONGEST if len(counts) == 1 else _MOST_FITS
        if cells > (_MOST_CELLS if searched else fits):
            raise OutOfReachError
        for axis, before in enumerate(earlier):
            law = look.laws[axis]
            (step,) = _totals(trial.world, {name: each[n : n + 1] for name, each in stages.items()})[axis : axis + 1]
            back = _going_back(looks[n - 1].laws[axis], step, law, before, counts[axis])
            unstopped = np.moveaxis(np.tensordot(back, unstopped, (0, axis)), 0, axis)
        reaching = reduce(np.multiply.outer, masses) * unstopped
        wins, goes_on = look.surface.above(counts, rule.limits)
        success.append(float(reaching[wins].sum()))
        futility.append(float(reaching[~goes_on].sum()))
        error += sum(abs(mass.sum() - 1) + 10 * _LEFT_OUT for mass in masses)
        unstopped, earlier = unstopped * (goes_on & ~wins), list(counts)
    return Outcome(success, futility, float(error), "exact", _edge(wins, reaching))


def _edge(wins: Array, mass: Array) -> float:
    """The mass of the winning cells that have a losing one beside them."""
    edge = np.zeros(wins.shape, dtype=bool)
    for axis in range(wins.ndim):
        along, marked = np.moveaxis(wins, axis, 0), np.moveaxis(edge, axis, 0)
        marked[1:] |= along[1:] & ~along[:-1]
        marked[:-1] |= along[:-1] & ~along[1:]
    return float(mass[edge].sum())


def _likely_counts(law: MarginalDistribution) -> tuple[Array, Array]:
    first, last, margin = np.floor(law.marks.min()), np.ceil(law.marks.max()), 8 + np.ptp(law.marks) // 8
    while last - first + 2 * margin < _LONGEST:
        counts = np.arange(max(first - margin, law.lower), min(last + margin, law.upper) + 1)
        mass = np.nan_to_num(np.exp(law.log_density(counts, law.samples(counts))), nan=0.0)
        whole = counts[0] == law.lower and counts[-1] == law.upper
        if abs(mass.sum() - 1) < (1e-7 if whole else 1e-10 + 1e-14 * counts[-1]):
            kept = (np.cumsum(mass) > _LEFT_OUT) & (np.cumsum(mass[::-1])[::-1] > _LEFT_OUT)
            return counts[kept], mass[kept]
        if whole:
            break
        margin *= 4
    raise OutOfReachError


def _going_back(
    before: MarginalDistribution, step: Total, after: MarginalDistribution, earlier: Array, later: Array
) -> Array:
    """The chance of each earlier total, given each later one. Any likely value of the parameter gives the same."""
    if len(earlier) * len(later) > _MOST_CELLS:
        raise OutOfReachError

    def log_mass(statistic: SamplingDistribution, counts: Array) -> Array:
        return np.broadcast_to(value_of(statistic.log_density, {**after.typical, T.name: counts}), counts.shape)

    gaps = np.arange(later[0] - earlier[-1], later[-1] - earlier[0] + 1)
    of_gap = log_mass(step, gaps) if step.rows else np.where(gaps == 0, 0.0, -np.inf)
    place = (later - earlier[:, None] - gaps[0]).astype(np.intp)
    back = np.exp(log_mass(before.statistic, earlier)[:, None] + of_gap[place] - log_mass(after.statistic, later))
    return np.where(np.isfinite(back), back, 0.0)


def _one_measurement(look: _Look, limit: float) -> tuple[float, float]:
    (law,) = look.laws

    def weighted(t: Array, _: Array) -> tuple[Array, Array, float]:
        log_weight, wins = law.log_density(t, law.samples(t)), np.zeros(len(t))
        if (asked := log_weight > -60 - np.log(np.ptp(law.marks))).any():
            wins[asked] = look.surface.chance([t[asked]]) > limit
        return log_weight, 1 + wins, 0.0  # the 1 keeps the tolerance absolute

    marks = np.concatenate([law.marks, np.linspace(law.marks.min(), law.marks.max(), 12)[:, None]])
    totals = integrate(weighted, marks, law.lower, law.upper, False, 1e-11)
    return float((totals.value - totals.mass)[0]), float(totals.checked()[1][0]) + 1e-9


def _two_measurements(look: _Look, limit: float) -> tuple[float, float]:
    """For each total of the first arm, the second succeeds beyond one point."""
    if not look.surface.rising or any(law.parameter for law in look.laws):
        raise OutOfReachError
    known = look.laws[0].typical
    first, second = (law.statistic for law in look.laws)
    assert isinstance(first, Total) and isinstance(second, Total)
    low, high = _at_scores(second, known, _SCORES[[0, -1]])
    cut = look.surface.crossing([_at_scores(first, known, _SCORES)], low, high, limit)
    tail = second.law.log_sf(T) if look.surface.rising > 0 else second.law.log_cdf(T)
    chances, weights = np.exp(value_of(tail, {**known, T.name: cut})), np.exp(-(_SCORES**2) / 2)
    fine, coarse = (np.average(chances[::step], weights=weights[::step]) for step in (1, 2))
    return float(fine), float(abs(fine - coarse)) + 1e-8


def _at_scores(total: Total, known: Environment, scores: Array) -> Array:
    return total.law.quantiles(Draw(np.random.default_rng(0), known, scores.shape, value_of), special.log_ndtr(scores))
