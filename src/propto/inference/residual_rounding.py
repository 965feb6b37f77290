"""What rounding leaves unknown of a regression's residual sum of squares.

It is found from the rows' co-moments, which hold sixteen digits of the response's own sum of squares. Where the fit is
nearly perfect, few of those are left for the residuals, and so for an unknown scale.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto.algebra import build
from propto.algebra.collect import separate
from propto.algebra.program import Environment, evaluate
from propto.algebra.tables import Table
from propto.kernel.kernel import Kernel
from propto.kernel.ledger import group_index
from propto.numerics.tolerances import INDISTINCT

_NEARLY_SINGULAR = 1e-3  # an eigenvalue of the columns' correlations


def residual_rounding(kernel: Kernel, environment: Environment, draw: Callable[[], Environment]) -> float:
    """How far it may move the log density at one posterior `draw`; with a scale for each group, the worst group's."""
    if not (moments := [each for ledger in kernel.ledgers for each in ledger.centred.values()]):
        return 0.0
    keys, worst = {each.name: each.keys for each in kernel.structure.parameters}, 0.0
    tables = {each.spread_name(apart) for each in moments for apart in each.spreads}
    for term in kernel.terms:
        for squares in (e for e in term.value.factors if e.op == "sum" and e.value.table in tables):
            precision, table = term.value / squares, environment[squares.value.table]
            scales = precision.free & keys.keys()
            if not scales or any(keys[n] not in ((), term.keys) for n in scales) or not _is_nearly_singular(table):
                continue
            response = separate(squares.args[0].args[0], frozenset(keys)).get(build.ONE, build.ZERO)
            known = {**environment, **{name: values[0] for name, values in draw().items()}}
            known[group_index(term.keys).name] = np.arange(len(table.weight) // len(table.columns))
            size = precision * build.total(squares.value, response**2, *squares.args[1:])
            if size.free <= known.keys():
                worst = max(worst, 2 * INDISTINCT * len(table.columns) * float(np.abs(evaluate(size, known)).max()))
    return worst


def _is_nearly_singular(table: Table) -> bool:
    """For each group, the table has a row for each eigenvector of the correlations."""
    size = len(table.columns)
    parts = np.reshape(list(table.columns.values()), (size, len(table.weight) // size, size)) ** 2
    return bool(((parts / np.fmax(parts.sum(axis=2, keepdims=True), 1e-300)).sum(axis=0) < _NEARLY_SINGULAR).any())
