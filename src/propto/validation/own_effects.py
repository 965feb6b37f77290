"""Ratios with a group's own parameter integrated out, given every other parameter.

A row of a small group has too much say in its group's parameter for any reweighting of that parameter to be trusted.
Given the others, the parameter's density is its prior times the likelihood of the group's rows. That is integrated
with the fold's rows and without them, by a trapezoid rule that is centred on the peak and whose steps widen outwards.
Every other node gives the error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO, call
from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import Expr
from propto.algebra.precise import magnitude
from propto.algebra.program import compiled
from propto.algebra.solve import is_smooth
from propto.arrays import Array, distinct_rows, offsets_of, ragged
from propto.caching import cached_property
from propto.engines.coordinates import Mapped
from propto.engines.span import Span
from propto.inference.elimination import log_prior
from propto.inference.normalising_constants import computable
from propto.kernel.forms import recognise
from propto.kernel.kernel import in_statistics
from propto.kernel.ledger import group_index
from propto.marginals.question import Variable
from propto.model.structure import Parameter
from propto.numerics.tolerances import ROUNDING
from propto.validation.folds import HeldOut, summed
from propto.validation.observed import Forecast, Observed
from propto.validation.points import MOST_DIMENSIONS, Points, Rule, draw_rules, node_rules
from propto.validation.ratios import REMOVED, SCORED, Evaluator, Plain, Ratios, Way, dimensions, in_few_variables

_STEP, _HALF_COUNT, _STRETCH = 0.6, 16, 2.5  # at level 0, in widths of the peak; beyond the last, steps widen
_ROUNDS, _LARGE = 30, 100
_BESIDE_DRAWS = 0.7, 8, 1  # the step, the nodes on either side and the rounds at level 0, where two digits will do


def own_effects(variables: Sequence[HeldOut]) -> list[Parameter]:
    """The continuous grouped parameters that only these rows depend on, those with most groups first."""
    joint = variables[0].rows.joint
    structure = joint.plan.structure
    tied = {each.of for each in structure.parameters} | {name for each in structure.joints for name in each.names}
    for each in structure.parameters:
        tied |= frozenset().union(*[e.free for piece in each.pieces for e in piece.parts]) - {each.name}
    bounds = [e for each in variables for part in each.rows.observation.parts for e in part.constraints]
    tied = tied.union(*[e.free for e in bounds])
    used = {name for each in variables for name in each.rows.groups} - tied
    found = [p for p in structure.parameters if p.name in used and not (p.of or p.process)]
    found = [each for each in found if [piece.kind for piece in each.pieces] == ["continuous"]]
    return sorted(found, key=lambda each: -joint.labels(each.keys).size)


class _Members(NamedTuple):
    """One variable's rows in the groups that some folds touch, in order of those groups."""

    rows: Observed
    group: Array  # each row's place among those groups
    held: Array  # those rows that are in the folds, in order of their pieces
    piece: Array  # each one's pair of a fold and a group
    removed: Array
    scored: Array
    outputs: tuple[Expr, ...]  # the log likelihood and the forecast


