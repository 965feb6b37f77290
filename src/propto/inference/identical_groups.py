"""Merging groups that have the same sufficient statistics, so that each kind is integrated only once.

Groups are of one kind if they agree in every statistic that an expression reads. A sum over the groups is then a sum
over the kinds, weighted by their counts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.algebra.tables import Table
from propto.arrays import Array, distinct_rows
from propto.caching import Cache, cached_property
from propto.engines.step import Step
from propto.inference.elimination import Pool
from propto.routing import Shortcut

_FEWEST = 16


def alike(parts: Iterable[Expr], index: str, size: int, environment: Environment) -> tuple[Array, Array] | None:
    """One group of each kind, as these expressions see them, and each group's kind; None if most differ.

    Groups are compared by their statistics. Any other use of the index, such as a sum over a group's rows or an
    integral that holds one, may tell them all apart.
    """
    read = {e for part in parts for e in part.walk() if any(arg.op == "sym" and arg.name == index for arg in e.args)}
    if any(e.op != "at" for e in read) or size < _FEWEST:
        return None
    first, kind = distinct_rows([environment[name] for name in sorted({e.name for e in read})] or [np.zeros(size)])
    return (first, kind) if 4 * len(first) < 3 * len(kind) and Shortcut.IDENTICAL_GROUPS.take() else None


def sums_over_groups(
    steps: Iterable[Step], remainders: Iterable[Pool], constant: Expr
) -> dict[tuple[str, ...], dict[str, list[Expr]]]:
    """By the columns that a plan's sums run over, the names of their tables, each with its summands."""
    parts = [constant, *(term.value for pool in remainders for term in pool.terms)]
    parts += [part for step in steps for part in step.parts]
    tables: dict[tuple[str, ...], dict[str, list[Expr]]] = defaultdict(dict)
    for e in {e for part in parts for e in part.walk() if e.op == "sum"}:
        tables[e.value.columns].setdefault(e.value.table, []).append(e.args[0])
    return tables


class GroupTable(Table):
    """The rows of a sum over groups: one for each kind that the summands can tell apart, found on first use."""

    def __init__(self, summands: Iterable[Expr], index: str, size: int, environment: Environment) -> None:
        self._arguments = summands, index, size, environment
        self.of_groups, self.prepared = True, Cache()

    @cached_property
    def _rows(self) -> tuple[dict[str, Array], Array]:
        _, index, size, _ = self._arguments
        first, kind = alike(*self._arguments) or (np.arange(size), np.arange(size))
        return {index: first}, np.bincount(kind).astype(float)

    @property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        return self._rows[0]

    @property
    def weight(self) -> Array:  # type: ignore[override]
        return self._rows[1]
