"""A batch of one-variable densities, integrated numerically and offered as a law."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from propto.arrays import Array, ragged
from propto.engines.concave import concave_cover
from propto.engines.coordinates import Coordinate
from propto.engines.cover import Cover, Status, cover, every_integer, keyed, split_at
from propto.engines.curve import ROUNDING, Batch
from propto.engines.expectation import Moments, Valued, moments
from propto.engines.legendre import ORDER
from propto.engines.nodes import RUNGS, Nodes, Resolution, joined
from propto.engines.panels import Panels, nodes_in, refined, singled_out, weights_in
from propto.engines.tails import climb
from propto.errors import ProptoError
from propto.laws.law import Law
from propto.laws.roots import invert

DEPTH = 36.0  # mass below exp(-DEPTH) of the whole is left out
_TOLERANCE = 2e-11  # for each panel, as a part of the whole mass
_OPAQUE_TOLERANCE = 1e-9
_TOLERABLE_NOISE = 2e-10
_WORST_ERROR = 1e-6
_FAR_TAIL = 1e-4  # a smaller tail is integrated afresh, for relative accuracy
_MOST_FAR_TAILS = 256
_ORDERS = (8, 12, 17, ORDER)
VALUE, COORDINATE = "value", "coordinate"


class PanelLaw(Law):
    """The law of a variable whose density in some coordinate is held as panels."""

    def __init__(self, panels: Panels, coordinate: Coordinate) -> None:
        self.panels, self.coordinate = panels, coordinate
        self.size = panels.size
        self.kind = "discrete" if panels.lattice else "continuous"
        self._members = np.arange(self.size)

    def take(self, members: Array) -> Self:
        chosen = copy.copy(self)
        chosen._members, chosen.size = self._members[members], len(members)
        return chosen

    def _each(self, method: Callable[[Array, Array], Array], x: Array) -> Array:
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        return np.where(
            np.isnan(x),
            np.nan,
            method(np.nan_to_num(x.ravel(), posinf=np.inf, neginf=-np.inf), owner.ravel()).reshape(x.shape),
        )

    def _offset(self, x: Array, owner: Array) -> Array:
        return self.coordinate.offset(np.floor(x) + 0.5 if self.panels.lattice else x, owner)

    def _tail(self, x: Array, owner: Array, step: int) -> Array:
        return self.panels.tail(self._offset(x, owner), owner, step)[0]

    def _quantile(self, q: Array, owner: Array, step: int) -> Array:
        x = self.coordinate.value(self.panels.quantile(q, owner, step), owner)
        return np.clip(np.ceil(x - 0.5 - 1e-9) + 0.0, *self._ends(owner)) if self.panels.lattice else x

    def _log_height(self, x: Array, owner: Array) -> Array:
        offset = self.coordinate.offset(x, owner)
        density = np.maximum(self.panels.tail(offset, owner, 1)[1], 0)
        return np.asarray(np.log(density) - self.coordinate.log_slope(offset, owner))

    def _ends(self, owner: Array) -> tuple[Array, Array]:
        return self.coordinate.lower[owner], self.coordinate.upper[owner]

    def support(self) -> tuple[Array, Array]:
        return self._ends(self._members)

    def logpdf(self, x: Array) -> Array:
        return self._each(
            lambda x, owner: np.full(len(x), -np.inf) if self.panels.lattice else self._log_height(x, owner), x
        )

    def cdf(self, x: Array) -> Array:
        return self._each(lambda x, owner: self._tail(x, owner, 1), x)

    def sf(self, x: Array) -> Array:
        return self._each(lambda x, owner: self._tail(x, owner, -1), x)

    def ppf(self, q: Array) -> Array:
        return self._each(lambda q, owner: self._quantile(q, owner, 1), q)

    def isf(self, q: Array) -> Array:
        return self._each(lambda q, owner: self._quantile(q, owner, -1), q)

    def spread(self, count: int) -> Array:
        """Points from the first panel's start to the last one's end, as many in each panel: shape (count, size)."""
        panels = self.panels
        counts = np.diff(panels.starts)[self._members]
        position = np.linspace(0, counts, count)
        place = np.minimum(position.astype(np.intp), counts - 1)
        panel = panels.starts[self._members] + place
        offset = panels.middle[panel] + panels.half[panel] * (2 * (position - place) - 1)
        return self.coordinate.value(offset, self._members)

    def _panel_moments(self) -> Moments:
        panels, everyone = self.panels, np.arange(self.panels.size)
        shift, weights = self.coordinate.shift(panels.nodes, panels.owner[:, None]), panels.weights
        mean = np.bincount(panels.owner, np.einsum("ij,ij->i", weights, shift), panels.size)
        shift = shift - mean[panels.owner, None]
        variance = np.bincount(panels.owner, np.einsum("ij,ij,ij->i", weights, shift, shift), panels.size)
        return Moments(self.coordinate.origin(everyone) + mean, variance, np.zeros(panels.size))

    def _moments(self) -> Moments:
        return self._panel_moments()

    def mean(self) -> Array:
        return np.asarray(self._moments().mean[self._members])

    def var(self) -> Array:
        return np.asarray(self._moments().variance[self._members])


@dataclass(frozen=True, eq=False)
class Problem:
    """What to integrate."""

    batch: Batch
    lower: Array  # of the variable itself
    upper: Array
    cuts: Callable[[], tuple[Array, Array]]  # the owners and values of kinks and jumps
    log_kernel: Callable[[Array, Array], Array]  # at values of the variable itself


class Quadrature(PanelLaw):
    """Members whose `status` is not fine have no panels, and a log mass of inf, -inf or NaN."""

    def __init__(self, problem: Problem, depth: float = DEPTH) -> None:
        self._problem, self._batch = problem, problem.batch
        self._sharp = True
        self._kept: dict[str | int, Moments | Quadrature] = {}  # shared with the laws taken from this one
        batch, everyone = self._batch, np.arange(problem.batch.size)
        lattice, opaque = batch.curve.kind == "lattice", batch.curve.is_opaque
        found, self._concave = self._cover(depth)
        anchor = np.where(found.status == Status.FINE, found.peak, 0.0)
        noise = np.nan_to_num(batch.noise(anchor, everyone) + ROUNDING * np.abs(anchor) / found.width * (not lattice))
        self.anchored = bool((noise[found.status == Status.FINE] > _TOLERABLE_NOISE).any()) and not opaque
        self.coordinate = Coordinate(batch.curve.kind, problem.lower, problem.upper, anchor)
        tolerance = np.full(batch.size, _OPAQUE_TOLERANCE if opaque else _TOLERANCE)
        tolerance = np.maximum(tolerance, np.sqrt(noise * ROUNDING) if self.anchored else noise / 10)
        ends = found.left - anchor[found.owner], found.right - anchor[found.owner]
        panels, self.log_rise, error = refined(self._log_density, batch.size, found.owner, *ends, tolerance, lattice)
        super().__init__(panels, self.coordinate)
        log_mass = self.log_rise + batch.values(anchor, everyone) if self.anchored else self.log_rise
        self.error = 30 * error + np.exp(found.log_beyond - log_mass) + (0.0 if self.anchored else noise)
        vague = (found.status == Status.FINE) & ~(self.error < _WORST_ERROR)
        self.status = np.where(vague, Status.UNRESOLVED, found.status)
        self.log_mass = np.choose(self.status, [log_mass, np.inf, -np.inf, np.nan])
        self._rough_log_mass = np.where(vague & (self.error < 1e-3 * np.abs(log_mass)), log_mass, self.log_mass)

    @property
    def inner_log_mass(self) -> Array:
        """The log mass, also where it is so far from 0 that rounding spoils its decimals, as in an outer far tail."""
        return self._rough_log_mass

    def _cover(self, depth: float) -> tuple[Cover, Array]:
        batch = self._batch
        concave = batch.is_concave() if depth == DEPTH else np.zeros(batch.size, dtype=bool)
        if not concave.all():
            short = every_integer(batch) if batch.curve.kind == "lattice" else None
            return short or cover(batch, self._cuts(np.arange(batch.size)), depth), np.zeros(batch.size, dtype=bool)
        quick, covered = concave_cover(batch, depth)
        if covered.all():
            return quick, covered
        rest = np.flatnonzero(~covered)
        slow = cover(batch.take(rest), np.empty(0, dtype=complex), depth)
        for name in ("peak", "width", "status", "log_beyond"):
            getattr(quick, name)[rest] = getattr(slow, name)
        ends = {"left": np.append(quick.left, slow.left), "right": np.append(quick.right, slow.right)}
        return replace(quick, owner=np.append(quick.owner, rest[slow.owner]), **ends), covered

    def _cuts(self, members: Array) -> Array:
        problem = self._problem
        if problem.batch.curve.is_smooth or problem.batch.curve.kind == "lattice":
            return np.empty(0, dtype=complex)
        owner, x = problem.cuts()
        u = Coordinate(problem.batch.curve.kind, problem.lower, problem.upper, np.zeros(len(members))).offset(x, owner)
        return np.unique(keyed(owner, u)[np.isfinite(u)])

    def _log_density(self, offset: Array, owner: Array) -> Array:
        anchor = self.coordinate.anchor[owner, None]
        logs = self._batch.rises(offset, anchor, owner) if self.anchored else self._batch.values(anchor + offset, owner)
        between_integers = self._batch.curve.kind == "lattice" and offset.shape[1] > 1
        return logs if self._batch.curve.is_opaque or between_integers else np.fmax(logs, -np.inf)

    def take(self, members: Array) -> Self:
        """A selection serves inside larger sums, so its far tails are accurate only against the whole mass."""
        chosen = super().take(members)
        chosen._sharp = False
        return chosen

    def single_peaked(self) -> bool:
        return bool(self.coordinate.is_linear and self._concave.all())

    def landmarks(self) -> Array:
        return self.spread(min(2 * int(np.diff(self.panels.starts)[self._members].max()) + 1, 4001))

    def _log_height(self, x: Array, owner: Array) -> Array:
        """From the panels where the mass is, and from the kernel itself in the tails and at the ends."""
        lower, upper = self._ends(owner)
        inside = (x >= lower) & (x <= upper) & np.isfinite(x)
        offset = self.coordinate.offset(x, owner)
        height = super()._log_height(x, owner)
        half = self.panels.half[self.panels.locate(offset, owner)[0]]
        faint = inside & ~(height + self.coordinate.log_slope(offset, owner) + np.log(half) > -4)
        faint |= inside & self.panels.lattice
        if self._sharp and faint.any():
            exact = self._problem.log_kernel(x[faint], owner[faint]) - self.log_mass[owner[faint]]
            height[faint] = np.fmax(exact, -np.inf)
        return np.where(inside, np.fmax(height, -np.inf), -np.inf)

    def pmf(self, x: Array) -> Array:
        if not self.panels.lattice:
            return super().pmf(x)
        return self._each(lambda x, owner: np.where(x == np.floor(x), np.exp(self._log_height(x, owner)), 0.0), x)

    def _tail(self, x: Array, owner: Array, step: int) -> Array:
        mass = super()._tail(x, owner, step)
        lower, upper = self._ends(owner)
        far = np.flatnonzero((mass < _FAR_TAIL) & (x >= lower if self.panels.lattice else x > lower) & (x < upper))
        if self._sharp and 0 < len(far) <= _MOST_FAR_TAILS:
            fresh = self._beyond(x[far], owner[far], step)
            mass[far] = np.where(np.isnan(fresh), mass[far], fresh)
        return mass

    def _beyond(self, x: Array, owner: Array, step: int) -> Array:
        """The mass below x (step 1) or above it, by an integral of its own."""
        problem, batch = self._problem, self._batch.take(owner)
        limit = self.coordinate.anchor[owner] + self._offset(x, owner) - step * 0.5 * self.panels.lattice
        batch = replace(batch, high=limit) if step == 1 else replace(batch, low=limit)

        def cuts() -> tuple[Array, Array]:
            whose, values = problem.cuts()
            place, cut = np.nonzero(owner[:, None] == whose)
            return place, values[cut]

        part = Quadrature(
            replace(problem, batch=batch, lower=problem.lower[owner], upper=problem.upper[owner], cuts=cuts)
        )
        return np.asarray(np.exp(part.inner_log_mass - self.log_mass[owner]))

    def _quantile(self, q: Array, owner: Array, step: int) -> Array:
        x = super()._quantile(np.minimum(q, 1 - q), owner, step) if (q <= 0.5).all() else np.empty(len(q))
        if not (q <= 0.5).all():  # each quantile is found from its nearer end
            upper = q > 0.5
            x[upper], x[~upper] = (
                self._quantile(1 - q[upper], owner[upper], -step),
                self._quantile(q[~upper], owner[~upper], step),
            )
            return x
        far = np.flatnonzero(q < _FAR_TAIL / 100)
        if self._sharp and 0 < len(far) <= _MOST_FAR_TAILS:
            x[far] = self._far_quantile(x[far], q[far], owner[far], step)
        return x

    def _far_quantile(self, start: Array, q: Array, owner: Array, step: int) -> Array:
        def log_ratio(x: Array, active: Array) -> tuple[Array, Array]:
            tail = self._tail(x, owner[active], step)
            return step * np.log(tail / q[active]), np.exp(self._log_height(x, owner[active])) / tail

        scale = np.abs(start - super()._quantile(np.full(len(q), 0.25), owner, step)) + self.panels.lattice
        x = invert(log_ratio, np.zeros(len(q)), start, scale, *self._ends(owner), tolerance=1e-9)
        return np.rint(x) if self.panels.lattice else x

    def _moments(self) -> Moments:
        if "moments" not in self._kept:
            mean, variance, error = self._panel_moments() if self._has_light_tails() else self._scouted_moments()
            known = np.where(self.status == Status.FINE, 1.0, np.nan)
            self._kept["moments"] = Moments(mean * known, variance * known, error)
        kept = self._kept["moments"]
        assert isinstance(kept, Moments)
        return kept

    def _has_light_tails(self) -> bool:
        """Whether the square of the variable is sure to be negligible beyond the panels."""
        panels, kind = self.panels, self.coordinate.kind
        if not self._concave.all():
            return False
        edge = np.abs(panels.middle) + panels.half  # a concave log density falls by DEPTH over this, and faster after
        outer = edge[panels.starts[1:] - 1] if kind == "above" else edge[panels.starts[:-1]]
        return (
            kind == "line"
            or bool((outer < DEPTH / 8).all())
            or (kind == "between" and bool((edge < 30).all() and (np.abs(self.coordinate.anchor) < 4).all()))
        )

    def _scouted_moments(self) -> Moments:
        origin = self.coordinate.origin(np.arange(self.panels.size))

        def shifts(resolution: Resolution, members: Array) -> Valued:
            nodes = self.nodes(resolution._replace(level=max(resolution.level, 3)), members)
            owner = members[nodes.owner]
            u = nodes.values[COORDINATE]
            shift = self.coordinate.shift(
                nodes.values["offset"]
                + (self._deepened(resolution.reach).coordinate.anchor - self.coordinate.anchor)[owner],
                owner,
            )
            exponential = {"above": u, "below": -u}.get(self.coordinate.kind, u)
            return Valued(nodes, shift, np.where(np.isinf(shift), exponential, np.log(np.abs(shift))))

        mean, variance, error = moments(shifts, self.panels.size, 1e-9, level=2)
        if (error > _WORST_ERROR)[self.status == Status.FINE].any():
            raise ProptoError(
                "A tail of the posterior is so heavy that its mean and sd cannot be computed; use quantiles."
            )
        return Moments(origin + mean, variance, error)

    def _deepened(self, reach: int) -> Quadrature:
        if reach > 1 and reach not in self._kept:
            self._kept[reach] = Quadrature(self._problem, DEPTH * reach)
        deeper = self._kept.get(reach, self)
        assert isinstance(deeper, Quadrature)
        return deeper

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None = None) -> Nodes:
        """Nodes for these members, with none straddling the `cuts`, of shape (count, members)."""
        law = self._deepened(resolution.reach)
        panels, lattice = law.panels, law.panels.lattice
        place, within = ragged(np.diff(panels.starts)[members])
        panel = panels.starts[members][place] + within
        middle, half = panels.middle[panel], panels.half[panel]
        level = resolution.level
        order = ORDER if lattice else _ORDERS[min(level, 2 + level % 2)]
        pieces = 2 ** max(0, level // 2 - 1)
        if order == ORDER and pieces == 1 and cuts is None:
            logs = np.log(panels.density[panel])
            stale = (logs == -np.inf).any(axis=1)  # underflow, which matters to the moments of a heavy tail
            if stale.any():
                logs[stale] = law._normalised(nodes_in(middle[stale], half[stale], lattice), members[place[stale]])
        else:
            place, middle, half = law._divided(place, middle, half, pieces, members, cuts)
            logs = law._normalised(nodes_in(middle, half, lattice, order), members[place])
        log_weight = logs + np.log(weights_in(half, lattice, order))
        if lattice:  # a panel of one integer needs one node
            log_weight[half <= 1, 0], log_weight[half <= 1, 1:] = logs[half <= 1, 0], -np.inf
        row, column = np.nonzero(log_weight > -np.inf)
        offset = nodes_in(middle, half, lattice, order)[row, column]
        core = Nodes.plain(place[row], law._values(offset, members[place[row]]), log_weight[row, column])
        return joined([core, law._scouts(members)]) if resolution.scouts else core

    def _normalised(self, offset: Array, owner: Array) -> Array:
        return np.asarray(self._log_density(offset, owner) - self.log_rise[owner, None])

    def _values(self, offset: Array, owner: Array) -> dict[str, Array]:
        u = self.coordinate.anchor[owner] + offset
        return {VALUE: self.coordinate.value(offset, owner), COORDINATE: u, "offset": offset}

    def _divided(
        self, place: Array, middle: Array, half: Array, pieces: int, members: Array, cuts: Array | None
    ) -> tuple[Array, Array, Array]:
        left, right = middle - half, middle + half
        points = [keyed(place, middle + half * share).ravel() for share in [np.linspace(-1, 1, pieces + 1)[1:-1, None]]]
        if cuts is not None:
            for x in (cuts, cuts - 1e-9) if self.panels.lattice else (cuts,):
                points.append(keyed(np.arange(len(members)), self._offset(x, members)).ravel())
        keys = np.concatenate(points)
        if self.panels.lattice:
            keys.imag = np.floor(keys.imag) + 0.5
        if len(keys):
            parent, left, right = split_at(place, left, right, np.unique(keys[np.isfinite(keys)]))
            place = place[parent]
        if self.panels.lattice:
            place, left, right = singled_out(place, left, right)
        return place, (left + right) / 2, (right - left) / 2

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """Offsets and log weights of shape (members, 2, RUNGS): the panels' outer ends, then the rungs beyond them."""
        panels, ladder, everyone = self.panels, climb(self._batch), np.arange(self.panels.size)
        rungs = ladder.u - self.coordinate.anchor[:, None]
        offsets, logs = np.zeros((2, panels.size, 2, RUNGS))
        logs[:] = np.nan
        ends = np.column_stack([panels.starts[:-1], np.maximum(panels.starts[1:] - 1, 0)]).clip(0, len(panels.half) - 1)
        offsets[..., 0] = panels.middle[ends] + (panels.half[ends] - 0.5 * panels.lattice) * [-1, 1]
        logs[..., 0] = self._normalised(offsets[..., 0], everyone)
        for side, (step, limit) in enumerate(((-1, self._batch.low), (1, self._batch.high))):
            places = slice(1, 1 + rungs.shape[1])
            offsets[:, side, places] = rungs[:, ::step]
            outside = step * rungs[:, ::step] > step * offsets[:, side, :1]
            logs[:, side, places] = np.where(outside, ladder.values[:, ::step] - self.log_mass[:, None], np.nan)
            logs[np.isfinite(limit), side] = np.nan
        logs += np.log(np.abs(offsets))
        logs[..., 0][~(logs[..., 0] < -DEPTH / 2)] = np.nan  # the density ends there with a jump
        return offsets, logs

    def _scouts(self, members: Array) -> Nodes:
        offsets, logs = (each[members].reshape(len(members), -1) for each in self._rays)
        place, scout = np.nonzero(~np.isnan(logs))
        values = self._values(offsets[place, scout], members[place])
        if not self.coordinate.is_linear:  # beyond the floats, only the coordinate can be relied on
            values[VALUE] = np.where(np.abs(values[COORDINATE]) > 700, np.nan, values[VALUE])
        return Nodes(place, values, logs[place, scout], scout)
