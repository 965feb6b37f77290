"""The Normal law of all the effects given the scales: exact for a Normal likelihood, and otherwise a stand-in.

The terms that are squares give the precision matrix directly. Each other term is stood in for by sites, a quadratic on
each row, which make the working model a linear mixed model too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.latent.sparse_cholesky import Elimination, Factor
from propto.engines.latent.terms import Quadratic, RowTerm, value_of
from propto.parallel import blocks_of, each_block

Result = TypeVar("Result")

_NUMBERS_AT_ONCE = 1 << 18  # in the largest array of a block of points, so that it stays in the cache
_WORTH_SHARING = 2e7  # nanoseconds
_FEW_POINTS = 256  # a block may grow to four times that to hold so many, as calls then cost more than misses


@dataclass(frozen=True, eq=False)
class LatentModel:
    """The effects and coefficients lie in one vector, in which each parameter has its `places`."""

    terms: Sequence[RowTerm]
    places: Mapping[str, Array]
    grouped: Mapping[str, tuple[str, ...]]
    leaves: Sequence[str]  # of the largest grouping, if its groups are independent given all else
    outer: Sequence[str]  # of a grouping in which that one is nested, if the likelihood is not Normal
    outer_of_leaf: Array
    environment: Environment

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.places.values()))

    @cached_property
    def curved(self) -> list[RowTerm]:
        """The terms that need sites."""
        return [term for term in self.terms if term.predictors and term.precision is None]

    def places_of(self, names: Sequence[str]) -> Array:
        """Of some effects of one grouping: shape (effects, groups)."""
        return np.array([self.places[name] for name in names] or np.empty((0, 0)), dtype=np.intp)

    @cached_property
    def elimination(self) -> Elimination:
        meeting = [sum(abs(d) for p in t.predictors for d in p.designs.values()) for t in self.terms if t.predictors]
        if len(self.leaves) > 1:
            places = self.places_of(self.leaves)
            ones = np.ones(places.size), (np.indices(places.shape)[1].ravel(), places.ravel())
            meeting.append(sparse.csr_array(ones, (places.shape[1], self.size)))
        rows = sparse.vstack(meeting, format="csr").astype(bool)
        blocks = [self.places[name] for name in dict.fromkeys([*self.leaves, *self.outer, *self.places])]
        return Elimination(rows.T @ rows, blocks, len(self.leaves) + len(self.outer))

    @cached_property
    def squares(self) -> Precision:
        exact = [
            Quadratic(term, None, pull=term.weight[None, :, None])
            if term.precision is ZERO
            else Quadratic(term, term.weight[None, None], term.precision)
            for term in self.terms
            if term.precision is not None
        ]
        return Precision(self.elimination, exact)

    @cached_property
    def cost(self) -> int:
        """Roughly the nanoseconds that one point takes."""
        sizes = [
            sum(d.nnz for p in term.predictors for d in p.designs.values()) + 8 * len(term.weight)
            for term in self.terms
        ]
        return int(self.elimination.cost + 2 * sum(sizes))

    def in_blocks(self, work: Callable[[slice], Result], count: int) -> list[Result]:
        widest = max(self.elimination.slots, *(len(term.weight) for term in self.terms))
        most = max(_NUMBERS_AT_ONCE // widest, min(4 * _NUMBERS_AT_ONCE // widest, _FEW_POINTS), 1)
        blocks = math.ceil(count / most)
        blocks += blocks % 2 * (blocks > 1 or count * self.cost > _WORTH_SHARING)  # so that no thread waits
        return each_block(work, blocks_of(count, math.ceil(count / blocks) if count else 1), 2)

    def log_density(self, known: Environment, x: Array) -> Any:
        return sum(term.total(term.at(known, x)) for term in self.terms)

    def named(self, x: Array) -> dict[str, Array]:
        """From effects of shape (size, count), each parameter's values with the count first."""
        runs = {name: x[places[0] : places[-1] + 1] for name, places in self.places.items()}
        return {name: run.T if name in self.grouped else run[0] for name, run in runs.items()}


class Precision:
    """The sum of some quadratics. Its entries are one sparse matrix times the values of their multipliers."""

    def __init__(self, elimination: Elimination, quadratics: Sequence[Quadratic]) -> None:
        self.quadratics = quadratics
        self._multipliers: list[tuple[Expr, Mapping[str, Array], slice]] = []
        slots, inputs, values, width = [], [], [], 0
        for quadratic in quadratics:
            for multiplier, i, j, value, row in quadratic.entries():
                half, count = np.flatnonzero(i <= j), 1 if row is None else len(quadratic.term.weight)
                slots.append(elimination.slot_of(i[half], j[half]))
                inputs.append(np.full(len(half), width) if row is None else width + row[half])
                values.append(value[half])
                self._multipliers.append((multiplier, quadratic.term.columns, slice(width, width := width + count)))
        slot, column, value = (np.concatenate([np.empty(0, dtype=np.intp), *each]) for each in (slots, inputs, values))
        self._matrix = sparse.coo_array((value, (slot, column)), (elimination.slots, width))

    def entries(self, known: Environment, count: int) -> Array:
        values = np.empty((self._matrix.shape[1], count))
        for multiplier, columns, rows in self._multipliers:
            values[rows] = value_of(multiplier, {**known, **columns})
        return np.asarray(self._matrix @ values).reshape(-1, count)


class Given(NamedTuple):
    """The effects' law at a batch of values of the scales."""

    known: Environment
    factor: Factor
    whitened_mean: Array

    def effects(self, noise: Array | float = 0.0) -> Array:
        """At these standard normals, shape (size, batch) in the order of elimination; the mean at 0."""
        return self.factor.coloured((self.whitened_mean + noise)[:, None])[:, 0]

    def log_density(self, noise: Array | None = None) -> Array:
        """At those effects. NaN where rounding has taken the digits."""
        squares = 0.0 if noise is None else np.einsum("in,in->n", noise, noise)
        constant = len(self.whitened_mean) * np.log(2 * np.pi)
        return np.where(self.factor.sound, self.factor.log_root_determinant - (squares + constant) / 2, np.nan)


@dataclass(frozen=True, eq=False)
class WorkingModel:
    model: LatentModel
    sites: Precision | None = None
    is_rough: bool = False  # as its factors are

    def given(self, scales: Mapping[str, Array], features: Array) -> Given:
        """`features` of the scales have a column for each point, and their first row is 1."""
        model, count = self.model, features.shape[1]
        known, gradient = {**model.environment, **scales}, np.zeros((model.size, count))
        entries = model.squares.entries(known, count)
        if self.sites:
            entries += self.sites.entries(known, count)
        for quadratic in (*model.squares.quadratics, *(self.sites.quadratics if self.sites else ())):
            gradient += quadratic.gradient(known, features)
        factor = Factor(model.elimination, entries, self.is_rough)
        return Given(known, factor, factor.whitened(gradient[:, None])[:, 0])
