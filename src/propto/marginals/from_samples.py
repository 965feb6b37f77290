"""The law of an expression of sampled parameters, from its values at the sample's weighted points.

Values that many points share become atoms, and the rest a smoothed table of quantiles. Errors come from batch means.
The mean and sd are refused where the Pareto k of the values says that they may not exist.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF
from propto.algebra.enclosure import enclose
from propto.algebra.node import CONDITIONS, Expr, Intractable
from propto.algebra.program import cache_of, evaluate
from propto.arrays import Array
from propto.engines.latent.effects import normal_effects
from propto.engines.nodes import Resolution
from propto.engines.sampling.batch_means import BatchMeans, in_runs
from propto.engines.sampling.diagnostics import WORST_PARETO_K, has_remote_variance, pareto_k
from propto.engines.sampling.nuts import Chains
from propto.engines.sampling.sample import Sample, generator_for, resampled
from propto.errors import NotSettledError, ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import places_among
from propto.inference.processes.markov import is_origin
from propto.kernel.ledger import group_index
from propto.laws import quantile_table
from propto.laws.approximate import Approximate, event_law
from propto.laws.law import Law
from propto.laws.stacked import Stacked
from propto.marginals.picks import Picked
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.change_of_variable import denominators
from propto.marginals.rao_blackwell.law import is_stepped
from propto.marginals.rao_blackwell.moments import check_defined, moments_of, refuse_undefined
from propto.model import Query
from propto.parallel import blocks_of, each_block

_TIED = 16  # equal values that make an atom; a chain that stays put repeats fewer
_FEW_VALUES = 8
_MISSABLE = 6.0  # effective points: a set with this much mass is missed as seldom as three standard errors are passed
_TAIL_POINTS = 4000
_DRAWS, _MOST_DRAWN = 20_000, 20_000_000  # draws, and numbers in them all, where there are no chains
_NUMBERS_AT_ONCE = 2**17
_SLIGHT = 0.02  # one point's share of the variance


def sampled_law(averaging: Averaging, text: str) -> Law:
    """For a question that has no variable to treat exactly."""
    joint, value, variables = averaging.joint, averaging.question.value, averaging.question.variables
    check_defined(averaging, text)
    samples = list(averaging.samples.values())
    points, size = averaging.nodes(variables, [], Resolution(), np.arange(1))[0], len(averaging.groups)
    groups = {group_index(averaging.question.keys).name: averaging.groups}  # they differ only in their inputs
    known = {**joint.environment, **{name: each[:, None] for name, each in points.values.items()}, **groups}
    values = np.broadcast_to(evaluate(value, known), (len(points.owner), size))

    @cache
    def moments() -> tuple[Array, Array]:
        mean, variance = moments_of(averaging, text)[:2]
        if np.isfinite(variance).all() and not np.isfinite(ends).all():
            weight = np.exp(points.log_weight)
            squares = weight[:, None] * (values - weight @ values) ** 2
            slight = squares.max(axis=0) < _SLIGHT * squares.sum(axis=0)
            if not slight.all():  # a far arm that many points cover is no heavy tail
                _check_tails(values[resampled(points.log_weight, _TAIL_POINTS, generator_for(0, 0))][:, ~slight], text)
            if any(each.is_stretched for each in samples) and any(has_remote_variance(v, weight) for v in values.T):
                raise _heavy(text)
        return mean, variance

    picked = {name: name.rpartition("@")[0] for name in points.values.keys() - joint.analysis.names - groups.keys()}
    ends = _ends(joint.given(groups), value, picked)
    return _estimated(value, values, points.log_weight[:, None], ends, moments, samples[0].batch_means)


def needs_draws(joint: Joint, query: Query) -> bool:
    """Whether it runs over groups whose parameters were integrated together, or that have covariates."""
    together = [joint.plan.structure.covariates, *(step.grouped for step in joint.steps)]
    if not any(together):
        return False
    used = query.value.free.union(*[step.parents for step in joint.ancestors(query.value.free) if step.keys])
    return any(not used.isdisjoint(names) for names in together)


def is_fitted_whole(joint: Joint, query: Query) -> bool:
    """Whether those groups were fitted as they stand, and not written out as coefficients."""
    steps = [*(step for step in joint.steps if step.method == "sampling"), *normal_effects(joint.steps)]
    return any(not query.value.free.isdisjoint(step.grouped) for step in steps)


def values_at(
    joint: Joint, query: Query, draws: dict[str, Array], only: Array | None = None, *, as_held: bool = False
) -> Array:
    """A query at joint draws: a column for each group, or for `only` these, or just one if it has none.

    If `as_held`, a plain parameter keeps the precision of its draws, which spares a large copy.
    """
    structure, count = joint.plan.structure, len(next(iter(draws.values())))
    keys = {each.name: each.keys for each in structure.parameters} | {
        n: c.keys for n, c in structure.covariates.items()
    }
    draws = draws | {name: joint.environment[name][None] for name in structure.covariates}
    picked, groups = Picked(joint, query.picks), joint.groups(query.keys) if only is None else only
    value, known = build.substitute(query.value, joint.plan.fixed | picked.values), joint.environment | picked.at(draws)
    for name in value.free & draws.keys():
        if keys.get(name):
            own, wanted = joint.labels(keys[name]), joint.labels(query.keys)
            places = places_among(own.keys, own.columns, wanted.keys, wanted.columns)[groups]
            each, origins = draws[name], is_origin(structure, joint.labels, name)[places]
            if origins.any() or not np.array_equal(places, np.arange(each.shape[1])):
                each = each.take(places, axis=1)
                each[:, origins] = 0.0
            known[name] = each if as_held and value.op == "sym" else each.astype(float, copy=False)
        else:
            known[name] = draws[name][:, None]
    return np.broadcast_to(evaluate(value, known), (count, len(groups)))


class JointSample(NamedTuple):
    draws: dict[str, Array]
    log_weight: Array  # a column
    batch_means: BatchMeans


def joint_sample(joint: Joint) -> JointSample:
    """Draws of every parameter that are the same each time. They follow any chains, or else any weighted groups."""

    def drawn() -> JointSample:
        generator, floor = generator_for(joint.seed, 6), max(step.error for step in joint.steps)
        weighted = [step for step in joint.steps if isinstance(step, Sample) and step.grouped]
        if not (draws := along_chains(joint, None, generator)) and weighted:
            points = weighted[0].points
            draws = joint.draws(len(points.owner), generator, points.values)
            return JointSample(draws, points.log_weight[:, None], replace(weighted[0].batch_means, floor=floor))
        width = sum(len(joint.groups(each.keys)) for each in joint.plan.structure.parameters)
        draws = draws or joint.draws(min(_DRAWS, 200 + _MOST_DRAWN // width), generator)
        count = len(next(iter(draws.values())))
        return JointSample(draws, np.full((count, 1), -np.log(count)), BatchMeans(in_runs(count), floor))

    found: JointSample = cache_of(joint.environment).get(joint.steps, drawn)
    return found


def _chains(joint: Joint) -> list[Chains]:
    return [step for step in joint.steps if isinstance(step, Chains)]


def along_chains(joint: Joint, longest: int | None, generator: np.random.Generator) -> dict[str, Array] | None:
    """Joint draws that follow each chain in turn, as far as the shortest goes; None if no chains were run."""
    if not (steps := _chains(joint)):
        return None
    length = min(longest or math.inf, *(step.chains[1] for step in steps))
    given = {name: values for step in steps for name, values in step.in_order(int(length)).items()}
    return joint.draws(steps[0].chains[0] * int(length), generator, given)


def drawn_law(joint: Joint, query: Query, text: str, only: Array | None) -> Law:
    """For a query that runs over sampled groups, which would be too many to give each its own copy of the points."""
    draws, log_weight, batch_means = joint_sample(joint)
    values, weight = values_at(joint, query, draws, only, as_held=True), np.exp(log_weight[:, 0])
    refuse_undefined(np.isnan(values).mean(axis=0), text)

    @cache
    def moments() -> tuple[Array, Array]:
        for base in denominators(query.value):
            signs = values_at(joint, Query(base, query.keys, query.picks), draws, only)
            if ((signs < 0).any(axis=0) & (signs > 0).any(axis=0)).any():
                raise _heavy(text)
        rows = resampled(log_weight[:, 0], _TAIL_POINTS, generator_for(0, 0)) if np.ptp(weight) else slice(None)

        def of_columns(some: Array) -> Array:
            some = some.astype(float, copy=False)
            if not np.isfinite(ends).all():
                _check_tails(some.T[:, rows].T, text)
            return np.array([mean := weight @ some, weight @ (some - mean) ** 2 / (1 - weight @ weight)])

        mean, variance = _by_columns(of_columns, values)
        return mean, variance

    picked = {name: pick.parameter for name, pick in query.picks.items()}
    ends = _ends(joint, build.substitute(query.value, joint.plan.fixed), picked)
    return _estimated(query.value, values, log_weight, ends, moments, batch_means)


def law_from_draws(
    joint: Joint, query: Query, text: str, count: int = _DRAWS, exact: quantile_table.LazyMoments | None = None
) -> Law:
    """For one value, from independent joint draws. The errors that it states are those of so few."""
    values = values_at(joint, query, joint.draws(count, generator_for(joint.seed, 7)))

    @cache
    def moments() -> tuple[Array, Array]:
        _check_tails(values, text)
        return values.mean(axis=0), values.var(axis=0, ddof=1)

    picked = {name: pick.parameter for name, pick in query.picks.items()}
    ends = _ends(joint, build.substitute(query.value, joint.plan.fixed), picked) if exact else (-np.inf, np.inf)
    log_weight, batch_means = np.full((count, 1), -np.log(count)), BatchMeans(in_runs(count), 3 / count**0.5)
    return _estimated(query.value, values, log_weight, ends, exact or moments, batch_means)


def heavy_tailed(values: Array) -> Array:
    """Which columns of draws may have no variance."""
    squares = (values - values.mean(axis=0)) ** 2
    lopsided = ~(squares.max(axis=0) <= 0.05 * squares.sum(axis=0))  # one draw weighs on the variance
    if lopsided.any():
        distances = np.abs(values[:, lopsided] - np.median(values[:, lopsided], axis=0))
        lopsided[lopsided.copy()] = pareto_k(distances) > WORST_PARETO_K
    return np.asarray(lopsided)


def _check_tails(values: Array, text: str) -> None:
    if heavy_tailed(values).any():
        raise _heavy(text)


def _heavy(text: str) -> ProptoError:
    return NotSettledError(
        f"The tails of {text} are too heavy for a sample to give its mean and sd, which may not exist. "
        "Use its median and quantiles."
    )


def _ends(joint: Joint, value: Expr, picked: dict[str, str]) -> tuple[float, float]:
    """Bounds on the value, from those of the parameters' priors."""
    boxes: dict[str, tuple[Expr, Expr]] = {}
    for parameter in joint.plan.structure.parameters:
        lower = build.call("min", *[enclose(piece.lower, boxes)[0] for piece in parameter.pieces])
        boxes[parameter.name] = (
            lower,
            build.call("max", *[enclose(piece.upper, boxes)[1] for piece in parameter.pieces]),
        )
    for name in joint.plan.structure.covariates:
        boxes[name] = (
            build.const(float(joint.environment[name].min())),
            build.const(float(joint.environment[name].max())),
        )
    boxes |= {name: boxes.get(parameter, (MINUS_INF, INF)) for name, parameter in picked.items() if name in value.free}
    try:
        lowest, highest = (evaluate(end, joint.environment) for end in enclose(value, boxes))
    except Intractable:  # as a sum over a table's rows is
        return -np.inf, np.inf
    return float(np.fmax(np.min(lowest), -np.inf)), float(np.fmin(np.max(highest), np.inf))


