"""Cubature: two or three parameters integrated together, on a trapezoid grid about each mode.

Each grid is aligned with the curvature at its mode, and a partition of unity divides the density among them. Between
its points the density is their sinc interpolant, which gives draws, and an exact law along each line of the grid.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.coordinates import Coordinate, Mapped, kind_between
from propto.engines.cubature.grid import STRETCH, Grid, GridTolerances, LogDensity, dilated, grown, resolved, stretched
from propto.engines.cubature.partition_of_unity import PartitionOfUnity
from propto.engines.cubature.surrogate import surrogate
from propto.engines.modes.multistart import Peak
from propto.engines.modes.tail_probes import beyond, rays
from propto.engines.nodes import MOST_NODES, RAY_LENGTH, Nodes, Resolution, joined
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.quadrature.panels import Panels
from propto.engines.quadrature.tails import diverges
from propto.engines.step import Numerical
from propto.engines.target_density import Target, in_coordinates
from propto.numerics.gauss_legendre import ORDER, gauss
from propto.numerics.refinement import OverBudgetError
from propto.numerics.tolerances import ROUNDING
from propto.parallel import blocks_of
from propto.routing import Shortcut

_FULL = GridTolerances(depth=24.0, roughness=5e-7, first_step=0.45)
_KINKED = GridTolerances(
    depth=24.0, roughness=2e-8, first_step=0.45
)  # the error of a kink falls slowly, and reaches the means
_SPARING = GridTolerances(
    depth=17.0, roughness=1e-4, first_step=0.62, tolerance=3e-4
)  # where each point costs an integral for every group
_FEW_GROUPS = 3  # integrated at each point, beyond which a full grid in three dimensions may take ten seconds
_MOST_POINTS = {2: 150_000, 3: 4_000_000}
_TOLERABLE_NOISE = 1e-8
_SURROGATE_ERROR, _OPAQUE_SURROGATE_ERROR = 2e-7, 3e-6
_COSTLY = 300  # rows, from which a surrogate is worth trying
_APART = 6.0  # in widths: nearer peaks share a grid
_STEPS_IN_A_PANEL, _PANELS_AT_ONCE = 9, 32
_MOST_PEAKS = 200
_ROWS_FOR_A_RIVAL = 10  # the work of another peak's claim on a point
_NODES_KEPT = 6


def cubature(target: Target, found: list[Peak], budget: float) -> Cubature | None:
    """None if the density has no clear peak, seems improper, or needs more than `budget` rows' worth of work."""
    peaks: list[Peak] = []
    for peak in (image for each in found for image in each.images(target.symmetry)):
        if all(
            np.linalg.norm(other.whitened(peak.centre)) > _APART
            or peak.log_mass - peak.height < other.log_mass - other.height - 3
            for other in peaks
        ):
            peaks.append(peak)
    if not 0 < len(peaks) <= _MOST_PEAKS:
        return None
    try:
        cost = target.cost + _ROWS_FOR_A_RIVAL * (len(peaks) - 1)
        result = Cubature(target, peaks, min(budget / cost, _MOST_POINTS[target.dimensions]))
    except OverBudgetError:
        return None
    return None if diverges(result.probes) else result


@dataclass(frozen=True)
class Lines:
    """Parallel lines with weights. On each, the coordinates are base + direction * z, and z has a law."""

    log_weight: Array
    base: Array
    direction: Array
    law: PanelLaw


