"""Where the valleys of an expected loss lie, if it may have several.

The expected loss is worked out at many estimates: across the posterior, in doubling steps far beyond it, and at
and beside each place where the loss can jump or bend. If the loss sees only what is estimated, that is cheap: point
masses are summed, and the rest of the law is taken as level between its quantiles, in panels that are cut at the
loss's kinks and close in on the estimate. The deepest valleys are then searched with the true expected loss.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.algebra.solve import crossings, switches
from propto.arrays import Array
from propto.decision.loss.loss import ESTIMATE, TRUTH, Loss
from propto.laws.law import Law
from propto.laws.modes import atom_masses, mode, summits, survey
from propto.laws.sorted_columns import distinct, pick, search
from propto.numerics.gauss_legendre import gauss
from propto.numerics.golden_section import Curve
from propto.numerics.tolerances import NEGLIGIBLE_MASS

_LEVEL = build.symbol("#level")
_NODES, _WEIGHTS = gauss(3)
_OUTWARDS, _INWARDS = (
    np.r_[-distances, 0, distances] for distances in (2.0 ** np.arange(-10, 31), 4.0 ** np.arange(-10, 0))
)
_NEGLIGIBLE = np.full(1, NEGLIGIBLE_MASS)
_MOST_ATOMS, _MOST_STEPS, _MOST_RIVALS, _FEW = 50_000, 2000, 4, 16
_VALUES_AT_ONCE, _MOST_VALUES, _MOST_COSTLY = 200_000, 10_000_000, 300
_BESIDE = 1e-9  # of a jump's place: how near an estimate comes to a jump that it must not reach
_CLOSE, _RIDGE = 0.15, 1e-3  # of the deepest valley's depth: a rival's shortfall, and a ridge that sets it apart


class Valleys(NamedTuple):
    points: Array  # five about each, the deepest first: shape (rank, 5, members), with NaN where there is none
    limits: Array  # (2, members): the quantity's own bounds where the loss falls without end beyond them, or infinite


def valleys(loss: Loss, law: Law, scalars: Mapping[str, float], curve: Curve) -> Valleys:
    value, law = loss.in_truth(loss.value), law.for_searches()
    cheap = value.free <= {TRUTH.name, ESTIMATE.name, *scalars}
    sketches = _sketches(law, 8 if not cheap else 32 if law.size > _FEW and law.single_peaked() else 256)
    scans = [_Scan(value, scalars, sketch) for sketch in sketches]
    if cheap:
        heights = [scan.heights(scan.rough, _MOST_VALUES // scan.cost, _OUTWARDS) for scan in scans]
    else:
        heights = _together(scans, curve)
    found, limits = np.full((_MOST_RIVALS, 5, law.size), np.nan), np.array(law.support())
    for member, (scan, (x, y)) in enumerate(zip(scans, heights, strict=True)):
        for side, outwards in ((0, -1), (1, 1)):
            if y[-side] > y.min():
                limits[side, member] = outwards * np.inf
            allowed = outwards * x <= outwards * limits[side, member]
            x, y = x[allowed], y[allowed]
        for rank, place in enumerate(_deepest(y, (x >= scan.lower) & (x <= scan.upper))):
            found[rank, :, member] = x[np.clip(place + np.array([-4, -1, 0, 1, 4]), 0, len(x) - 1)]
    return Valleys(found, limits)


@dataclass(frozen=True)
class _Sketch:
    """One law, roughly: its point masses, and how much of the rest lies below each of some edges."""

    atoms: Array
    masses: Array
    edges: Array
    below: Array


def _sketches(law: Law, count: int) -> list[_Sketch]:
    atoms, edges = law.atoms(), survey(law, count)
    if law.kind == "discrete" and not len(atoms):
        first, last = law.ppf(_NEGLIGIBLE), law.isf(_NEGLIGIBLE)
        length = min(np.max(last - first) + 1, _MOST_ATOMS, max(_MOST_VALUES // law.size, 256))
        if np.any(last - first >= length):
            first = np.maximum(first, mode(law) - length // 2)
        atoms = first + np.arange(length)[:, None]
        edges = distinct(np.concatenate([edges, atoms[:1] - 1, atoms[-1:]]))
    atoms = distinct(np.concatenate([atoms, np.full((1, law.size), np.inf)]))
    masses = atom_masses(law, np.where(np.isinf(atoms), np.nan, atoms))
    below = law.cdf(np.nan_to_num(edges)) - pick(np.cumsum(masses, axis=0) - masses, search(atoms, edges, "right"))
    return [
        _Sketch(a[m > 0], m[m > 0], e[~np.isnan(e)], np.maximum.accumulate(b[~np.isnan(e)]))
        for a, m, e, b in zip(atoms.T, masses.T, edges.T, below.T, strict=True)
    ]


class _Scan:
    """The estimates to try for one law, and a rough expected loss."""

    def __init__(self, value: Expr, scalars: Mapping[str, float], sketch: _Sketch) -> None:
        self._value, self._scalars, self._sketch = value, scalars, sketch
        self._spread = sketch.below[-1] - sketch.below[0] > 1e-9
        self.cost = len(sketch.atoms) + self._spread * len(_NODES) * (len(sketch.edges) + len(_INWARDS))
        self.lower, self.upper = sketch.edges[[min(4, len(sketch.edges) // 4), -1 - min(4, len(sketch.edges) // 4)]]
        self._middle = sketch.edges[len(sketch.edges) // 2]
        self._scale = np.ptp(np.quantile(sketch.edges, [0.25, 0.75])) or abs(self._middle) or 1.0

    def _at(self, e: Expr, estimate: Any, truth: Any, level: Any = 0.0) -> Array:
        known = {**self._scalars, ESTIMATE.name: estimate, TRUTH.name: truth, _LEVEL.name: level}
        if not e.free <= known.keys():
            return np.full(1, np.nan)
        return np.asarray(compiled(e)(known)[0], dtype=float)

    def breaks(self) -> Array:
        """The estimates at which the expected loss may jump or bend."""
        atoms = self._sketch.atoms
        found = [atoms, *(self._at(root, 0.0, atoms) for root in _roots(self._value, ESTIMATE))]
        heavy = atoms[np.argsort(-self._sketch.masses)[:64]]
        for step in (e.args[0] for e in self._value.walk() if e.op == "floor" and ESTIMATE.name in e.free):
            levels = np.arange(-32.0, 33)
            reached = self._at(step, self._sketch.edges, self._middle)
            if len(reached := reached[np.isfinite(reached)]):
                half = min(np.ptp(reached), _MOST_STEPS) // 1 + 2
                levels = np.union1d(levels, np.round(np.median(reached)) + np.arange(-half, half + 1))
            roots = crossings(step, ESTIMATE.name, _LEVEL) or ()
            found += [self._at(root, 0.0, heavy[:, None], levels) for root in roots]
        return _finite(found)

    def estimates(self, breaks: Array, offsets: Array) -> Array:
        edges = self._sketch.edges
        follow = [self._at(root, 0.0, edges[::4]) for root in _roots(self._value, ESTIMATE)]
        even = np.linspace(2 * self.lower - self._middle, 2 * self.upper - self._middle, len(edges))
        beside = _BESIDE * np.where(breaks == 0, self._scale, np.minimum(np.abs(breaks), 1e3 * self._scale))
        far = self._middle + self._scale * offsets, self._scale * offsets
        return _finite([edges, even, *follow, *far, breaks, breaks - beside, breaks + beside])

    def heights(self, curve: Callable[[Array], Array], most: int, offsets: Array) -> tuple[Array, Array]:
        """Of too many breaks, some are tried, and then more and more of those near the best."""
        breaks = self.breaks()
        while (stride := -(-len(breaks) // max(most // 3, 64))) > 1:
            some = breaks[::stride]
            x = self.estimates(some, offsets[:0])
            y = curve(x)
            lowest = np.minimum.reduce([y[np.searchsorted(x, some) + side] for side in (-1, 0, 1)])
            near = np.convolve(np.argsort(np.argsort(lowest)) < len(some) // 6, np.ones(3), "same") > 0
            breaks = breaks[np.repeat(near, stride)[: len(breaks)]]
        x = self.estimates(breaks, offsets)
        return x, curve(x)

    def rough(self, x: Array) -> Array:
        parts = np.array_split(x, min(1 + len(x) * self.cost // _VALUES_AT_ONCE, len(x)))
        return np.concatenate([self._rough(part[:, None]) for part in parts])

    def _rough(self, x: Array) -> Array:
        sketch = self._sketch
        total = (self._at(self._value, x, sketch.atoms) * sketch.masses).sum(axis=1)
        if self._spread:
            cuts = [
                sketch.edges,
                x + self._scale * _INWARDS,
                *(self._at(r, x, 0.0) for r in _roots(self._value, TRUTH)),
            ]
            edges = np.hstack([np.nan_to_num(cut) + np.zeros_like(x) for cut in cuts])
            edges = np.sort(np.clip(edges, sketch.edges[0], sketch.edges[-1]), axis=1)
            masses = np.diff(np.interp(edges, sketch.edges, sketch.below), axis=1)
            for node, weight in zip(_NODES, _WEIGHTS, strict=True):
                values = self._at(self._value, x, edges[:, :-1] + np.diff(edges, axis=1) * (1 + node) / 2)
                total += np.where(masses > 0, values * masses, 0.0).sum(axis=1) * weight / 2
        return np.where(np.isnan(total), np.inf, total)


def _together(scans: list[_Scan], curve: Curve) -> list[tuple[Array, Array]]:
    """By the true expected loss, which takes one estimate for each member at a time."""

    def true(members: Array, x: Array) -> Array:
        values = np.array([curve(np.atleast_1d(row), members) for row in x]).reshape(x.shape)
        return np.where(np.isnan(values), np.inf, values)

    offsets = _OUTWARDS[::8]
    if len(scans) == 1:
        return [scans[0].heights(partial(true, np.zeros(1, dtype=np.intp)), _MOST_COSTLY, offsets)]
    each = [scan.estimates(scan.breaks(), offsets) for scan in scans]
    longest = max(map(len, each))
    y = true(np.arange(len(scans)), np.column_stack([np.resize(x, longest) for x in each]))
    return [(x, column[: len(x)]) for x, column in zip(each, y.T, strict=True)]


def _roots(value: Expr, symbol: Expr) -> list[Expr]:
    return [root for switch in switches(value) for root in crossings(switch, symbol.name) or ()]


def _finite(parts: list[Array]) -> Array:
    values = np.concatenate([np.ravel(part) for part in parts])
    return np.unique(values[np.isfinite(values)])


def _deepest(y: Array, inside: Array) -> list[int]:
    """The places of the lowest point and of the valleys nearly as low. One not `inside` must be clearly lower."""
    usual = y[inside & np.isfinite(y)]
    depth = np.quantile(usual, 0.75) - y.min() if len(usual) else 0.0
    ends = [place for place in (0, len(y) - 1) if y[place] == y.min()]
    near = len(usual) > 0 and usual.min() <= y.min() + _RIDGE * depth
    chosen = [int(np.where(inside, y, np.inf).argmin() if near else ends[0] if ends else y.argmin())]
    places = np.flatnonzero(summits(-y[:, None])[1:-1, 0] & (y[1:-1] <= y.min() + _CLOSE * depth)) + 1
    for place in places[np.argsort(y[places], kind="stable")].tolist():
        ridges = [y[min(place, other) : max(place, other) + 1].max() for other in chosen]
        if len(chosen) < _MOST_RIVALS and min(ridges) > y[place] + _RIDGE * depth:
            chosen.append(place)
    return chosen