class OwnEffect(Way):
    name = "own effect integrated out"
    has_levels = True

    def __init__(self, variables: Sequence[HeldOut], effect: Parameter) -> None:
        super().__init__(variables)
        self._effect, (piece,) = effect, in_statistics(effect).pieces
        self._grouped = [each for each in variables if effect.name in each.rows.groups]
        self._others = [each for each in variables if effect.name not in each.rows.groups]
        self._u = u = build.symbol(f"{effect.name}#own")
        fixed, names = build.substitution(self.joint.plan.fixed), self.joint.analysis.names
        prior, lower, upper = (fixed(computable(e)) for e in (piece.log_density, piece.lower, piece.upper))
        form = recognise(prior, effect.symbol, lower, upper, names)
        self._into: Callable[[Expr], Expr]
        if form and form.family == "Normal" and not form.truncated:  # non-centred, since its sd may be next to 0
            mean, sd = form.arguments.values()
            self._into, self._prior = build.substitution({effect.name: mean + sd * u}), -(u**2) / 2
        else:
            mapped = Mapped(effect.name, u, lower, upper)
            self._into, self._prior = mapped.into, mapped.into(prior) + mapped.log_jacobian
        self._parents = (log_prior(piece).free | lower.free | upper.free) & names - {
            *self.joint.plan.fixed,
            effect.name,
        }
        self.names = self._parents.union(*[each.rows.parameters for each in variables]) - {effect.name}
        logs = [prior, *(each.rows.log_likelihood for each in self._grouped)]
        self._is_smooth = all(is_smooth(each, frozenset([effect.name])) for each in logs)
        self._nodes: Sequence[Variable] | None = None
        self._values: dict[str, Expr] = {}
        self._group_of = [each.rows.groups[effect.name][each.rows.cell] for each in self._grouped]

    @cached_property
    def _by_group(self) -> list[tuple[Array, Array]]:
        """Each variable's rows in order of their groups, and where each group starts."""
        orders, size = (
            [np.argsort(each, kind="stable") for each in self._group_of],
            self.joint.labels(self._effect.keys).size,
        )
        return [(order, offsets_of(group[order], size)) for group, order in zip(self._group_of, orders, strict=True)]

    @classmethod
    def on_nodes(cls, variables: Sequence[HeldOut]) -> OwnEffect | None:
        """Beside draws the rule's error at a kink is slight, but not beside nodes."""
        if not (effects := own_effects(variables)):
            return None
        way = cls(variables, effects[0])
        if not way._is_smooth:
            return None
        names = sorted(way.names)
        found = in_few_variables(way.joint, [way.joint.plan.structure.symbols[name] for name in names])
        if found is None or dimensions(found[1]) > MOST_DIMENSIONS:
            return None
        way._values, way._nodes = dict(zip(names, found[0], strict=True)), found[1]
        return way

    @property
    def spares_draws(self) -> bool:
        """Whether the other parameters can be drawn without the effect."""
        return all(self._effect.name not in step.names for step in self.joint.ancestors(self.names))

    @property
    def has_large_groups(self) -> bool:
        """And nothing above them, so that a few nodes for each group will do."""
        return not self.names and sum(map(len, self._group_of)) > _LARGE * self.joint.labels(self._effect.keys).size

    def in_order(self, folds: Array) -> Array:
        rows, owner = self._grouped[0].rows_of(folds)
        group = np.zeros(len(folds), dtype=np.intp)
        group[owner] = self._group_of[0][rows]
        return folds[np.argsort(group, kind="stable")]

    def rules(self, folds: Array) -> Iterator[Rule]:
        if self._nodes is None:
            return draw_rules(self.joint, self.names, 500)
        return node_rules(self.joint, self._nodes, all(each.is_smooth for each in self.variables))

    def _members(self, folds: Array) -> tuple[list[_Members], Array, Array, Array]:
        """Also the groups, and for each piece, its fold's place and its group's."""
        held = [each.rows_of(folds) for each in self._grouped]
        group_of = self._group_of
        owners = np.concatenate([owner for _, owner in held])
        groups, own = np.unique(
            np.concatenate([group[rows] for group, (rows, _) in zip(group_of, held, strict=True)]), return_inverse=True
        )
        first, pieces = distinct_rows([owners, own])
        members = []
        by_variable = np.split(pieces, np.cumsum([len(rows) for rows, _ in held])[:-1])
        for each, group, (order, starts), (rows, _), piece in zip(
            self._grouped, group_of, self._by_group, held, by_variable, strict=True
        ):
            place, within = ragged(starts[groups + 1] - starts[groups])
            chosen = order[starts[groups][place] + within]
            position = np.empty(len(group), dtype=np.intp)
            position[chosen] = np.arange(len(chosen))
            rows, piece = rows[np.argsort(piece, kind="stable")], np.sort(piece)
            outputs = tuple(map(self._into, (each.rows.log_likelihood, *each.rows.forecast)))
            weights = each.removed[rows], each.scored[rows]
            members.append(_Members(each.rows.take(chosen), place, position[rows], piece, *weights, outputs))
        return members, groups, owners[first], own[first]

    def evaluator(self, folds: Array, level: int, forecasts: bool) -> Evaluator:
        members, groups, fold_of, group_of = self._members(folds)
        labels, keys, u = self.joint.labels, self._effect.keys, self._u.name
        parents = [each for each in self.joint.plan.structure.parameters if each.name in self._parents]
        places = {each.name: labels.places_of(each, keys, False)[groups] for each in parents if each.keys}
        others = Plain(self._others, None, {}).evaluator(folds, level, forecasts) if self._others else None
        stays = sum(summed(each.rows.weight, each.group, len(groups))[group_of] for each in members)
        emptied = np.isclose(stays, sum(summed(each.removed, each.piece, len(group_of)) for each in members), 1e-12, 0)
        step, count, rounds = _STEP / 2**level, _HALF_COUNT * 2**level * (4 + level) // 4, _ROUNDS
        if self._nodes is None and not level:
            step, count, rounds = _BESIDE_DRAWS
        t = np.arange(-count, count + 1) * step
        offsets, log_steps = (
            each[:, None, None] for each in (_STRETCH * np.sinh(t / _STRETCH), np.log(np.cosh(t / _STRETCH)))
        )

        generator, cold = np.random.default_rng(0), np.array([[0.0], [1.0]])  # a centre and a width
        start = np.repeat(cold, len(groups), axis=1)

        lifts = [apart_from([u], "#fixed") for _ in members]
        moving = [lift(each.outputs[0]) for lift, each in zip(lifts, members, strict=True)]
        integral = partial(_integral, power=1.5 if self._is_smooth else 1.0)

        def at(points: Points) -> Ratios:
            values = points.values
            if self._nodes is not None:
                found = compiled(*self._values.values())({**self.joint.environment, **values})
                values = {n: np.broadcast_to(v, len(points)) for n, v in zip(self._values, found, strict=True)}
            above = {n: values[n][:, places[n]] if n in places else values[n][:, None] for n in self._parents}
            of_groups = {**self.joint.environment, **above, group_index(keys).name: groups}

            def known_at(rows: Observed, group: Array) -> dict[str, Any]:
                own = {name: each[:, group] if name in places else each for name, each in above.items()}
                return rows.known(values) | own | {group_index(keys).name: groups[group]}

            known = [known_at(each.rows, each.group) for each in members]
            for own, lift in zip(known, lifts, strict=True):
                own.update(zip(lift.parts, compiled(*lift.parts.values())(own), strict=True))

            def logs_at(nodes: Array) -> tuple[Array, Any, list[Array]]:
                """Each group's prior and likelihood, and each row's, at nodes of shape (count, points, groups)."""
                likelihood, shares = np.zeros(()), []
                for each, own, log_likelihood in zip(members, known, moving, strict=True):
                    shares.append(compiled(log_likelihood)(own | {u: nodes[..., each.group]})[0])
                    likelihood = likelihood + summed(shares[-1] * each.rows.weight, each.group, len(groups))
                return compiled(self._prior)(of_groups | {u: nodes})[0], likelihood, shares

            is_warm = self._nodes is None and (start != cold).any()  # the next draws are much the same
            first = np.repeat(start[:, None], len(points), 1)
            centre, width = _peaks(lambda nodes: np.add(*logs_at(nodes)[:2]), first, rounds if is_warm else _ROUNDS)
            if self._nodes is None and not is_warm:
                start[:] = centre.mean(axis=0), np.exp(np.log(width).mean(axis=0))
            nodes = centre + width * offsets
            prior, likelihood, shares = logs_at(nodes)
            prior, without, back = prior + log_steps, likelihood[..., group_of], np.zeros(1)
            whole = prior + likelihood
            for each, share in zip(members, shares, strict=True):
                without -= summed(share[..., each.held] * each.removed, each.piece, len(group_of))
                if (each.scored != each.removed).any():
                    gain = share[..., each.held] * (each.scored - each.removed)
                    back = back + summed(gain, each.piece, len(group_of))
            without[..., emptied] = 0.0  # exactly, however large the terms that cancel
            without += prior[..., group_of]
            log_whole, whole_error, _ = (each[..., group_of] for each in integral(whole))
            log_without, error, weight = integral(without)
            scored: Any = 0.0
            if back.ndim > 1:
                log_back, back_error, _ = integral(whole[..., group_of] + back)
                scored, error = summed(log_back - log_whole, fold_of, len(folds)), error + back_error
            totals = [summed(each, fold_of, len(folds)) for each in (log_without - log_whole, error + whole_error)]
            by_variable = {}
            for variable, each in zip(self._grouped, members, strict=True) if forecasts else ():
                group = each.group[each.held]
                spots, share = nodes[..., group], weight[..., each.piece]
                if self._nodes is None:  # beside draws, one node drawn at each will do
                    picked = (share.cumsum(axis=0) < generator.random(share.shape[1:])).sum(axis=0, keepdims=True)
                    spots, share = np.take_along_axis(spots, np.minimum(picked, len(t) - 1), 0), np.ones(picked.shape)
                results = compiled(*each.outputs[1:])(known_at(each.rows.take(each.held), group) | {u: spots})
                means = np.array([np.where(share > 1e-30, share * result, 0.0).sum(axis=0) for result in results])
                by_variable[variable] = summed(means, fold_of[each.piece], len(folds))
            if others:
                rest = others.at(Points(values, points.log_weight, points.is_probe))
                totals[0], scored = totals[0] + rest.without, scored + rest.scored
                by_variable |= dict(zip(self._others, rest.forecasts, strict=False))
            return Ratios(totals[0], scored, totals[1], [by_variable[each] for each in self.variables if forecasts])

        return Evaluator(at, (len(t) + 12) * sum(len(each.group) for each in members) + (others.work if others else 0))

    def by_formula(self) -> Conjugate | None:
        """For single rows of one variable, if the effect's law is of a named family with a row and without it."""
        step = next(each for each in self.joint.steps if self._effect.name in each.names)
        span, rows = step.only, self.variables[0].rows
        if self._nodes is None or len(self.variables) > 1 or not (span and span.formula and step.parents <= self.names):
            return None
        masses = [span.log_mass]
        for power in (-REMOVED, SCORED - REMOVED):
            kernel = span.log_kernel + power * rows.log_likelihood
            changed = Span(kernel, span.variable, span.lower, span.upper, False, self.joint.analysis.names)
            if changed.formula is None:
                return None
            proper = call("and", *[call("lt", 0, each) for each in changed.formula.positive])
            masses.append(build.where(proper, changed.log_mass, np.nan))
        return Conjugate(self, self._nodes, [build.substitute(each, self._values) for each in masses])