def _estimated(
    value: Expr,
    values: Array,
    log_weight: Array,
    ends: tuple[float, float],
    moments: quantile_table.LazyMoments,
    batch_means: BatchMeans,
) -> Law:
    weight = np.exp(log_weight)
    unseen = _MISSABLE * (weight**2).sum(axis=0)
    if value.op in CONDITIONS:
        against, chance = ((weight * (values == outcome)).sum(axis=0) for outcome in (0, 1))
        return event_law(against, chance, np.maximum(batch_means.error(weight, values), unseen), by_sampling=True)
    law = _law(value, values, log_weight, ends, moments)

    def of_quantiles(q: float) -> Array:
        """The error of the mass below the quantile, with what smoothing has moved it by, turned into a distance."""
        x = law.ppf(np.array([q]))
        below, at_most = ((weight * each).sum(axis=0) for each in (values < x, values <= x))
        doubt = np.maximum(batch_means.error(weight, values <= x), unseen) + np.abs(np.clip(q, below, at_most) - q)
        return np.asarray(np.abs(law.ppf(np.clip([q - doubt, q + doubt], 1e-15, 1 - 1e-15)) - x).max(axis=0))

    return Approximate(law, cache(lambda: batch_means.moment_errors(weight, values)), of_quantiles, by_sampling=True)


