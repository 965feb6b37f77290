"""The rows that a fit used, held in memory, with each row's own log likelihood and distribution function."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import MINUS_INF, ONE, ZERO, call, where
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.caching import cached_property
from propto.data import Source
from propto.data.columns import Place, nowhere
from propto.data.plan import RowPlan
from propto.data.reduction import Router
from propto.inference.joint import Joint
from propto.inference.labels import places_among
from propto.inference.normalising_constants import computable
from propto.kernel.ledger import group_index
from propto.model.distributions.categories import labels_key
from propto.model.distributions.distribution import Distribution
from propto.model.structure import Covariance, Observation, Part, Structure


class Forecast(NamedTuple):
    """What a distribution says of a row: the chance of a lower value, the chance of the row's own, and its mean."""

    below: Expr
    tied: Expr
    mean: Expr


@dataclass(eq=False)
class Observed:
    """One observed variable. Its expressions are in the parameters, the fit's constants and the names of `columns`."""

    joint: Joint
    observation: Observation
    plan: RowPlan
    columns: Mapping[str, Array]
    weight: Array
    place: Array  # of each row in its table
    length: int  # of that table
    where: Place  # words for a place

    @property
    def name(self) -> str:
        return self.observation.name

    @property
    def cell(self) -> Array:
        """Each row's group of all the variable's keys."""
        return self.columns[group_index(self.observation.keys).name]

    @property
    def distribution(self) -> Distribution | None:
        """A row that is a vector has none."""
        return self.joint.plan.structure.distributions.get(self.name)

    def take(self, rows: Array) -> Observed:
        """What has been worked out about the expressions is kept."""
        some = copy.copy(self)
        some.columns = {name: values[rows] for name, values in self.columns.items()}
        some.weight, some.place = self.weight[rows], self.place[rows]
        return some

    def ready(self, e: Expr) -> Expr:
        """One of the model's own expressions, as these columns can evaluate it."""
        return build.substitute(self.plan.numeric(computable(e)), self.joint.plan.fixed)

    def of_data(self, e: Expr) -> Array:
        known = {**self.joint.environment, **self.columns}
        return np.broadcast_to(evaluate(self.ready(e), known), self.place.shape)

    @cached_property
    def log_likelihood(self) -> Expr:
        def whole(part: Part) -> Expr:
            possible = call("and", ONE, *[call("le", 0, each) for each in part.constraints])
            return where(part.condition, where(possible, part.log_density, MINUS_INF), ZERO)

        parts = map(whole, self.observation.parts)
        return self.ready(build.add(*parts, _scatter(self.observation, self.joint.plan.structure)))

    @cached_property
    def parameters(self) -> frozenset[str]:
        return self.log_likelihood.free & self.joint.analysis.names

    @cached_property
    def groups(self) -> dict[str, Array]:
        """For each grouped parameter that it involves, the group of each of its cells."""
        grouped = (each for each in self.joint.plan.structure.parameters if each.keys and each.name in self.parameters)
        return {each.name: self.joint.labels.places_of(each, self.observation.keys, True) for each in grouped}

    @cached_property
    def value(self) -> Expr:
        """The observed number. A label is its position, from 0."""
        x, labels = self.distribution, self.joint.plan.structure.labels.get(labels_key(self.name))
        assert x is not None
        return build.add(*[n * build.is_label(x.variable, s) for n, s in enumerate(labels)]) if labels else x.variable

    @property
    def censoring(self) -> Expr:
        """0 for an exact value, 1 if the real one is above it, 2 if below, and 3 plus the width of an interval."""
        return self.observation.context.get("censoring", ZERO)

    @property
    def has_inputs(self) -> bool:
        """Whether its distribution differs from row to row."""
        assert self.distribution is not None
        used = self.distribution.log_density.free - {self.name}
        return bool(self.groups) or not used.isdisjoint(self.observation.columns)

    @property
    def is_pooled(self) -> bool:
        """Whether it has group effects whose prior is itself fitted."""
        parameters = {each.name: each for each in self.joint.plan.structure.parameters}
        own = [parameters[parameters[name].of or name] for name in self.groups]
        above = [e.free - {each.name} for each in own for piece in each.pieces for e in piece.parts]
        return any(each.process for each in own) or not parameters.keys().isdisjoint(frozenset().union(*above))

    @cached_property
    def forecast(self) -> Forecast:
        """Given the parameters. A censored row is tied with every value that it may have."""
        law, unknown = self.distribution, build.const(np.nan)
        if law is None:
            return Forecast(unknown, unknown, unknown)
        point = build.symbol("#value", self.value.nonnegative)  # an integral in the cdf has the variable's own name
        logs = (computable(law.log_cdf(point, before)) for before in (True, False))
        below, up_to = (build.exp(build.substitute(each, {point.name: self.value})) for each in logs)
        below = where(call("lt", law.lower, self.value), below, ZERO)
        continuous = {piece.kind == "continuous" for piece in law.pieces}
        tied = (
            ZERO if continuous == {True} else build.exp(self.log_likelihood) if len(continuous) == 1 else up_to - below
        )
        if self.censoring is not ZERO:
            is_exact, is_left = (call("eq", self.censoring, code) for code in (0, 2))
            below = where(is_exact, below, where(is_left, ZERO, up_to))
            tied = where(is_exact, tied, build.exp(self.log_likelihood))
        return Forecast(*map(self.ready, (below, tied, law.mean or unknown)))

    def known(self, values: Mapping[str, Array]) -> dict[str, Any]:
        """An environment of shape (points, rows), from parameters of shape (points,) or (points, groups)."""
        own = {name: values[name] for name in self.parameters & values.keys()}
        at_rows = {n: v[:, self.groups[n][self.cell]] if n in self.groups else v[:, None] for n, v in own.items()}
        at_rows = {name: each.astype(float, copy=False) for name, each in at_rows.items()}
        return {**self.joint.environment, **self.columns, **at_rows}


