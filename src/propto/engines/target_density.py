"""The joint log density of several continuous parameters, in unconstrained coordinates.

This is what searches for modes, grids and importance sampling evaluate. `Density` is the expression, with its Jacobian,
and `Target` binds it to one set of data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propto.algebra import build
from propto.algebra.collect import affine, separate
from propto.algebra.differences import difference
from propto.algebra.node import Expr
from propto.algebra.precise import magnitude
from propto.algebra.program import Environment, Program, compiled, evaluate, with_cache
from propto.algebra.solve import is_smooth
from propto.algebra.tables import BLOCK, Table
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.coordinates import Coordinate, Mapped, kind_between
from propto.engines.modes.symmetry import Moves
from propto.engines.quadrature.integrand import Integrand
from propto.engines.quadrature.log_density import ROUGH, thinned
from propto.engines.quadrature.narrow_peaks import PeakScan, Probes
from propto.numerics.tolerances import ROUNDING
from propto.parallel import each_block

_THINNED_ROWS = 60  # for each dimension
_TRIAL_POINTS = 8
_CONVEX, _CONCAVE = {"softplus", "exp", "abs"}, {"log_Phi"}


class Density:
    """The symbolic part, which serves every set of data. Each map's bounds may involve the parameters before it."""

    def __init__(self, log_kernel: Expr, maps: Sequence[Mapped], sweeps: Sequence[PeakScan], moves: Moves) -> None:
        self.maps, self.sweeps = tuple(maps), tuple(sweeps)
        self.moves = moves  # that may leave it as it is
        self._log_kernel = log_kernel
        self.coordinates = [each.u.name for each in maps]
        for each in reversed(maps):
            log_kernel = each.into(log_kernel) + each.log_jacobian
        self.value = log_kernel
        self.is_opaque = any(e.op == "opaque" and not e.free.isdisjoint(self.coordinates) for e in log_kernel.walk())

    @property
    def is_rugged(self) -> bool:
        """Whether its form can make peaks that are narrow, or mirror each other."""
        return len(self.moves) > 0 or any(sweep.ripples for sweep in self.sweeps)

    @property
    def has_fine_ripples(self) -> bool:
        """Whether it holds a wave or a bump, which a sample of the rows may not show."""
        return any(sweep.has("wave", "bump") for sweep in self.sweeps)

    @cached_property
    def has_moving_end(self) -> bool:
        """Whether it holds an extreme-value family of unknown shape, whose density may be infinite at its end."""
        return any(e.op == "log1p_ratio" and not e.free.isdisjoint(self.coordinates) for e in self.value.walk())

    @cached_property
    def tapered(self) -> Density:
        """The same but close to such an end, where it falls to 0. So it has a peak where this has only a pole."""

        def taper(e: Expr) -> Expr | None:
            if e.op != "where" or e.args[0].op != "lt" or e.args[2] is not build.MINUS_INF:
                return None
            small, large = e.args[0].args
            return build.where(e.args[0], e.args[1] + build.call("log1mexp", 10 * (small - large)), e.args[2])

        return Density(build.rewrite(self._log_kernel, taper), self.maps, self.sweeps, self.moves)

    @cached_property
    def is_smooth(self) -> bool:
        return is_smooth(self.value, frozenset(self.coordinates))

    @cached_property
    def has_creases(self) -> bool:
        """Whether rows have kinks that run across several coordinates, as in a regression with Laplace errors."""
        corners = [e for each in self.value.walk() if each.op == "sum" for e in each.args[0].walk() if e.op == "abs"]
        return any(len(e.free.intersection(self.coordinates)) > 1 for e in corners)

    @cached_property
    def parameters(self) -> Program:
        return Program([in_coordinates(each.value, self.maps) for each in self.maps])

    @cached_property
    def log_jacobian(self) -> Program:
        return Program([in_coordinates(build.add(*[each.log_jacobian for each in self.maps]), self.maps)])

    @cached_property
    def from_anchor(self) -> Program:
        moves = {name: (build.symbol(f"{name}0"), build.symbol(name)) for name in self.coordinates}
        return Program([difference(self.value, moves)])

    @cached_property
    def is_concave(self) -> bool:
        """Whether it is a sum of terms that are plainly concave, so that it has one peak at most."""
        names = frozenset(self.coordinates)

        def concave(feature: Expr, coefficient: Expr) -> bool:
            if feature.op == "sum":
                return all(concave(f, c * coefficient) for f, c in separate(feature.args[0], names).items())
            if feature.op == "sym" or feature is build.ONE:
                return True
            convex = feature.op in _CONVEX or (feature.op == "pow" and feature.args[1].value == 2)
            signed = (-coefficient).nonnegative if convex else feature.op in _CONCAVE and coefficient.nonnegative
            return signed and affine(feature.args[0], names) is not None

        return all(concave(feature, coefficient) for feature, coefficient in separate(self.value, names).items())


def in_coordinates(e: Expr, maps: Sequence[Mapped]) -> Expr:
    for each in reversed(maps):
        e = each.into(e)
    return e