def _law(
    value: Expr, values: Array, log_weight: Array, ends: tuple[float, float], moments: quantile_table.LazyMoments
) -> Law:
    """Values that many points share are atoms, and the rest are smoothed."""
    weight, tied = np.exp(log_weight), _by_columns(_tied, values)
    if is_stepped(value) or len(values) - (tied.sum(axis=0).min() if tied.any() else 0) <= _FEW_VALUES:
        return laws.Atoms(values.astype(float), log_weight)
    if not tied.any():
        return quantile_table.from_points(values, weight, ends, moments)
    if (tied.any(axis=0) == (fixed := values.min(axis=0) == values.max(axis=0))).all():  # as a walk is at its start
        rest = quantile_table.from_points(
            values.compress(~fixed, axis=1), weight, ends, lambda: (moments()[0][~fixed], moments()[1][~fixed])
        )
        places = np.where(fixed, np.cumsum(fixed), np.cumsum(~fixed)) - 1
        return Stacked(
            [rest, laws.Atoms(values[:1, fixed].astype(float), np.zeros((1, 1)))], fixed.astype(np.intp), places
        )
    shares = np.array([(weight * each).sum(axis=0) for each in (~tied, tied)])
    atoms = laws.Atoms(values.astype(float), np.where(tied | (shares[1] == 0), log_weight, -np.inf))
    return quantile_table.MixtureWithMoments(
        [quantile_table.from_points(values, weight * ~tied, ends, moments), atoms], np.log(shares), moments
    )


def _by_columns(work: Callable[[Array], Array], values: Array) -> Array:
    """A few at a time, so that the temporary arrays stay in the cache."""
    columns = blocks_of(values.shape[1], 1 + _NUMBERS_AT_ONCE // len(values))
    return np.hstack(each_block(lambda some: work(np.asfortranarray(values[:, some])), columns, 2))


def _tied(values: Array) -> Array:
    ordered = np.sort(values, axis=0)
    runs = ordered[_TIED - 1 :] == ordered[: 1 - _TIED]
    tied = np.zeros_like(values, dtype=bool)
    for column in np.flatnonzero(runs.any(axis=0)):
        tied[:, column] = np.isin(values[:, column], np.unique(ordered[_TIED - 1 :][runs[:, column], column]))
    return tied
