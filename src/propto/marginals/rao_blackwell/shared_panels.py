"""Each group's law in a large hierarchy, where groups need quadrature, as one set of panels.

With many groups the shared parameters are known so well that a group's conditional laws all but coincide. They can
then share the panels of the central one, and be averaged there, node by node.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propto.algebra.program import compiled
from propto.algebra.tables import BLOCK
from propto.arrays import Array
from propto.engines.nodes import Nodes
from propto.engines.quadrature.integrand import Integrand
from propto.engines.quadrature.law import Quadrature
from propto.engines.quadrature.log_density import Curves
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.quadrature.panels import Panels
from propto.kernel.ledger import group_index
from propto.laws.approximate import Approximate
from propto.laws.law import Law
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.numerics.gauss_legendre import ORDER, gauss, to_series
from propto.numerics.refinement import SkippedLevelError
from propto.numerics.tolerances import SHARED_PANELS
from propto.parallel import each_block

_MISFIT = 1e-7
_LEVERS = np.array([[4.0], [8.0]])  # how far, in sd, a unit of mass that is misplaced may move the mean and the sd


def blended(averaging: Averaging) -> tuple[Law, Array] | None:
    """The law of a parameter in every group, and which groups it is right for; None if this way does not suit."""
    step = averaging.last.step if averaging.last else None
    if averaging.first_level >= 0 or averaging.question.value.op != "sym" or step is None:
        return None
    alone = sum(variable.varies_by_group for variable in averaging.question.variables) == 1
    span = step.only
    if not alone or span is None or span.formula or span.integer or (span.lower.free | span.upper.free) & step.parents:
        return None
    try:
        coarse, fine = (averaging.shared_points(averaging.first_level + more) for more in (0, 1))
    except SkippedLevelError:
        return None
    if (fine.probe >= 0).any():  # a tail of the shared parameters may matter to the groups' moments
        return None
    environment = {**averaging.joint.environment, group_index(step.keys).name: averaging.groups}
    size, heaviest = len(averaging.groups), fine.log_weight.argmax()
    centre = span.integrand.law(environment | {name: fine.values[name][heaviest] for name in step.parents}, size)
    if centre.integral.anchored or not centre.has_light_tails():
        return None
    rules = [_batches(span.integrand, environment, points, step.parents, size) for points in (coarse, fine)]
    panels = centre.panels
    edges = panels.starts[np.unique(np.append(panels.owner[:: BLOCK // ORDER], size))]
    parts = each_block(lambda rows: _averaged(centre, rules, rows), list(map(slice, edges[:-1], edges[1:])), 2)
    density, change, misfit = map(np.concatenate, zip(*parts, strict=True))
    change, misfit = (np.bincount(panels.owner, each, size) for each in (change, misfit))
    right = (change < SHARED_PANELS) & (misfit < _MISFIT) & centre.integral.concave
    law, doubt = PanelLaw(replace(panels, density=density), centre.coordinate), change + misfit

    def of_quantiles(q: float) -> Array:
        return np.asarray(doubt * np.sqrt(law.var()) / min(q, 1 - q))

    return Approximate(law, lambda: doubt * np.sqrt(law.var()) * _LEVERS, of_quantiles, by_sampling=False), right


def _batches(
    integrand: Integrand, environment: dict[str, Array], points: Nodes, parents: frozenset[str], size: int
) -> list[tuple[float, Curves]]:
    batches = []
    for n, log_weight in enumerate(points.log_weight):
        given = environment | {name: points.values[name][n] for name in parents}
        problem = integrand.problem(given, compiled(*integrand.arguments)(given), size)
        batches.append((np.exp(log_weight), problem.batch))
    return batches


def _averaged(centre: Quadrature, rules: list[list[tuple[float, Curves]]], rows: slice) -> tuple[Array, Array, Array]:
    """For some whole groups' panels: the finer rule's density, its distance from the coarser's, and its misfit."""
    panels: Panels = centre.panels
    owner, half = panels.owner[rows], panels.half[rows]
    u = (centre.coordinate.anchor[owner] + panels.middle[rows])[:, None] + half[:, None] * gauss()[0]
    first, place = np.flatnonzero(np.diff(owner, prepend=-1)), np.cumsum(np.diff(owner, prepend=-1) > 0) - 1
    averages = np.zeros((len(rules), *u.shape))
    for average, rule in zip(averages, rules, strict=True):
        for weight, batch in rule:
            density = np.exp(batch.values(u, owner) - centre.integral.log_mass[owner, None])
            density *= (weight / np.add.reduceat(density @ gauss()[1] * half, first))[place, None]
            average += density
    coarse, fine = averages
    outermost = np.zeros(len(owner))
    outermost[first], outermost[first - 1] = fine[first, 0], fine[first - 1, -1]
    misfit = (np.abs(fine @ to_series()[:, -3:]).sum(axis=1) / ORDER + 100 * outermost) * half
    return fine, np.abs(fine - coarse) @ gauss()[1] * half / 2, misfit
