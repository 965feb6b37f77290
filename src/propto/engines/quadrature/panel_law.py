"""The law of a variable whose density, in some coordinate, is held as panels."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from propto.arrays import Array, ragged
from propto.engines.coordinates import Coordinate
from propto.engines.moments import MeanAndVariance
from propto.engines.nodes import Nodes
from propto.engines.quadrature.gauss_rules import VALUE, divided, order_at
from propto.engines.quadrature.panels import Panels, nodes_in, weights_in
from propto.laws.law import Law
from propto.parallel import blocks_of, each_block

_PANELS_AT_ONCE = 1024


class PanelLaw(Law):
    def __init__(self, panels: Panels, coordinate: Coordinate) -> None:
        self.panels, self.coordinate = panels, coordinate
        self.size = panels.size
        self.kind = "discrete" if panels.lattice else "continuous"
        self._members = np.arange(self.size)
        self._kept: list[MeanAndVariance] = []  # shared with the laws taken from this one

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
        return np.asarray(np.fmax(np.log(density) - self.coordinate.log_slope(offset, owner), -np.inf))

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

    def cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        if self.panels.lattice or np.shape(x) != (self.size,):
            return super().cdf_and_pdf(x)
        offset = self.coordinate.offset(x, self._members)
        below, density = self.panels.tail(offset, self._members, 1)
        return below, np.where(density > 0, density * np.exp(-self.coordinate.log_slope(offset, self._members)), 0.0)

    def sf(self, x: Array) -> Array:
        return self._each(lambda x, owner: self._tail(x, owner, -1), x)

    def ppf(self, q: Array) -> Array:
        return self._each(lambda q, owner: self._quantile(q, owner, 1), q)

    def isf(self, q: Array) -> Array:
        return self._each(lambda q, owner: self._quantile(q, owner, -1), q)

    def witness(self, q: Array) -> tuple[Array, Array]:
        if self.panels.lattice:
            return super().witness(q)
        q, owner = np.broadcast_arrays(q, self._members)
        offset, density = (each.reshape(q.shape) for each in self.panels.node_near(q.ravel(), owner.ravel()))
        return self.coordinate.value(offset, owner), np.log(density) - self.coordinate.log_slope(offset, owner)

    def spread(self, count: int) -> Array:
        """Points from the first panel's start to the last one's end, as many in each panel: shape (count, size)."""
        panels = self.panels
        counts = np.diff(panels.starts)[self._members]
        position = np.linspace(0, counts, count)
        place = np.minimum(position.astype(np.intp), counts - 1)
        panel = panels.starts[self._members] + place
        offset = panels.middle[panel] + panels.half[panel] * (2 * (position - place) - 1)
        return self.coordinate.value(offset, self._members)

    def plain_nodes(self, level: int, cuts: Array | None) -> Nodes:
        """Gauss rules on each member's panels, cut at `cuts` (count, size) and weighted by the polynomials."""
        panels, order = self.panels, order_at(level)
        place, within = ragged(np.diff(panels.starts)[self._members])
        panel = panels.starts[self._members][place] + within
        offsets = None if cuts is None else self.coordinate.offset(cuts, self._members)
        place, middle, half = divided(place, panels.middle[panel], panels.half[panel], level, order, offsets, False)
        place, offset = np.repeat(place, order), nodes_in(middle, half, False, order).ravel()
        density = panels.tail(offset, self._members[place], 1)[1].reshape(-1, order)
        density[density <= -density.min(axis=1, keepdims=True)] = 0  # ripples about 0, as large above as below
        weight = (density * weights_in(half, False, order)).ravel()
        value = self.coordinate.value(offset, self._members[place])
        return Nodes.plain(place, {VALUE: value}, np.log(weight))[weight > 0]

    def _moments(self) -> MeanAndVariance:
        """From sums of powers of the distance to the anchor, which is near the peak, so that little cancels."""
        panels = self.panels

        def sums(rows: slice) -> Array:
            nodes = nodes_in(panels.middle[rows], panels.half[rows], panels.lattice)
            shift = self.coordinate.shift(nodes, panels.owner[rows, None])
            terms = panels.weights(rows) * shift
            return np.array([terms.sum(axis=1), np.einsum("ij,ij->i", terms, shift)])

        parts = np.hstack(each_block(sums, blocks_of(len(panels.owner), _PANELS_AT_ONCE), 4))
        first, second = (np.bincount(panels.owner, part, panels.size) for part in parts)
        return MeanAndVariance(self.coordinate.origin + first, second - first**2, np.zeros(panels.size))

    @property
    def moments(self) -> MeanAndVariance:
        if not self._kept:
            self._kept.append(self._moments())
        return self._kept[0]

    def mean(self) -> Array:
        return np.asarray(self.moments.mean[self._members])

    def var(self) -> Array:
        return np.asarray(self.moments.variance[self._members])
