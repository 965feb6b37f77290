"""Ancestral sampling, of many cases at once: parameters from the prior, then samples given the parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.errors import ImproperError, ProptoError
from propto.inference.normalising_constants import computable
from propto.model.distributions.distribution import Custom, Distribution, Draw
from propto.model.structure import Structure
from propto.queries import law_of_density


def value_of(e: Expr, environment: Environment) -> Any:
    """Like `evaluate`, for an expression that may hold integrals."""
    return evaluate(computable(e), environment)


def require(holds: Expr, needs: str, shown: Sequence[str], environment: Environment) -> None:
    """Refuse the first row on which a condition fails, with its values of the `shown` names."""
    broken = np.atleast_1d(value_of(holds, environment) == 0)
    if broken.any():
        values = [f"{name} = {np.resize(environment[name], broken.argmax() + 1)[-1]:.15g}" for name in shown]
        raise ProptoError(f"{' and '.join(values)}, but {needs}.")


@np.errstate(all="ignore")
def drawn(
    distribution: Distribution, environment: Environment, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """One draw for each element of `shape`, to which the values in the environment broadcast."""
    if not all(np.all(np.isfinite(value_of(piece.log_total, environment))) for piece in distribution.pieces):
        raise ImproperError(f"The prior of {distribution.variable.name} is improper, so nothing can be drawn from it.")
    if isinstance(distribution, Custom):
        return _from_density(distribution, environment, shape, rng)
    return distribution.sample(Draw(rng, environment, shape, value_of))


def _from_density(custom: Custom, environment: Environment, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Integrates once for each set of arguments, where inverting the cdf would do so at every step of every draw."""
    (piece,) = custom.pieces
    names = (piece.log_density.free | piece.lower.free | piece.upper.free) - {custom.variable.name}
    batch = np.broadcast_shapes((1,) * len(shape), *[np.shape(environment[name]) for name in names])
    given = {name: np.broadcast_to(environment[name], batch).ravel() for name in names}
    size = int(np.prod(batch))
    law = law_of_density(custom.variable, piece, given, size)
    member = np.broadcast_to(np.arange(size).reshape(batch), shape).ravel()
    values = np.empty(len(member))
    values[np.argsort(member, kind="stable")] = law.draw((len(member) // size,), rng).T.ravel()
    return values.reshape(shape)


def draw_parameters(
    structure: Structure,
    inputs: Environment,
    size: int,
    rng: np.random.Generator,
    fixed: Mapping[str, Any] | None = None,
) -> dict[str, Array]:
    """`size` values of each parameter: from its prior, unless `fixed` gives one number or `size` of them."""
    values: dict[str, Array] = {}
    for parameter in structure.parameters:
        name = parameter.name
        if fixed and name in fixed:
            values[name] = np.broadcast_to(np.asarray(fixed[name], dtype=float), size)
        elif name in structure.distributions:
            values[name] = drawn(structure.distributions[name], {**inputs, **values}, (size,), rng)
        else:
            raise ProptoError(f"Samples cannot be simulated from the prior of {name}.")
    return values


def draw_samples(
    structure: Structure,
    inputs: Environment,
    parameters: Mapping[str, Array],
    rows: int | Mapping[str, int],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """An array (size, rows) of each observed variable, uncensored, for parameters of shape (size,).

    An input is a number or has one value a row. `rows` may give each variable its own number.
    """
    size = len(next(iter(parameters.values())))
    known = {**inputs, **{name: values[:, None] for name, values in parameters.items()}}
    names = {observation.name for observation in structure.observations}
    for name, distribution in structure.distributions.items():  # each comes after those that it uses
        if name in names:
            known[name] = drawn(distribution, known, (size, rows[name] if isinstance(rows, Mapping) else rows), rng)
    return {name: known[name] for name in structure.distributions if name in names}
