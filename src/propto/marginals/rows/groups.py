"""Answers for rows in many different groups of a multilevel fit, all at once.

A row's labels become places among the fitted effects. A new group's effect is its prior's mean plus its sd times a
standard normal, which the rows may share, since each is answered alone. A linear form of effects that are exactly
Normal given their scales is then a mixture of Normals. Anything else is read from the fit's joint draws.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import affine
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array, distinct_rows
from propto.data.columns import number_in
from propto.engines.coordinates import LEAST_SCALE
from propto.engines.latent.effects import Effects, normal_effects
from propto.engines.sampling.sample import generator_for, resampled
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.laws.named.normal_mixture import NormalMixture
from propto.marginals.from_samples import heavy_tailed, is_fitted_whole, joint_sample
from propto.misspelt_labels import meant
from propto.model import Query
from propto.model.distributions.distribution import Distribution, Draw, Point, Standard
from propto.parallel import blocks_of, each_block
from propto.routing import Route, first_answer

_NUMBERS_AT_ONCE = 2**19
_NEW, _UNSURE = -1, -2  # in place of a group's number
_NOISE = "#noise of "


class RowAnswers(NamedTuple):
    numbers: Array  # the mean, the sd and the ends of the interval: shape (4, rows)
    is_new: Array  # whether each row is in a group that the fit did not have
    is_drawn: Array  # whether its numbers are from draws, which cannot show that a moment diverges

    @classmethod
    def blank(cls, size: int) -> RowAnswers:
        return cls(np.full((4, size), np.nan), np.zeros(size, dtype=bool), np.zeros(size, dtype=bool))


@dataclass(frozen=True)
class _Rows:
    """Those whose groups are new in the same parameters."""

    joint: Joint
    columns: Mapping[str, Array]
    groups: Mapping[str, tuple[str, Array]]  # for each grouped symbol, the parameter that it shows and each row's group
    size: int

    def take(self, rows: Array | slice) -> _Rows:
        columns = {name: values[rows] for name, values in self.columns.items()}
        groups = {name: (of, places[rows]) for name, (of, places) in self.groups.items()}
        return replace(self, columns=columns, groups=groups, size=len(np.arange(self.size)[rows]))

    def known(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Values of the parameters run along the second axis, and the rows along the first."""
        return {**self.joint.environment, **values, **{name: each[:, None] for name, each in self.columns.items()}}

    def placed(self, e: Expr) -> Expr:
        """With the effects of new groups written in standard normals."""

        def rule(part: Expr) -> Expr | None:
            if part.op != "sym" or part.name not in self.groups or self.groups[part.name][1][0] != _NEW:
                return None
            mean, sd = map(self.placed, _normal_prior(self.joint, part.name))
            return mean + sd * build.symbol(_NOISE + part.name)

        return build.rewrite(build.substitute(e, self.joint.plan.fixed), rule)


def _normal_prior(joint: Joint, name: str) -> tuple[Expr, ...]:
    """Its mean and sd, unless it is of another family or needs covariates."""
    prior = joint.plan.structure.distributions.get(name)
    is_normal = isinstance(prior, Standard) and prior.family.name == "Normal"
    return prior.arguments if isinstance(prior, Standard) and is_normal and not joint.parameters[name].columns else ()


def _places(known: Labels, labels: list[Array]) -> Array:
    """Labels that only a closer reading can match or refuse are left as unsure."""
    unsure = np.zeros(len(labels[0]), dtype=bool)
    for column, own in zip(known.columns, labels, strict=True):
        if len({each.dtype.kind.replace("u", "i") for each in (column, own)}) > 1:
            return np.full(len(own), _UNSURE)
        strange = np.setdiff1d(own, column)
        if own.dtype.kind == "U":
            near = meant(strange.tolist(), np.unique(column).tolist())
            strange = np.array([each for each in strange.tolist() if each in near or number_in(each) is not None], str)
        unsure |= np.isin(own, strange) & (own.dtype.kind not in "iu")
    kind = distinct_rows([np.concatenate(pair) for pair in zip(known.columns, labels, strict=True)])[1]
    place = np.full(len(kind), _NEW)
    place[kind[: known.size]] = np.arange(known.size)
    return np.where(unsure, _UNSURE, place[kind[known.size :]])


def _groups_of(joint: Joint, names: set[str], labels: Mapping[str, Array]) -> dict[str, tuple[str, Array]] | None:
    """Of these parameters, and of those that the priors of their new groups use."""
    found: dict[str, tuple[str, Array]] = {}
    while names := {name for name in names - found.keys() if name in joint.parameters and joint.parameters[name].keys}:
        parameter = joint.parameters[min(names)]
        shown = joint.parameters[parameter.of or parameter.name]
        if shown.process or not labels.keys() >= {*parameter.keys}:
            return None
        places = _places(joint.labels(shown.keys), [labels[key] for key in parameter.keys])
        prior = _normal_prior(joint, parameter.name)
        found[parameter.name] = shown.name, np.where((places == _NEW) & (not prior), _UNSURE, places)
        names = names.union(*[e.free for e in prior if (places == _NEW).any()])
    return found


