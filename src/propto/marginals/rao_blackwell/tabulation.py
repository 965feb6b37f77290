"""A density that is costly to evaluate, held as a piecewise polynomial.

It is fitted by adaptive bisection in an unconstrained coordinate, and then serves as a variable of its own.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.arrays import Array
from propto.engines.conditional import Conditional, Solution
from propto.engines.coordinates import Coordinate, kind_between
from propto.engines.nodes import Nodes, Resolution
from propto.engines.quadrature.gauss_rules import VALUE
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.quadrature.panels import refined
from propto.engines.span import Span
from propto.numerics.tolerances import TABULATION

_EDGES = np.array([1.5, 4, 10, 30, 100, 1e3, 1e4, 1e6])  # in halves of the central 90% interval


class Tabulated(Solution):
    def __init__(self, conditional: Conditional, law: PanelLaw) -> None:
        super().__init__(conditional, {}, 1)
        self.law = self._table = law

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None = None) -> Nodes:
        nodes = self._table.take(members).plain_nodes(resolution.level, cuts)
        return replace(nodes, values={self.conditional.name: nodes.values[VALUE]})


def tabulate(
    density: Callable[[Array], Array], name: str, quantiles: tuple[float, float, float], lower: float, upper: float
) -> Conditional | None:
    """None unless the table accounts for all the mass. `quantiles` are the 5%, 50% and 95% points."""
    ends, zero = (build.const(float(lower)), build.const(float(upper))), np.zeros(3, dtype=np.intp)
    coordinate = Coordinate(kind_between(*ends), np.array([lower]), np.array([upper]), np.zeros(1))
    low, middle, high = coordinate.offset(np.array(quantiles), zero)
    if not np.isfinite(high - low):
        return None

    def log_density(u: Array, _: Array) -> Array:
        owner = np.zeros(u.size, dtype=np.intp)
        logs = np.log(density(coordinate.value(u.ravel(), owner))) + coordinate.log_slope(u.ravel(), owner)
        return np.where(logs < np.inf, logs, -np.inf).reshape(u.shape)

    edges = np.concatenate([middle + (low - middle) * _EDGES[::-1], [middle], middle + (high - middle) * _EDGES])
    matters = np.flatnonzero(
        log_density(edges[:, None], zero)[:, 0] + np.log(np.abs(edges - middle) + high - low) > -23
    )
    edges = edges[max(matters.min(initial=len(_EDGES)) - 1, 0) : matters.max(initial=len(_EDGES)) + 2]
    owner, tolerance = np.zeros(len(edges) - 1, dtype=np.intp), np.array([TABULATION.tolerance])
    panels, log_mass, _ = refined(log_density, 1, owner, edges[:-1], edges[1:], tolerance, False, most=128)
    if not abs(log_mass[0]) < TABULATION.worst:
        return None
    variable = build.symbol(name, nonnegative=lower >= 0)
    step = Conditional(variable, [Span(build.opaque(log_density, variable), variable, *ends, False, frozenset())])
    step.solution = Tabulated(step, PanelLaw(panels, coordinate))
    return step
