"""Inputs held whole in memory, for the analyses that need rows and not statistics."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.data import Source
from propto.data.columns import Column


def columns_of(source: Source) -> dict[str, Column]:
    """Every supplied name but constant vectors and summaries, with a matrix as its columns."""
    columns = dict(source.held)
    for name, shape in source.shapes.items():
        if name not in columns and shape.kind == "column" and name not in source.summaries and source.table:
            with source.table.reading():
                columns[name] = source.table.column(name)
    return columns


def cells(column: Column, labels: Collection[str]) -> tuple[Array, Array]:
    """A column's values, as labels if it is among `labels` and else as floats, and which of them are missing."""
    if column.name not in labels:
        numbers = np.asarray(column.numbers(), dtype=float)
        return numbers, np.isnan(numbers)
    values: Any = column.values if column.levels is None else column.levels[column.values]
    return values, (values != values) | (False if column.missing is None else column.missing)
