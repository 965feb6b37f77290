"""Weighted points that stand for the posterior of some parameters, in sets of growing size.

They are quadrature nodes where the posterior has them, at first only a few that integrate polynomials as the rest do.
Otherwise they are joint draws. This is all that leave-one-out asks of a posterior, whichever engine made it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array, offsets_of
from propto.engines.nodes import Nodes, Resolution, joined
from propto.engines.sampling.batch_means import BATCHES, BatchMeans, in_runs
from propto.engines.sampling.sample import generator_for
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.marginals.draws import width_of
from propto.marginals.question import Variable
from propto.marginals.rao_blackwell.node_compression import ORDERS, compressed
from propto.marginals.rao_blackwell.product_rule import expanded, for_groups, origin
from propto.numerics.refinement import OverBudgetError

MOST_DIMENSIONS = 3
_LEVELS = range(5)
_PROBED = ORDERS[2]  # lower orders settle nothing, so they need no probes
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

    for_rows: Callable[[Array], Points]  # given what its `Way` says of each row, as its group
    size: int
    level: int = 0  # of any integral that is taken at each point
    is_rough: bool = False  # of nodes: whether they are so few that two sets may agree by luck
    judge: BatchMeans | None = None  # of the error of an average over draws. Nodes have none
    growth: float = 1.0  # how many times as many draws there could be


def node_rules(
    joint: Joint, variables: Sequence[Variable], is_smooth: bool, kinks: Sequence[Expr] = ()
) -> Iterator[Rule]:
    """Nodes do not straddle the kinks of the expressions in `kinks`."""
    shared = [each for each in variables if not each.varies_by_group]
    own = [each for each in variables if each.varies_by_group]
    maps = [each for variable in shared for each in variable.maps]
    with suppress(OverBudgetError):
        if is_smooth and [len(each.maps) for each in variables] == [1]:
            for order in ORDERS:
                for_rows = partial(_gauss_points, joint, variables[0], order)
                points = for_rows(np.zeros(1, dtype=np.intp))
                yield Rule(for_rows if own else partial(_same, points), len(points), is_rough=True)
        elif is_smooth and shared and not own and all(variable.maps for variable in shared):
            whole = _grown(joint, origin(), shared, Resolution(1))
            rim = _rim(whole, [each.u.name for each in maps])
            for order in ORDERS:
                if few := compressed(joint, whole, maps, order):
                    rim = replace(rim, values={name: rim.values[name] for name in few.values})
                    yield replace(_rule(joined([few, rim]) if order >= _PROBED else few, 0), is_rough=True)
        for level in _LEVELS:
            resolution = Resolution(level, probes=True)
            nodes = _grown(joint, origin(), shared, resolution, kinks)
            nodes = nodes[nodes.log_weight > _FAINT]
            if own:
                for_rows = partial(_in_cells, joint, nodes, own, resolution, kinks)
                yield Rule(for_rows, len(for_rows(np.zeros(1, dtype=np.intp))))
            else:
                yield _rule(nodes, max(level - bool(shared), 0))


def _rim(nodes: Nodes, coordinates: Sequence[str]) -> Nodes:
    """As probes, the outermost nodes along each axis and diagonal, once the coordinates are whitened."""
    points = np.array([nodes.values[name] for name in coordinates])
    spread, axes = np.linalg.eigh(np.cov(points, aweights=np.exp(nodes.log_weight), ddof=0))
    directions = np.array([each for each in product((-1, 0, 1), repeat=len(points)) if any(each)])
    rim = nodes[np.unique(((directions / np.sqrt(spread)) @ axes.T @ points).argmax(axis=1))]
    return replace(rim, probe=np.zeros_like(rim.probe))


def _grown(
    joint: Joint, nodes: Nodes, variables: Sequence[Variable], resolution: Resolution, kinks: Sequence[Expr] = ()
) -> Nodes:
    for variable in variables:
        nodes = expanded(joint, variable, nodes, resolution, kinks)
    return nodes


def _same(points: Points, _: Array) -> Points:
    return points


def _rule(nodes: Nodes, level: int) -> Rule:
    points = Points(nodes.values, nodes.log_weight[:, None], nodes.probe[:, None] >= 0)
    return Rule(partial(_same, points), len(points), level)


def _in_cells(
    joint: Joint, shared: Nodes, own: Sequence[Variable], resolution: Resolution, kinks: Sequence[Expr], cells: Array
) -> Points:
    groups, column = np.unique(cells, return_inverse=True)
    nodes = _grown(joint, for_groups(shared, own[0].step.keys, groups), own, resolution, kinks)
    nodes = nodes[nodes.log_weight > _FAINT]
    held, log_weight = (each[:, column] for each in _in_columns(nodes, len(groups)))
    values = {name: each[held] for name, each in nodes.values.items()}
    return Points(values, log_weight, nodes.probe[held] >= 0, frozenset(values))


def _in_columns(nodes: Nodes, size: int) -> tuple[Array, Array]:
    """The places and log weights of each owner's nodes. Shorter columns are padded with weights of 0."""
    starts = offsets_of(nodes.owner, size)
    place = starts[:-1] + np.arange(np.diff(starts).max())[:, None]
    held = np.minimum(place, starts[1:] - 1)
    return held, np.where(place == held, nodes.log_weight[held], -np.inf)


