"""A numerical integral offered as a law. Its panels answer most questions; the kernel itself answers for far tails."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from propto.arrays import Array
from propto.engines.moments import MeanAndVariance, NodeValues, Schedule, moments
from propto.engines.nodes import Nodes, Resolution
from propto.engines.quadrature.gauss_rules import COORDINATE, OFFSET, GaussRules
from propto.engines.quadrature.integral import DEPTH, Integral, IntegralSpec
from propto.engines.quadrature.mass_search import Status
from propto.engines.quadrature.panel_law import PanelLaw
from propto.errors import NotSettledError
from propto.numerics.refinement import OverBudgetError
from propto.numerics.roots import invert
from propto.numerics.tolerances import QUADRATURE
from propto.parallel import blocks_of, each_block
from propto.routing import Shortcut

_FAR_TAIL = 1e-4  # a smaller tail is integrated afresh, for relative accuracy
_MOST_FAR_TAILS = 256
_LAST_MOMENT_LEVEL = 6
_MEMBERS_AT_ONCE = 256  # each has hundreds of nodes
_MOST_SDS = 100  # from the peak to where the mass ends: a power tail that falls so fast has a negligible square


class Quadrature(PanelLaw):
    def __init__(self, problem: IntegralSpec) -> None:
        self.integral = Integral(problem)
        super().__init__(self.integral.panels, self.integral.coordinate)
        self._sharp = True
        self._rules = GaussRules(self.integral)
        self._deeper: dict[tuple[int, bytes], GaussRules] = {}  # shared with the laws taken from this one

    def take(self, members: Array) -> Self:
        """A selection serves inside larger sums, so its far tails are accurate only against the whole mass."""
        chosen = super().take(members)
        chosen._sharp = False
        return chosen

    def single_peaked(self) -> bool:
        return bool(self.coordinate.is_linear and self.integral.concave.all())

    def landmarks(self) -> Array:
        return self.spread(min(2 * int(np.diff(self.panels.starts)[self._members].max()) + 1, 4001))

    def _log_height(self, x: Array, owner: Array) -> Array:
        lower, upper = self._ends(owner)
        inside = (x >= lower) & (x <= upper) & np.isfinite(x)
        height = super()._log_height(x, owner)
        if self._sharp or self.panels.lattice:
            offset = self.coordinate.offset(x, owner)
            half = self.panels.half[self.panels.locate(offset, owner)[0]]
            faint = inside & ~(height + self.coordinate.log_slope(offset, owner) + np.log(half) > -4)
            if faint.any():
                exact = self.integral.problem.log_kernel(x[faint], owner[faint]) - self.integral.log_mass[owner[faint]]
                height[faint] = np.where(self.integral.anchored & (height[faint] > exact - 1), height[faint], exact)
        return np.where(inside, np.fmax(height, -np.inf), -np.inf)

    def pmf(self, x: Array) -> Array:
        if not self.panels.lattice:
            return super().pmf(x)

        def mass(x: Array, owner: Array) -> Array:
            lower, upper = self._ends(owner)
            possible, masses = (x == np.floor(x)) & (x >= lower) & (x <= upper) & np.isfinite(x), np.zeros(len(x))
            offset = self.coordinate.offset(x[possible], owner[possible])
            masses[possible] = np.exp(self.integral.normalised(offset[:, None], owner[possible])[:, 0])
            return masses

        return self._each(mass, x)

    def _tail(self, x: Array, owner: Array, step: int) -> Array:
        mass = super()._tail(x, owner, step)
        if self._sharp:
            lower, upper = self._ends(owner)
            far = np.flatnonzero((mass < _FAR_TAIL) & (x >= lower if self.panels.lattice else x > lower) & (x < upper))
            if 0 < len(far) <= _MOST_FAR_TAILS:
                fresh = self._beyond(x[far], owner[far], step)
                mass[far] = np.where(np.isnan(fresh), mass[far], fresh)
        return mass

    def _beyond(self, x: Array, owner: Array, step: int) -> Array:
        """The mass below x (step 1) or above it, by an integral of its own."""
        problem = self.integral.problem.take(owner)
        limit = self.coordinate.anchor[owner] + self._offset(x, owner) - step * 0.5 * self.panels.lattice
        batch = replace(problem.batch, high=limit) if step == 1 else replace(problem.batch, low=limit)
        return np.asarray(
            np.exp(Integral(replace(problem, batch=batch)).rough_log_mass - self.integral.log_mass[owner])
        )

    def _quantile(self, q: Array, owner: Array, step: int) -> Array:
        x = super()._quantile(q, owner, step)
        for side, tail in ((step, q), (-step, 1 - q)):
            far = np.flatnonzero(tail < _FAR_TAIL / 100)
            if self._sharp and 0 < len(far) <= _MOST_FAR_TAILS:
                x[far] = self._far_quantile(tail[far], owner[far], side)
            elif len(far):
                x[far] = super()._quantile(tail[far], owner[far], side)
        return x

    def _far_quantile(self, q: Array, owner: Array, step: int) -> Array:
        def log_ratio(x: Array, active: Array) -> tuple[Array, Array]:
            tail = self._tail(x, owner[active], step)
            return step * np.log(tail / q[active]), np.exp(self._log_height(x, owner[active])) / tail

        start = super()._quantile(q, owner, step)
        scale = np.abs(start - super()._quantile(np.full(len(q), 0.25), owner, step)) + self.panels.lattice
        x = invert(log_ratio, np.zeros(len(q)), start, scale, *self._ends(owner), tolerance=1e-9)
        return np.rint(x) if self.panels.lattice else x

    def _moments(self) -> MeanAndVariance:
        mean, variance, error = found = np.array(np.broadcast_arrays(*super()._moments()))
        if not self.has_light_tails():
            is_steep = self._ends_steeply(variance)
            is_steep &= is_steep.any() and Shortcut.STEEP_TAILS.take()
            if len(rest := np.flatnonzero(~is_steep)):
                found[:, rest] = self._moments_with_tails(rest)
        known = np.where(self.integral.status == Status.FINE, 1.0, np.nan)
        return MeanAndVariance(mean * known, variance * known, error)

    def has_light_tails(self) -> bool:
        """Whether the variable's square is sure to be negligible beyond the panels."""
        panels, kind, fine = self.panels, self.coordinate.kind, self.integral.status == Status.FINE
        if not self.integral.concave[fine].all():
            return False
        if kind == "line":
            return True
        # A concave log density falls by DEPTH on the way to the panels' end, and faster from there on.
        anchor = self.coordinate.anchor[panels.owner]
        growing = {"above": 1, "below": -1}.get(kind) or -np.sign(anchor)
        return bool(
            ((growing * panels.middle + panels.half < DEPTH / 6) | ((kind == "between") & (np.abs(anchor) < 6))).all()
        )

    def _ends_steeply(self, variance: Array) -> Array:
        """Whether the panels end within some sds, and the square's mass is faint and falls at every probe beyond."""
        panels, integral, owner = self.panels, self.integral, np.arange(self.panels.size)[:, None]
        if not (is_fine := integral.status == Status.FINE).any():
            return np.asarray(is_fine)
        outermost = np.column_stack([panels.starts[:-1], panels.starts[1:] - 1]).clip(0, len(panels.half) - 1)
        ends, u = panels.middle[outermost] + panels.half[outermost] * [-1, 1], integral.profile.u
        offset = np.hstack([ends, u - self.coordinate.anchor[:, None]])
        log_square = 2 * np.log(np.abs(self.coordinate.shift(offset, owner)))
        log_square[:, 2:] = np.where(log_square[:, 2:] == np.inf, 2 * np.abs(u), log_square[:, 2:])
        log_square -= np.log(variance)[:, None]
        logs = (log_square + np.log(np.abs(offset)))[:, 2:] + integral.profile.values - integral.log_mass[:, None]
        below, above = offset[:, 2:] < ends[:, :1], offset[:, 2:] > ends[:, 1:]
        rays = np.vstack([np.where(below, logs, np.nan)[:, ::-1], np.where(above, logs, np.nan)])
        is_level = (rays[:, 1:] > np.fmin.accumulate(rays, axis=1)[:, :-1] - 1).any(axis=1)
        is_faint = ((rays < -DEPTH).sum(axis=1) >= 2) & ~(rays >= -DEPTH).any(axis=1)
        is_near = (log_square[:, :2] < 2 * np.log(_MOST_SDS)).all(axis=1)
        return np.asarray(is_fine & is_near & (is_faint & ~is_level).reshape(2, -1).all(axis=0))

    def _moments_with_tails(self, chosen: Array) -> MeanAndVariance:
        def shifts(first: int, resolution: Resolution, active: Array) -> NodeValues:
            if resolution.level > _LAST_MOMENT_LEVEL:  # what is left is rounding, which more nodes cannot remove
                raise OverBudgetError
            nodes = self.nodes(resolution, members := chosen[first + active])
            owner, u = members[nodes.owner], nodes.values[COORDINATE]
            offset = nodes.values[OFFSET] if resolution.reach == 1 else u - self.coordinate.anchor[owner]
            shift = self.coordinate.shift(offset, owner)
            return NodeValues(nodes, shift, np.where(np.isinf(shift), np.abs(u), np.log(np.abs(shift))))

        def of_block(some: slice) -> Array:
            count, schedule = len(chosen[some]), Schedule(QUADRATURE, level=3, settled=True)
            return np.array(moments(partial(shifts, some.start), count, schedule))

        mean, variance, error = np.hstack(each_block(of_block, blocks_of(len(chosen), _MEMBERS_AT_ONCE), 4))
        vague = (error > QUADRATURE.worst) & (self.integral.status[chosen] == Status.FINE)
        if vague.any() and self._sharp:
            raise NotSettledError(
                "A tail of the posterior is so heavy that its mean and sd cannot be computed. Use its quantiles."
            )
        return MeanAndVariance(
            np.where(vague, np.nan, self.coordinate.origin[chosen] + mean), np.where(vague, np.nan, variance), error
        )

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None = None) -> Nodes:
        """See `GaussRules.nodes`."""
        if resolution.reach == 1:
            return self._rules.nodes(resolution, members, cuts)
        key = (resolution.reach, members.tobytes())
        if key not in self._deeper:
            self._deeper[key] = GaussRules(Integral(self.integral.problem.take(members), DEPTH * resolution.reach))
        return self._deeper[key].nodes(resolution, np.arange(len(members)), cuts)
