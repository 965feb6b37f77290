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
from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.data.request import Reduced
from propto.engines.step import Fit, Step, coefficient_name
from propto.errors import DataError, ModelError, NotSettledError
from propto.families import FAMILIES
from propto.inference.elimination import Pool
from propto.inference.labels import Groupings
from propto.inference.log_joint import in_groups
from propto.inference.processes.basis import Basis
from propto.inference.remainder import IntegrationProblem, Remainder
from propto.kernel.kernel import Term
from propto.kernel.ledger import group_index
from propto.model.distributions.distribution import Standard
from propto.model.structure import FROM_FIRST_FIT, Parameter, Structure
from propto.numerics.tolerances import SMOOTH

Keys = tuple[str, ...]

FIRST_SIZE, MOST_SIZE = 70, 600
_KNOTS = 400, 1500  # the fewest and the most, where there are more labels
_DRAWS = 32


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
        self.parameter, self.sd = parameter, parameter.process.sd
        self._pool, self._labels = problem.pool, problem.labels
        self._aim = min(SMOOTH.tolerance, (problem.accuracy or 1) / 2)
        labels, copy_keys = problem.labels(parameter.keys), parameter.keys[:-1]
        lower, upper = (float(problem.environment[name]) for name in _ends(parameter))
        size = size or FIRST_SIZE // (2 if copy_keys else 1)
        self.basis = Basis(labels.positions, labels.rows, (lower, upper), size, int(np.clip(4 * size, *_KNOTS)))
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

    def needed_size(self, environment: Environment, draws: Mapping[str, Array], allowed: float) -> int:
        """To meet its aim, or any larger `allowed` error, judged from some joint draws. It also sets the `error`."""
        aim = max(self._aim, allowed)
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
        """In the coefficients, for each group of `keys`."""
        index, values = group_index(keys), {}
        for each in self.uses(e):
            if each.keys[:-1] != self.parameter.keys[:-1]:
                raise ModelError(f"In {each.name}, only the last key of a Smooth can be replaced by another column.")
            if index.name not in e.free and len(self._labels.columns(keys, True)[0]) != self._labels(keys).size:
                raise DataError(f"To use {each.name} in a prior, every observed variable needs the same groups.")
            values[each.name] = self.at(self._labels.places_of(each, keys, True), keys, environment, each.name)
        return build.substitute(e, values)

    def at(self, places: Array | slice, keys: Keys, environment: dict[str, Any], tag: str) -> Expr:
        """Its value at one of these `places` for each group of `keys`. The functions' values join the environment."""
        index = group_index(keys)
        names = [f"{each.name} {tag}{index.name}" for each in self.coefficients]
        environment.update(zip(names, self.design[places].T.copy(), strict=True))
        return build.add(*[c.symbol * build.at(name, index) for c, name in zip(self.coefficients, names, strict=True)])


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
    allowed = max((step.error / 2 for step in steps if step.method == "sampling"), default=0.0)
    draws = draw(_DRAWS, np.random.default_rng(0))
    sizes = {name: curve.needed_size(environment, draws, allowed) for name, curve in curves.items()}
    return sizes if any(sizes[name] > curve.basis.size for name, curve in curves.items()) else {}


def in_coefficients(problem: IntegrationProblem, curves: Mapping[str, Curve]) -> IntegrationProblem:
    """With these curves' coefficients in place of its smooths. They become the multilevel engine's dense block."""
    pool, environment = problem.pool, problem.environment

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
    priors = [Term(each.pieces[0].log_density, each.keys) for each in chain(*own.values())]
    return replace(problem, remainder=Remainder(Pool(parameters | views, terms + priors, constraints, [], pool.model)))
