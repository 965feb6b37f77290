"""Integrating several parameters that no algebra removes: on a grid, one inside another, or by sampling."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.solve import switches
from propto.engines.cubature.step import cubature
from propto.engines.modes.multistart import Peak, find_peaks
from propto.engines.modes.spikes import endless_spike
from propto.engines.step import Step
from propto.engines.target_density import Density, Target
from propto.errors import ImproperError, NotSettledError
from propto.inference.elimination import Pool
from propto.inference.plan import MOST_BY_QUADRATURE, innermost, is_continuous

if TYPE_CHECKING:
    from propto.inference.joint import Joint

_GRID_WORK = {2: 3e8, 3: 3e9}  # in rows times points; in two dimensions nested quadrature is a good second choice
_ROUGH_GRID_WORK = {2: 3e7, 3: 3e8}
_RUGGED_GRID_WORK = 2e7  # in three dimensions, where each of a mixture's modes takes a grid and sampling does well
_MOST_KINKED_COST = 100  # in rows, each with a kink that crosses every other row's
_MOST_NESTED_COST = 40  # in rows: three nested integrals take some 3e7 points


class Remainder:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @cached_property
    def _density(self) -> Density:
        return self._pool.density()

    @cached_property
    def _nested(self) -> tuple[list[Step], Expr]:
        return _nested(self._pool.copy())

    def solve(self, joint: Joint) -> tuple[list[Step], Expr]:
        """The steps, parents first, and what they leave of the log evidence."""
        parameters = self._pool.parameters.values()
        few = len(parameters) <= MOST_BY_QUADRATURE
        if any(parameter.keys for parameter in parameters):
            return self._sampled(joint, None, [])
        if not all(map(is_continuous, parameters)):
            return self._nested if few else self._sampled(joint, None, [])
        target = Target(self._density, joint.environment)
        _refuse_spikes(target)
        try:
            peaks = find_peaks(target)
        except NotSettledError:  # nested integrals sweep a wave's whole range, however many peaks it has
            if len(parameters) == 2 and any(sweep.has("wave") for sweep in self._density.sweeps):
                return self._nested
            raise
        if few:
            work = (_GRID_WORK if self._density.is_smooth else _ROUGH_GRID_WORK)[len(parameters)]
            work = _RUGGED_GRID_WORK if len(parameters) == 3 and self._density.is_rugged else work
            if grid := cubature(target, peaks, max(work, 2e4 * target.cost)):
                return [grid], build.ZERO
            if _is_worth_nesting(target):
                modes = _landmarks(target, peaks)
                return _nested(replace(self._pool.copy(), modes=modes)) if modes else self._nested
        return self._sampled(joint, target, peaks)

    def _sampled(self, joint: Joint, target: Target | None, peaks: list[Peak]) -> tuple[list[Step], Expr]:
        from propto.inference.sampling.samplers import sampled

        return [sampled(self._pool, target, peaks, joint)], build.ZERO


def _is_worth_nesting(target: Target) -> bool:
    """Whether one integral inside another would take seconds rather than minutes."""
    density = target.density
    if target.dimensions > 2:
        return target.cost <= _MOST_NESTED_COST and not density.is_rugged
    kinks = [kink for e in density.value.walk() if e.op == "sum" for kink in switches(e.args[0])]
    return target.cost <= _MOST_KINKED_COST or not any(kink.free.issuperset(density.coordinates) for kink in kinks)


def _nested(pool: Pool) -> tuple[list[Step], Expr]:
    while pool.parameters:
        pool.eliminate(innermost(pool, pool.ready()))
    return pool.steps[::-1], build.add(*[term.value for term in pool.terms])


def _landmarks(target: Target, peaks: list[Peak]) -> dict[str, list[float]]:
    """If there are several peaks, each parameter's values at and beside them, so that an outer integral meets all."""
    peaks = [image for peak in peaks for image in peak.images(target.symmetry)]
    if len(peaks) < 2:
        return {}
    points = [peak.centre + side * np.linalg.norm(peak.root, axis=1) for peak in peaks for side in (-3, 0, 3)]
    return {name: values.tolist() for name, values in target.values(np.array(points)).items()}


def _refuse_spikes(target: Target) -> None:
    if spike := endless_spike(target):
        location, scale, value = spike
        raise ImproperError(
            f"The posterior of {location} and {scale} is improper, or all in one spike: rows tie at {value:.12g}, "
            f"and their likelihood grows without limit as {location} settles there and {scale} nears 0. "
            f"Give {scale} a prior that keeps it from 0, such as InverseGamma, "
            "or record rounded values as intervals with Censored(..., until=)."
        )