def _gauss_points(joint: Joint, variable: Variable, order: int, cells: Array) -> Points:
    """The Gauss rule of one variable's own law, in its coordinate, by the methods of Stieltjes and Golub and Welsch."""
    (groups, column), (mapped,), keys = np.unique(cells, return_inverse=True), variable.maps, variable.step.keys
    nodes = expanded(joint, variable, for_groups(origin(), keys, groups), Resolution(3))
    held, log_weight = _in_columns(nodes, len(groups))
    u, weight = nodes.values[mapped.u.name][held], np.exp(log_weight) / np.exp(log_weight).sum(axis=0)
    centre = (weight * u).sum(axis=0)
    u, jacobi = u - centre, np.zeros((len(groups), order + 1, order + 1))
    before, polynomial, link = 0.0, np.ones_like(u), 0.0
    for n in range(order):
        jacobi[:, n, n] = middle = (weight * u * polynomial**2).sum(axis=0)
        following = (u - middle) * polynomial - link * before
        jacobi[:, n + 1, n] = link = np.sqrt((weight * following**2).sum(axis=0))
        before, polynomial = polynomial, following / link
    roots, vectors = np.linalg.eigh(np.nan_to_num(jacobi[:, :-1, :-1]))
    ends = np.array([u.argmin(axis=0), u.argmax(axis=0)])[: 2 * (order >= _PROBED)], np.arange(len(groups))
    known = {mapped.u.name: centre + np.vstack([roots.T, u[ends]]), group_index(keys).name: groups}
    values = evaluate(mapped.value, joint.environment | known)[:, column if keys else 0]
    log_weight = np.vstack([np.log(vectors[:, 0].T ** 2), log_weight[ends]])[:, column]
    is_probe = np.arange(len(values))[:, None] >= order
    return Points({mapped.name: values}, log_weight, is_probe, frozenset([mapped.name] if keys else []))


def draw_rules(joint: Joint, names: frozenset[str], first: int) -> Iterator[Rule]:
    """Four times as many each time: more of a sample that the fit holds, with its weights, or else fresh draws."""
    needed, generator = joint.with_steps(joint.ancestors(names)), generator_for(joint.seed, 17)
    held = {step: sample for step in needed.steps if (sample := step.held_sample())}
    own, (points, batch) = next(iter(held.items()), (None, (None, np.empty(0, dtype=np.intp))))
    floor = max((step.error for step in needed.steps if step is not own), default=0.0)
    most = len(batch) or max(min(_MOST_DRAWS, _MOST_DRAWN // max(width_of(joint), 1)), first)
    order = np.argsort(batch, kind="stable")
    rank = (np.arange(len(batch)) - offsets_of(batch[order], BATCHES)[batch[order]])[np.argsort(order)]
    size = 0
    while size < most:
        size = most if 2 * (size := 4 * size or first) > most else size
        given, log_weight, batches = {}, np.zeros(size), in_runs(size)
        if points is not None:
            chosen = np.flatnonzero(rank < size / BATCHES) if size < most else slice(None)
            given = {name: each[chosen] for name, each in points.values.items()}
            log_weight, batches = points.log_weight[chosen], batch[chosen]
        draws = needed.draws(len(batches), generator, given)
        drawn = Points(draws, log_weight[:, None], np.zeros((len(batches), 1), dtype=bool))
        yield Rule(partial(_same, drawn), len(batches), judge=BatchMeans(batches, floor), growth=most / size)
