"""The Cholesky factors of many sparse precision matrices that share one pattern, all computed at once.

Unknowns are eliminated in rounds. No two in a round are neighbours, so a round is a few array operations however many
it holds. A grouping takes one round, nested groupings one each, and a chain loses every other member in each, which is
cyclic reduction. What is left when rounds no longer pay is the dense block, which LAPACK factors. The same rounds, run
backwards, give the covariances on the pattern (Takahashi's equations). The batch is always the last axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from propto.arrays import Array, ragged
from propto.engines.latent.dense_cholesky import cholesky, inverses, substitute
from propto.errors import ProptoError

MOST_DENSE = 5000
_MOST_PAIRS = 30_000_000  # in a round
_BLAS_SPEED = 40  # multiplications in a matrix product, for the price of one on gathered pairs
_LEAST_PIVOT = 1e-11  # of its diagonal entry; below it, fewer than five digits are left
_JITTER = 2e-15  # of the diagonal, so that rounding alone cannot make a pivot negative


class _Round(NamedTuple):
    """Slots hold its pivots, then its links to later unknowns, and then all that belongs to later rounds."""

    unknowns: slice
    pivots: slice
    links: slice
    owner: Array  # of each link, within the round
    other: Array  # its far end
    to_owner: Any  # sparse matrices that total the links by either end
    to_other: Any
    first: Array  # of each pair of one unknown's links; or, if the round is worked densely, of columns
    second: Array
    runs: Array  # where the pairs of each first link start; the last of a run is the link with itself
    to_slot: Any  # totals the pairs by the later slot that they update
    column: Array | None  # of each link, among the unknowns that a densely worked round touches


class Elimination:
    """The order and the storage for one pattern. `blocks` list all the unknowns, the first `leading` to go whole."""

    def __init__(self, pattern: Any, blocks: Sequence[Array], leading: int = 0) -> None:
        self.size = size = pattern.shape[0]
        rounds, rest = _rounds(pattern, blocks, leading)
        if len(rest) > MOST_DENSE:
            raise ProptoError(
                f"The crossed groups leave {len(rest):,} effects that must be solved for together, and at most "
                f"{MOST_DENSE:,} fit in memory. Merge or drop rare levels in all but the largest grouping."
            )
        self.order = np.concatenate([*(chosen for chosen, _, _ in rounds), rest])
        self.place = np.argsort(self.order)
        self.dense, self.first_dense = len(rest), size - len(rest)
        starts = np.cumsum([0, *(len(chosen) for chosen, _, _ in rounds)])
        keys = [np.sort((start + i) * size + self.place[j]) for start, (_, i, j) in zip(starts, rounds, strict=False)]
        self._keys = np.concatenate([*keys, [size * size]])
        links = np.cumsum([0, *map(len, keys)])
        self._pivot = np.arange(self.first_dense) + np.repeat(links[:-1], np.diff(starts))
        self._link = np.arange(len(self._keys)) + np.append(np.repeat(starts[1:], np.diff(links)), 0)
        self.dense_slot = self.first_dense + int(links[-1])
        self.slots = self.dense_slot + self.dense**2
        self.diagonal = self._slots(np.arange(size), np.arange(size))
        self.rounds = [self._round(starts[n], starts[n + 1], int(links[n]), own) for n, own in enumerate(keys)]
        self.cost = 12 * self.slots + 3 * sum(map(_work, self.rounds)) + self.dense**3 // (3 * _BLAS_SPEED)

    def slot_of(self, i: Array, j: Array) -> Array:
        """Where the entries of these pairs of unknowns are stored; -1 for those outside the filled pattern."""
        i, j = self.place[i], self.place[j]
        return self._slots(np.minimum(i, j), np.maximum(i, j))

    def _slots(self, low: Array, high: Array) -> Array:
        slots = high * self.dense
        slots += low
        slots += self.dense_slot - self.first_dense * (self.dense + 1)
        early = np.flatnonzero(low < self.first_dense)
        low, high = low[early], high[early]
        found = np.searchsorted(self._keys, keys := low * self.size + high)
        slots[early] = np.where(
            low == high, self._pivot[low], np.where(self._keys[found] == keys, self._link[found], -1)
        )
        return np.asarray(slots)

    def _round(self, start: int, stop: int, earlier_links: int, keys: Array) -> _Round:
        owner, other = np.divmod(keys - start * self.size, self.size)
        degrees, touched = np.bincount(owner, minlength=stop - start), np.flatnonzero(np.bincount(other))
        first_link = stop + earlier_links
        column: Array | None = None
        counts = np.arange(1, len(owner) + 1) - (earliest := (np.cumsum(degrees) - degrees)[owner])
        runs = np.append(0, np.cumsum(counts))
        if _dense_work(len(degrees), len(touched)) < _pairs(degrees):
            (first, second), column = np.triu_indices(len(touched)), np.asarray(np.searchsorted(touched, other))
            slots = self._slots(touched[first], touched[second])
            first, second, slots = (each[slots >= 0] for each in (first, second, slots))
        else:
            first = np.repeat(np.arange(len(owner)), counts)
            second = np.arange(runs[-1]) - np.repeat(runs[:-1] - earliest, counts)
            slots = self._slots(other[second], np.repeat(other, counts))
        end = first_link + len(keys)
        spans = slice(start, stop), slice(start + earlier_links, first_link), slice(first_link, end)
        to_ends = totals(owner, stop - start), totals(other - stop, self.size - stop)
        to_slot = totals(np.subtract(slots, end, out=slots), self.slots - end)
        return _Round(
            *spans, owner, other, *to_ends, first, second, runs.astype(to_slot.indices.dtype), to_slot, column
        )


def totals(owner: Array, size: int, weight: Array | None = None) -> Any:
    """The sparse matrix that adds up rows by their owner."""
    weight = np.ones(len(owner)) if weight is None else weight
    index = sparse.get_index_dtype(maxval=max(size, len(owner) + 1))
    columns = weight, owner.astype(index, copy=False), np.arange(len(owner) + 1, dtype=index)
    return sparse.csc_array(columns, shape=(size, len(owner)))


def _pairs(degrees: Array) -> int:
    return int(degrees @ (degrees + 1.0) / 2)


def _dense_work(count: int, touched: int) -> int:
    return count * touched * (touched + _BLAS_SPEED) // _BLAS_SPEED + touched**2 // 2


def _work(each: _Round) -> int:
    if each.column is None:
        return len(each.first)
    return _dense_work(each.to_owner.shape[0], int(each.column.max()) + 1)


def _rounds(pattern: Any, blocks: Sequence[Array], leading: int) -> tuple[list[tuple[Array, Array, Array]], Array]:
    """Each round's unknowns and links, from a place among those to any later unknown; and the unknowns left."""
    left, graph = np.arange(pattern.shape[0]), sparse.csr_array(pattern, dtype=bool)
    rounds: list[tuple[Array, Array, Array]] = []
    block = np.empty(len(left), dtype=np.intp)
    block[np.concatenate(blocks)] = np.repeat(np.arange(len(blocks)), [*map(len, blocks)])
    while len(left):
        sizes, is_leading = np.bincount(block[left], minlength=len(blocks)), len(rounds) < leading
        for number in [len(rounds)] if is_leading else np.argsort(-sizes, kind="stable")[: (sizes > 3).sum()]:
            chosen = _independent(graph, np.flatnonzero(block[left] == number))
            others = np.flatnonzero(np.bincount(chosen, minlength=len(left)) == 0)
            if is_leading or 5 * len(chosen) >= sizes[number]:
                links = (towards := graph[:, others])[chosen]
                touched = int(np.count_nonzero(np.bincount(links.indices)))
                work = min(_pairs(np.diff(links.indptr)), _dense_work(len(chosen), touched))
                if work < _MOST_PAIRS and work < _dense_work(len(chosen), len(left)):
                    break
                if is_leading and touched <= MOST_DENSE:
                    break
        else:
            break
        rounds.append((left[chosen], ragged(np.diff(links.indptr))[0], left[others][links.indices]))
        left, graph = left[others], towards[others] + sparse.csr_array(links.T @ links)
    return rounds, left


