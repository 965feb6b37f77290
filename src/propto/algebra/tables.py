"""Tables of weighted rows, and the evaluation of sums over them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from propto.algebra import build, program
from propto.algebra.node import Expr, node
from propto.algebra.staging import Lifted, apart_from
from propto.arrays import Array, distinct_rows, ragged
from propto.parallel import each_block

BLOCK = 1 << 15  # elements evaluated at once: a few temporaries of this size fit in a core's cache
_SHORTEST_DOT = 3
_SERIAL = count()


@dataclass(eq=False)
class Table:
    """Rows with weights. Where `offsets` is given, group g owns rows offsets[g] to offsets[g + 1]."""

    columns: dict[str, Array]
    weight: Array
    offsets: Array | None = None
    repeats: bool = False  # whether rows are likely to coincide once only some columns are read
    prepared: dict[Any, Any] = field(default_factory=dict, repr=False)


class Summation:
    """One pass over a table that gives several sums.

    Each summand is staged: what involves no column is computed by the caller (`inputs`), what involves only columns
    once per table, and the rest block by block, with linear predictors as matrix products.
    """

    def __init__(self, sums: Sequence[Expr]) -> None:
        self._rows = sums[0].value
        columns = frozenset(self._rows.columns)
        prefix = f"#{next(_SERIAL)}"
        outside = apart_from(columns, prefix + "o")
        inside = Lifted(prefix + "c", lambda e: bool(e.free) and e.free <= columns)
        summands = [inside(outside(e.args[0])) for e in sums]
        self._dots: dict[str, list[tuple[str, str]]] = {}
        summands = [self._with_dots(e, prefix, outside.parts, inside.parts) for e in summands]
        self.inputs = [*outside.parts.values(), *sums[0].args[1:]]
        self._outside, self._inside = list(outside.parts), list(inside.parts)
        self._grouped = len(sums[0].args) > 1
        self._used = frozenset().union(*[e.free for e in summands])
        self._prepare = program.Program(list(inside.parts.values()))
        self._body = program.Program(summands)
        self._count = len(sums)

    @staticmethod
    def needs(e: Expr) -> list[Expr]:
        """What the caller computes for one sum."""
        outside = apart_from(e.value.columns, "#")
        outside(e.args[0])
        return [*outside.parts.values(), *e.args[1:]]

    def _with_dots(self, summand: Expr, prefix: str, outside: dict[str, Expr], inside: dict[str, Expr]) -> Expr:
        def pair(term: Expr) -> tuple[str, str] | None:
            names = sorted((f.name for f in term.factors if f.op == "sym"), key=inside.__contains__)
            if len(term.factors) == len(names) == 2 and names[0] in outside and names[1] in inside:
                return names[0], names[1]
            return None

        def visit(e: Expr) -> Expr:
            if e not in done:
                pairs = {term: found for term in e.args if e.op == "add" and (found := pair(term))}
                if e.op == "sum" or len(pairs) < _SHORTEST_DOT:
                    done[e] = e if e.op == "sum" else node(e.op, tuple(map(visit, e.args)), e.value)
                else:
                    name = f"{prefix}d{hash(tuple(pairs.values()))}"
                    self._dots[name] = list(pairs.values())
                    rest = [visit(term) for term in e.args if term not in pairs]
                    done[e] = node("add", (*rest, build.symbol(name))) if rest else build.symbol(name)
            return done[e]

        done: dict[Expr, Expr] = {}
        return visit(summand)

    def _prepared(self, environment: program.Environment) -> tuple[Table, dict[str, Array]]:
        table: Table = environment[self._rows.table]
        if self not in table.prepared:
            values = self._prepare(ChainMap(table.columns, environment))  # type: ignore[arg-type]
            weight = table.weight
            if table.repeats and values and not self._grouped:
                first, combination = distinct_rows(values)
                values, weight = [column[first] for column in values], np.bincount(combination, weight)
            columns = dict(zip(self._inside, values, strict=True))
            designs = {name: np.array([columns[c] for _, c in pairs]) for name, pairs in self._dots.items()}
            used = {name: column for name, column in columns.items() if name in self._used}
            table.prepared[self] = Table(used, weight, table.offsets), designs
        return table.prepared[self]  # type: ignore[no-any-return]

    def __call__(self, environment: program.Environment, *inputs: Any) -> list[Any]:
        table, designs = self._prepared(environment)
        shape = np.broadcast_shapes(*[np.shape(value) for value in inputs])
        size = int(np.prod(shape))
        flat = [np.broadcast_to(v, shape).ravel() if np.size(v) != 1 else np.ravel(v)[0] for v in inputs]
        points = dict(zip(self._outside, flat, strict=False))
        slopes = {
            name: np.stack([np.broadcast_to(points[o], size) for o, _ in pairs], axis=1)
            for name, pairs in self._dots.items()
        }
        points = {name: value for name, value in points.items() if name in self._used}
        totals = np.zeros((self._count, size))
        constant = {**environment, **points}
        varying = {name: value for name, value in points.items() if np.ndim(value)}

        def shared(block: slice) -> None:
            values = {**constant, **{name: value[block, None] for name, value in varying.items()}}
            for start in range(first, last, BLOCK):
                rows = slice(start, min(start + BLOCK, last))
                values.update({name: column[rows] for name, column in table.columns.items()})
                values.update({name: slopes[name][block] @ design[:, rows] for name, design in designs.items()})
                weight = table.weight[rows]
                for total, summand in zip(totals, self._body(values), strict=True):
                    whole = np.shape(summand)[-1:] == weight.shape
                    total[block] += summand @ weight if whole else np.ravel(summand) * weight.sum()

        def own(block: slice) -> None:
            point, place = ragged(counts[block])
            row = starts[block][point] + place
            values = {**constant, **{name: value[block][point] for name, value in varying.items()}}
            values.update({name: column[row] for name, column in table.columns.items()})
            for name, design in designs.items():
                values[name] = np.einsum("ij,ji->i", slopes[name][block][point], design[:, row])
            for total, summand in zip(totals, self._body(values), strict=True):
                total[block] = np.bincount(point, summand * table.weight[row], block.stop - block.start)

        if self._grouped and np.ndim(flat[-1]):
            assert table.offsets is not None
            starts = table.offsets[flat[-1]]
            counts = table.offsets[flat[-1] + 1] - starts
            each_block(own, list(_runs(counts)))
        else:
            first, last = (0, len(table.weight))
            if self._grouped and table.offsets is not None:
                first, last = table.offsets[flat[-1]], table.offsets[flat[-1] + 1]
            step = max(1, BLOCK // max(1, last - first))
            each_block(shared, [slice(start, start + step) for start in range(0, size, step)])
        return [total.reshape(shape) for total in totals]


def _runs(counts: Array) -> Iterator[slice]:
    """Consecutive points that have about a block of rows between them."""
    ends = np.cumsum(counts)
    edges = np.unique(np.searchsorted(ends, np.arange(0, ends[-1] if len(ends) else 0, BLOCK), side="right"))
    for start, stop in zip(edges, [*edges[1:], len(counts)], strict=False):
        yield slice(int(start), int(stop))
