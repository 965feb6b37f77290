"""Key columns as group numbers, with the groups' labels in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propto.arrays import Array
from propto.data.columns import Column
from propto.parallel import each_block

_FEWEST_TO_SHARE = 1 << 20  # rows from which counting is split between threads


@dataclass(frozen=True)
class GroupCodes:
    labels: tuple[Array, ...]  # by key column
    codes: Array  # each row's group; -1 where a key is missing
    counts: Array  # each group's number of rows
    complete: bool  # whether no key is missing


def groups_of(keys: Sequence[Column], length: int) -> GroupCodes:
    values = [np.broadcast_to(key.values, length) if key.scalar else key.values for key in keys]
    masks = [np.broadcast_to(mask, length) for key in keys if (mask := key.absent()) is not None]
    if masks:
        known = ~np.logical_or.reduce(masks)
        values = [column[known] for column in values]
    distinct, codes, counts = combinations(values)
    if masks:
        codes, found = np.full(length, -1), codes
        codes[known] = found
    labels = [
        _plain(each) if key.levels is None else key.levels[each] for key, each in zip(keys, distinct, strict=True)
    ]
    return GroupCodes(tuple(labels), codes, counts, not masks)


def combinations(columns: Sequence[Array]) -> tuple[list[Array], Array, Array]:
    """The distinct rows in sorted order by column, each row's number among them, and how often each occurs."""
    first, codes, counts = _distinct(columns[0])
    distinct = [first]
    for column in columns[1:]:
        own, inner, _ = _distinct(column)
        pairs, codes, counts = _distinct(codes * len(own) + inner)
        outer, inner = np.divmod(pairs, max(len(own), 1))
        distinct = [*(each[outer] for each in distinct), own[inner]]
    return distinct, codes, counts


def _distinct(values: Array) -> tuple[Array, Array, Array]:
    if values.dtype.kind in "iub" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low <= 2 * len(values) + 1024 and high < 2**63:
            codes = values.astype(np.intp, copy=False)
            codes = codes - low if low else codes
            counts = _count(codes, high - low + 1)
            seen = np.flatnonzero(counts)
            if len(seen) < len(counts):
                codes, counts = (np.cumsum(counts > 0) - 1)[codes], counts[seen]
            return (seen + low).astype(values.dtype), codes, counts
    return np.unique(values, return_inverse=True, return_counts=True)


def _count(codes: Array, size: int) -> Array:
    if len(codes) < _FEWEST_TO_SHARE:
        return np.bincount(codes, minlength=size)
    first, second = each_block(lambda half: np.bincount(half, minlength=size), np.array_split(codes, 2), fewest=2)
    return first + second


def _plain(labels: Array) -> Array:
    """In one dtype whatever held them: pandas keeps dates as times, and integers with gaps as floats."""
    kind = labels.dtype.kind
    if kind == "M":
        days = labels.astype("datetime64[D]")
        return days if (days == labels).all() else labels.astype("datetime64[us]")
    if kind == "b" or (kind == "u" and labels.max(initial=0) >= 2**63):
        return labels
    if kind == "f" and not ((np.floor(labels) == labels) & (np.abs(labels) <= np.float64(2**53))).all():
        return labels.astype(float)
    return labels.astype(np.int64, copy=False)
