"""Integrating several parameters that no algebra removes: on a grid, one inside another, or by sampling."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from propto.algebra import build
from propto.algebra.node import Expr
from propto.engines.cubature import cubature
from propto.engines.spikes import endless_spike
from propto.engines.step import Step
from propto.engines.target import Density, Target
from propto.errors import ProptoError
from propto.inference.plan import MOST_BY_QUADRATURE, innermost, is_continuous
from propto.inference.pool import Pool

if TYPE_CHECKING:
    from propto.inference.joint import Joint

_GRID_WORK = {2: 3e8, 3: 3e9}  # in rows times points; in two dimensions nested quadrature is a good second choice
_ROUGH_GRID_WORK = {2: 3e7, 3: 3e8}
_MOST_NESTED_COST = 40  # in rows: three nested integrals take some 3e7 points


class Remainder:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @cached_property
    def _density(self) -> Density:
        return self._pool.density()

    @cached_property
    def _nested(self) -> tuple[list[Step], Expr]:
        pool = self._pool.copy()
        while pool.parameters:
            pool.eliminate(innermost(pool, pool.ready()))
        return pool.steps[::-1], build.add(*[term.value for term in pool.terms])

    def solve(self, joint: Joint) -> tuple[list[Step], Expr]:
        """The steps, parents first, and what they leave of the log evidence."""
        parameters = self._pool.parameters.values()
        few = len(parameters) <= MOST_BY_QUADRATURE
        if any(parameter.keys for parameter in parameters):
            return self._sampled(joint, None)
        if not all(map(is_continuous, parameters)):
            return self._nested if few else self._sampled(joint, None)
        target = Target(self._density, joint.environment)
        _refuse_spikes(target)
        if few:
            work = (_GRID_WORK if self._density.is_smooth else _ROUGH_GRID_WORK)[len(parameters)]
            if grid := cubature(target, max(work, 2e4 * target.cost)):
                return [grid], build.ZERO
            if len(parameters) == 2 or target.cost <= _MOST_NESTED_COST:
                return self._nested
        return self._sampled(joint, target)

    def _sampled(self, joint: Joint, target: Target | None) -> tuple[list[Step], Expr]:
        from propto.inference.sampling import sampled

        return [sampled(self._pool, target, joint)], build.ZERO


def _refuse_spikes(target: Target) -> None:
    if spike := endless_spike(target):
        location, scale, value = spike
        raise ProptoError(
            f"The posterior of {location} and {scale} is improper, or all in one spike: rows tie at {value:.12g}, "
            f"and their likelihood grows without limit as {location} settles there and {scale} nears 0. "
            f"Give {scale} a prior that keeps it from 0, such as InverseGamma, "
            "or record rounded values as intervals with Censored(..., until=)."
        )
