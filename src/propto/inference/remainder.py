"""Several parameters that no algebra removes: their form, which a model keeps, and the problem that one fit poses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.modes.multistart import Peak, find_peaks
from propto.engines.modes.spikes import endless_spike
from propto.engines.sampling.importance import Stratum
from propto.engines.step import Step
from propto.engines.target_density import Density, Target
from propto.errors import DataError, ImproperError, NotSettledError, ProptoError
from propto.inference.elimination import Pool
from propto.inference.labels import Groupings
from propto.inference.latent.structure import LatentStructure, latent_structure
from propto.inference.plan import innermost, is_continuous
from propto.inference.sampling.change_points import change_point, runs
from propto.inference.sampling.enumeration import cases

Solved = tuple[list[Step], Expr]  # the steps, parents first, and what they leave of the log evidence


class DivergenceError(Exception):
    """The mass of a remainder grows without end along some direction."""


class Remainder:
    """The algebra that every fit of a model shares."""

    def __init__(self, pool: Pool) -> None:
        views = {name: each for name, each in pool.parameters.items() if each.of}
        own = {name: each for name, each in pool.parameters.items() if name not in views}
        self.pool = pool = replace(pool, parameters=own, views=views)
        self.is_grouped = any(each.keys for each in pool.parameters.values()) or any(term.keys for term in pool.terms)
        self.discrete = [name for name, parameter in pool.parameters.items() if not is_continuous(parameter)]
        self.replanned: Cache[Any, Any] = Cache(most=8)  # with its groups written out, for each layout of them

    @cached_property
    def density(self) -> Density:
        return self.pool.density()

    @cached_property
    def latent(self) -> LatentStructure | str:
        return latent_structure(self.pool)

    @cached_property
    def nested(self) -> Solved:
        return nested(self.pool.copy())


def nested(pool: Pool) -> Solved:
    """Integrate out all of a pool's parameters, one inside another."""
    while pool.parameters:
        pool.eliminate(innermost(pool, pool.ready()))
    return pool.steps[::-1], build.add(*[term.value for term in pool.terms])


@dataclass
class IntegrationProblem:
    """All that an engine is given. What several routes need is worked out once, when the first asks for it."""

    remainder: Remainder
    environment: dict[str, Any]  # to which a route may add statistics of its own
    labels: Groupings
    seed: int | None
    accuracy: float | None = None  # the largest error that a sampled step may have, in sd, if the user has set one
    pilot: dict[str, Array] | None = None  # coordinates of some rough draws, which a route that declined has left

    @property
    def pool(self) -> Pool:
        return self.remainder.pool

    @cached_property
    def change_point(self) -> tuple[str, Array] | None:
        """A continuous parameter in which the density jumps at the rows, and the values at which it does."""
        is_plain = not self.remainder.is_grouped and not self.remainder.discrete
        return change_point(self.pool, self.environment) if is_plain else None

    @cached_property
    def target(self) -> Target | None:
        """The joint density, if all the parameters are continuous and shared."""
        if self.remainder.is_grouped or self.remainder.discrete:
            return None
        target = Target(self.remainder.density, self.environment)
        if spike := endless_spike(target):
            location, scale, value = spike
            raise ImproperError(
                f"The posterior of {location} and {scale} is improper, or all in one spike: rows tie at {value:.12g}, "
                f"and their likelihood grows without limit as {location} settles there and {scale} nears 0. "
                f"Give {scale} a prior that keeps it from 0, such as InverseGamma, "
                "or record rounded values as intervals with Censored(..., until=)."
            )
        return target

    @cached_property
    def peaks(self) -> list[Peak] | None:
        """The target's modes. None if there is no target, or a wave in two parameters has too many to list."""
        if (target := self.target) is None:
            return None
        try:
            return find_peaks(target)
        except NotSettledError:  # nested integrals sweep a wave's whole range, however many peaks it has
            if target.dimensions == 2 and any(sweep.has("wave") for sweep in target.density.sweeps):
                return None
            raise

    @cached_property
    def strata(self) -> list[Stratum]:
        """For samplers: the density and its modes at each value of any discrete parameters. With groups, none."""
        pool, names = self.pool, tuple(self.pool.parameters)
        if self.seed is not None and not (isinstance(self.seed, int | np.integer) and self.seed >= 0):
            raise ProptoError(f"seed must be a whole number, 0 or more, but it is {self.seed!r}.")
        if empty := [name for name, each in pool.parameters.items() if each.keys and not self.labels(each.keys).size]:
            raise DataError(f"There are no rows, so there are no groups in which to sample {listed(empty)}.")
        if self.remainder.is_grouped:
            return []
        if self.change_point:
            strata = runs(pool, self.environment, *self.change_point)
        elif self.target:
            strata = [Stratum(self.target, self.peaks or [], names)]
        else:
            strata = [Stratum(each, find_peaks(each), names, rest) for each, rest in cases(pool, self.environment, {})]
        return [each for each in strata if each.peaks or _is_possible(each.target)]


def _is_possible(target: Target) -> bool:
    return bool((target(target.scattered(1024, np.random.default_rng(0))) > -np.inf).any())
