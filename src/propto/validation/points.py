"""Weighted points that stand for the posterior of some parameters, in sets of growing size.

They are quadrature nodes where the posterior has them, at first only a few that integrate polynomials as the rest do.
Otherwise they are joint draws. This is all that leave-one-out asks of a posterior, whichever engine made it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array, offsets_of
from propto.engines.nodes import Nodes, Resolution
from propto.engines.sampling.sample import generator_for
from propto.inference.joint import Joint
from propto.marginals.draws import width_of
from propto.marginals.from_samples import along_chains
from propto.marginals.question import Variable
from propto.marginals.rao_blackwell.node_compression import ORDERS, compressed
from propto.marginals.rao_blackwell.product_rule import expanded, for_groups, origin
from propto.numerics.refinement import OverBudgetError

MOST_DIMENSIONS = 3
_LEVELS = range(5)
_MOST_DRAWS, _MOST_DRAWN = 128_000, 40_000_000  # draws, and numbers in them all
_FAINT = -300.0  # the log weight below which a probe shows nothing that nearer ones do not


@dataclass(frozen=True)
class Points:
    """Shapes are (points,), or (points, groups). `by_row` values, and perhaps the weights, are (points, rows)."""

    values: dict[str, Array]
    log_weight: Array  # (points, 1) unless it is by row
    is_probe: Array  # likewise. Probes are never summed: they show whether the others reach far enough
    by_row: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.log_weight)

    def __getitem__(self, some: slice) -> Points:
        values = {name: each[some] for name, each in self.values.items()}
        return Points(values, self.log_weight[some], self.is_probe[some], self.by_row)


@dataclass(frozen=True)
class Rule:
    """One set of points."""

    for_cells: Callable[[Array], Points]  # given each row's group, on which nodes may depend
    size: int
    level: int = 0  # of any integral that is taken at each point
    is_rough: bool = False  # of nodes: whether they are so few that two sets may agree by luck
    floor: float | None = None  # of draws: three standard errors, in sd, of the sample from which they come
    growth: float = 1.0  # how many times as many draws there could be


def node_rules(
    joint: Joint, variables: Sequence[Variable], is_smooth: bool, kinks: Sequence[Expr] = ()
) -> Iterator[Rule]:
    """Nodes do not straddle the kinks of the expressions in `kinks`."""
    shared = [each for each in variables if not each.varies_by_group]
    own = [each for each in variables if each.varies_by_group]
    maps = [each for variable in shared for each in variable.maps]
    with suppress(OverBudgetError):
        if is_smooth and shared and not own and all(variable.maps for variable in shared):
            whole = _grown(joint, origin(), shared, Resolution(1 if len(maps) > 1 else 3))
            for order in ORDERS:
                if few := compressed(joint, whole, maps, order):
                    yield replace(_rule(few, 0), is_rough=True)
        for level in _LEVELS:
            resolution = Resolution(level, probes=True)
            nodes = _grown(joint, origin(), shared, resolution, kinks)
            nodes = nodes[nodes.log_weight > _FAINT]
            if own:
                for_cells = partial(_in_cells, joint, nodes, own, resolution, kinks)
                yield Rule(for_cells, len(for_cells(np.zeros(1, dtype=np.intp))), level)
            else:
                yield _rule(nodes, level)


def _grown(
    joint: Joint, nodes: Nodes, variables: Sequence[Variable], resolution: Resolution, kinks: Sequence[Expr] = ()
) -> Nodes:
    for variable in variables:
        nodes = expanded(joint, variable, nodes, resolution, kinks)
    return nodes


def _rule(nodes: Nodes, level: int) -> Rule:
    points = Points(nodes.values, nodes.log_weight[:, None], nodes.probe[:, None] >= 0)
    return Rule(lambda _: points, len(points), level)


def _in_cells(
    joint: Joint, shared: Nodes, own: Sequence[Variable], resolution: Resolution, kinks: Sequence[Expr], cells: Array
) -> Points:
    """Groups have different numbers of nodes, so the shorter columns are padded with weights of 0."""
    groups, column = np.unique(cells, return_inverse=True)
    nodes = _grown(joint, for_groups(shared, own[0].step.keys, groups), own, resolution, kinks)
    nodes = nodes[nodes.log_weight > _FAINT]
    starts = offsets_of(nodes.owner, len(groups))
    first, end = starts[column], starts[column + 1]
    place = first + np.arange((end - first).max())[:, None]
    held = np.minimum(place, end - 1)
    values = {name: each[held] for name, each in nodes.values.items()}
    log_weight = np.where(place < end, nodes.log_weight[held], -np.inf)
    return Points(values, log_weight, nodes.probe[held] >= 0, frozenset(values))


def draw_rules(joint: Joint, names: frozenset[str], first: int) -> Iterator[Rule]:
    """Chains are taken as they ran. Any other posterior gives four times as many fresh draws each time."""
    needed, generator = joint.with_steps(joint.ancestors(names)), generator_for(joint.seed, 17)
    if draws := along_chains(needed, None, generator):
        yield from (replace(_drawn(draws, 0.0), level=level) for level in (0, 1))
        return
    floor = max((step.error for step in needed.steps), default=0.0)
    most = max(min(_MOST_DRAWS, _MOST_DRAWN // max(width_of(joint), 1)), first)
    size = first
    while size <= most:
        rule = replace(_drawn(needed.draws(size, generator) or {"#": np.empty(size)}, floor), growth=most / size)
        yield from (replace(rule, level=level) for level in (0, 1))
        size *= 4


def _drawn(draws: dict[str, Array], floor: float) -> Rule:
    size = len(next(iter(draws.values())))
    points = Points(draws, np.full((size, 1), -np.log(size)), np.zeros((size, 1), dtype=bool))
    return Rule(lambda _: points, size, floor=floor)