class Cubature(Numerical):
    method = "quadrature"
    has_exact_law = True  # along its lines

    def __init__(self, target: Target, peaks: list[Peak], budget: float, *, as_given: bool = False) -> None:
        self._target, self._budget = target, budget
        self.names = tuple(each.name for each in self.maps)
        self.peaks = peaks if as_given else [replace(p, root=self._slanted(self._triangular(p.root))) for p in peaks]
        anchor = peaks[0].centre
        width = np.linalg.norm(np.linalg.inv(peaks[0].root), axis=0) ** -1.0
        noise = float(target.noise(anchor[None])[0] + ROUNDING * np.abs(anchor / width).max())
        self._anchored = noise > _TOLERABLE_NOISE and not target.density.is_opaque
        self._height = 0.0 if self._anchored else peaks[0].height
        self._division = PartitionOfUnity(self.peaks)
        self._shares: list[LogDensity] = [partial(self._share, n) for n in range(len(peaks))]
        leeway = _OPAQUE_SURROGATE_ERROR if target.density.is_opaque else _SURROGATE_ERROR
        worth_it = len(peaks) == 1 and target.cost > _COSTLY
        fitted = partial(surrogate, self._shares[0], len(anchor), _FULL.depth, leeway)
        quick = Shortcut.SURROGATE.attempt(fitted) if worth_it else None
        self._quick = [quick] if quick else self._shares
        self._quick_budget: float = _MOST_POINTS[len(anchor)] if quick else budget
        self.has_modes = len(peaks) > 1
        self.is_spectral = target.density.is_smooth and not self.has_modes  # far out, the shares of modes have seams
        tolerances = _FULL if target.density.is_smooth else _KINKED
        is_costly = target.density.is_opaque and target.cost * 30 ** len(anchor) > 3e7
        if not quick and (is_costly or (len(anchor) > 2 and target.integrated_groups > _FEW_GROUPS)):
            tolerances = _SPARING
        self.tolerance = tolerances.tolerance
        lightness = (
            np.array([peaks[0].log_mass - peak.log_mass for peak in peaks]) / 2
        )  # halved, as far mass counts more
        self._depths = tolerances.depth - lightness
        by_peak = [
            tolerances._replace(depth=depth, roughness=min(tolerances.roughness * np.exp(light), 1e-2))
            for depth, light in zip(self._depths, lightness, strict=True)
        ]
        if len(peaks) > 1:
            step = np.full(len(anchor), tolerances.first_step * 1.5)
            regions = [(grown(f, step, d, None, budget), d) for f, d in zip(self._shares, self._depths, strict=True)]
            self._division = PartitionOfUnity(self.peaks, regions)
        base, left = [], self._quick_budget
        for f, own in zip(self._quick, by_peak, strict=True):
            base.append(resolved(f, len(anchor), own, left))
            left -= np.isfinite(base[-1].logs).sum() * target.density.is_opaque  # costly points share one budget
        self._grids: dict[tuple[int, int, tuple[int, ...]], list[Grid]] = {(1, 1, ()): base}
        self._lines: dict[tuple[int, ...], Lines] = {}
        self._nodes: Cache[Resolution, Nodes] = Cache(most=_NODES_KEPT)
        self._log_total = self._total(base)
        self.error = float(np.max([grid.roughness().max() for grid in base] * np.exp(-lightness))) / 100
        self.error += 0.0 if self._anchored else noise
        self.error += leeway if quick else 0.0
        at_anchor = build.substitute(
            target.density.value, dict(zip(target.density.coordinates, map(build.exact, anchor), strict=True))
        )
        self.log_mass = (at_anchor if self._anchored else build.const(float(self._height))) + self._log_total

    @property
    def maps(self) -> tuple[Mapped, ...]:
        return self._target.density.maps

    def describe(self, environment: Environment) -> str:
        modes = f" about {len(self.peaks)} modes" if len(self.peaks) > 1 else ""
        return f"{', '.join(self.names)}: quadrature in {len(self.names)} dimensions{modes}"

    def _triangular(self, root: Array) -> Array:
        """A root in which bounded parameters come first: their skew then lies along the axes."""
        order = np.argsort([kind_between(each.lower, each.upper) == "line" for each in self.maps], kind="stable")
        triangle = np.empty_like(root)
        triangle[order] = np.transpose(np.linalg.qr(root[order].T, mode="r"))
        return triangle

    def _slanted(self, root: Array) -> Array:
        """The root reflected so that its last axis moves a mixture's exchangeable parameters together.

        Otherwise some lines would hold one of them still, and the law of their minimum would jump from line to line.
        """
        density, places = self._target.density, np.arange(len(root))
        moves = np.abs(np.reshape(density.moves.members, (-1, len(density.moves.identity))))
        exchanged = (moves[:, places] != places + 1).any(axis=0)
        terms = density.sweeps[0].terms if exchanged.sum() > 1 else ()
        if not any(e.op == "logaddexp" for term in terms for e in term.walk()):
            return root
        return _reflected(root, np.linalg.solve(root, exchanged * np.linalg.norm(root, axis=1)), -1)

    def turned(self, direction: Array, axis: int) -> Cubature:
        """Another grid for its one peak, with an axis along this whitened direction."""
        peak = replace(self.peaks[0], root=_reflected(self.peaks[0].root, direction, axis))
        return Cubature(self._target, [peak], self._budget, as_given=True)

    def _log_density(self, offsets: Array) -> Array:
        """At offsets from the first peak, less the height there."""
        anchor = self.peaks[0].centre
        return self._target.rises(offsets, anchor) if self._anchored else self._target(anchor + offsets) - self._height

    def _share(self, n: int, z: Array) -> Array:
        """The part of the density that peak n's grid answers for. The parts are smooth, and add up to the whole."""
        peak = self.peaks[n]
        offsets = peak.centre - self.peaks[0].centre + z @ peak.root.T
        logs = self._log_density(offsets) + peak.log_mass - peak.height
        return logs if len(self.peaks) == 1 else logs + self._division.log_share(n, offsets)

    @staticmethod
    def _total(grids: list[Grid]) -> float:
        return float(np.logaddexp.reduce([grid.log_mass for grid in grids]))

    def _finer(self, level: int, kept: tuple[int, ...]) -> Array:
        return np.array([1.0 if axis in kept else 2 ** ((1 - level) / 2) for axis in range(len(self.maps))])

    def _grids_at(self, level: int, reach: int = 1, kept: tuple[int, ...] = ()) -> list[Grid]:
        """Level 1 is the fitted grid, 0 every second point of it, and -1 every third, except along the `kept` axes."""
        if level <= 0:
            skips = np.array([1 if axis in kept else 2 - level for axis in range(len(self.maps))])
            return [grid.thinned(skips) for grid in self._grids_at(1, reach)]
        key = (level, reach, kept if level > 1 else ())
        if key not in self._grids:
            finer = self._finer(level, kept)
            shares, budget = (self._quick, self._quick_budget) if reach == 1 else (self._shares, self._budget)
            interpolate = self._target.density.is_opaque and reach == 1 and self._quick is self._shares
            self._grids[key] = [
                grid.interpolated(grid.step * finer)
                if interpolate and Shortcut.INTERPOLATED_GRID.take()
                else grown(share, grid.step * finer, depth * np.sqrt(reach), grid, 4 * budget)
                for share, depth, grid in zip(shares, self._depths, self._grids[1, 1, ()], strict=True)
            ]
        return self._grids[key]

    def _nodes_at(self, peak: Peak, t: Array, log_weight: Array, probe: int = -1) -> Nodes:
        values = self._target.values(peak.centre + stretched(t) @ peak.root.T)
        return Nodes(np.zeros(len(t), dtype=np.intp), values, log_weight, np.full(len(t), probe))

    @cached_property
    def probes(self) -> Nodes:
        return rays(self._target, self.peaks[0], self.peaks[0].height + self._log_total)

    def nodes(self, resolution: Resolution) -> Nodes:
        return self._nodes.get(resolution, lambda: self._found_nodes(resolution))

    def _found_nodes(self, resolution: Resolution) -> Nodes:
        grids = self._grids_at(_level_of(resolution), resolution.reach)
        total, parts = self._total(grids), []
        for peak, depth, grid in zip(self.peaks, self._depths, grids, strict=True):
            live = grid.logs > grid.logs.max() - depth * np.sqrt(resolution.reach)
            parts.append(self._nodes_at(peak, grid.places(live), grid.logs[live] + grid.log_cell - total))
            if resolution.probes:  # the rim shows whether the grid is wide enough for what is being averaged
                rim = dilated(live) & ~live & (grid.logs > -np.inf)
                ray = int(self.probes.probe.max(initial=0)) // RAY_LENGTH + 1
                parts.append(
                    self._nodes_at(peak, grid.places(rim), grid.logs[rim] + grid.log_cell - total, ray * RAY_LENGTH)
                )
        return joined(
            [*parts, beyond(self.probes, -self._depths[0] * np.sqrt(resolution.reach))] if resolution.probes else parts
        )

    def displaced(self) -> tuple[Array, list[dict[str, Array]]]:
        """Weights and values at a coarse grid's points, and the values a little further along each axis in turn."""
        peak, grid = self.peaks[0], self._grids_at(0)[0]
        live = grid.logs > grid.logs.max() - 15
        points = peak.centre + stretched(grid.places(live)) @ peak.root.T
        moved = [self._target.values(points + shift) for shift in (0.0, *(0.3 * peak.root.T))]
        return np.exp(grid.logs[live] - grid.logs.max()), moved

    def idle_axes(self, e: Expr) -> list[int]:
        """Those along which an expression stays the same."""
        names = in_coordinates(e, self.maps).free
        used = [each.u.name in names for each in self.maps]
        return [axis for axis in range(len(used)) if not any(peak.root[used, axis].any() for peak in self.peaks)]

    def lines(self, resolution: Resolution, axis: int, idle: tuple[int, ...]) -> Lines:
        """The grids as lines along an axis, summed over the `idle` ones. Between its points a line is band-limited."""
        level = _level_of(resolution)
        is_rough = resolution.coarse and level > 2 and Shortcut.INTERPOLATED_GRID.take()
        if (key := (level, is_rough, axis, *idle)) not in self._lines:
            grids = [grid.summed(idle) for grid in self._grids_at(1 if is_rough else level, kept=(axis, *idle))]
            if is_rough:
                grids = [grid.interpolated(grid.step * self._finer(level, (axis, *idle))) for grid in grids]
            parts = [
                _lines_of(peak, grid, axis, self._total(grids)) for peak, grid in zip(self.peaks, grids, strict=True)
            ]
            log_weight, base, direction, counts, middle, half, density = (
                np.concatenate(each) for each in zip(*parts, strict=True)
            )
            size = len(log_weight)
            panels = Panels(size, np.repeat(np.arange(size), counts), middle, half, density)
            law = PanelLaw(panels, _Stretched("line", np.full(size, -np.inf), np.full(size, np.inf), np.zeros(size)))
            self._lines[key] = Lines(log_weight, base, direction, law)
        return self._lines[key]

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        z, first = generator.uniform(-1, 1, (count, len(self.maps))), self.peaks[0]
        peaks = [self.peaks[n % len(self.peaks)] for n in range(count)]
        points = np.array([peak.centre + peak.root @ each for peak, each in zip(peaks, z, strict=True)])
        if self._quick is self._shares:
            logs = self._log_density(points - first.centre)
        else:
            logs = self._quick[0](z) - first.log_mass + first.height
        height = self._target(first.centre[None]) if self._anchored else self._height
        return self._target.values(points), logs + height - self._target.log_jacobian(points)

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        """Each coordinate in turn, from its band-limited density given the earlier ones."""
        grids = self._grids_at(1)
        shares = np.exp([grid.log_mass - self._log_total for grid in grids])
        chosen, points = generator.choice(len(grids), size, p=shares / shares.sum()), np.empty((size, len(self.maps)))
        for n, (peak, grid) in enumerate(zip(self.peaks, grids, strict=True)):
            points[chosen == n] = (
                peak.centre + stretched(_drawn(grid, int((chosen == n).sum()), generator)) @ peak.root.T
            )
        return self._target.values(points)


