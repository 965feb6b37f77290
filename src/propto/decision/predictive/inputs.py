"""Inputs held whole in memory, for the analyses that need rows and not statistics."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.data import Source
from propto.data.columns import Column, refusal
from propto.errors import ProptoError


def columns_of(source: Source) -> dict[str, Column]:
    """Every supplied name but constant vectors and summaries, with a matrix as its columns."""
    columns = dict(source.held)
    for name, shape in source.shapes.items():
        if name not in columns and shape.kind == "column" and name not in source.summaries and source.table:
            columns[name] = source.loaded(name)
    return columns


def row_counts(source: Source, length: int, whole: bool = True) -> Array:
    """How many rows each of `length` stands for, by the source's weights. A missing weight leaves its row out."""
    column = source.weights
    if isinstance(column, str) and source.table:
        column = source.loaded(column)
    if not isinstance(column, Column):
        return np.ones(length)
    if len(column.values) not in (1, length):
        raise ProptoError(f"There are {len(column.values)} weights, but {length} rows.")
    counts = cells(column, ())[0]
    counts = np.where(np.isnan(counts), 0.0, counts)
    if not whole and (bad := (counts < 0) | np.isinf(counts)).any():
        rule = "a weight must be finite and not negative"
        raise refusal(column.place(int(bad.argmax())), f"the weight is {counts[bad][0]:g}, but {rule}.")
    if whole and (bad := (counts < 0) | np.isinf(counts) | (counts != np.floor(counts))).any():
        raise refusal(
            column.place(int(bad.argmax())),
            f"the weight is {counts[bad][0]:g}, but here it counts rows, so it must be a whole number, 0 or more. "
            "Pass weights=1 for single rows.",
        )
    return np.broadcast_to(counts, length)


def cells(column: Column, labels: Collection[str]) -> tuple[Array, Array]:
    """A column's values, as labels if it is among `labels` and else as floats, and which of them are missing."""
    if column.name not in labels:
        numbers = np.asarray(column.numbers(), dtype=float)
        return numbers, np.isnan(numbers)
    values: Any = column.values if column.levels is None else column.levels[column.values]
    return values, (values != values) | (False if column.missing is None else column.missing)
