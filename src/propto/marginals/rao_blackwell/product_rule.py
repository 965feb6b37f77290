"""A product rule: weighted points that stand for the joint law of a question's variables.

It is built one variable at a time, parents first. Each point so far gives way to the quadrature nodes of the next
variable given that point, or gains one draw of it. Nodes are cut at kinks, and negligible products are dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import Expr
from propto.algebra.program import compiled
from propto.algebra.solve import crossings, switches
from propto.arrays import Array, offsets_of, ragged, segment_max
from propto.engines.conditional import Conditional, Solution
from propto.engines.nodes import MOST_POINTS, Nodes, Resolution, joined
from propto.engines.step import StepBatch
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.laws.law import Law
from propto.marginals.question import Variable
from propto.marginals.rao_blackwell.change_of_variable import denominators
from propto.marginals.rao_blackwell.narrow_bumps import flanks
from propto.numerics.refinement import OverBudgetError

_DEPTH = 34.0
_MOST_STEPS, _BEYOND_STEPS = 300, 1e-14


def origin(count: int = 1) -> Nodes:
    """Equally weighted points with no variables yet."""
    return Nodes.plain(np.zeros(count, dtype=np.intp), {}, np.full(count, np.log(1 / count)))


def for_groups(points: Nodes, keys: tuple[str, ...], groups: Array) -> Nodes:
    """A copy of a set of points of shared variables for each of these groups."""
    if len(groups) * len(points.owner) > MOST_POINTS:
        raise OverBudgetError
    owner = np.repeat(np.arange(len(groups)), len(points.owner))
    copies = points[np.tile(np.arange(len(points.owner)), len(groups))]
    return replace(copies, owner=owner, values={**copies.values, group_index(keys).name: groups[owner]})


def evaluated(joint: Joint, points: Nodes, *expressions: Expr) -> list[Array]:
    values = compiled(*expressions)({**joint.environment, **points.values})
    return [np.broadcast_to(value, points.owner.shape) for value in values]


def staged(
    joint: Joint, points: Nodes, expressions: list[Expr], later: list[str], prefix: str
) -> tuple[Nodes, list[Expr]]:
    """The parts of the expressions that are free of the `later` names are evaluated now, and join the points."""
    lifted = apart_from(later, prefix)
    expressions = [lifted(e) for e in expressions]
    parts = dict(zip(lifted.parts, evaluated(joint, points, *lifted.parts.values()), strict=True))
    return replace(points, values=points.values | parts), expressions


def _given(joint: Joint, variable: Variable, points: Nodes) -> StepBatch:
    """The points as a batch for the variable's step."""
    step, count = variable.step, len(points.owner)
    groups = (
        points.values[group_index(step.keys).name] if variable.varies_by_group else np.full(count, variable.group or 0)
    )
    return StepBatch(joint, {name: points.values[variable.alias(name)] for name in step.parents}, groups)


def solved(joint: Joint, variable: Variable, points: Nodes) -> tuple[Solution, Array]:
    """For a single parameter: its conditional, and which of its members belongs to each point."""
    assert isinstance(variable.step, Conditional)
    return variable.step.solved(_given(joint, variable, points))


def law_at(joint: Joint, variable: Variable, points: Nodes) -> Law:
    """A single parameter's law at each point."""
    solution, members = solved(joint, variable, points)
    return solution.law_for(members)


def expanded(
    joint: Joint, variable: Variable, points: Nodes, resolution: Resolution, rough: Sequence[Expr] = ()
) -> Nodes:
    """Add a variable by quadrature: each point gives way to its nodes, cut where the `rough` expressions have kinks."""
    name, known = variable.names[0], {*points.values, *joint.environment}
    roots = [
        root
        for e in (rough if variable.step.spans else ())
        for switch in (*switches(e), *denominators(e), *flanks(e), *_rivalries(e), *_steps(joint, e, variable, points))
        for root in crossings(switch, name) or ()
        if root.free <= known
    ]
    varies = any(not root.free.isdisjoint(points.values) for root in roots)
    cuts = np.array(evaluated(joint, points if varies else origin(), *roots)) if roots else None
    nodes, which = variable.step.nodes_given(_given(joint, variable, points), resolution, cuts)
    return product(
        points, replace(nodes, values={variable.alias(n): v for n, v in nodes.values.items()}), which, resolution
    )


def mass_near_bounds(law: Law, share: Array | float, distance: Array | float) -> Array:
    """The probability of lying nearer to a bound than this share of its size plus this distance."""
    lower, upper = law.support()
    if np.isinf(lower).all() and np.isinf(upper).all():
        return np.zeros(law.size)
    above, below = (np.nan_to_num(share * np.abs(end), posinf=0) + distance for end in (lower, upper))
    return np.asarray(law.cdf(lower + above) + law.sf(upper - below))