class Conjugate(Plain):
    """The row's statistics are taken out of its group's. Forecasts have no such formula, so they are integrated."""

    has_levels = True

    def __init__(self, numerical: OwnEffect, nodes: Sequence[Variable], masses: Sequence[Expr]) -> None:
        super().__init__(numerical.variables, nodes, {})
        self.name, self._numerical, (whole, without, scored) = "row taken out of its group", numerical, masses
        rounding = 8 * ROUNDING * magnitude(whole)
        self._expressions = without - whole, scored - whole, rounding, Forecast(ZERO, ZERO, ZERO)

    def expressions(self, variable: HeldOut) -> tuple[Expr, Expr, Expr, Forecast]:
        return self._expressions

    def evaluator(self, folds: Array, level: int, forecasts: bool) -> Evaluator:
        if forecasts:
            return self._numerical.evaluator(folds, level + (not self._nodes), forecasts)
        return super().evaluator(folds, level, forecasts)


def _peaks(log_density: Callable[[Array], Array], start: Array, rounds: int) -> tuple[Array, Array]:
    """Roughly where each density peaks, and how wide it is there, by Newton's method on differences of that width."""
    centre, width = start
    for _ in range(rounds):
        left, middle, right = log_density(centre + width * np.array([-1.0, 0.0, 1.0])[:, None, None])
        bend = np.nan_to_num(2 * middle - left - right, nan=64.0)
        furthest, bend = np.maximum(4, 1 / width), np.maximum(bend, 1e-3)
        step = np.clip(np.nan_to_num((right - left) / 2 / bend), -furthest, furthest)
        change = np.clip(bend**-0.5, 1 / 16, 2)
        centre, width = centre + width * step, width * change
        if (np.abs(step) < 1.5 * change).all() and (np.abs(np.log(change)) < 0.7).all():
            break
    return centre, width


def _integral(logs: Array, power: float) -> tuple[Array, Array, Array]:
    """The log of the sum over the first axis, its relative error, and each term's share.

    Halving a trapezoid rule's step about squares its error, unless there is a kink. A lower `power` is safer.
    """
    top = np.fmax.reduce(logs, axis=0)
    terms = np.exp(np.fmax(logs - top, -np.inf))
    total = terms.sum(axis=0)
    error = np.abs(2 * terms[::2].sum(axis=0) / total - 1) ** power + 3 * (terms[0] + terms[-1]) / total
    return top + np.log(total), error, terms / total
