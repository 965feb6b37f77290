"""Quantiles of large batches of named laws.

Each distinct law is solved once, in blocks that share the cores. From a close asymptotic start, one evaluation of the
cdf and a fifth-order series of its inverse are usually enough, where SciPy's own inverses take many.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.parallel import each_block

LARGE = 400  # from this many quantiles, the work that is saved outweighs the extra calls
ROUNDS = 3
_BLOCK = 2**14
_SAMPLE = 2**12
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_SLOT_BITS = 20


class Repeats(NamedTuple):
    """The members of a batch that have the same arguments: `first` are computed, and member i copies `source[i]`."""

    first: Array
    source: Array


def find_repeats(columns: Sequence[Array]) -> Repeats | None:
    """Groups equal rows by hashing, if a sample shows that it pays. A row whose slot is taken stands for itself."""
    size = len(columns[0])
    if size < LARGE:
        return None
    sample = np.sort(_hashed([column[:: max(1, size // _SAMPLE)] for column in columns]))
    if np.count_nonzero(sample[1:] == sample[:-1]) < len(sample) // 32:
        return None
    bits = min(size.bit_length() + 2, _MOST_SLOT_BITS)
    slot = (_hashed(columns) >> np.uint64(64 - bits)).view(np.int64)
    rows = np.arange(size)
    holder = np.empty(1 << bits, dtype=np.intp)
    holder[slot] = rows
    leader = holder[slot]
    for column in columns:
        clashes = np.flatnonzero(column[leader] != column)
        leader[clashes] = clashes
    first = np.flatnonzero(leader == rows)
    rows[first] = np.arange(len(first))
    return Repeats(first, rows[leader])


def _hashed(columns: Sequence[Array]) -> Array:
    key = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        key ^= column.view(np.uint64)
        key ^= key >> np.uint64(32)  # a whole number has all its bits at the top
        key *= _MIXER
    return key


def in_bulk(
    solve: Callable[..., Array], arguments: Sequence[Array], repeats: Repeats | None, q: Array, upper: bool
) -> Array:
    """`solve(*arguments, q, upper)` on flat blocks, each of which asks for one side's tails of a half or less."""
    q = np.atleast_1d(q)
    if repeats is not None and q.shape[-1] == 1:
        distinct = in_bulk(solve, [argument[repeats.first] for argument in arguments], None, q, upper)
        return distinct.take(repeats.source, axis=-1)
    full = np.broadcast_arrays(*arguments, q)
    *columns, levels = (array.reshape(-1) for array in full)
    x = np.empty(len(levels))

    def work(start: int) -> None:
        block = slice(start, start + _BLOCK)
        large = levels[block] > 0.5
        for chosen, flipped in ((~large, False), (large, True)):
            if chosen.any():
                part = slice(None) if chosen.all() else chosen
                tail = 1 - levels[block][part] if flipped else levels[block][part]
                x[block][part] = solve(*(column[block][part] for column in columns), tail, upper != flipped)

    each_block(work, range(0, len(x), _BLOCK), fewest=2)
    return x.reshape(full[0].shape)


def correction(newton: Array, h: Array, h1: Array, h2: Array, h3: Array) -> tuple[Array, Array]:
    """The step to a quantile by the fifth-order series of the inverse cdf, and whether that step is exact enough.

    `newton` is the missing probability over the density, h is minus the slope of the log density, and h1, h2 and h3
    are the derivatives of h, of which none may be larger than h1. The bound is that of the first term left out.
    """
    square = newton * newton
    u, v, w = h * newton, h1 * square, h2 * square * newton
    fifth = h3 * square * square + 7 * v * v + u * (11 * w + u * (46 * v + 24 * u * u))
    step = newton * (1 + u / 2 + (v + 2 * u * u) / 6 + (w + u * (7 * v + 6 * u * u)) / 24 + fifth / 120)
    u, d = np.abs(u), np.abs(newton)
    sixth = v * d * (square + 25 * v) + u * (
        v * (16 * square + 127 * v) + u * (101 * v * d + u * (326 * v + 120 * u * u))
    )
    return step, sixth * d * np.sqrt(np.maximum(h1, 1.0)) < 720 * 2e-13
