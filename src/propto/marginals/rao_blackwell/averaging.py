"""The points over which one question is averaged, at any resolution and for any of its groups.

One variable, `last`, is treated exactly. Up to four dimensions, the others go on a product of quadrature rules. Beyond
that, or if some were sampled, they take random points: the sample's own, extended by Sobol points. Variables that all
groups share get their points once, and each group's own variables are added to a copy of those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from propto import laws
from propto.algebra.build import INF, MINUS_INF, call, const, substitute
from propto.algebra.node import Expr
from propto.algebra.solve import switches
from propto.arrays import Array, offsets_of
from propto.caching import Cache, cached_property
from propto.engines.cubature.step import Cubature
from propto.engines.nodes import MOST_POINTS, RAY_LENGTH, Nodes, Resolution, joined
from propto.engines.quadrature.back_transform import BackTransformed
from propto.engines.sampling.batch_means import BatchMeans, in_runs
from propto.engines.sampling.sample import Sample
from propto.inference.joint import Joint
from propto.kernel.ledger import group_index
from propto.marginals.question import Question, Variable
from propto.marginals.rao_blackwell.change_of_variable import LEVEL, ChangeOfVariable
from propto.marginals.rao_blackwell.conditional_laws import ConditionalLaws, law_along
from propto.marginals.rao_blackwell.exact_variable import branches, branches_at, most_influential, parts_at
from propto.marginals.rao_blackwell.grid_lines import ALONG, GridLines, slanted, squarest_axis
from propto.marginals.rao_blackwell.narrow_bumps import flanks
from propto.marginals.rao_blackwell.narrow_conditionals import blurred
from propto.marginals.rao_blackwell.node_compression import ORDERS, compressed
from propto.marginals.rao_blackwell.product_rule import (
    abrupt_ends,
    expanded,
    for_groups,
    law_at,
    mass_near_bounds,
    origin,
    sampled,
    solved,
    staged,
)
from propto.numerics.refinement import OverBudgetError, SkippedLevelError
from propto.numerics.sobol import sobol_points
from propto.numerics.tolerances import NEGLIGIBLE_MASS, NESTED_AVERAGE
from propto.routing import Shortcut

ORIGIN = "#origin"  # in a set of random points, the place of the shared point that each point grew from
PRINTING = "#printing"  # in an environment, says that an average needs only the digits that a print shows

_PRINTED = 3e-5  # in probability, which moves a quantile by less than the last digit that is shown
_PRINTED_OVER_CUBE = 6e-3  # where each further digit would take tens of seconds
_MOST_TENSOR_DIMENSIONS = 4
_CHEAP_FIRST_LEVEL = 2
_MANY_GROUPS = 100
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 4, 64  # groups
_ERROR_OF_ONE_POINT = 0.2  # in sd: about the most that is left of a mean, once the low moments are matched
_FIRST_SAMPLE = 12  # log2 of the points at level 0, where a tensor product would be too large


def has_costly_nodes(joint: Joint) -> bool:
    return any(step.method == "quadrature" and (step.parents or len(step.names) > 2) for step in joint.steps)


class Averaging:
    def __init__(self, joint: Joint, question: Question, groups: Array, last: Variable | None = None) -> None:
        self.joint, self.question, self.groups = joint, question, groups
        if last is not None:
            self.last = last
        self.samples = {v: v.step for v in question.variables if isinstance(v.step, Sample)}
        self.is_sampled = bool(self.samples)
        self.is_random = self.is_sampled or question.dimensions > _MOST_TENSOR_DIMENSIONS
        self._shared: Cache[tuple[tuple[Variable, ...], Resolution], Nodes] = Cache()
        shared = [variable for variable in question.variables if not variable.varies_by_group and variable != self.last]
        compressible = shared and all(variable.maps for variable in shared) and self.last in question.variables
        many = len(groups) > _MANY_GROUPS and compressible and not self.is_random and Shortcut.NODE_COMPRESSION.take()
        cheap = question.dimensions == 2 and len(groups) == 1 and self._has_cheap_points
        self.first_level = -len(ORDERS) if many else _CHEAP_FIRST_LEVEL if cheap else 0
        is_across_grid = question.value.op != "sym" and any(isinstance(v.step, Cubature) for v in question.variables)
        is_costly = question.dimensions > 2 or has_costly_nodes(joint) or is_across_grid
        self.is_coarse = PRINTING in joint.environment and not many and is_costly

    @property
    def _has_cheap_points(self) -> bool:
        """Whether a level costs little more than its bookkeeping, so that the coarsest are not worth trying."""
        return not self.is_sampled and self.last is not None and self.last.step.method == "closed form"

    def asking(self, question: Question, members: Array | None = None) -> Averaging:
        """Another question about the same groups, or some of them. The same variable stays exact if it can."""
        last = self.last if question.variables == self.question.variables else None
        return Averaging(self.joint, question, self.groups if members is None else self.groups[members], last)

    def randomised(self) -> Averaging:
        """The same with quasi-random points, for when a tensor product has proved too large."""
        other = self.asking(self.question)
        other.is_random, other.first_level = True, 0
        return other

    @property
    def tolerance(self) -> float:
        """What is worth aiming for in a print, or where groups are integrated numerically at every point; else 0."""
        printed = self.is_coarse * (_PRINTED_OVER_CUBE if self.is_over_cube else _PRINTED)
        return max([printed, NESTED_AVERAGE * self._is_nested, *(v.step.tolerance for v in self.question.variables)])

    @property
    def _is_nested(self) -> bool:
        return any(v.step.keys and v.parents and v.step.method != "closed form" for v in self.question.variables)

    @property
    def is_over_cube(self) -> bool:
        """Whether a group is integrated numerically at each point of a grid in three dimensions."""
        return self._is_nested and not self.is_random and [len(v.names) for v in self.question.variables] == [3, 1]

    @property
    def left_out(self) -> float:
        """The mass of the lightest points, which an average of probabilities does without."""
        return max(self.tolerance / 20, NEGLIGIBLE_MASS)

    @cached_property
    def last(self) -> Variable | None:
        """The variable to treat exactly: a continuous leaf if there is one, and that which moves the value most."""
        leaves = [v for v in self.question.leaves if v.step.has_exact_law]
        leaves = [v for v in leaves if not v.step.is_discrete] or leaves
        if len(leaves) < 2:
            return leaves[0] if leaves else None
        return most_influential(self.joint, self.question, leaves, self.probe.values)

    @cached_property
    def _grid_lines(self) -> GridLines | None:
        """The lines of the grid, if that is what is treated exactly."""
        if self.last is None or not isinstance(self.last.step, Cubature):
            return None
        probe = self.probe.values if len(self.question.variables) > 1 or self.question.keys else {}
        others = {name: each[0] for name, each in probe.items()}
        value = self.question.value

        def at(find: Callable[..., Array], e: Expr) -> Callable[[dict[str, Array], int], Array]:
            return lambda values, count: find(self.joint, e, others | values, count)

        grid, axis = self.last.step, squarest_axis(self.last.step, at(parts_at, value))
        choices = [e for e in value.walk() if sum(bool(each.free) for each in branches(e)) > 1]
        if len(choices) == 1:
            grid = slanted(grid, axis, at(branches_at, choices[0]))
        return GridLines(self.joint, grid, axis, tuple(each for each in grid.idle_axes(value) if each != axis))

    @cached_property
    def probe(self) -> Nodes:
        """A few joint draws, for the first group."""
        points, generator = origin(32), np.random.default_rng(0)
        points.values[group_index(self.question.keys).name] = np.full(32, self.groups[0])
        for variable in self.question.variables:
            points = sampled(self.joint, variable, points, generator.random(32))
        return points

    def nodes(
        self, variables: Sequence[Variable], expressions: list[Expr], resolution: Resolution, members: Array
    ) -> tuple[Nodes, list[Expr]]:
        """Points for these variables in the chosen groups, and the expressions with their shared parts evaluated."""
        shared = tuple(variable for variable in variables if not variable.varies_by_group)
        points = self._shared.get((shared, resolution), lambda: self._shared_nodes(shared, resolution))
        if not self.question.keys:
            return points, expressions
        later = [name for v in self.question.variables if v not in shared for name in v.names]
        later = [*later, *(f"{name}#u" for name in later), group_index(self.question.keys).name]
        points, expressions = staged(self.joint, points, expressions, later, "#shared")
        points = for_groups(points, self.question.keys, self.groups[members])
        return self._grown(points, variables[len(shared) :], resolution, len(shared)), expressions

    def shared_points(self, level: int) -> Nodes:
        """The variables that are the same in every group, with their probes."""
        shared = tuple(variable for variable in self.question.variables if not variable.varies_by_group)
        return self._shared_nodes(shared, Resolution(level, probes=True))

    def groups_at_once(self, level: int) -> int:
        """As many as fit in memory with the shared variables' nodes at this level."""
        if self.is_random or len(self.groups) <= _FEWEST_AT_ONCE or self.first_level < 0:
            return _MOST_AT_ONCE
        shared = [v for v in self.question.variables if not v.varies_by_group and v != self.last]
        points = self.nodes(shared, [], Resolution(level), np.arange(1))[0]
        return int(np.clip(MOST_POINTS // 4 // len(points.owner), _FEWEST_AT_ONCE, _MOST_AT_ONCE))

    def _shared_nodes(self, shared: tuple[Variable, ...], resolution: Resolution) -> Nodes:
        if self.is_random:
            return self._random_nodes(shared, resolution)
        if resolution.level >= 0:
            points = self._grown(origin(), shared, resolution, 0)
            return points if resolution.probes else _pruned(points, self.left_out)
        whole = self._grown(origin(), shared, resolution._replace(level=1), 0)
        maps = [each for variable in shared for each in variable.maps]
        few = compressed(self.joint, whole, maps, ORDERS[resolution.level]) if len(maps) <= 4 else None
        if few is None:
            raise SkippedLevelError
        return joined([few, _outermost(whole[whole.probe >= 0], self._has_formulas)])

    @property
    def _has_formulas(self) -> bool:
        return all(v.step.method == "closed form" for v in self.question.variables if v.varies_by_group)

    @property
    def sample_size(self) -> int:
        """How many points of a sample to average exact laws over. Variables that are drawn at each need plenty."""
        drawn = len(self.question.variables) > 2
        work = 2**13 if any(v.step.method == "quadrature" for v in self.question.variables) else 2**16
        usual = max(work // len(self.groups), 4096) if drawn else min(max(work // len(self.groups), 256), 2**13)
        asked = (_ERROR_OF_ONE_POINT / (self.joint.accuracy or 1)) ** 2
        return max(usual, int(min(asked, 32 * usual)))

    def _random_points(self, resolution: Resolution) -> tuple[Nodes, BatchMeans, Variable | None]:
        """Those of the first sampled variable, or else blank ones; what judges averages over them; that variable."""
        for variable, sample in self.samples.items():
            return *sample.fewer(self.sample_size if self.last else len(sample.points.owner), resolution), variable
        if (count := 2 ** (_FIRST_SAMPLE + resolution.level)) > MOST_POINTS // 4:
            raise OverBudgetError
        return origin(count), BatchMeans(in_runs(count)), None

    def _random_nodes(self, shared: tuple[Variable, ...], resolution: Resolution) -> Nodes:
        points, _, weighted = self._random_points(resolution)
        points = replace(points, values={**points.values, ORIGIN: np.cumsum(points.probe < 0) - 1})
        return self._grown(points, [variable for variable in shared if variable != weighted], resolution, 0)

    def batch_means(self, level: int) -> BatchMeans:
        """For a set of random points."""
        return self._random_points(Resolution(level))[1]

    def _grown(self, points: Nodes, variables: Sequence[Variable], resolution: Resolution, done: int) -> Nodes:
        value, resolution = self.question.value, resolution._replace(coarse=self.is_coarse)
        if not self.is_random:
            alone = list(variables) == [*self.question.variables] == [self.last] and not self.question.keys
            kinked = alone and resolution.reach == 1 and (switches(value) or flanks(value)) and self._grid_lines
            if kinked and (nodes := kinked.cut_at_kinks(value, resolution)):
                return nodes
            for variable in variables:
                points = expanded(self.joint, variable, points, resolution, [value, *self.question.kinks])
            return points
        for dimension, variable in enumerate(variables, done):
            core = points.probe < 0
            place = np.cumsum(core) - 1
            place -= np.maximum.accumulate(np.where(np.diff(points.owner, prepend=-1) != 0, place, 0))
            if self.is_sampled:  # only a run of Sobol points is even, so each of the sample's batches gets one
                place = np.argsort(np.argsort(self.batch_means(resolution.level).batch, kind="stable"))[place]
            uniforms = sobol_points(len(self.question.variables), int(place.max()).bit_length(), 0)[place, dimension]
            points = sampled(self.joint, variable, points, np.where(core, uniforms, 0.8), resolution.probes)
        return points

    def conditionals(self, resolution: Resolution, members: Array) -> ConditionalLaws:
        others = [variable for variable in self.question.variables if variable != self.last]
        shares: Array | float = 1.0
        if self._grid_lines:
            points = self.nodes(others, [], resolution, members)[0]
            points, law = self._grid_lines.crossed(points, resolution._replace(coarse=self.is_coarse))
            along = self._along_lines(self._grid_lines, law, points)
        else:
            points, (value,) = self.nodes(others, [self.question.value], resolution, members)
            narrow = self._blurred(value, points, resolution)
            points, shares, along = narrow or (points, 1.0, self._along_last(value, points))
        weight = shares * np.where(points.probe < 0, np.exp(points.log_weight), 0.0)
        weight /= np.bincount(points.owner, weight, len(members))[points.owner]
        return ConditionalLaws(offsets_of(points.owner, len(members)), weight, along, points.values.get(ORIGIN))

    @cached_property
    def edges(self) -> list[Expr]:
        """For two plain variables: where the value, with the exact one at a bound that it has mass near, is `LEVEL`."""
        variables, last = self.question.variables, self.last
        if len(variables) != 2 or not last or any(v.parents or v.varies_by_group or not v.step.only for v in variables):
            return []
        ends = map(const, abrupt_ends(self.joint, last))
        return [call("le", substitute(self.question.value, {last.names[0]: end}), LEVEL) for end in ends]

    def density_between_edges(self, level: int, x: Array) -> Array:
        """The value's density, with nodes for each x that are cut where its conditional density starts or stops."""
        (other,), value = set(self.question.variables) - {self.last}, self.question.value
        each = Nodes.plain(np.arange(len(x)), {LEVEL.name: x}, np.zeros(len(x)))
        points = expanded(self.joint, other, each, Resolution(level), [value, *self.edges])
        laws = ConditionalLaws(
            offsets_of(points.owner, len(x)), np.exp(points.log_weight), self._along_last(value, points), None
        )
        return laws.averaged(each.owner, x, "logpdf")[0]

    def _blurred(
        self, value: Expr, points: Nodes, resolution: Resolution
    ) -> tuple[Nodes, Array | float, laws.Law | ChangeOfVariable] | None:
        """For a function of one parameter alone, which may lie far closer to its centre than the nodes do."""
        last = self.last
        span = last and last.step.only
        if not last or not span or not span.non_centring or span.non_centring.centre.free.isdisjoint(last.step.parents):
            return None
        others = {name for variable in self.question.variables if variable != last for name in variable.names}
        if self.is_random or resolution.level < 0 or resolution.probes or self.question.value.free & others:
            return None
        solution, _ = solved(self.joint, last, points)
        law = solution.in_coordinate()
        found = blurred(law, points, resolution.level) if isinstance(law, laws.Affine) else None
        point, shares, law = found or (np.arange(len(points.owner)), 1.0, law or solution.law)
        points, name = points[point], last.names[0]
        if last.maps and span.non_centring.ends != (MINUS_INF, INF):
            value, name = last.maps[0].into(value), last.maps[0].u.name
        return points, shares, law_along(self.joint, value, name, law, points)

    def _along_lines(self, grid_lines: GridLines, law: laws.Law, points: Nodes) -> laws.Law | ChangeOfVariable:
        if found := grid_lines.coordinate_of(self.question.value):
            along = law_along(self.joint, grid_lines.written(found[0]), ALONG.name, law, points)
            if isinstance(along, laws.Law):
                return BackTransformed(along, found[1])
        return law_along(self.joint, grid_lines.written(self.question.value), ALONG.name, law, points)

    def _along_last(self, value: Expr, points: Nodes) -> laws.Law | ChangeOfVariable:
        last = self.last
        assert last is not None
        law = law_at(self.joint, last, points)
        if last.maps and value.op != "sym" and _hugs_a_bound(law):
            solution, which = solved(self.joint, last, points)
            if in_coordinate := solution.in_coordinate():
                return law_along(
                    self.joint, last.maps[0].into(value), last.maps[0].u.name, in_coordinate.take(which), points
                )
        return law_along(self.joint, value, last.names[0], law, points)


def _pruned(points: Nodes, mass: float) -> Nodes:
    """Without its lightest points, which have this much mass between them."""
    ordered = np.sort(points.log_weight)
    return (
        points[points.log_weight >= ordered[(np.cumsum(np.exp(ordered)) > mass).argmax()]] if len(ordered) else points
    )


def _hugs_a_bound(law: laws.Law) -> bool:
    """Whether some of the mass is too close to a bound for floats to keep the digits of its distance."""
    some = law.take(np.linspace(0, law.size - 1, min(law.size, 64)).astype(np.intp))
    return bool((mass_near_bounds(some, np.array([[1e-12], [1e-7]]), 1e-290) > np.array([[1e-9], [0.1]])).any())


def _outermost(probes: Nodes, all_rays: bool) -> Nodes:
    """The last two distances of each ray, unless the groups are costly and the ray's weight is beyond all hope."""
    distances = np.unique(probes.probe)
    ray = distances // RAY_LENGTH
    last = distances[(np.append(ray[2:], [-1, -1])[: len(ray)] != ray) & (np.bincount(ray)[ray] > 1)]
    return probes[np.isin(probes.probe, last) & (all_rays | (probes.log_weight > -500))]
