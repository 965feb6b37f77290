"""Nodes for averaging over a variable that has been integrated: Gauss rules on its panels, and probes beyond them."""

from __future__ import annotations

from functools import partial

import numpy as np

from propto.arrays import Array, ragged
from propto.caching import cached_property
from propto.engines.nodes import MOST_NODES, RAY_LENGTH, Nodes, Resolution, joined
from propto.engines.quadrature.integral import DEPTH, Integral
from propto.engines.quadrature.mass_search import Status, keyed, split_at
from propto.engines.quadrature.panels import at_nodes, nodes_in, singled_out, weights_in
from propto.numerics.gauss_legendre import ORDER, gauss
from propto.numerics.refinement import OverBudgetError

VALUE, COORDINATE, OFFSET = "value", "coordinate", "offset"
"""What nodes hold: the variable, its coordinate, and the coordinate's offset from the anchor."""

RAYS = 4
_FAINT = 1e-5  # of the mass: a panel's misfit is a negligible part of the whole, but not of so little
_STEEP = 1e-3  # a panel's least density over its greatest
_ORDERS = (8, 12, 17, ORDER)


def order_at(level: int) -> int:
    return _ORDERS[min(level, 2 + level % 2)]


def divided(
    owner: Array, middle: Array, half: Array, level: int, order: int, cuts: Array | None, lattice: bool
) -> tuple[Array, Array, Array]:
    """Panels in as many pieces as the level asks for, and cut at their owners' `cuts`, of shape (count, owners)."""
    pieces, left, right = 2 ** max(0, level // 2 - 1), middle - half, middle + half
    if len(owner) * pieces * order > MOST_NODES:
        raise OverBudgetError
    keys = keyed(owner, middle + half * np.linspace(-1, 1, pieces + 1)[1:-1, None]).ravel()
    if cuts is not None:
        keys = np.append(keys, keyed(np.arange(cuts.shape[1]), cuts))
    if lattice:
        keys.imag = np.floor(keys.imag) + 0.5
    if len(keys):
        parent, left, right = split_at(owner, left, right, np.unique(keys[np.isfinite(keys)]))
        owner = owner[parent]
    if lattice:
        owner, left, right = singled_out(owner, left, right)
    return owner, (left + right) / 2, (right - left) / 2


class GaussRules:
    def __init__(self, integral: Integral) -> None:
        self.integral = integral

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None) -> Nodes:
        """For these members, numbered as in `members`, with none straddling the `cuts`, of shape (count, members)."""
        integral, level = self.integral, resolution.level
        panels, lattice = integral.panels, integral.lattice
        place, within = ragged(np.diff(panels.starts)[members] * (integral.status[members] == Status.FINE))
        panel = panels.starts[members][place] + within
        middle, half = panels.middle[panel], panels.half[panel]
        order = ORDER if lattice else order_at(level)
        if order == ORDER and level < len(_ORDERS) and cuts is None and (panels.density[panel] > 0).all():
            offsets, logs = nodes_in(middle, half, lattice), np.log(panels.density[panel])
        else:
            if cuts is not None:
                cuts = integral.coordinate.offset(
                    np.concatenate([cuts, np.ceil(cuts) - 1]) if lattice else cuts, members
                )
            place, middle, half = divided(place, middle, half, level, order, cuts, lattice)
            offsets = nodes_in(middle, half, lattice, order)
            log_density = partial(self._log_density, resolution)
            logs = at_nodes(log_density, members[place], middle, half, lattice, gauss(order)[0])
        log_weight = logs + np.log(weights_in(half, lattice, order))
        if lattice:  # a panel of one integer needs one node
            log_weight[half <= 1, 0], log_weight[half <= 1, 1:] = logs[half <= 1, 0], -np.inf
        row, column = np.nonzero(log_weight > -np.inf)
        core = Nodes.plain(place[row], self._values(offsets[row, column], members[place[row]]), log_weight[row, column])
        has_tails = len(panels.half) and not np.isfinite(integral.batch.high - integral.batch.low).all()
        return joined([core, self._probes(members)]) if resolution.probes and has_tails else core

    def _log_density(self, resolution: Resolution, offset: Array, owner: Array) -> Array:
        """Where each value would be an integral, the polynomials serve, except in the tails.

        For a few digits they serve there too, unless a moment is asked and the panel is steep.
        """
        integral = self.integral
        if integral.lattice or not integral.batch.curve.is_opaque:
            return integral.normalised(offset, owner)
        density = integral.panels.tail(offset.ravel(), np.repeat(owner, offset.shape[1]), 1)[1].reshape(offset.shape)
        half = integral.panels.half[integral.panels.locate(offset[:, 0], owner)[0]]
        logs, faint = np.log(np.maximum(density, 0)), ~(density.min(axis=1) * half > _FAINT)
        if resolution.coarse:
            faint &= resolution.probes & ~(density.min(axis=1) > _STEEP * density.max(axis=1))
        logs[faint] = integral.normalised(offset[faint], owner[faint])
        return np.asarray(logs)

    def _values(self, offset: Array, owner: Array) -> dict[str, Array]:
        coordinate = self.integral.coordinate
        return {VALUE: coordinate.value(offset, owner), COORDINATE: coordinate.anchor[owner] + offset, OFFSET: offset}

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """Offsets and log weights of shape (members, RAYS, RAY_LENGTH).

        The first ray on each side has the panels' outer end, then the probes beyond it. Where the panels leave too few
        of those to show a trend, the second has the outermost probes, made light because the panels hold their mass.
        """
        integral = self.integral
        panels, profile = integral.panels, integral.profile
        distances = profile.u - integral.coordinate.anchor[:, None]
        offsets, logs = np.zeros((panels.size, RAYS, RAY_LENGTH)), np.full((panels.size, RAYS, RAY_LENGTH), np.nan)
        ends = np.column_stack([panels.starts[:-1], panels.starts[1:] - 1]).clip(0, len(panels.half) - 1)
        offsets[:, :2, 0] = panels.middle[ends] + (panels.half[ends] - 0.5 * panels.lattice) * [-1, 1]
        edges = integral.normalised(offsets[:, :2, 0], np.arange(panels.size))
        has_jump = ~(edges + np.log(np.abs(offsets[:, :2, 0])) < -DEPTH / 2)
        logs[:, :2, 0] = np.where(has_jump, np.nan, edges)
        for side, (step, limit) in enumerate(((-1, integral.batch.low), (1, integral.batch.high))):
            places, values = slice(1, 1 + distances.shape[1]), profile.values[:, ::step] - integral.log_mass[:, None]
            offsets[:, side, places] = offsets[:, side + 2, places] = distances[:, ::step]
            outside = (step * distances[:, ::step] > step * offsets[:, side, :1]) & ~np.isnan(values)
            few = outside.sum(axis=1, keepdims=True) < 2
            last_two = np.cumsum(~np.isnan(values[:, ::-1]), axis=1)[:, ::-1] <= 2
            logs[:, side, places] = np.where(outside & ~few, values, np.nan)
            logs[:, side + 2, places] = np.where(
                few & last_two & (step * distances[:, ::step] > 0), values - 600, np.nan
            )
            logs[np.isfinite(limit) | (integral.status != Status.FINE), side::2] = np.nan
        return offsets, logs + np.log(np.abs(offsets))

    def _probes(self, members: Array) -> Nodes:
        offsets, logs = (each[members].reshape(len(members), -1) for each in self._rays)
        place, probe = np.nonzero(~np.isnan(logs))
        values = self._values(offsets[place, probe], members[place])
        if not self.integral.coordinate.is_linear:  # beyond the floats, only the coordinate can be relied on
            values[VALUE] = np.where(np.abs(values[COORDINATE]) > 700, np.nan, values[VALUE])
        return Nodes(place, values, logs[place, probe], probe)
