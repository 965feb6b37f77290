"""Distinct rows fetched from a lazy frame, on which NumPy finishes what the back end cannot compute."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Program
from propto.arrays import Array
from propto.data import aggregation, merging_batches
from propto.data.lazy.rows import LazyRows, floats
from propto.data.lazy.translation import number
from propto.data.request import Tallied

_ESTIMATE_SLACK = 1.1  # Polars' estimate of a number of distinct rows is good to about 1%


class DistinctRows:
    def __init__(self, rows: LazyRows, labels: tuple[Array, ...], used: int) -> None:
        self._rows, self._labels, self._used = rows, labels, used

    def of(
        self, weight: Expr, values: Sequence[Expr], grouped: bool, valid: Callable[[Array], Array]
    ) -> Tallied | None:
        """Unsorted rows of positive weight, or None if there are too many. A row that is not `valid` is refused."""
        rows, translation = self._rows, self._rows.translation
        pushed, rest = (weight, build.ONE) if translation.knows(weight) else (build.ONE, weight)
        parts, finishers = self._split([rest, *values])
        columns = {name: translation.value(part) for part, name in parts.items()}
        own = translation.value(pushed)
        found = self._fetch(columns, own, grouped)
        if found is None:
            return None
        arguments = {name: floats(found, name) for name in columns}
        results = Program(finishers)({**translation.constants, **arguments})
        factor, *finished = (np.broadcast_to(result, len(found)) for result in results)
        total = floats(found, "weight") * factor
        faulty = ~np.isfinite(total) | ((total > 0) & ~np.logical_and.reduce([valid(each) for each in finished]))
        if faulty.any():
            same = [column == number(arguments[name][faulty.argmax()]) for name, column in columns.items()]
            raise rows.refusal(nw.all_horizontal(rows.used, own != 0, *same, ignore_nulls=False))
        kept = total > 0
        return Tallied(self.places(found, grouped)[kept], tuple(each[kept] for each in finished), total[kept])

    def places(self, found: Any, grouped: bool = True) -> Array:
        """Which group each row of a result belongs to."""
        groups = self._rows.groups(found) if grouped else None
        if groups is None:
            return np.zeros(len(found), np.intp)
        labels, (_, own) = merging_batches.united(self._rows.plan.request.keys, [self._labels, groups.labels])
        if len(labels[0]) > len(self._labels[0]):
            raise self._rows.table.changed()
        return own[groups.codes]

    def _split(self, values: Sequence[Expr]) -> tuple[dict[Expr, str], list[Expr]]:
        """The largest parts that the back end can compute, and the values in terms of those."""
        translation, parts = self._rows.translation, dict[Expr, str]()

        def lifted(e: Expr) -> Expr | None:
            if not translation.varies(e):
                return e
            return build.symbol(parts.setdefault(e, f"part{len(parts)}")) if translation.knows(e) else None

        return parts, [build.rewrite(e, lifted) for e in values]

    def _fetch(self, columns: dict[str, nw.Expr], own: nw.Expr, grouped: bool) -> Any:
        rows = self._rows
        weight = own if rows.weight is None else own * rows.weight
        frame = rows.translation.frame.with_columns(**columns, weight=weight).filter(
            rows.used & (nw.col("weight") != 0)
        )
        by = [*(rows.keys if grouped else ()), *columns]
        if not by:
            return rows.table.fetch(frame.select(nw.col("weight").sum()))
        if self._would_exhaust_memory(frame, by):
            return None
        found = rows.table.fetch(
            frame.group_by(by).agg(nw.col("weight").sum()).head(aggregation.MOST_DISTINCT_ROWS + 1)
        )
        return found if len(found) <= aggregation.MOST_DISTINCT_ROWS else None

    def _would_exhaust_memory(self, frame: Any, by: list[str]) -> bool:
        """Databases spill a large grouping to disk, but Polars holds all of it."""
        if self._used <= aggregation.MOST_DISTINCT_ROWS or not frame.implementation.is_polars():
            return False
        import polars as pl

        estimate = frame.to_native().select(pl.struct(by).hash().approx_n_unique())
        return bool(
            self._rows.table.fetch(nw.from_native(estimate)).item() > _ESTIMATE_SLACK * aggregation.MOST_DISTINCT_ROWS
        )
