"""Array types, and the index arithmetic for ragged batches that are held in flat arrays."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Numbers: TypeAlias = Array | float


def ragged(counts: Array) -> tuple[Array, Array]:
    """For runs of the given lengths laid end to end: each element's run, and its place in the run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def offsets_of(owner: Array, size: int) -> Array:
    """Where each owner's run starts in a sorted array of owners, and where the last one ends."""
    return np.searchsorted(owner, np.arange(size + 1))


def segment_max(values: Array, owner: Array, size: int) -> Array:
    """Each owner's largest value, ignoring NaN; -inf where it has none."""
    if size == 1:
        return np.array([np.fmax.reduce(values, initial=-np.inf)])
    largest = np.full(size, -np.inf)
    np.maximum.at(largest, owner, np.fmax(values, -np.inf))
    return largest


def segment_log_sum(logs: Array, owner: Array, size: int) -> Array:
    """Each owner's log of the sum of exponentials."""
    top = segment_max(logs, owner, size)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        total: Array = top + np.log(np.bincount(owner, np.exp(logs - top[owner]), size))
    return total


def distinct_rows(columns: list[Array]) -> tuple[Array, Array]:
    """The first row of each distinct combination, in sorted order, and each row's combination."""
    order = np.lexsort(columns[::-1]) if len(columns) > 1 else np.argsort(columns[0])
    starts = np.zeros(len(order), dtype=bool)
    starts[:1] = True
    for column in columns:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    combination = np.empty(len(order), dtype=np.intp)
    combination[order] = np.cumsum(starts) - 1
    return order[starts], combination
