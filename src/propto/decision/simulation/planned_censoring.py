"""Censoring that can be planned: a flag such as `right=t >= 2` says both which rows are cut short, and where."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.errors import ProptoError
from propto.model.structure import Observation, Structure


class Limit(NamedTuple):
    at: Expr
    is_upper: bool


def is_censored(observation: Observation) -> bool:
    return any(part.censored for part in observation.parts)


def _limits(observation: Observation, structure: Structure) -> Iterator[Limit]:
    """Refuses censoring that does not follow from the value and the inputs."""
    name = observation.name
    observed = {each.name for each in structure.observations}
    for flag in (part.condition for part in observation.parts if part.censored):
        own = [side.op == "sym" and side.name == name for side in flag.args]
        if flag.op != "le" or sum(own) != 1 or flag.args[own[0]].free & observed:
            raise ProptoError(
                f"{name} is censored, but the model does not say how future rows will come to be so. "
                f"Write the limit in the flag, as in right={name} >= 2 or left={name} <= 0.1."
            )
        if any(piece.kind != "continuous" for piece in structure.distributions[name].pieces):
            raise ProptoError(f"{name} can fall exactly on its limit, so its censoring cannot be simulated.")
        yield Limit(flag.args[own[0]], is_upper=own[1])


def limit_inputs(structure: Structure) -> set[str]:
    """The inputs that say where rows are cut short. Any other kind of censoring is refused."""
    return {name for each in structure.observations for limit in _limits(each, structure) for name in limit.at.free}


def recorded(structure: Structure, drawn: dict[str, Array], inputs: Environment) -> dict[str, Array]:
    """The samples as they are written down: a value beyond a limit becomes the limit."""
    seen = dict(drawn)
    for observation in structure.observations:
        for limit in _limits(observation, structure):
            cut = np.minimum if limit.is_upper else np.maximum
            seen[observation.name] = cut(seen[observation.name], evaluate(limit.at, inputs))
    return seen
