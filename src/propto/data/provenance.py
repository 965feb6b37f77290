"""What is kept of a variable's rows, beyond its statistics and its fingerprint, to tell which data they were."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from propto.arrays import Array
from propto.data.fingerprint import MODULUS

_Number = TypeVar("_Number", int, float)


class Places(NamedTuple):
    """Some rows of a table, known by sums of the powers of their places, which carry on from batch to batch."""

    rows: int
    total: int
    squares: int

    @classmethod
    def of(cls, places: Array) -> Places:
        return cls(len(places), int(places.sum()), int(places @ places))

    def beside(self, more: Places, start: int) -> Places:
        """With more rows, whose places were counted from `start`."""
        squares = more.squares + 2 * start * more.total + start**2 * more.rows
        return Places(self.rows + more.rows, self.total + more.total + start * more.rows, self.squares + squares)


NO_PLACES = Places(0, 0, 0)


class Provenance(NamedTuple):
    context: Mapping[str, int]  # by role, a fingerprint of the values together with their trials, censoring or bounds
    covariates: Mapping[str, float]  # each one's total over the used rows, weighted by the rows' hashes
    gaps: Mapping[str, int]  # the rows left out for lack of each column; of those with a value, unless that is it
    weighted: bool
    skipped: Places | None  # the rows that were not used, if the table was in memory
    length: int  # of that table
    absent_labels: frozenset[tuple[str, str]] = frozenset()  # columns, with labels of the model that they never held

    @classmethod
    def of(
        cls,
        context: Mapping[str, int],
        covariates: Mapping[str, float],
        gaps: Mapping[str, int],
        weighted: bool,
        skipped: Places | None = None,
        length: int = 0,
    ) -> Provenance:
        return cls(
            {role: value % MODULUS for role, value in context.items()},
            {name: total if math.isfinite(total) else math.inf for name, total in covariates.items()},
            {name: count for name, count in gaps.items() if count},
            weighted,
            skipped,
            length,
        )

    def then(self, later: Provenance) -> Provenance:
        """That of both batches. What one of them lacks is unknown."""
        roles, names = self.context.keys() & later.context, self.covariates.keys() & later.covariates
        return Provenance(
            {role: total % MODULUS for role, total in added(self.context, later.context).items() if role in roles},
            {name: total for name, total in added(self.covariates, later.covariates).items() if name in names},
            added(self.gaps, later.gaps),
            self.weighted or later.weighted,
            self.skipped and later.skipped and self.skipped.beside(later.skipped, self.length),
            self.length + later.length,
            self.absent_labels & later.absent_labels,
        )


def added(first: Mapping[str, _Number], second: Mapping[str, _Number]) -> dict[str, _Number]:
    return {name: first.get(name, 0) + second.get(name, 0) for name in {**first, **second}}
