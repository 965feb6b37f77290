"""Fitting a `Smooth`: its values are written in a basis, whose Normal coefficients are fitted in their place.

The rows keep their statistics by label, so the basis can be chosen, and enlarged, without them. After a fit, the slope
and curvature of the likelihood along each function that was left out say how far that function would have moved the
curve. The largest such move, in posterior sd, is the error that the fit states.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.data.request import Reduced
from propto.engines.conjugate.gaussian import gaussian_block
from propto.engines.step import Fit, Step, coefficient_name
from propto.errors import DataError, ModelError, NotSettledError
from propto.families import FAMILIES
from propto.inference.elimination import ModelTerms, Pool, group_count
from propto.inference.identical_groups import GroupTable, sums_over_groups
from propto.inference.labels import Groupings
from propto.inference.log_joint import in_groups
from propto.inference.plan import eliminated
from propto.inference.processes.basis import Basis
from propto.inference.remainder import IntegrationProblem, Remainder, Solved
from propto.inference.routes import solve
from propto.kernel.kernel import Term
from propto.kernel.ledger import group_index
from propto.kernel.squares import as_square
from propto.model.distributions.distribution import Standard
from propto.model.structure import FROM_FIRST_FIT, Parameter, Structure
from propto.numerics.tolerances import SMOOTH
from propto.routing import Choice, Shortcut

Keys = tuple[str, ...]

FIRST_SIZE, MOST_SIZE = 60, 600
_MOST_ON_GRID, _LINE = 75, (MINUS_INF, INF)
_KNOTS, _DRAWS = 400, 32


def _ends(parameter: Parameter) -> tuple[str, str]:
    return f"{parameter.name} from{FROM_FIRST_FIT}", f"{parameter.name} to{FROM_FIRST_FIT}"


def with_ranges(reduced: Reduced, structure: Structure) -> Reduced:
    """With the range of each smooth's key among the scalars, unless an earlier fit has put it there."""
    for parameter in structure.parameters:
        if parameter.is_smooth and _ends(parameter)[0] not in reduced.scalars:
            positions = np.unique(Groupings(reduced, structure)(parameter.keys).positions).tolist()
            if len(positions) < 2:
                raise DataError(f"A Smooth needs at least two different values of {parameter.keys[-1]}.")
            ends = dict(zip(_ends(parameter), (positions[0], positions[-1]), strict=True))
            reduced = replace(reduced, scalars={**reduced.scalars, **ends})
    return reduced


