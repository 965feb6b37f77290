"""One request's rows in memory: which of them are used, and the words for one that is at fault."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array
from propto.caching import cached_property
from propto.data.columns import Column, nowhere, refusal, shown
from propto.data.groups import GroupCodes
from propto.data.plan import RowPlan, presence
from propto.errors import DataError, ProptoError
from propto.model.structure import Rule

_FLOAT = np.dtype(float)


@dataclass(slots=True)
class RowBlock:
    """The used rows from one stretch of the data."""

    values: dict[str, Any]
    weight: Array | None
    group: Array | None
    length: int
    start: int
    kept: Array | None = None  # their places in the stretch, unless all are used
    left_out: int = 0
    dropped: Array | None = None  # the groups of the other rows
    skipped: Array | None = None  # the places of the other rows
    gaps: Mapping[str, int] | None = None  # as in `Provenance`

    def row(self, at_fault: Any) -> int:
        """The first of these rows, counted in the whole data."""
        place = int(np.argmax(at_fault))
        return self.start + (place if self.kept is None else int(self.kept[place]))


def common_length(columns: Mapping[str, Column], name: str) -> int:
    first = None
    for column in columns.values():
        if column.scalar:
            continue
        if first is None:
            first = column
        elif len(column.values) != len(first.values):
            raise DataError(
                f"{first.name} has {len(first.values)} rows and {column.name} has {len(column.values)}, "
                f"but the statement for {name} needs them side by side."
            )
    return 1 if first is None else len(first.values)


class CheckedRows:
    def __init__(
        self,
        plan: RowPlan,
        columns: Mapping[str, Column],
        length: int,
        scalars: Mapping[str, Any],
        may_be_infinite: Collection[str],
        weights: Column | None,
        groups: GroupCodes | None,
    ) -> None:
        self.plan, self.length, self.groups = plan, length, groups
        self._columns, self._scalars, self._may_be_infinite = columns, scalars, may_be_infinite
        self._weights, self.weighted = weights, weights is not None
        self._weight = None if weights is None else np.broadcast_to(weights.numbers(), length)
        self._arrays = {name: self._numbers(name) for name in plan.numbers if name not in scalars}
        for symbol, (name, label) in plan.matches.items():
            self._arrays[symbol] = columns[name].equals(label)
        self._all_wanted = plan.condition.op == "const" and plan.condition.value and (not groups or groups.complete)

    def _numbers(self, name: str) -> Array:
        numbers = self._columns[name].numbers()
        if numbers.dtype.kind == "f" and numbers.itemsize < _FLOAT.itemsize:
            for held, number in self.plan.thresholds(name, numbers.dtype, self._scalars).items():
                numbers = np.where(numbers == held, np.float64(number), numbers)
        return numbers

    def is_whole(self, e: Expr) -> bool:
        """Whether it is a column of integers."""
        array = self._arrays.get(e.name) if e.op == "sym" else None
        return array is not None and array.dtype.kind in "biu" and len(array) == self.length

    def block(self, start: int, stop: int) -> RowBlock:
        length = stop - start
        values, plain = {**self._scalars}, self._all_wanted
        for name, array in self._arrays.items():
            part = array[start:stop] if len(array) == self.length else np.broadcast_to(array, length)
            values[name] = numbers = part if part.dtype is _FLOAT else part.astype(float)
            if plain and part.dtype.kind == "f":
                plain = np.count_nonzero(np.isfinite(numbers)) == length
        weight = None if self._weight is None else self._weight[start:stop].astype(float, copy=False)
        group = None if self.groups is None else self.groups.codes[start:stop]
        block = RowBlock(values, weight, group, length, start)
        if not plain or (weight is not None and not 0 < weight.min() <= weight.max() < np.inf):
            self._select(block)
        return block

    def _select(self, block: RowBlock) -> None:
        values, weight, group = block.values, block.weight, block.group
        present = {presence(name): values[name] == values[name] for name in values}
        wanted = np.broadcast_to(self.plan.exclusion(values | present)[0] == 0, block.length)
        if weight is not None:
            self._check_weights(block, weight)
            wanted = wanted & (weight != 0)
        used = wanted.copy()
        for name in self._arrays:
            if name not in self._may_be_infinite:
                used &= present[presence(name)]
        if weight is not None:
            used &= weight == weight
        if group is not None:
            used &= group >= 0
            block.dropped = group[~used & (group >= 0)]
        block.kept = kept = np.flatnonzero(used)
        block.length, block.left_out = len(kept), int(np.count_nonzero(wanted)) - len(kept)
        block.skipped = np.flatnonzero(~used)
        if block.left_out:
            block.gaps = self._gaps(block, np.flatnonzero(wanted & ~used))
        block.weight, block.group = (None if each is None else each[kept] for each in (weight, group))
        for name in self._arrays:
            values[name] = values[name][kept]
            self._check_finite(block, name)

    def _gaps(self, block: RowBlock, rows: Array) -> dict[str, int]:
        plan = self.plan
        lacks = {s: np.isnan(block.values[s][rows]) for s in self._arrays if s not in self._may_be_infinite}
        lacks |= {key: absent[block.start + rows] for key, absent in self._absent_keys.items()}
        if self._weights is not None and block.weight is not None:
            lacks[self._weights.name] = np.isnan(block.weight[rows])
        seen = ~np.logical_or.reduce([np.zeros(len(rows), bool), *(lacks[s] for s in plan.observed if s in lacks)])
        return {
            plan.column_of(symbol): int(np.count_nonzero(lacking if symbol in plan.observed else lacking & seen))
            for symbol, lacking in lacks.items()
        }

    @cached_property
    def _absent_keys(self) -> dict[str, Array]:
        masks = {key: self._columns[key].absent() for key in self.plan.request.keys if self.groups is not None}
        return {key: np.broadcast_to(mask, self.length) for key, mask in masks.items() if mask is not None}

    def _check_weights(self, block: RowBlock, weight: Array) -> None:
        bad = (weight < 0) | (weight == np.inf)
        if bad.any():
            assert self._weights is not None
            row = block.row(bad)
            message = f"{self._weights.name} = {self._weights.cell(row)}, but a weight must be finite and not negative."
            raise refusal(self._weights.place(row), message)

    def _check_finite(self, block: RowBlock, name: str) -> None:
        open_ended = name in self._may_be_infinite
        bad = (np.isnan if open_ended else np.isinf)(block.values[name])
        if bad.any():
            row = block.row(bad)
            if open_ended:
                raise refusal(self._place(row), f"{name} is missing. Write inf for an interval that has no end.")
            raise refusal(self._place(row), f"{self._stated(name, row)}, but it must be finite.")

    def broken(self, rule: Rule, row: int) -> ProptoError:
        names = [name for name in rule.shown if name in self._columns or name in self._scalars]
        main, *others = [self._stated(name, row) for name in names] or [f"{self.plan.request.name} is not valid"]
        beside = f", and {', '.join(others)} there" if others else ""
        return refusal(self._place(row), f"{main}, but {rule.needs}{beside}.")

    def undefined(self, e: Expr, row: int) -> ProptoError:
        names = sorted({self.plan.column_of(name) for name in e.free})
        values = ", ".join(self._stated(name, row) for name in names)
        return refusal(self._place(row), f"the model needs {e}, which has no finite value at {values}.")

    def _stated(self, name: str, row: int) -> str:
        return f"{name} = {self._columns[name].cell(row) if name in self._columns else shown(self._scalars[name])}"

    def _place(self, row: int) -> str:
        return next((column.place for column in self._columns.values() if not column.scalar), nowhere)(row)
