"""Nodes for averaging over a variable that has been integrated: Gauss rules on its panels, and scouts beyond them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from propto.arrays import Array, ragged
from propto.engines.cover import Status, keyed, split_at
from propto.engines.integral import DEPTH, Integral
from propto.engines.legendre import ORDER
from propto.engines.nodes import MOST_NODES, RUNGS, Nodes, OverBudgetError, Resolution, joined
from propto.engines.panels import nodes_in, singled_out, weights_in
from propto.engines.tails import climb

VALUE, COORDINATE, OFFSET = "value", "coordinate", "offset"
"""What nodes hold: the variable, its coordinate, and the coordinate's offset from the anchor."""

_ORDERS = (8, 12, 17, ORDER)


class Rules:
    def __init__(self, integral: Integral) -> None:
        self.integral = integral

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None) -> Nodes:
        """For these members, numbered as in `members`, with none straddling the `cuts`, of shape (count, members)."""
        integral, level = self.integral, resolution.level
        panels, lattice = integral.panels, integral.lattice
        place, within = ragged(np.diff(panels.starts)[members] * (integral.status[members] == Status.FINE))
        panel = panels.starts[members][place] + within
        middle, half = panels.middle[panel], panels.half[panel]
        order = ORDER if lattice else _ORDERS[min(level, 2 + level % 2)]
        pieces = 2 ** max(0, level // 2 - 1)
        if len(panel) * pieces * order > MOST_NODES:
            raise OverBudgetError
        if order == ORDER and pieces == 1 and cuts is None and (panels.density[panel] > 0).all():
            offsets, logs = nodes_in(middle, half, lattice), np.log(panels.density[panel])
        else:
            place, middle, half = self._divided(place, middle, half, pieces, members, cuts)
            offsets = nodes_in(middle, half, lattice, order)
            logs = integral.normalised(offsets, members[place])
        log_weight = logs + np.log(weights_in(half, lattice, order))
        if lattice:  # a panel of one integer needs one node
            log_weight[half <= 1, 0], log_weight[half <= 1, 1:] = logs[half <= 1, 0], -np.inf
        row, column = np.nonzero(log_weight > -np.inf)
        core = Nodes.plain(place[row], self._values(offsets[row, column], members[place[row]]), log_weight[row, column])
        return joined([core, self._scouts(members)]) if resolution.scouts and len(panels.half) else core

    def _values(self, offset: Array, owner: Array) -> dict[str, Array]:
        coordinate = self.integral.coordinate
        return {VALUE: coordinate.value(offset, owner), COORDINATE: coordinate.anchor[owner] + offset, OFFSET: offset}

    def _divided(
        self, place: Array, middle: Array, half: Array, pieces: int, members: Array, cuts: Array | None
    ) -> tuple[Array, Array, Array]:
        left, right, lattice = middle - half, middle + half, self.integral.lattice
        keys = keyed(place, middle + half * np.linspace(-1, 1, pieces + 1)[1:-1, None]).ravel()
        if cuts is not None:
            offsets = self.integral.coordinate.offset(
                np.concatenate([cuts, np.ceil(cuts) - 1]) if lattice else cuts, members
            )
            keys = np.append(keys, keyed(np.arange(len(members)), offsets))
        if lattice:
            keys.imag = np.floor(keys.imag) + 0.5
        if len(keys):
            parent, left, right = split_at(place, left, right, np.unique(keys[np.isfinite(keys)]))
            place = place[parent]
        if lattice:
            place, left, right = singled_out(place, left, right)
        return place, (left + right) / 2, (right - left) / 2

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """Offsets and log weights of shape (members, 2, RUNGS): the panels' outer ends, then the rungs beyond them."""
        integral = self.integral
        panels, ladder = integral.panels, climb(integral.batch)
        rungs = ladder.u - integral.coordinate.anchor[:, None]
        offsets, logs = np.zeros((panels.size, 2, RUNGS)), np.full((panels.size, 2, RUNGS), np.nan)
        ends = np.column_stack([panels.starts[:-1], panels.starts[1:] - 1]).clip(0, len(panels.half) - 1)
        offsets[..., 0] = panels.middle[ends] + (panels.half[ends] - 0.5 * panels.lattice) * [-1, 1]
        logs[..., 0] = integral.normalised(offsets[..., 0], np.arange(panels.size))
        for side, (step, limit) in enumerate(((-1, integral.batch.low), (1, integral.batch.high))):
            places = slice(1, 1 + rungs.shape[1])
            offsets[:, side, places] = rungs[:, ::step]
            outside = step * rungs[:, ::step] > step * offsets[:, side, :1]
            logs[:, side, places] = np.where(outside, ladder.values[:, ::step] - integral.log_mass[:, None], np.nan)
            logs[np.isfinite(limit) | (integral.status != Status.FINE), side] = np.nan
        logs += np.log(np.abs(offsets))
        logs[..., 0][~(logs[..., 0] < -DEPTH / 2)] = np.nan  # the density ends there with a jump
        return offsets, logs

    def _scouts(self, members: Array) -> Nodes:
        offsets, logs = (each[members].reshape(len(members), -1) for each in self._rays)
        place, scout = np.nonzero(~np.isnan(logs))
        values = self._values(offsets[place, scout], members[place])
        if not self.integral.coordinate.is_linear:  # beyond the floats, only the coordinate can be relied on
            values[VALUE] = np.where(np.abs(values[COORDINATE]) > 700, np.nan, values[VALUE])
        return Nodes(place, values, logs[place, scout], scout)
