"""What is kept of a variable's rows, beyond its statistics and its fingerprint, to tell which data they were."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from propto.arrays import Array
from propto.data.fingerprint import MODULUS

_Number = TypeVar("_Number", int, float)


class Places(NamedTuple):
    """Some rows of a table, known by sums of the powers of their places, which carry on from batch to batch."""

    length: int = 0  # of the table
    rows: int = 0
    total: int = 0
    squares: int = 0

    @classmethod
    def of(cls, places: Array | None, length: int) -> Places:
        return cls(length) if places is None else cls(length, len(places), int(places.sum()), int(places @ places))

    def then(self, later: Places) -> Places:
        start = self.length
        squares = later.squares + 2 * start * later.total + start**2 * later.rows
        total = later.total + start * later.rows
        return Places(start + later.length, self.rows + later.rows, self.total + total, self.squares + squares)


@dataclass(frozen=True)
class Provenance:
    context: Mapping[str, int]  # by role, a fingerprint of the values together with their trials, censoring or bounds
    covariates: Mapping[str, float]  # each one's total over the used rows, weighted by the rows' hashes
    gaps: Mapping[str, int]  # the rows left out for lack of each column; of those with a value, unless that is it
    weighted: bool
    skipped: Places | None  # the rows that were not used, if the table was in memory
    absent_labels: frozenset[tuple[str, str]] = frozenset()  # columns, with labels of the model that they never held

    @classmethod
    def of(
        cls,
        context: Mapping[str, int],
        covariates: Mapping[str, float],
        gaps: Mapping[str, int],
        weighted: bool,
        skipped: Places | None,
    ) -> Provenance:
        return cls(
            {role: value % MODULUS for role, value in context.items()},
            {name: total if math.isfinite(total) else math.inf for name, total in covariates.items()},
            {name: count for name, count in gaps.items() if count},
            weighted,
            skipped,
        )

    def then(self, later: Provenance) -> Provenance:
        """That of both batches. What one of them lacks is unknown."""
        return Provenance(
            {
                role: (value + later.context[role]) % MODULUS
                for role, value in self.context.items()
                if role in later.context
            },
            {
                name: total + later.covariates[name]
                for name, total in self.covariates.items()
                if name in later.covariates
            },
            added(self.gaps, later.gaps),
            self.weighted or later.weighted,
            self.skipped and later.skipped and self.skipped.then(later.skipped),
            self.absent_labels & later.absent_labels,
        )


def added(first: Mapping[str, _Number], second: Mapping[str, _Number]) -> dict[str, _Number]:
    return {name: first.get(name, 0) + second.get(name, 0) for name in {**first, **second}}