def observed_in(joint: Joint, source: Source) -> list[Observed]:
    """For a source whose columns are all in memory, and are the fit's. A variable with no rows is left out."""
    router, found = Router(source), []
    for observation, request in zip(joint.plan.structure.observations, joint.analysis.requests, strict=True):
        plan, keys = RowPlan(request), observation.keys
        for part in observation.parts:
            plan.numeric(build.add(part.condition, part.log_density))
        held = {name: source.held[name] for name in plan.names if name in source.held}
        rows = router.rows(plan, held)
        block = rows.block(0, rows.length)
        columns = {name: values for name, values in block.values.items() if np.ndim(values)}
        cell = np.zeros(block.length, dtype=np.intp)
        if rows.groups is not None:
            cell = places_among(keys, joint.reduced.labels[keys], keys, rows.groups.labels)[block.group]
        columns[group_index(keys).name] = cell
        weight = np.ones(block.length) if block.weight is None else block.weight
        place = np.arange(rows.length) if block.kept is None else block.kept
        words = next((column.place for column in held.values() if not column.scalar), nowhere)
        if block.length:
            found.append(Observed(joint, observation, plan, columns, weight, place, rows.length, words))
    return found


def _scatter(observation: Observation, structure: Structure) -> Expr:
    """The part of a normal row's log density that a Wishart block keeps for itself."""
    if (scatter := observation.scatter) is None:
        return ZERO
    prior = next(each for each in structure.joints if isinstance(each, Covariance) and each.name == scatter.matrix)
    means = prior.mean if scatter.about_mean else [ZERO] * len(scatter.values)
    residuals = [(value - mean) * scatter.weight**0.5 for value, mean in zip(scatter.values, means, strict=True)]
    entries = [entry for row in prior.matrix for entry in row]
    return build.opaque(partial(_normal_kernel, len(residuals), prior.precision), *residuals, *entries)


def _normal_kernel(size: int, is_precision: bool, _: Environment, *inputs: Any) -> Array:
    residual, matrix = (np.stack(np.broadcast_arrays(*each), axis=-1) for each in (inputs[:size], inputs[size:]))
    matrix = matrix.reshape(*matrix.shape[:-1], size, size)
    precision = matrix if is_precision else np.linalg.inv(matrix)
    squares = np.einsum("...i,...ij,...j->...", residual, precision, residual)
    return np.asarray((np.linalg.slogdet(precision)[1] - squares) / 2)