def _as_mixture(rows: _Rows, value: Expr, effects: Effects, tail: float) -> Array | None:
    places, noises = effects.model.places, frozenset(name for name in value.free if name.startswith(_NOISE))
    own = {**places, **{name: places[of][groups] for name, (of, groups) in rows.groups.items() if of in places}}
    own = {name: each for name, each in own.items() if name in value.free}
    others = value.free.difference(own, noises, effects.parents, rows.columns, rows.joint.environment)
    if others or not own or not (form := affine(value, noises.union(own))) or not effects.has_light_tails:
        return None
    weight, found = effects.mixture.weight, []
    for block in blocks_of(rows.size, max(_NUMBERS_AT_ONCE // len(weight), 1)):
        known = rows.take(block).known(effects.mixture.known)
        shape = len(np.arange(rows.size)[block]), len(weight)
        slopes = {name: np.broadcast_to(evaluate(e, known), shape) for name, e in form[0].items()}
        noise = sum(slopes.pop(name, 0.0) ** 2 for name in noises)
        chosen = np.array([np.broadcast_to(own[name], rows.size)[block] for name in slopes])
        means, variances = effects.moments(chosen, list(slopes.values()))
        sds = np.sqrt(np.maximum(variances + noise, 0)) + LEAST_SCALE
        law = NormalMixture(weight, means + evaluate(form[1], known), sds)
        found.append([law.mean(), np.sqrt(law.var()), *law.ppf(np.array([[tail], [1 - tail]]))])
    return np.hstack(found)


def _from_draws(rows: _Rows, row: Distribution, tail: float) -> Array:
    draws, log_weight, _ = joint_sample(rows.joint)
    weight, generator = np.exp(log_weight[:, 0]), generator_for(rows.joint.seed, 8)
    even, count = resampled(log_weight[:, 0], len(weight), generator), len(weight)
    scores = ndtri((np.arange(count) + 0.5) / count)
    arguments = [rows.placed(e) for e in (row.arguments if isinstance(row, Standard) else [row.mean or ZERO])]
    names = sorted(frozenset().union(*[e.free for e in arguments]))
    shared = {name: draws[name] for name in names if name in draws and name not in rows.groups}
    shared |= {name: generator.permutation(scores) for name in names if name.startswith(_NOISE)}
    grouped = {name: np.ascontiguousarray(draws[rows.groups[name][0]].T) for name in names if name in rows.groups}
    law = Standard(row.family, row.variable, tuple(arguments)) if isinstance(row, Standard) else Point(ZERO, *arguments)
    ends = np.minimum((np.array([tail, 1 - tail]) * count).astype(int), count - 1)

    def work(block: slice) -> Array:
        some = rows.take(block)
        known = some.known(shared | {name: each[some.groups[name][1]] for name, each in grouped.items()})
        draw = Draw(generator_for(rows.joint.seed, 9 + block.start), known, (some.size, count), evaluate)
        means = draw.values(law.mean)
        mean = means @ weight
        if isinstance(law, Standard) and law.family.integer and (law.lower, law.upper) == (ZERO, ONE):
            return np.array([mean, np.sqrt(mean * (1 - mean)), *np.heaviside([mean - (1 - tail), mean - tail], 0)])
        sd = np.sqrt(((means - mean[:, None]) ** 2 + draw.values(law.variance or ZERO)) @ weight)
        values = (law.sample(draw) if isinstance(law, Standard) else means)[:, even]
        values.sort()
        is_heavy = heavy_tailed(means[:, even[:: 1 + count // 4000]].T)
        return np.array([*np.where(is_heavy, np.nan, [mean, sd]), *np.where(np.isnan(mean), np.nan, values[:, ends].T)])

    return np.hstack(each_block(work, blocks_of(rows.size, max(_NUMBERS_AT_ONCE // 2 // count, 1)), 4))


class _Asked(NamedTuple):
    rows: _Rows
    row: Distribution
    labels: Mapping[str, Array]
    tail: float
    are_many: bool  # whether the whole table has groups enough to be worth reading from draws

    def unanswered(self) -> RowAnswers:
        return RowAnswers.blank(self.rows.size)


def _together(asked: _Asked) -> RowAnswers | str:
    (rows, row, labels, tail, are_many), joint = asked, asked.rows.joint
    if not (isinstance(row, Point) or (isinstance(row, Standard) and row.variance and not row.family.periodic)):
        return "the rows' distribution has no formulas for its moments"
    used = {name for piece in row.pieces for e in piece.parts for name in e.free}
    if not is_fitted_whole(joint, Query(build.add(*map(build.symbol, used)), ())):
        return "the groups were fitted one by one, or written out as coefficients"
    if not (groups := _groups_of(joint, used, labels)):
        return "the rows' groups lie along a process, or lack labels"
    value, steps = row.value if isinstance(row, Point) else None, normal_effects(joint.steps)
    if isinstance(row, Standard) and row.family.name == "Normal":
        value = row.arguments[0] + row.arguments[1] * build.symbol(_NOISE)
    places, found = np.array([each for _, each in groups.values()]), asked.unanswered()
    first, kind = distinct_rows(list(np.minimum(places, 0)))
    for chosen in (kind == each for each in np.flatnonzero((places[:, first] != _UNSURE).all(axis=0))):
        some = replace(rows, groups=groups).take(chosen)
        if value is not None and steps and (exact := _as_mixture(some, some.placed(value), steps[0], tail)) is not None:
            found.numbers[:, chosen] = exact
        elif are_many and not (steps and joint.accuracy):  # exact effects have too few draws for that
            found.numbers[:, chosen], found.is_drawn[chosen] = _from_draws(some, row, tail), True
    return found._replace(is_new=np.any([groups[name][1] == _NEW for name in used & groups.keys()], axis=0))


ROUTES: tuple[Route[_Asked, RowAnswers], ...] = (
    Route("rows of many groups", _together, is_shortcut=True),
    Route("a question for each group", _Asked.unanswered),
)


def answers_in_groups(
    joint: Joint, row: Distribution, columns: Mapping[str, Array], labels: Mapping[str, Array], tail: float, many: bool
) -> RowAnswers:
    """With NaN for the rows that must be asked about group by group."""
    rows = _Rows(joint, columns, {}, len(next(iter(labels.values()))))
    return first_answer(ROUTES, _Asked(rows, row, labels, tail, many))[0]