class Curve(Step):
    """A smooth's values at its labels, from its coefficients. These have a value for each copy, if there are copies."""

    method = "closed form"
    log_mass = ZERO

    def __init__(self, parameter: Parameter, problem: IntegrationProblem, size: int | None) -> None:
        assert parameter.process is not None
        self.parameter, self._pool, self._labels, self.sd = (
            parameter,
            problem.pool,
            problem.labels,
            parameter.process.sd,
        )
        labels, copy_keys = problem.labels(parameter.keys), parameter.keys[:-1]
        lower, upper = (float(problem.environment[name]) for name in _ends(parameter))
        size = size or FIRST_SIZE // (2 if copy_keys else 1)
        self.basis = Basis(labels.positions, labels.rows, (lower, upper), size, max(_KNOTS, 2 * size))
        self.design = self.basis.at(labels.positions)
        symbols = [build.symbol(coefficient_name(parameter.name, k)) for k in range(self.basis.size)]
        priors = [Standard(FAMILIES["Normal"], each, (ZERO, self.sd)).pieces for each in symbols]
        self.coefficients = [Parameter(s, copy_keys, p, (), ()) for s, p in zip(symbols, priors, strict=True)]
        self._copy = problem.labels.places(copy_keys, parameter.keys, False) if copy_keys else labels.copies
        self.names, self.grouped = (parameter.name,), {parameter.name: parameter.keys}
        self.parents = frozenset(each.name for each in symbols) | (self.sd.free & problem.pool.names)

    def describe(self, environment: Environment) -> str:
        return f"{self.parameter.name}: a smooth curve, through {self.basis.size} basis functions"

    def design_of(self, name: str) -> tuple[Sequence[str], Array] | None:
        return None if self.parameter.keys[:-1] else ([each.name for each in self.coefficients], self.design)

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        values = np.stack([np.reshape(known[each.name], (size, -1)) for each in self.coefficients], axis=-1)
        found = np.empty((size, len(self.design)))
        for copy in range(values.shape[1]):
            found[:, self._copy == copy] = values[:, copy] @ self.design[self._copy == copy].T
        return {self.parameter.name: found}

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        """The model has no density for a smooth, so that of the coefficients' prior is taken out again."""
        prior = Term(build.add(*[each.pieces[0].log_density for each in self.coefficients]), self.parameter.keys[:-1])
        points = {name: known[name] for name in self.parents}
        return self.draws_given(fit, known, len(levels), generator), -self._each(prior, known, points).sum(axis=1)

    def _each(self, term: Term, environment: Environment, points: Mapping[str, Array]) -> Array:
        named = (*self._pool.parameters.values(), *self._pool.views.values(), *self.coefficients)
        return in_groups(term, {each.name: each.keys for each in named}, self._labels, environment, points)

    def needed_size(self, environment: Environment, draws: Mapping[str, Array], aim: float) -> int:
        """For an error within `aim`, judged from some joint draws. It also sets the `error` of the present size."""
        basis, (slopes, curvatures) = self.basis, self._derivatives(environment, draws)
        variances = self._each(Term(self.sd**2, self.parameter.keys[:-1]), environment, draws)
        errors, needed = np.zeros(basis.at_knots.shape[1] + 1), basis.size
        for copy, variance in enumerate(variances.T):
            own = self._copy == copy
            each, last_signal = basis.truncation(np.flatnonzero(own), slopes[:, own], curvatures[own], variance)
            errors, needed = np.maximum(errors, each), max(needed, last_signal * 3 // 2)
        self.error = float(errors[basis.size])
        if self.error > aim:
            needed = max(needed, basis.size * 5 // 4, int(np.sum(errors > aim / 2)))
        needed = min(needed, len(errors) - 1, MOST_SIZE)
        if needed == basis.size and not self.error <= SMOOTH.worst:
            key = self.parameter.keys[-1]
            raise NotSettledError(
                f"The data show finer detail in {self.parameter.name} than {basis.size} basis functions can follow. "
                f"Model any cycle with sin and cos, spread out a skewed {key} as by its log, or use a RandomWalk."
            )
        return needed

    def _derivatives(self, environment: Environment, draws: Mapping[str, Array]) -> tuple[Array, Array]:
        """Of the log likelihood in each value: its slope at each draw, and minus its mean curvature."""
        values = draws[self.parameter.name]
        slopes, curvatures, step = np.zeros(values.shape), np.zeros(values.shape[1]), values.std(axis=0).mean() / 4
        for term in self._pool.terms:
            for each in self.uses(term.value):
                behind, here, ahead = (
                    self._each(term, environment, {**draws, each.name: draws[each.name] + side * step})
                    for side in (-1, 0, 1)
                )
                places = self._labels.places_of(each, term.keys, group_index(term.keys).name in term.value.free)
                np.add.at(slopes.T, places, _finite(ahead - behind).T / (2 * step))
                np.add.at(curvatures, places, _finite(2 * here - ahead - behind).mean(axis=0) / step**2)
        return slopes, curvatures

    def uses(self, e: Expr) -> list[Parameter]:
        """The smooth and its views, as far as they stand in `e`."""
        views = [each for each in self._pool.views.values() if each.of == self.parameter.name]
        return [each for each in (self.parameter, *views) if each.name in e.free]

    def expanded(self, e: Expr, keys: Keys, environment: dict[str, Any]) -> Expr:
        """In the coefficients, for each group of `keys`. The functions' values there go into the environment."""
        index, values = group_index(keys), {}
        for each in self.uses(e):
            if each.keys[:-1] != self.parameter.keys[:-1]:
                raise ModelError(f"In {each.name}, only the last key of a Smooth can be replaced by another column.")
            if index.name not in e.free and len(self._labels.columns(keys, True)[0]) != self._labels(keys).size:
                raise DataError(f"To use {each.name} in a prior, every observed variable needs the same groups.")
            names = [f"{each.name}#{k}{index.name}" for k in range(self.basis.size)]
            environment.update(zip(names, self.design[self._labels.places_of(each, keys, True)].T.copy(), strict=True))
            pairs = zip(self.coefficients, names, strict=True)
            values[each.name] = build.add(*[c.symbol * build.at(name, index) for c, name in pairs])
        return build.substitute(e, values)


def _finite(values: Array) -> Array:
    """A step across a bound tells nothing."""
    return np.where(np.isfinite(values), values, 0.0)


def larger_bases(
    curves: Mapping[str, Curve],
    steps: Iterable[Step],
    environment: Environment,
    draw: Callable[[int, np.random.Generator], Mapping[str, Array]],
) -> dict[str, int]:
    """The sizes with which to fit again, or none if these bases will do. A sample's own error allows a coarser one."""
    aim = max([SMOOTH.tolerance, *(step.error / 2 for step in steps if step.method == "sampling")])
    draws = draw(_DRAWS, np.random.default_rng(0))
    sizes = {name: curve.needed_size(environment, draws, aim) for name, curve in curves.items()}
    return sizes if any(sizes[name] > curve.basis.size for name, curve in curves.items()) else {}


def with_bases(problem: IntegrationProblem, curves: Mapping[str, Curve]) -> tuple[Solved, Choice | None]:
    """Solve a problem with these curves' coefficients in place of its smooths. It may need no engine."""
    pool = _in_coefficients(problem.pool, curves, problem.environment)
    planned = Shortcut.SMOOTH_ON_GRID.attempt(lambda: _as_regression(problem, pool.copy()))
    (steps, leftover), choice = planned or solve(replace(problem, remainder=Remainder(pool)))
    return ([*steps, *curves.values()], leftover), choice


def _as_regression(problem: IntegrationProblem, pool: Pool) -> tuple[Solved, Choice | None] | None:
    """Planned as any other, if the coefficients are few and exactly Normal, and a small grid holds what is left."""
    if pool.constraints or any(each.keys for each in pool.parameters.values()) or len(pool.names) > _MOST_ON_GRID:
        return None
    smooths, groupings = frozenset(problem.pool.names - pool.names), {term.keys for term in pool.terms} - {()}
    parts = separate(problem.pool.log_kernel(smooths), smooths)
    if not all(feature is ONE or as_square(feature, factor, smooths) for feature, factor in parts.items()):
        return None
    pool.sum_groups()
    free = [name for name, each in pool.parameters.items() if [(p.lower, p.upper) for p in each.pieces] == [_LINE]]
    block = gaussian_block(pool.log_kernel(frozenset(free)), free, pool.names)
    if block is None or len(pool.names) - len(block.names) > 2:
        return None
    pool.eliminate(block)
    (steps, rest, constant), environment = eliminated(pool), problem.environment
    for keys in groupings:
        index, size = group_index(keys).name, len(problem.labels.columns(keys, True)[0])
        environment[group_count(keys).name] = float(size)
        for name, summands in sums_over_groups(steps, rest, constant)[index,].items():
            environment[name] = GroupTable(summands, index, size, dict(environment))
    if not rest:
        return (list(steps), constant), None
    scales = replace(problem, remainder=Remainder(*rest))
    if len(scales.peaks or ()) != 1:
        return None
    (first, leftover), choice = solve(scales)
    return ([*first, *steps], constant + leftover), choice


def _in_coefficients(pool: Pool, curves: Mapping[str, Curve], environment: dict[str, Any]) -> Pool:
    def expanded(e: Expr, keys: Keys) -> Expr:
        for curve in curves.values():
            e = curve.expanded(e, keys, environment)
        return e

    parameters: dict[str, Parameter] = {}
    own = {name: curve.coefficients for name, curve in curves.items()}
    for name, each in pool.parameters.items():
        pieces = tuple(piece.changed(partial(expanded, keys=each.keys)) for piece in each.pieces)
        parameters |= {new.name: new for new in own.get(name, [replace(each, pieces=pieces)])}
    views = {name: each for name, each in pool.views.items() if each.of not in own}
    terms, constraints = (
        [Term(expanded(t.value, t.keys), t.keys) for t in ts] for ts in (pool.terms, pool.constraints)
    )
    changed = {before.value: after.value for before, after in zip(pool.terms, terms, strict=True)}
    model = ModelTerms(tuple(changed.get(e, e) for e in pool.model.terms), pool.model.unknowns.union(parameters))
    priors = [Term(each.pieces[0].log_density, each.keys) for each in chain(*own.values())]
    return Pool(parameters | views, terms + priors, constraints, [], model)
