"""The law of a linear form of a multilevel model's effects, where those are exactly Normal given the scales.

It is a mixture of Normal laws over nodes of the scales. One selected inverse at each node serves every group at once.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from propto.algebra import build
from propto.algebra.collect import affine
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.engines.coordinates import LEAST_SCALE
from propto.engines.latent.effects import Effects
from propto.engines.sampling.batch_means import BatchMeans
from propto.inference.joint import Joint
from propto.inference.labels import places_among
from propto.inference.processes.markov import is_origin
from propto.kernel.ledger import group_index
from propto.laws.approximate import Approximate, event_law
from propto.laws.atoms import Atoms
from propto.laws.law import Law
from propto.laws.named.normal_mixture import NormalMixture
from propto.laws.stacked import Stacked
from propto.marginals.picks import Picked
from propto.model import Query

_FARTHEST_TAIL = 1e-3  # of an event; a smaller chance may come from scales that no node has


def mixed_normal_law(joint: Joint, query: Query, effects: Effects, only: Array | None) -> Law | None:
    """Of a linear form, or of its comparison with another. None for anything else, or if a variance may be infinite."""
    picked = Picked(joint, query.picks)
    value = build.substitute(query.value, joint.plan.fixed | picked.values)
    value, noise = _with_later_normals(joint, value, effects)
    is_event, groups = value.op in ("lt", "le"), joint.groups(query.keys) if only is None else only
    picked.noise += noise
    found = _moments(joint, value.args[1] - value.args[0] if is_event else value, query.keys, groups, picked, effects)
    if found is None:
        return None
    (means, variances), (_, weight, batch_means, *_) = found, effects.mixture
    law = NormalMixture(weight, means, np.sqrt(np.maximum(variances, 0)) + LEAST_SCALE)
    if is_event:
        against, chance = law.cdf(np.zeros(1)), law.sf(np.zeros(1))
        if not query.keys and min(against[0], chance[0]) < _FARTHEST_TAIL and effects.scales:
            return None
        error = _error_below(law, np.zeros(law.size), batch_means) if effects.scales else np.zeros(law.size)
        return event_law(against, chance, error, by_sampling=bool(effects.scales))
    stated = _with_errors(law, batch_means) if effects.scales else law
    if not (fixed := (variances == 0).all(axis=1) & (np.ptp(means, axis=1) == 0)).any():
        return stated
    atoms = Atoms(means[None, :, 0], np.zeros((1, law.size)))
    return Stacked([stated, atoms], fixed.astype(np.intp), np.arange(law.size))


def _with_later_normals(joint: Joint, value: Expr, effects: Effects) -> tuple[Expr, list[str]]:
    """With the Normal variables that a prediction has added, such as a new group's effect, in standard normals."""
    noise = []
    for step in reversed(joint.steps[joint.steps.index(effects) :]):
        if (name := step.names[0]) in value.free and step.normal and not step.keys and name not in joint.analysis.names:
            mean, sd = step.normal.arguments.values()
            value = build.substitute(value, {name: mean + sd * build.symbol(name)})
            noise.append(name)
    return value, noise


def _moments(
    joint: Joint, value: Expr, keys: tuple[str, ...], groups: Array, picked: Picked, effects: Effects
) -> tuple[Array, Array] | None:
    """Its mean and variance, by group and node."""
    structure, places = joint.plan.structure, effects.model.places
    own = {name: places[of][[group]] for name, (of, _, group) in picked.groups.items() if of in places}
    names = value.free & (places.keys() | own.keys())
    unknown = value.free - names - effects.parents - joint.environment.keys() - {*picked.noise, group_index(keys).name}
    if unknown or not names or not (form := affine(value, names.union(picked.noise))) or not effects.has_light_tails:
        return None

    def among(grouping: tuple[str, ...]) -> Array:
        if grouping == keys or not grouping:
            return groups if grouping else np.zeros(1, dtype=np.intp)
        return places_among(grouping, joint.labels(grouping).columns, keys, joint.labels(keys).columns)[groups]

    known: dict[str, Any] = {**joint.environment, **effects.mixture.known, group_index(keys).name: groups[:, None]}
    known |= {name: known[name][among(c.keys), None] for name, c in structure.covariates.items() if name in value.free}
    shape, slopes = (len(groups), len(effects.mixture.weight)), {n: evaluate(e, known) for n, e in form[0].items()}
    noise = sum(slopes.pop(name, 0.0) ** 2 for name in picked.noise)
    if not slopes:  # as in the difference of two forecasts of a walk
        return None
    for name in slopes.keys() - own.keys():
        own[name] = places[name][chosen := among(effects.grouped.get(name, ()))]
        if name in effects.grouped:
            slopes[name] = slopes[name] * ~is_origin(structure, joint.labels, name)[chosen, None]
    means, variances = effects.moments(
        np.array([np.broadcast_to(own[name], shape[:1]) for name in slopes]),
        [np.broadcast_to(slope, shape) for slope in slopes.values()],
    )
    means, variances = means + evaluate(form[1], known), variances + noise
    return (means, variances) if np.isfinite(means.sum() + variances.sum()) else None


def _error_below(law: NormalMixture, x: Array, batch_means: BatchMeans) -> Array:
    below = ndtr((x[:, None] - law.means) / law.sds).T
    error = batch_means.error(law.weight[:, None], below)
    return np.asarray(np.maximum(error, batch_means.floor * np.exp(law.logpdf(x)) * np.sqrt(law.var())))


def _with_errors(law: NormalMixture, batch_means: BatchMeans) -> Law:
    @cache
    def of_moments() -> Array:
        errors = batch_means.moment_errors(law.weight[:, None], law.means.T, law.sds.T**2)
        return np.asarray(np.maximum(errors, batch_means.floor * np.sqrt(law.var())))

    def of_quantiles(q: float) -> Array:
        x = law.ppf(np.array([q]))
        return np.asarray(_error_below(law, x, batch_means) / np.exp(law.logpdf(x)))

    return Approximate(law, of_moments, of_quantiles, by_sampling=True)