@dataclass(frozen=True, eq=False)
class Target:
    """A density with its data. Points have shape (count, dimensions)."""

    density: Density
    environment: Environment

    @property
    def dimensions(self) -> int:
        return len(self.density.maps)

    def _run(self, program: Program, points: Array, more: Environment | None = None) -> Array:
        def block(start: int) -> Array:
            columns = np.ascontiguousarray(points[start : start + BLOCK].T)
            values = program(
                {**self.environment, **(more or {}), **dict(zip(self.density.coordinates, columns, strict=True))}
            )
            return np.broadcast_to(values[0], columns.shape[1:])

        parts = each_block(block, range(0, len(points), BLOCK), 4)
        return np.asarray(np.fmax(np.concatenate([np.empty(0), *parts]), -np.inf))

    def __call__(self, points: Array) -> Array:
        """The log density, with -inf where it is undefined."""
        return self._run(compiled(self.density.value), points)

    def rises(self, offsets: Array, anchor: Array) -> Array:
        """The log density at anchor + offsets less that at the anchor, without cancellation."""
        anchors = {f"{name}0": value for name, value in zip(self.density.coordinates, anchor, strict=True)}
        return self._run(self.density.from_anchor, offsets, anchors)

    def log_jacobian(self, points: Array) -> Array:
        """What the log density has that the parameters' own does not."""
        return self._run(self.density.log_jacobian, points)

    def noise(self, points: Array) -> Array:
        return ROUNDING * self.rough._run(compiled(magnitude(self.density.value)), points)

    def values(self, points: Array) -> dict[str, Array]:
        """The coordinates and the parameters, by name."""
        coordinates = dict(zip(self.density.coordinates, np.ascontiguousarray(points.T), strict=True))
        parameters = self.density.parameters({**self.environment, **coordinates})
        return coordinates | {each.name: value for each, value in zip(self.density.maps, parameters, strict=True)}

    @cached_property
    def tables(self) -> list[Table]:
        sums = [
            e for e in self.density.value.walk() if e.op == "sum" and not e.free.isdisjoint(self.density.coordinates)
        ]
        return [self.environment[name] for name in sorted({e.value.table for e in sums})]

    @cached_property
    def cost(self) -> int:
        """Roughly how many rows' worth of work one point takes."""
        return (10 + sum(len(table.weight) for table in self.tables)) * (50 if self.density.is_opaque else 1)

    @property
    def integrated_groups(self) -> int:
        """How many need a numerical integral at each point."""
        has_integrals = any(isinstance(e.value, Integrand) for e in self.density.value.walk())
        return has_integrals * sum(len(table.weight) for table in self.tables if table.of_groups)

    @cached_property
    def rough(self) -> Target:
        """The same density from a sample of the rows. Its peaks are near this one's, and its tails are alike."""
        names = {e.value.table for e in self.density.value.walk() if e.op == "sum" and len(e.args) == 1}
        fewest = _THINNED_ROWS * self.dimensions
        most = fewest // 2 if self.density.is_opaque else max(fewest, 1000)
        tables = {name: self.environment[name] for name in names}
        short = {name: thinned(t, min(most, max(fewest, len(t.weight) // 8))) for name, t in tables.items()}
        return Target(self.density, with_cache({**self.environment, **short, ROUGH: True}))

    @property
    def is_costly(self) -> bool:
        return 2 * self.rough.cost < self.cost

    @cached_property
    def symmetry(self) -> Moves:
        """The group of the density's moves that leave it the same, to within rounding, at unrelated points."""
        moves = self.density.moves
        if not len(moves) or self.density.is_concave:
            return moves.only([moves.identity])
        generator = np.random.default_rng(0)
        points = self.scattered(64, generator) + generator.normal(0, 0.1, (64, self.dimensions))
        points = points[np.argsort(-self(points))[:_TRIAL_POINTS]]
        return moves.keeping(self, points, self.noise(points))

    def probes(self, point: Array, axis: int) -> Probes:
        """The coordinates at which to look for narrow peaks on the line along an axis through a point."""
        each = self.density.maps[axis]
        known = {**self.environment, **{name: value[0] for name, value in self.values(point[None]).items()}}
        lower, upper = (np.full(1, evaluate(end, known), dtype=float) for end in (each.lower, each.upper))
        coordinate = Coordinate(kind_between(each.lower, each.upper), lower, upper, np.zeros(1))
        found = self.density.sweeps[axis].probes(known, coordinate)
        return Probes(*[np.unique(coordinate.offset(x, np.zeros(len(x), dtype=np.intp))) for x in found])

    def scattered(self, count: int, generator: np.random.Generator) -> Array:
        """Points to start a search from: near 0, or at the sizes of the numbers in the model and the data."""
        leaves = [
            e for e in self.density.value.walk() if e.op == "const" or (e.op == "sym" and e.name in self.environment)
        ]
        numbers = [build.to_float(e.value) if e.op == "const" else self.environment[e.name] for e in leaves]
        columns = [column for table in self.tables if len(table.weight) for column in table.columns.values()]
        pool = np.concatenate([np.sort(np.abs(numbers)), *[generator.choice(column, 30) for column in columns], [1.0]])
        pool = pool[np.isfinite(pool) & (pool != 0)]
        points = generator.normal(0, 1.5, (count, self.dimensions))
        for column, each in zip(points.T, self.density.maps, strict=True):
            kind, chosen = kind_between(each.lower, each.upper), generator.random(count) < 0.7
            sizes = generator.choice(pool, chosen.sum())
            if kind == "line":
                column[chosen] = sizes * np.where(generator.random(len(sizes)) < 0.8, 1, -1)
            elif kind != "between":
                column[chosen] += np.log(np.abs(sizes)) * (1 if kind == "above" else -1)
        return points
