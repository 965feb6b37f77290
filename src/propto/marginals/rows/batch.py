"""Rows of inputs as a batch: each row stands as a group, whose statistics are its inputs.

Every route from a query to a law already works for many groups at once, and holds each to its own accuracy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from propto.algebra import build
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.engines.nodes import Nodes
from propto.errors import NotSettledError
from propto.inference.joint import Joint
from propto.inference.labels import Groupings, Labels
from propto.kernel.ledger import group_index
from propto.laws.law import Law
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.routes import law_of, question_for
from propto.model import Query
from propto.model.structure import Pick

_ROWS = ("#new row",)
_AT_ONCE, _SAMPLED_AT_ONCE = 2048, 16


class _WithRows:
    """A fit's groupings, and one more."""

    def __init__(self, groupings: Groupings, size: int) -> None:
        self._groupings, self._rows = groupings, Labels(_ROWS, (np.arange(size),), np.ones(size, dtype=np.int64))

    def __call__(self, keys: tuple[str, ...]) -> Labels:
        return self._rows if keys == _ROWS else self._groupings(keys)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._groupings, name)


@dataclass(frozen=True)
class RowBatch:
    """Expressions may use the `columns` by name, and the `picks`, but no parameter for all its groups."""

    posterior: Joint
    columns: Mapping[str, Array]
    picks: Mapping[str, Pick]
    text: str  # for messages

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values()), [0]))

    @property
    def joint(self) -> Joint:
        """The posterior that answers `query`."""
        joint = self.posterior.given({f"#new {name}": values for name, values in self.columns.items()})
        joint.labels = cast(Groupings, _WithRows(joint.labels, self.size))
        return joint

    def query(self, value: Expr) -> Query:
        index = group_index(_ROWS)
        symbols = [e for e in value.walk() if e.op == "sym" and e.name in self.columns]
        value = build.substitute(value, {e.name: build.at(f"#new {e.name}", index, e.nonnegative) for e in symbols})
        return Query(value, _ROWS if index.name in value.free else (), self.picks)

    def take(self, rows: Array) -> RowBatch:
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})

    def law(self, value: Expr) -> Law:
        return law_of(self.joint, self.query(value), self.text)

    def averaging(self, value: Expr) -> Averaging:
        """Points that serve every row. The value of its question still names the columns."""
        joint = self.posterior.given({name: values[self.size // 2] for name, values in self.columns.items()})
        return Averaging(joint, question_for(joint, Query(value, (), self.picks)), np.arange(1))

    def at_points(self, e: Expr, points: Nodes) -> Array:
        """Shape (rows, points)."""
        columns = {name: values[:, None] for name, values in self.columns.items()}
        values = evaluate(e, {**self.posterior.environment, **points.values, **columns})
        return np.broadcast_to(values, (self.size, len(points.owner)))

    def unknowns(self, value: Expr) -> frozenset[str]:
        return value.free.difference(self.columns, self.posterior.reduced.scalars)

    def evaluated(self, e: Expr, more: Mapping[str, Array] | None = None) -> Array:
        """An expression of the data, on each row."""
        return np.asarray(
            evaluate(e, {**self.posterior.environment, **self.columns, **(more or {})}) + np.zeros(self.size)
        )

    def linear_form(self, value: Expr) -> tuple[list[Expr], Array, Array] | None:
        """Functions of the parameters alone, each row's coefficients of them, and each row's constant."""
        parts = separate(value, self.unknowns(value))
        constant = self.evaluated(parts.pop(build.ONE, build.ZERO))
        if not parts or any(not feature.free.isdisjoint(self.columns) for feature in parts):
            return None
        coefficients = np.column_stack([self.evaluated(each) for each in parts.values()])
        return (list(parts), coefficients, constant) if np.isfinite(coefficients).all() else None

    def summarised(self, law_for: Callable[[RowBatch], Law], tail: float | None, moments: bool = True) -> Array:
        """Each row's mean, sd and the quantiles that cut off this tail. NaN if not wanted, or a refused moment."""
        found = np.full((4, self.size), np.nan)
        step = _SAMPLED_AT_ONCE if self.posterior.method == "sampling" else _AT_ONCE
        for rows in np.array_split(np.arange(self.size), -(-self.size // step)):
            law = law_for(self.take(rows))
            if moments:
                with suppress(NotSettledError):
                    found[0, rows] = law.mean()
                    found[1, rows] = np.sqrt(law.var())
            if tail is not None:
                found[2:, rows] = law.ppf(np.array([[tail], [1 - tail]]))
        return found