def _independent(graph: Any, candidates: Array) -> Array:
    """Those that come before all their neighbours among the candidates, with every other one put first."""
    place, rank = np.arange(len(candidates)), np.full(graph.shape[0], 2 * len(candidates))
    rank[candidates] = place + len(place) * (place % 2)
    least = np.minimum.reduceat(np.append(rank[graph.indices], 0), np.append(graph.indptr[:-1], graph.nnz))[:-1]
    return np.asarray(candidates[((least >= rank) | (np.diff(graph.indptr) == 0))[candidates]])


class Factor:
    """Of the matrices whose entries, shape (slots, batch), are given. It overwrites them.

    Vectors have shape (unknowns, copies, batch). A member is not `sound` if rounding has taken its digits.
    A `rough` factor, which serves a search, may have only four.
    """

    def __init__(self, elimination: Elimination, entries: Array, rough: bool = False) -> None:
        self._plan, self._entries, count = elimination, entries, entries.shape[1]
        entries[elimination.diagonal] = diagonal = entries[elimination.diagonal] * (1 + _JITTER)
        for each in elimination.rounds:
            links = entries[each.links]
            ratios = links / entries[each.pivots][each.owner]
            entries[each.links.stop :] -= _fill(each, links, ratios)
            entries[each.links] = ratios
        block = entries[elimination.dense_slot :].T.reshape(count, elimination.dense, elimination.dense)
        self._lower = cholesky(block, rough)
        self._roots = np.sqrt(entries[elimination.diagonal[: elimination.first_dense]])
        roots = np.concatenate([self._roots, np.einsum("nii->in", self._lower)])
        self.sound = (roots**2 > _LEAST_PIVOT * diagonal).all(axis=0)
        self.log_root_determinant = np.log(roots).sum(axis=0)

    def whitened(self, vectors: Array) -> Array:
        """The factor's inverse times these, in the order of elimination."""
        plan = self._plan
        x = np.broadcast_to(vectors, (*vectors.shape[:2], len(self.sound)))[plan.order]
        for each in plan.rounds:
            passed = x[each.unknowns][each.owner] * self._entries[each.links, None]
            x[each.unknowns.stop :] -= _totalled(each.to_other, passed)
        x[: plan.first_dense] /= self._roots[:, None]
        substitute(self._lower, x[plan.first_dense :], transposed=False)
        return np.asarray(x)

    def coloured(self, white: Array) -> Array:
        """The inverse of its transpose times these: from standard normals, draws; after `whitened`, a solution."""
        plan, x = self._plan, white.copy()
        substitute(self._lower, x[plan.first_dense :], transposed=True)
        x[: plan.first_dense] /= self._roots[:, None]
        for each in reversed(plan.rounds):
            x[each.unknowns] -= _totalled(each.to_owner, x[each.other] * self._entries[each.links, None])
        return np.asarray(x[plan.place])

    def leading(self, unknowns: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        """For the leading blocks, shape (blocks, groups): the roots of their pivots, and each group's multipliers."""
        pairs = combinations(range(len(unknowns)), 2)
        ratios = {(i, j): self._entries[self._plan.slot_of(unknowns[i], unknowns[j])] for i, j in pairs}
        return self._roots[self._plan.place[unknowns]], ratios

    def covariances(self, rough: bool = False) -> Array:
        """The entries of the inverse, in the same slots; if `rough`, in single precision."""
        plan, found = self._plan, np.empty_like(self._entries)
        found[plan.dense_slot :] = inverses(self._lower, rough).reshape(len(self.sound), -1).T
        for each in reversed(plan.rounds):
            links = _times_later(each, ratios := self._entries[each.links], found[each.links.stop :])
            found[each.links] = -links
            found[each.pivots] = 1 / self._entries[each.pivots] + each.to_owner @ (links * ratios)
        return np.asarray(found, dtype=np.float32 if rough else float)


def _fill(each: _Round, links: Array, ratios: Array) -> Array:
    """What a round takes from the later slots. A lone member's ratios can be the entries of one sparse product."""
    if each.column is not None:
        products = (_spread(each, links).mT @ _spread(each, ratios))[:, each.first, each.second].T
    elif links.shape[1] > 1:
        products = links[each.first]
        products *= ratios[each.second]
    else:
        by_link = ratios[:, 0].take(each.second), each.to_slot.indices, each.runs
        return np.asarray(sparse.csc_array(by_link, (each.to_slot.shape[0], len(links))) @ links)
    return np.asarray(each.to_slot @ products)


def _times_later(each: _Round, ratios: Array, covariances: Array) -> Array:
    """Each unknown's ratios, times the covariances of the later unknowns that it is linked to."""
    later, count = each.to_slot.T @ covariances, len(ratios)
    if each.column is not None:
        among = np.zeros((ratios.shape[1], *[each.column.max() + 1] * 2))
        among[:, each.first, each.second] = among[:, each.second, each.first] = later.T
        return np.asarray((_spread(each, ratios) @ among)[:, each.owner, each.column].T)
    later[each.runs[1:] - 1] /= 2
    if ratios.shape[1] == 1:
        half = sparse.csr_array((later[:, 0], each.second, each.runs), (count, count))
        return np.asarray(half @ ratios + half.T @ ratios)
    ends = (each.first, each.second), (each.second, each.first)
    return np.asarray(sum(totals(near, count) @ (later * ratios[far]) for near, far in ends))


def _spread(each: _Round, links: Array) -> Array:
    """A round's links as dense matrices, with the batch first."""
    assert each.column is not None
    shape = each.to_owner.shape[0], int(each.column.max()) + 1
    if len(links) == shape[0] * shape[1]:
        return np.ascontiguousarray(links.T).reshape(-1, *shape)
    matrices = np.zeros((links.shape[1], *shape))
    matrices[:, each.owner, each.column] = links.T
    return matrices


def _totalled(matrix: Any, values: Array) -> Array:
    return np.asarray(matrix @ values.reshape(-1, values.shape[1] * values.shape[2])).reshape(-1, *values.shape[1:])
