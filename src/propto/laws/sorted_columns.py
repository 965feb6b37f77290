"""Tables with one sorted column for each member of a batch, padded below with NaN."""

from typing import Literal

import numpy as np

from propto.arrays import Array

SLACK = 1e-13  # a step of a cdf that falls short of a probability by this share is taken to reach it


def search(table: Array, x: Array, side: Literal["left", "right"] = "left") -> Array:
    """`np.searchsorted` of each x in its own member's column."""
    count, size = table.shape
    x = np.atleast_1d(x)
    if size == 1:
        return np.searchsorted(table[:, 0], x, side)
    place = np.zeros(np.broadcast_shapes(x.shape, (size,)), dtype=np.intp)
    for bit in reversed(range(count.bit_length())):
        trial = np.minimum(place + (1 << bit), count)
        entry = pick(table, trial - 1)
        place = np.where(entry < x if side == "left" else entry <= x, trial, place)
    return place


def pick(table: Array, rows: Array) -> Array:
    """Each member's entry in the given row, or in the last row if that is past the end."""
    picked: Array = table[np.minimum(rows, len(table) - 1), np.arange(table.shape[1])]
    return picked


def stacked(tables: list[Array], size: int) -> Array:
    return np.concatenate([np.broadcast_to(table, (len(table), size)) for table in tables])


def distinct(table: Array) -> Array:
    """Each column sorted, without its repeats."""
    table = np.sort(table, axis=0)
    table[1:][table[1:] == table[:-1]] = np.nan
    table.sort(axis=0)
    kept: Array = table[~np.isnan(table).all(axis=1)]
    return kept


def normalised(log_weights: Array) -> Array:
    """Weights that total 1 down each column."""
    weights: Array = np.exp(log_weights - log_weights.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights
