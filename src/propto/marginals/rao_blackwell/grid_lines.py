"""Rao-Blackwellisation on a cubature grid, which is read as a set of parallel lines.

The position along a line is the variable that is treated exactly, and the lines are averaged by their masses. They run
along the axis that crosses the expression's level sets most squarely.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.solve import crossings, switches
from propto.arrays import Array
from propto.engines.coordinates import Coordinate, kind_between
from propto.engines.cubature.step import Cubature
from propto.engines.nodes import Nodes, Resolution, joined
from propto.engines.quadrature.gauss_rules import VALUE
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.target_density import in_coordinates
from propto.inference.joint import Joint
from propto.marginals.rao_blackwell.narrow_bumps import flanks
from propto.marginals.rao_blackwell.product_rule import evaluated, origin, product
from propto.numerics.refinement import OverBudgetError

ALONG = build.symbol("#along")
_LEVEL_ALONG = 3  # the panels' own nodes, as the interpolant needs


def squarest_axis(grid: Cubature, functions: Callable[[dict[str, Array], int], Array]) -> int:
    """The axis that crosses the level sets of some functions most squarely, and never runs along one."""
    weight, moved = grid.displaced()
    start, *ends = (functions(values, len(weight)) for values in moved)
    slopes = np.nan_to_num(np.array(ends) - start)  # (axes, functions, points)
    share = slopes / (np.linalg.norm(slopes, axis=0) + 1e-300)
    against = np.minimum((share < 0) @ weight, (share > 0) @ weight) / weight.sum()
    steepness = np.minimum(share**-2.0, 1e4) @ weight / weight.sum()
    cost = (steepness * np.where(against > 0, 1e3 * (1 + 1e4 * against), 1)).sum(axis=1)
    return int(np.lexsort([cost, (np.abs(share) < 1e-6).all(axis=(1, 2))])[0])


def slanted(grid: Cubature, axis: int, functions: Callable[[dict[str, Array], int], Array]) -> Cubature:
    """A grid whose lines along this axis raise all these functions together, if those of this one hold some still.

    The law of a choice among them would then jump from line to line, and its average settle slowly.
    """
    weight, moved = grid.displaced()
    start, *ends = (functions(values, len(weight)) for values in moved)
    slopes = np.nan_to_num(np.array(ends) - start) @ weight
    slopes = slopes[:, slopes.any(axis=0)] / np.linalg.norm(slopes, axis=0)[slopes.any(axis=0)]
    direction = slopes.sum(axis=1) / np.linalg.norm(slopes.sum(axis=1))
    if grid.has_modes or not (direction @ slopes).min(initial=1) > 2 * np.abs(slopes[axis]).min(initial=1):
        return grid
    try:
        return grid.turned(direction, axis)
    except OverBudgetError:
        return grid


@dataclass(frozen=True)
class GridLines:
    """A grid's lines along one axis."""

    joint: Joint
    grid: Cubature
    axis: int
    idle: tuple[int, ...]  # other axes, which move no parameter that is asked about

    def written(self, e: Expr) -> Expr:
        """`e` at the distance `ALONG` on a line."""
        maps = self.grid.maps
        slides = {m.u.name: build.symbol(f"#base{n}") + build.symbol(f"#slope{n}") * ALONG for n, m in enumerate(maps)}
        return build.substitute(in_coordinates(e, maps), slides)

    def crossed(self, points: Nodes, resolution: Resolution) -> tuple[Nodes, PanelLaw]:
        """The product of the points and the grid's lines, and for each pair the law of the position on its line."""
        lines = self.grid.lines(resolution, self.axis, self.idle)
        count, parts = len(lines.log_weight), {"base": lines.base, "slope": lines.direction}
        values = {f"#{part}{n}": column for part, each in parts.items() for n, column in enumerate(each.T)}
        nodes = Nodes.plain(np.zeros(count, dtype=np.intp), {**values, "#line": np.arange(count)}, lines.log_weight)
        points = product(points, nodes, np.zeros(len(points.owner), dtype=np.intp), resolution)
        return points, lines.law.take(points.values["#line"])

    def coordinate_of(self, value: Expr) -> tuple[Expr, Coordinate] | None:
        """A parameter between fixed bounds is a monotone function of its coordinate, which is linear along a line."""
        for each in self.grid.maps:
            fixed = (each.lower.free | each.upper.free).isdisjoint(self.grid.names)
            if value.op == "sym" and value.name == each.name and fixed:
                lower, upper = evaluated(self.joint, origin(), each.lower, each.upper)
                return each.u, Coordinate(kind_between(each.lower, each.upper), lower, upper, np.zeros(1))
        return None

    def cut_at_kinks(self, value: Expr, resolution: Resolution) -> Nodes | None:
        """Nodes along the lines, none of which straddles a kink of the value; None if those cannot be solved for."""
        found = [crossings(self.written(switch), ALONG.name) for switch in (*switches(value), *flanks(value))]
        if not any(found) or None in found:
            return None
        lines, law = self.crossed(origin(), resolution)
        cuts = np.array(evaluated(self.joint, lines, *[root for roots in found for root in roots or ()]))
        along = law.plain_nodes(_LEVEL_ALONG, cuts)
        along = replace(along, values={ALONG.name: along.values[VALUE]})
        points = product(lines, along, np.arange(law.size), resolution)
        names = {each.name: each.value for each in self.grid.maps} | {each.u.name: each.u for each in self.grid.maps}
        values = evaluated(self.joint, points, *map(self.written, names.values()))
        plain = self.grid.nodes(resolution._replace(level=min(resolution.level, 2)))
        return joined([replace(points, values=dict(zip(names, values, strict=True))), plain[plain.probe >= 0]])
