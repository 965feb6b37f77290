"""Folds: the sets of rows that are left out together. Each is one row of a table, or all the rows of a group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propto.algebra import build
from propto.algebra.solve import is_smooth
from propto.arrays import Array, distinct_rows, offsets_of, ragged
from propto.caching import cached_property
from propto.data.aggregation import look_distinct
from propto.inference.joint import Joint
from propto.validation.observed import Observed


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A variable's rows in order of their folds. A row of fold -1 is never left out."""

    rows: Observed
    fold: Array
    removed: Array  # how much of each row's weight leaves with its fold
    scored: Array  # and the weight with which it is then predicted

    @classmethod
    def of(cls, rows: Observed, fold: Array, whole: bool) -> HeldOut:
        """A row of weight w stands for w rows, of which only one leaves, unless they leave as a `whole`."""
        if (fold[1:] < fold[:-1]).any():
            order = np.argsort(fold, kind="stable")
            rows, fold = rows.take(order), fold[order]
        return cls(rows, fold, *((rows.weight,) * 2 if whole else (np.minimum(rows.weight, 1), np.ones(len(fold)))))

    @cached_property
    def _starts(self) -> Array:
        return offsets_of(self.fold, int(self.fold[-1]) + 2)

    @property
    def is_smooth(self) -> bool:
        """Whether the likelihood is so over the posterior, which lies within the bounds of every row that it has."""
        parts = [part.log_density for part in self.rows.observation.parts]
        return is_smooth(build.add(*parts) if self.removed.any() else self.rows.log_likelihood, self.rows.parameters)

    def under(self, joint: Joint, lost: int | None = None) -> HeldOut:
        """The same rows under another fit, which may have `lost` a fold already."""
        if lost is None:
            return replace(self, rows=replace(self.rows, joint=joint))
        rows = replace(self.rows, joint=joint, weight=self.rows.weight - (self.fold == lost) * self.removed)
        return replace(self, rows=rows, removed=np.zeros(len(self.fold)))

    def rows_of(self, folds: Array) -> tuple[Array, Array]:
        """The rows of these folds, and for each its fold's place among them."""
        folds = np.minimum(folds, len(self._starts) - 2)
        owner, within = ragged(self._starts[folds + 1] - self._starts[folds])
        return self._starts[folds][owner] + within, owner


@dataclass(frozen=True, eq=False)
class Folds:
    variables: tuple[HeldOut, ...]
    count: Array  # how often each fold counts in the total

    @property
    def size(self) -> int:
        return len(self.count)

    def distinct(self) -> tuple[Folds, Array]:
        """Folds of single rows that are all unlike, with the weights of their twins added, and each fold's twin."""
        columns = []
        for each in self.variables:
            for values in (each.removed, *each.rows.columns.values()):
                column = np.full(self.size, -np.inf)
                column[each.fold] = values
                columns += [column] if (column != column[0]).any() else []
        if columns and look_distinct([np.nan_to_num(each, posinf=1.0, neginf=-1.0) for each in columns]):
            return self, np.arange(self.size)
        first, twin = distinct_rows(columns or [np.zeros(self.size)])
        variables = []
        for each in self.variables:
            rows, fold = each.rows_of(first)
            merged = replace(each.rows.take(rows), weight=np.bincount(twin[each.fold], each.rows.weight)[fold])
            variables.append(HeldOut(merged, fold, each.removed[rows], each.scored[rows]))
        return Folds(tuple(variables), np.bincount(twin, self.count)), twin


def summed(values: Array, owner: Array, size: int) -> Array:
    """Totals along the last axis, for owners that are in order."""
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    if len(starts) == len(owner) == size:
        return values
    totals = np.zeros((*values.shape[:-1], size))
    if len(owner):
        totals[..., owner[starts]] = np.add.reduceat(values, starts, axis=-1)
    return totals


def independent_sets(variables: Sequence[HeldOut]) -> list[tuple[HeldOut, ...]]:
    """Variables that no parameter ties together. What is left out of one set does not bear on the others."""
    found: list[tuple[set[object], tuple[HeldOut, ...]]] = []
    for each in variables:
        steps: set[object] = set(each.rows.joint.ancestors(each.rows.parameters))
        tied = [one for one in found if one[0] & steps]
        found = [one for one in found if not one[0] & steps]
        found.append((steps.union(*[own for own, _ in tied]), (*(v for _, others in tied for v in others), each)))
    return [members for _, members in found]
