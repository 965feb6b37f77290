"""Many samples held as arrays, and their statistics in the form that a fit takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array, distinct_rows
from propto.data.request import CoMoments, Request, Statistics, Tallied
from propto.decision.simulation.statistic import AGGREGATES


@dataclass(eq=False)
class Samples:
    """For each observed variable: its columns, and how often each row stands. All broadcast to (size, rows)."""

    size: int
    rows: Mapping[str, tuple[Mapping[str, Array], Array]]
    fits: dict[Any, Any] = field(default_factory=dict)  # the posteriors found so far, for estimators to share

    def only(self, chosen: Array) -> Samples:
        """These samples, where every column has a row for each."""
        if len(chosen) == self.size:
            return self
        rows = {n: ({c: v[chosen] for c, v in cols.items()}, counts[chosen]) for n, (cols, counts) in self.rows.items()}
        return Samples(len(chosen), rows)


@np.errstate(all="ignore")
def statistics_of(request: Request, environment: Environment, counts: Array) -> Statistics:
    """With a group for each sample. What only the evidence needs is left out."""

    def full(e: Expr) -> Array:
        return np.broadcast_to(np.asarray(evaluate(e, environment), dtype=float), counts.shape)

    counts = counts * full(request.condition)
    spared, nothing = request.evidence_only, np.zeros_like(counts)
    return Statistics(
        rows=counts.sum(axis=1).astype(np.int64),
        weight=float(counts.sum()),
        censored=0,
        left_out=0,
        sums=tuple(np.zeros(len(counts)) if e in spared else _total(full(e), counts) for e in request.sums),
        minima=tuple(AGGREGATES["min"](full(e), counts)[:, 0] for e in request.minima),
        moments=tuple(_comoments([*map(full, m.values)], counts * full(m.weight)) for m in request.moments),
        tallies=tuple(
            _tallied([nothing] * len(t.values), nothing, t.grouped)
            if t in spared
            else _tallied([*map(full, t.values)], counts * full(t.weight), t.grouped)
            for t in request.tallies
        ),
    )


def _total(values: Array, weights: Array) -> Array:
    return AGGREGATES["sum"](values, weights)[:, 0]


def _comoments(values: list[Array], weights: Array) -> CoMoments:
    weight = weights.sum(axis=1)
    mean = np.array([_total(each, weights) for each in values]) / np.where(weight > 0, weight, 1.0)
    apart = np.where(weights > 0, np.array(values) - mean[..., None], 0.0)
    return CoMoments(weight, mean.T, np.einsum("isr,jsr->sij", apart * weights, apart))


def _tallied(values: list[Array], weights: Array, grouped: bool) -> Tallied:
    kept = weights > 0
    columns = [np.nonzero(kept)[0] * grouped, *(each[kept] for each in values)]
    first, kind = distinct_rows(columns)
    return Tallied(columns[0][first], tuple(each[first] for each in columns[1:]), np.bincount(kind, weights[kept]))
