"""Reducing data to the statistics that a model requests, in memory or in a lazy frame's own engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from propto.data import comparisons, in_memory, merging_batches
from propto.data.columns import Column
from propto.data.groups import GroupCodes, groups_of
from propto.data.in_memory import Answer
from propto.data.plan import RowPlan, plan_for
from propto.data.request import Reduced, Request, Statistics
from propto.data.rows import CheckedRows, common_length
from propto.data.source import Source
from propto.data.summary import summarised
from propto.errors import DataError

if TYPE_CHECKING:
    from propto.data.frames import Table


@np.errstate(all="ignore")
def reduce(source: Source, requests: Sequence[Request]) -> Reduced:
    """Check the rows and take the statistics."""
    router = Router(source)
    plans = [*map(plan_for, requests)]
    answers = [*map(router.answer, plans)]
    if source.weights is not None and requests and not router.weighted:
        name = source.weights if isinstance(source.weights, str) else f"{len(source.weights.values)} rows"
        raise DataError(f"The weights ({name}) do not have the same rows as any observed variable.")
    absent = comparisons.absent_labels(source, plans) if source.wanted.texts else None
    if any(each.statistics.left_out for each in answers) and not any(each.statistics.rows.any() for each in answers):
        for request, answer in zip(requests, answers, strict=True):
            _check_not_emptied(source, request, answer.statistics)
    labels, statistics, fingerprints = {}, [], {}
    for request, answer in zip(requests, answers, strict=True):
        found = answer.statistics
        if absent and found.provenance:
            found = replace(found, provenance=found.provenance._replace(absent_labels=absent))
        statistics.append(merging_batches.within_limit(request, found))
        fingerprints[request.name] = answer.fingerprint
        if request.keys:
            labels[request.keys] = answer.labels
    for keys, last in labels.items():
        sharing = [place for place, request in enumerate(requests) if request.keys == keys]
        if any(answers[place].labels is not last for place in sharing):
            labels[keys], places = merging_batches.united(keys, [answers[place].labels for place in sharing])
            for place, own in zip(sharing, places, strict=True):
                statistics[place] = merging_batches.spread(
                    requests[place], statistics[place], own, len(labels[keys][0])
                )
    return Reduced(
        {name: float(value) for name, value in source.scalars.items()}, labels, tuple(statistics), fingerprints
    )


def _check_not_emptied(source: Source, request: Request, statistics: Statistics) -> None:
    """Rows that are all left out would leave the prior to pass for a posterior. An `if` may honestly pick none."""
    record, rows = statistics.provenance, statistics.left_out
    if record is None or not rows:
        return
    gaps, length = record.gaps, record.length if record.skipped else source.table and source.table.length()
    if rows != length and gaps.keys() <= request.condition.free:
        return
    blank = [name for name, count in gaps.items() if count == rows]
    counts = ", and ".join(f"{name} is missing in {gaps[name]:,}" for name in blank or gaps)
    raise DataError(f"No row can be used. Of the {rows:,} that the model needs, {counts}.")


class Router:
    """Sends each request to where its rows are."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.weighted = False  # whether the weights have been applied to anything
        self._groups: dict[tuple[tuple[str, ...], int], GroupCodes] = {}

    def answer(self, plan: RowPlan) -> Answer:
        source = self.source
        columns, elsewhere = {}, []
        for name in plan.names:
            if name in source.held:
                columns[name] = source.held[name]
            elif name not in source.scalars:
                elsewhere.append(name)
        if elsewhere:
            if any(name in source.summaries for name in elsewhere):
                return summarised(plan, source.summaries, columns, source.scalars)
            if source.table is None or not source.table.found.issuperset(elsewhere):
                raise DataError(f"The data do not supply {', '.join(elsewhere)}.")
            if all(column.scalar for column in columns.values()) and not self._has_weights_in_memory(source.table):
                return self._pushed_down(plan, source.table, columns)
            columns = {name: source.loaded(name) for name in elsewhere} | columns
        return in_memory.answer(self.rows(plan, columns))

    def _has_weights_in_memory(self, table: Table) -> bool:
        weights = self.source.weights
        return isinstance(weights, Column) and not weights.scalar and len(weights.values) == table.length()

    def _pushed_down(self, plan: RowPlan, table: Table, columns: dict[str, Column]) -> Answer:
        from propto.data.lazy.pushdown import pushed_down
        from propto.data.lazy.rows import LazyRows

        weights = self.source.weights
        if isinstance(weights, Column) and not weights.scalar:
            weights = None
        self.weighted |= weights is not None
        with table.reading():
            return pushed_down(LazyRows(plan, self.source, table, columns, weights))

    def rows(self, plan: RowPlan, columns: dict[str, Column]) -> CheckedRows:
        source, keys = self.source, plan.request.keys
        length = common_length(columns, plan.request.name)
        if keys and (keys, length) not in self._groups:
            self._groups[keys, length] = groups_of([columns[key] for key in keys], length)
        weights = (
            source.own_weights.get(plan.request.name) if source.weights is None else self._weights(columns, length)
        )
        groups = self._groups.get((keys, length))
        return CheckedRows(plan, columns, length, source.scalars, source.wanted.may_be_infinite, weights, groups)

    def _weights(self, columns: dict[str, Column], length: int) -> Column | None:
        weights, table = self.source.weights, self.source.table
        if isinstance(weights, str):
            assert table is not None
            if all(column.scalar for column in columns.values()) or not table.ordered or table.length() != length:
                return None
            weights = table.column(weights)
        if weights is None or not (weights.scalar or len(weights.values) == length):
            return None
        self.weighted = True
        return weights
