"""Integrating several parameters that no algebra removes: on a grid, one inside another, or by sampling."""

from __future__ import annotations

from functools import cached_property

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.algebra.solve import is_smooth
from propto.engines.cubature import cubature
from propto.engines.step import Step
from propto.engines.target import Density, Target
from propto.errors import ProptoError
from propto.inference.plan import MOST_BY_QUADRATURE, innermost, is_continuous
from propto.inference.pool import Pool

_GRID_WORK = {2: 3e8, 3: 3e9}  # in rows times points; in two dimensions nested quadrature is a good second choice
_ROUGH_GRID_WORK = 3e7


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

    def solve(self, environment: Environment) -> tuple[list[Step], Expr]:
        """The steps, parents first, and what they leave of the log evidence."""
        parameters = self._pool.parameters.values()
        if len(parameters) > MOST_BY_QUADRATURE or any(parameter.keys for parameter in parameters):
            raise ProptoError(f"{', '.join(self._pool.parameters)} are too many for quadrature.")
        if all(map(is_continuous, parameters)):
            target = Target(self._density, environment)
            smooth = is_smooth(self._density.value, frozenset(self._density.coordinates))
            work = _GRID_WORK[len(parameters)] if smooth or len(parameters) > 2 else _ROUGH_GRID_WORK
            if grid := cubature(target, max(work, 2e4 * target.cost)):
                return [grid], build.ZERO
        return self._nested