def _reflected(root: Array, direction: Array, axis: int) -> Array:
    mirror = direction.copy()
    mirror[axis] += np.copysign(np.linalg.norm(mirror), mirror[axis])
    return np.asarray(root - 2 * np.outer(root @ mirror, mirror) / (mirror @ mirror))


def _level_of(resolution: Resolution) -> int:
    return max(resolution.level, 0) - resolution.coarse


def _panelled(rows: Array, grid: Grid, axis: int) -> tuple[Array, Array, Array, Array]:
    """Each row's interpolant on panels along an axis. All lie alike among the points, so they share their weights."""
    (count, length), step, width = rows.shape, grid.step[axis], _STEPS_IN_A_PANEL
    panels = -(-(length - 1) // width)
    if count * panels * ORDER > 3 * MOST_NODES:
        raise OverBudgetError
    start = (length - 1 - panels * width) / 2  # in steps
    apart = np.arange(1 - length, (panels - 1) * width + 1) + start + width * (1 + gauss()[0][:, None]) / 2
    weights = sliding_window_view(np.sinc(apart), length, axis=1)[:, ::width].swapaxes(0, 1)
    rows = rows[:, ::-1] / (rows.sum(axis=1, keepdims=True) * step)
    density = np.hstack([rows @ weights[some].reshape(-1, length).T for some in blocks_of(panels, _PANELS_AT_ONCE)])
    middle = (grid.first[axis] + start + width * (np.arange(panels) + 0.5)) * step
    half = np.full(count * panels, width * step / 2)
    return np.full(count, panels), np.tile(middle, count), half, density.reshape(-1, ORDER)


def _lines_of(peak: Peak, grid: Grid, axis: int, log_total: float) -> tuple[Array, ...]:
    rows = np.moveaxis(np.exp(grid.logs + grid.log_cell - log_total), axis, -1)
    mass = rows.sum(axis=-1)
    live = mass > 1e-13
    others = np.arange(grid.logs.ndim) != axis
    z = stretched((np.argwhere(live) + grid.first[others]) * grid.step[others])
    direction = np.tile(peak.root[:, axis], (len(z), 1))
    return np.log(mass[live]), peak.centre + z @ peak.root[:, others].T, direction, *_panelled(rows[live], grid, axis)


def _drawn(grid: Grid, count: int, generator: np.random.Generator) -> Array:
    density, t = np.exp(grid.logs - grid.logs.max()), np.empty((count, grid.logs.ndim))
    at_once = max(1, 4_000_000 * density.shape[0] // density.size)
    for start in range(0, count, at_once):
        some = t[start : start + at_once]
        given, owner = density[None], np.zeros(len(some), dtype=np.intp)
        for axis in range(density.ndim):
            counts, middle, half, values = _panelled(given.reshape(*given.shape[:2], -1).sum(axis=2), grid, axis)
            panels = Panels(len(given), np.repeat(np.arange(len(given)), counts), middle, half, values)
            some[:, axis] = panels.quantile(generator.random(len(some)), owner, 1)
            weights = np.sinc((some[:, axis, None] - grid.axis(axis)) / grid.step[axis])
            given = np.tensordot(weights, density, 1) if axis == 0 else np.einsum("ni,ni...->n...", weights, given)
            owner = np.arange(len(some))
    return t


class _Stretched(Coordinate):
    def value(self, offset: Array, owner: Array) -> Array:
        return stretched(offset)

    shift = value

    def offset(self, x: Array, owner: Array) -> Array:
        return np.asarray(STRETCH * np.arcsinh(x / STRETCH))

    def log_slope(self, offset: Array, owner: Array) -> Array:
        return np.asarray(np.log(np.cosh(offset / STRETCH)))
