"""Weighted rows, or partial results, pooled into moments and tallies.

Means and co-moments come from a corrected two-pass algorithm, and those of separate blocks are pooled by Chan's
formula. A tally holds the distinct rows with their total weights, found by counting or by sorting.
"""

import math
from collections.abc import Sequence

import numpy as np

from propto.arrays import Array, distinct_rows
from propto.data.request import CoMoments, Tallied
from propto.errors import DataError, ProptoError

MOST_DISTINCT_ROWS = 10_000_000
_FEWEST_TO_SAMPLE = 512


def comoments(values: Array, weight: Array | None, group: Array | None = None, size: int = 1) -> CoMoments:
    """Of `values`, which has a line for each variable. The mean is refined, so equal values have no spread."""

    def totals(lines: Array) -> Array:
        lines = lines if weight is None else lines * weight
        if group is None:
            return np.add.reduce(lines, axis=1, keepdims=True)
        return np.array([np.bincount(group, line, size) for line in lines]).reshape(len(lines), size)

    def about(centre: Array) -> Array:
        return values - (centre if group is None else centre.take(group, axis=1))

    if group is None:
        total = np.array([values.shape[1] if weight is None else weight.sum()], dtype=float)
    else:
        total = np.bincount(group, weight, size).astype(float)
    divisor = np.where(total > 0, total, 1.0)
    rough = totals(values) / divisor
    correction = totals(about(rough)) / divisor
    mean = rough + correction
    deviations = about(mean)
    if group is None:
        centred = ((deviations if weight is None else deviations * weight) @ deviations.T)[None]
    else:
        centred = np.empty((size, len(values), len(values)))
        for i, line in enumerate(deviations):
            centred[:, i, i:] = centred[:, i:, i] = totals(deviations[i:] * line).T
    return recentred(total, mean.T, centred, (rough - mean + correction).T)


def recentred(weight: Array, mean: Array, products: Array, offset: Array) -> CoMoments:
    """From products of deviations from a point that lies `offset` below the exact mean."""
    centred = products - weight[:, None, None] * offset[:, :, None] * offset[:, None, :]
    constant = centred.diagonal(axis1=1, axis2=2) <= 0
    if constant.any():
        centred[constant[:, :, None] | constant[:, None, :]] = 0.0
    return CoMoments(weight, mean, centred)


def pooled(parts: Sequence[CoMoments]) -> CoMoments:
    """Chan's formula, for parts that have the same groups."""
    weight, mean, centred = parts[0].weight, parts[0].mean, parts[0].centred
    for part in parts[1:]:
        total = weight + part.weight
        share = part.weight / np.where(total > 0, total, 1.0)
        step = part.mean - mean
        centred = centred + part.centred + (weight * share)[:, None, None] * step[:, :, None] * step[:, None, :]
        larger = (share > 0.5)[:, None]  # step from the heavier side, which keeps its digits
        rest = weight / np.where(total > 0, total, 1.0)
        mean = np.where(larger, part.mean - rest[:, None] * step, mean + share[:, None] * step)
        weight = total
    return CoMoments(weight, mean, centred)


def unknown_tally(width: int) -> Tallied:
    """Stands for a tally that cannot be had."""
    return Tallied(np.zeros(1, np.intp), tuple(np.full(1, np.nan) for _ in range(width)), np.full(1, np.nan))


def too_many_rows(name: str) -> ProptoError:
    return DataError(
        f"The likelihood of {name} has no sufficient statistics, so the fit must keep its distinct rows, and there are "
        f"more than {MOST_DISTINCT_ROWS:,}. Round the values, or fit a sample."
    )


def tallied(group: Array | None, values: Sequence[Array], weight: Array | None, length: int) -> Tallied:
    """Rows of positive weight, merged and sorted."""
    columns = [*values] if group is None else [group, *values]
    if not length:
        weight = np.zeros(0)
    elif not columns:
        weight = np.array([length if weight is None else weight.sum()], dtype=float)
    else:
        columns, weight = _counted(columns, weight) or _sorted(columns, weight, 1 if group is None else 2)
    owner = np.zeros(len(weight), np.intp) if group is None else columns.pop(0).astype(np.intp, copy=False)
    return Tallied(owner, tuple(columns), weight)


def _counted(columns: list[Array], weight: Array | None) -> tuple[list[Array], Array] | None:
    """By counting, which needs no sort, if the values are whole numbers in a small box."""
    if any(column[0] % 1 or column[-1] % 1 for column in columns):
        return None
    lows = [float(column.min()) for column in columns]
    widths = [float(column.max()) - low + 1 for column, low in zip(columns, lows, strict=True)]
    if not math.prod(widths) <= 4 * len(columns[0]) + 1024 or max(map(abs, lows)) > 2**52:
        return None
    cell = None
    for column, low, width in zip(columns, lows, widths, strict=True):
        whole = column.astype(np.intp)
        if not (whole == column).all():
            return None
        whole -= int(low)
        cell = whole if cell is None else cell * int(width) + whole
    assert cell is not None
    totals = np.bincount(cell, weight)
    (seen,) = totals.nonzero()
    places = np.unravel_index(seen, [int(width) for width in widths])
    return [place + low for place, low in zip(places, lows, strict=True)], totals[seen].astype(float)


def _sorted(columns: list[Array], weight: Array | None, ordered: int) -> tuple[list[Array], Array]:
    if len(columns) == 1 and weight is None:
        distinct, counts = np.unique(columns[0], return_counts=True)
        return [distinct], counts.astype(float)
    if len(columns) > ordered and look_distinct(columns):
        order = np.argsort(columns[0]) if ordered == 1 else np.lexsort((columns[1], columns[0]))
        return [column[order] for column in columns], np.ones(len(order)) if weight is None else weight[order]
    first, combination = distinct_rows(columns)
    return [column[first] for column in columns], np.bincount(combination, weight).astype(float)


def look_distinct(columns: list[Array]) -> bool:
    """Whether a sample has next to no repeats. If every row had a twin, it would hold about 25 pairs."""
    length = len(columns[0])
    if length < _FEWEST_TO_SAMPLE:
        return False
    rows = np.unique(np.random.default_rng(0).integers(length, size=8 * math.isqrt(length)))
    mixed = sum(column[rows] * math.sqrt(2 + j) for j, column in enumerate(columns))
    return len(rows) - len(np.unique(mixed)) < 4
