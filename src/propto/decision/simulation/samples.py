"""Many samples held as arrays, and their statistics in the form that a fit takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.data import aggregation
from propto.data.request import AskedMoments, CoMoments, Request, Statistics, Tallied, Tally
from propto.decision.simulation.statistic import AGGREGATES

_CELLS_AT_ONCE = 2_000_000


@dataclass(eq=False)
class Samples:
    """For each observed variable: its columns, and how often each row stands. All broadcast to (size, rows)."""

    size: int
    rows: Mapping[str, tuple[Mapping[str, Array], Array]]
    fits: dict[Any, Any] = field(default_factory=dict)  # the posteriors found so far, for estimators to share

    @classmethod
    def of(cls, drawn: Mapping[str, Array], inputs: Mapping[str, Any]) -> Samples:
        """From an array (size, rows) of each observed variable, and the inputs that go with its rows."""
        rows = {name: ({**inputs, **drawn}, np.ones(values.shape)) for name, values in drawn.items()}
        return cls(len(next(iter(drawn.values()))), rows)

    def only(self, chosen: Array) -> Samples:
        """These samples, where every column has a row for each."""
        if len(chosen) == self.size:
            return self
        rows = {n: ({c: v[chosen] for c, v in cols.items()}, counts[chosen]) for n, (cols, counts) in self.rows.items()}
        return Samples(len(chosen), rows)


def at_once(rows: int) -> int:
    """How many samples of this length fit in memory together."""
    return max(_CELLS_AT_ONCE // max(rows, 1), 1)


def batch_sizes(count: int, most: int) -> list[int]:
    return [min(most, count - start) for start in range(0, count, most)]


@np.errstate(all="ignore")
def statistics_of(request: Request, environment: Environment, counts: Array) -> Statistics:
    """With a group for each sample. What only the evidence needs is left out."""

    def full(e: Expr) -> Array:
        return np.broadcast_to(np.asarray(evaluate(e, environment), dtype=float), counts.shape)

    counts = counts * full(request.condition)
    spared, size = request.evidence_only, len(counts)

    def comoments(asked: AskedMoments) -> CoMoments:
        """Along the rows of a rectangle, which is twice as quick as `pooling.comoments` is with group numbers."""
        values, weights = np.array([*map(full, asked.values)]), counts * full(asked.weight)
        weight = weights.sum(axis=1)
        mean = AGGREGATES["sum"](values, weights) / np.where(weight > 0, weight, 1.0)[:, None]
        apart = np.where(weights > 0, values - mean, 0.0)
        return CoMoments(weight, mean[..., 0].T, np.einsum("isr,jsr->sij", apart * weights, apart))

    def tallied(asked: Tally) -> Tallied:
        weights = counts * full(asked.weight)
        kept = (weights > 0) & (asked not in spared)
        sample = np.nonzero(kept)[0] if asked.grouped else None
        return aggregation.tallied(sample, [full(e)[kept] for e in asked.values], weights[kept], int(kept.sum()))

    return Statistics(
        rows=counts.sum(axis=1).astype(np.int64),
        weight=float(counts.sum()),
        censored=0,
        left_out=0,
        sums=tuple(np.zeros(size) if e in spared else AGGREGATES["sum"](full(e), counts)[:, 0] for e in request.sums),
        minima=tuple(AGGREGATES["min"](full(e), counts)[:, 0] for e in request.minima),
        moments=tuple(map(comoments, request.moments)),
        tallies=tuple(map(tallied, request.tallies)),
    )
