"""Tables of weighted rows, and the evaluation of sums over them."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from propto.algebra.absolute_deviations import Distances, as_distance
from propto.algebra.folded_logs import as_log1p, log1p_totals
from propto.algebra.loop_invariants import StagedSums
from propto.algebra.node import Expr
from propto.arrays import Array, ragged
from propto.caching import Cache, cached_property
from propto.parallel import each_block
from propto.routing import Shortcut

BLOCK = 1 << 15  # elements evaluated at once: a few temporaries of this size fit in a core's cache
_SUMMED = 4 * BLOCK  # in a sum, where threads lose more by waiting between short calls than by missing the cache
_FEW_ROWS = 64  # NumPy's inner loop runs along the last axis, which should not be as short as this
_FEWEST_TO_FOLD = 8

Compiled = Callable[[Mapping[str, Any]], list[Any]]


@dataclass(eq=False)
class Table:
    """Rows with weights. Where `offsets` is given, group g owns rows offsets[g] to offsets[g + 1]."""

    columns: dict[str, Array]
    weight: Array
    offsets: Array | None = None
    of_groups: bool = False  # whether each row stands for some groups, and its one column is the index of the first
    prepared: Cache[Any, Any] = field(default_factory=Cache, repr=False)


class _Prepared(NamedTuple):
    """What a summation reads of a table: its rows of positive weight, and what is computed from columns alone."""

    columns: dict[str, Array]
    designs: dict[str, Array]
    weight: Array
    offsets: Any
    one_row_each: bool
    is_unweighted: bool


class Summation:
    """One pass over a table that gives several sums, from the values of `inputs` at any number of points."""

    def __init__(self, sums: Sequence[Expr], compile: Callable[[Sequence[Expr]], Compiled]) -> None:
        self._staged, self._compile = StagedSums(sums), compile
        self._table, self._count = sums[0].value.table, len(sums)
        self._grouped = len(sums[0].args) > 1
        alone = len(sums) == 1 and not self._grouped
        self._distance = as_distance(self._staged.summands[0], self._staged.inside) if alone else None
        self.inputs = [*self._staged.outside.values(), *sums[0].args[1:]]

    @cached_property
    def _columns(self) -> Compiled:
        return self._compile(list(self._staged.inside.values()))

    @cached_property
    def _body(self) -> Compiled:
        return self._compile(self._staged.summands)

    @cached_property
    def _body_with_dots(self) -> Compiled:
        return self._compile(self._staged.dotted) if self._staged.dots else self._body

    @cached_property
    def _folded(self) -> Compiled | None:
        parts = as_log1p(self._staged.dotted[0]) if self._count == 1 else None
        return self._compile(parts) if parts else None

    def _prepare(self, table: Table, environment: Mapping[str, Any]) -> _Prepared:
        numbers = {
            name: column.astype(float)  # integers overflow, and booleans do not subtract
            for name, column in table.columns.items()
            if name in self._staged.numeric and column.dtype.kind in "biu"
        }
        values = self._columns(ChainMap(numbers, table.columns, environment))  # type: ignore[arg-type]
        weight, offsets = np.asarray(table.weight, dtype=float), table.offsets
        values = [column if np.ndim(column) else np.full(len(weight), column) for column in values]
        if not weight.all():
            kept = np.flatnonzero(weight)
            values, weight = [column[kept] for column in values], weight[kept]
            offsets = None if offsets is None else np.searchsorted(kept, offsets)
        columns = dict(zip(self._staged.inside, values, strict=True))
        designs = {}
        for name, (_, covariates, _) in self._staged.dots.items():
            designs[name] = np.array([columns[covariate] for covariate in covariates])
            columns.update(zip(covariates, designs[name], strict=True))
        one_row_each = self._grouped and offsets is not None and np.array_equal(offsets, np.arange(len(offsets)))
        return _Prepared(columns, designs, weight, offsets, one_row_each, bool((weight == 1).all()))

    def __call__(self, environment: Mapping[str, Any], *inputs: Any) -> list[Any]:
        table: Table = environment[self._table]
        rows: _Prepared = table.prepared.get(self, lambda: self._prepare(table, environment))
        arrays = [np.asarray(value) for value in inputs]
        shapes = {array.shape for array in arrays if array.ndim}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes) if shapes else ()
        if self._distance and len(rows.weight) > _FEW_ROWS:
            column, point, sign = self._distance
            distances = table.prepared.get((self, column), lambda: Distances(rows.columns[column], rows.weight))
            return [distances(sign * arrays[list(self._staged.outside).index(point)])[()]]
        constants, points = {**environment}, {}
        for name, array in zip(self._staged.outside, arrays, strict=False):
            if array.size == 1:
                constants[name] = array.flat[0]
            else:
                points[name] = array
        if self._grouped and arrays[-1].size != 1:
            return self._by_group(rows, constants, points, arrays[-1], shape)
        first, last = 0, len(rows.weight)
        if self._grouped and rows.offsets is not None:
            first, last = rows.offsets[arrays[-1].item() :][:2].tolist()
        flat = {name: _spread(value, shape).reshape(-1) for name, value in points.items()}
        totals = self._over_range(rows, constants, flat, math.prod(shape), range(first, last))
        return [total.reshape(shape)[()] for total in totals]

    def _over_range(
        self, rows: _Prepared, constants: dict[str, Any], points: dict[str, Array], size: int, span: range
    ) -> list[Array]:
        """The sums at a list of points that all share the same rows."""
        if not span or not size:
            return list(np.zeros((self._count, size)))
        if size * len(span) <= _SUMMED:
            return self._block(rows, constants, points, size, slice(span.start, span.stop))
        width = min(len(span), _SUMMED if size < 8 else _SUMMED // 8)
        height = _SUMMED // width

        def work(corner: tuple[int, int]) -> list[Array]:
            top, left = corner
            some = {name: value[top : top + height] for name, value in points.items()}
            return self._block(
                rows, constants, some, min(height, size - top), slice(left, min(left + width, span.stop))
            )

        corners = [(top, left) for top in range(0, size, height) for left in span[::width]]
        totals = np.zeros((self._count, size))
        for (top, _), part in zip(corners, each_block(work, corners, 3), strict=True):
            totals[:, top : top + height] += part
        return list(totals)

    def _block(
        self, rows: _Prepared, constants: dict[str, Any], points: dict[str, Array], size: int, span: slice
    ) -> list[Array]:
        weight, values = rows.weight[span], constants.copy()
        may_fold = rows.is_unweighted and len(weight) >= _FEWEST_TO_FOLD and size * len(weight) >= BLOCK // 8
        rows_last = len(weight) >= (size if may_fold and self._folded else min(size, _FEW_ROWS))
        for name, value in points.items():
            values[name] = value[:, None] if rows_last else value[None, :]
        for name, column in rows.columns.items():
            values[name] = column[span] if rows_last else column[span, None]
        for name, (coefficients, _, signs) in self._staged.dots.items():
            slopes = np.empty((len(coefficients), size))
            for place, coefficient in enumerate(coefficients):
                slopes[place] = signs[place] * (points if coefficient in points else constants)[coefficient]
            design = rows.designs[name][:, span]
            values[name] = slopes.T @ design if rows_last else design.T @ slopes
        if may_fold and self._folded:
            totals = Shortcut.FOLDED_LOGS.attempt(lambda: self._by_folding(values, (len(weight), size), rows_last))
            if totals is not None:
                return [totals]
        if rows_last:
            return [_spread(each, (size, len(weight))) @ weight for each in self._body_with_dots(values)]
        return [weight @ _spread(each, (len(weight), size)) for each in self._body_with_dots(values)]

    def _by_folding(self, values: dict[str, Any], shape: tuple[int, int], rows_last: bool) -> Array | None:
        assert self._folded

        def by_row(each: Array) -> Array:
            return np.asarray(_spread(each, shape[::-1]).T if rows_last else _spread(each, shape))

        rest, x = self._folded(values)
        totals = log1p_totals(by_row(x))
        return totals + np.ones(shape[0]) @ by_row(rest) if totals is not None and rest.ndim else totals

    def _by_group(
        self, rows: _Prepared, constants: dict[str, Any], points: dict[str, Array], group: Array, shape: tuple[int, ...]
    ) -> list[Array]:
        if not math.prod(shape):
            return list(np.zeros((self._count, *shape)))
        if rows.one_row_each and math.prod(shape) <= 2 * BLOCK:
            values = constants | points | {name: column[group] for name, column in rows.columns.items()}
            weight = rows.weight[group]
            return [_spread(summand * weight, shape) for summand in self._body(values)]
        # With the axes along which the group varies put last, rows are looked up once for all the other axes.
        lengths = (1,) * (len(shape) - group.ndim) + group.shape
        axes = sorted(range(len(shape)), key=lambda axis: lengths[axis] > 1)
        grid = {name: _spread(value, shape).transpose(axes).reshape(-1, group.size) for name, value in points.items()}
        totals = np.zeros((self._count, math.prod(shape) // group.size, group.size))
        starts, stops = rows.offsets[group.ravel()], rows.offsets[group.ravel() + 1]

        def work(run: slice) -> None:
            some = {name: value[:, run] for name, value in grid.items()}
            self._over_run(rows, constants, some, starts[run], stops[run], totals[:, :, run])

        each_block(work, list(_runs(stops - starts, max(1, _SUMMED // totals.shape[1]))), 3)
        return [total.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes)) for total in totals]

    def _over_run(
        self,
        rows: _Prepared,
        constants: dict[str, Any],
        points: dict[str, Array],
        starts: Array,
        stops: Array,
        out: Array,
    ) -> None:
        """The sums for a run of groups. `points` and each sum in `out` have a column for each group."""
        if len(starts) == 1:
            flat = {name: value[:, 0] for name, value in points.items()}
            out[:, :, 0] = self._over_range(rows, constants, flat, out.shape[1], range(starts[0], stops[0]))
            return
        row, counts = starts, stops - starts
        if not rows.one_row_each:
            owner, place = ragged(counts)
            row = starts[owner] + place
            points = {name: value.take(owner, axis=1) for name, value in points.items()}
        values = constants | points | {name: column[row] for name, column in rows.columns.items()}
        weight, filled = rows.weight[row], np.flatnonzero(counts)
        for total, summand in zip(out, self._body(values), strict=True):
            if rows.one_row_each:
                total[:] = summand * weight
            else:
                total[:, filled] = np.add.reduceat(summand * weight, (np.cumsum(counts) - counts)[filled], axis=-1)


def _spread(value: Any, shape: tuple[int, ...]) -> Any:
    return value if getattr(value, "shape", None) == shape else np.full(shape, value)


def _runs(counts: Array, budget: int) -> Iterator[slice]:
    """Consecutive groups with about `budget` rows between them. A large group is a run of its own."""
    ends = np.cumsum(counts)
    if ends[-1] <= budget:
        edges = [0, len(counts)]
    else:
        large = np.flatnonzero(counts > budget // 2)
        cuts = np.searchsorted(ends, np.arange(budget, ends[-1], budget), side="right")
        edges = np.unique(np.concatenate([[0, len(counts)], cuts, large, large + 1])).tolist()
    return (slice(start, stop) for start, stop in pairwise(edges))