def abrupt_ends(joint: Joint, variable: Variable) -> list[float]:
    """The bounds of a continuous variable with no parents at which its density falls no faster than a cubic."""
    if variable.parents or variable.varies_by_group or not variable.step.only or variable.step.is_discrete:
        return []
    law = law_at(joint, variable, origin())
    ends, tail = np.ravel(law.support()), np.array([1e-9, 1e-5])[:, None]
    near, far = np.abs(np.hstack([law.ppf(tail), law.isf(tail)]) - ends)
    return [float(end) for end in ends[near < 0.09 * far]]


def _rivalries(e: Expr) -> list[Expr]:
    """For x < min(a, b), each of x - a and x - b, since the minimum itself may involve a later variable."""
    options = [
        [side.args if side.op in ("min", "max") else (side,) for side in each.args]
        for each in e.walk()
        if each.op in ("lt", "le")
    ]
    return [a - b for left, right in options if len(left + right) > 2 for a in left for b in right]


def _steps(joint: Joint, e: Expr, variable: Variable, points: Nodes) -> list[Expr]:
    """Expressions that change sign where a floor of this continuous variable alone jumps, if that is not too often."""
    name = variable.names[0]
    found: list[Expr] = []
    for inner in [each.args[0] for each in e.walk() if each.op == "floor" and each.free == {name}]:
        law = solved(joint, variable, points)[0].law
        ends = np.concatenate([law.ppf(np.array([_BEYOND_STEPS])), law.isf(np.array([_BEYOND_STEPS]))])
        values = np.floor(compiled(inner)({**joint.environment, name: ends})[0])
        if law.kind != "discrete" and np.ptp(values) <= _MOST_STEPS:
            found += [inner - step for step in range(int(values.min()), int(values.max()) + 2)]
    return found


def product(points: Nodes, nodes: Nodes, which: Array, resolution: Resolution) -> Nodes:
    """Pair point i with each node whose owner is which[i]. Negligible pairs, and pairs of probes, are left out."""
    if not points.values and len(which) == 1 and not nodes.owner.any():  # the origin
        return nodes
    starts = offsets_of(nodes.owner, int(which.max(initial=0)) + 1)
    counts = np.diff(starts)[which]
    if counts.sum() > 2 * MOST_POINTS:
        raise OverBudgetError
    point, place = ragged(counts)
    node = starts[which][point] + place
    if points.values:
        core, others_core = points.probe[point] < 0, nodes.probe[node] < 0
        weight, own = points.log_weight[point], nodes.log_weight[node]
        depth = (_DEPTH + 12) * resolution.reach if resolution.probes else _DEPTH + resolution.level
        heavy, others_heavy = weight > _heaviest(points) - 5, own > _heaviest(nodes) - 9
        keep = np.where(
            core & others_core,
            (weight + own > -depth) | (resolution.probes & (heavy | others_heavy)),
            (core & heavy) | (others_core & others_heavy),
        )
        point, node = point[keep], node[keep]
    left, right = points[point], nodes[node]
    probe = np.where(right.probe < 0, left.probe, right.probe + points.next_ray)
    return Nodes(left.owner, {**left.values, **right.values}, left.log_weight + right.log_weight, probe)


def _heaviest(nodes: Nodes) -> float:
    """The least, over owners, of the greatest log weight."""
    core = nodes.probe < 0
    tops = segment_max(nodes.log_weight[core], nodes.owner[core], int(nodes.owner.max(initial=0)) + 1)
    return float(tops[tops > -np.inf].min(initial=0.0))


def sampled(joint: Joint, variable: Variable, points: Nodes, uniforms: Array, probes: bool = False) -> Nodes:
    """Add a variable by sampling: each point gains one draw, decided by its uniform number."""
    values = variable.step.values_given(_given(joint, variable, points), uniforms)
    grown = replace(points, values=points.values | {variable.alias(name): each for name, each in values.items()})
    if not probes:
        return grown
    first = np.flatnonzero(np.diff(points.owner, prepend=-1) != 0)  # one point of each owner leads the new probes
    leaders = replace(points[first], log_weight=np.zeros(len(first)), probe=np.full(len(first), -1))
    far = expanded(joint, variable, leaders, Resolution(probes=True))
    far = far[far.probe >= 0]
    values = {name: far.values[name] for name in grown.values}
    return joined([grown, replace(far, values=values, probe=far.probe + points.next_ray)])
