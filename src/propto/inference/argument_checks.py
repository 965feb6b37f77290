"""Checking that a prior keeps every family's arguments valid, and that users' densities total 1.

Each argument is evaluated at trial values spread over the priors' supports, against the extremes and a spread of the
data. The plainest values that break a rule are named in the refusal.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from propto.algebra.collect import partition
from propto.algebra.node import CONDITIONS
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.engines.coordinates import Coordinate, Kind
from propto.errors import ModelError
from propto.kernel.kernel import Kernel, RangeCheck
from propto.model.distributions.requirements import is_partial
from propto.model.structure import Parameter

_PROBES, _MODERATE_PROBES = 256, 6
_MOST_ROWS = 2000


def check_ranges(kernel: Kernel, environment: Environment) -> None:
    for check in kernel.ranges:
        count = _MODERATE_PROBES if check.is_total else _PROBES
        generator, probes = np.random.default_rng(0), dict(environment)
        for parameter in _ancestry(kernel, check.range.argument.free):
            probes[parameter.name] = _probes(parameter, probes, count, generator, check.is_total)
        _check(check, probes | _data(check, environment), kernel)


def _ancestry(kernel: Kernel, names: frozenset[str]) -> list[Parameter]:
    """The named parameters and those in their bounds, in order."""
    found = []
    for parameter in reversed(kernel.structure.parameters):
        if parameter.name in names:
            found.append(parameter)
            names = names.union(*[piece.lower.free | piece.upper.free for piece in parameter.pieces])
    return found[::-1]


def _probes(
    parameter: Parameter, known: Environment, count: int, generator: np.random.Generator, moderate: bool
) -> Array:
    """Values all over the prior's support, out to its far ends unless they must be `moderate`."""
    u = generator.permutation(np.linspace(-1.3, 1.4, count) if moderate else np.sinh(np.linspace(-4, 4, count)))
    values, everyone = np.empty(count), np.arange(count)
    for place, piece in enumerate(parameter.pieces):
        lower, upper = (np.broadcast_to(evaluate(end, known), count) for end in (piece.lower, piece.upper))
        kinds: dict[tuple[Any, Any], Kind] = {(True, True): "between", (True, False): "above", (False, True): "below"}
        kind = kinds.get((np.isfinite(lower).all(), np.isfinite(upper).all()), "line")
        own = Coordinate(kind, lower, upper, np.zeros(count)).value(np.sinh(u) if kind == "line" else u, everyone)
        own = np.clip(np.rint(own), np.ceil(lower), np.floor(upper)) if piece.kind == "integer" else own
        values[place :: len(parameter.pieces)] = own[place :: len(parameter.pieces)]
    return values


def _data(check: RangeCheck, environment: Environment) -> dict[str, Array]:
    """The data that the argument reads, shaped to broadcast against the parameters' trial values."""
    if check.table:
        columns = environment[check.table].columns
        ends = [f(column) for column in columns.values() if len(column) for f in (np.argmin, np.argmax)]
        size = len(next(iter(columns.values())))
        spread = np.linspace(0, size - 1, min(size, 3 if check.is_total else _MOST_ROWS)).astype(np.intp)
        return {name: column[np.union1d(spread, ends).astype(np.intp), None] for name, column in columns.items()}
    extremes = {name: np.array([[evaluate(end, environment)] for end in ends]) for name, ends in check.extremes.items()}
    return {name: ends if ends[0] <= ends[1] else ends[:0] for name, ends in extremes.items()}


def _check(check: RangeCheck, probes: Environment, kernel: Kernel) -> None:
    rule = check.range
    value = evaluate(rule.argument, probes)
    slack = 1e-12 * np.minimum(np.abs([rule.lower, rule.upper]), 1e300)
    wrong = (value < rule.lower - slack[0]) | (value > rule.upper + slack[1])
    if rule.whole:
        wrong = wrong | (np.abs(value - np.rint(value)) > 1e-9)
    involved = [parameter for parameter in kernel.structure.parameters if parameter.name in rule.argument.free]
    if rule.open and all(piece.kind != "continuous" for parameter in involved for piece in parameter.pieces):
        wrong = wrong | (np.isfinite(value) & ((value == rule.lower) | (value == rule.upper)))
    applies = partition(rule.argument, lambda factor: factor.op in CONDITIONS)[0]  # as in f(x) * (x > 0)
    for part in filter(is_partial, rule.argument.walk()):
        if part.free.issubset(probes):
            wrong = wrong | (np.isnan(value) & (evaluate(applies, probes) > 0) & (evaluate(part.args[0], probes) < 0))
    if not np.any(wrong):
        return
    sizes = sum((np.abs(np.log(np.abs(probes[each.name]) + 1e-300)) for each in involved), np.zeros(np.shape(wrong)))
    worst = np.argmin(np.where(wrong, sizes, np.inf))  # the plainest example

    def example(values: Any) -> float:
        return float(np.broadcast_to(values, np.shape(wrong)).flat[worst])

    where = " and ".join(f"{each.name} = {example(probes[each.name]):.4g}" for each in involved)
    if check.is_total:
        raise ModelError(
            f"{rule.needs}, but it totals {np.exp(example(value)):.6g}{where and f' at {where}'}. "
            "A likelihood must be normalised: include every factor."
        )
    advice = (
        "Give it a prior on the whole numbers"
        if rule.whole
        else "Restrict the prior with Truncated(..., lower=, upper=)"
    )
    raise ModelError(
        f"{rule.needs}, but the prior allows {where}, which makes it {example(value):.4g}. {advice}, or choose another."
    )
