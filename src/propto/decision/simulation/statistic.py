"""Expressions of a sample, such as `(sum(x) + 1) / (rows + 2)`, evaluated on many samples at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.errors import ProptoError
from propto.language import limits, parse_expression
from propto.language.syntax import Call, Chain, Name, Node, Unary, near_miss
from propto.language.writing import name_of
from propto.model.expressions import CONSTANTS, Translator, Value
from propto.model.outline import extent
from propto.model.structure import Structure

ROWS = "rows"


class Aggregate(NamedTuple):
    """One of `AGGREGATES`, taken over the rows of an expression."""

    kind: str
    of: Expr


def _sum(values: Array, counts: Array) -> Array:
    return np.asarray(np.where(counts > 0, values * counts, 0.0).sum(axis=-1, keepdims=True))


def _mean(values: Array, counts: Array) -> Array:
    return np.asarray(_sum(values, counts) / counts.sum(axis=-1, keepdims=True))


def _var(values: Array, counts: Array) -> Array:
    return np.asarray(_sum((values - _mean(values, counts)) ** 2, counts) / (counts.sum(axis=-1, keepdims=True) - 1))


def _min(values: Array, counts: Array) -> Array:
    return np.asarray(np.where(counts > 0, values, np.inf).min(axis=-1, keepdims=True, initial=np.inf))


def _median(values: Array, counts: Array) -> Array:
    if counts.size and (counts == 1).all():
        return np.asarray(np.median(values, axis=-1, keepdims=True))
    order = np.argsort(values, axis=-1)
    values, reached = np.take_along_axis(values, order, -1), np.take_along_axis(counts, order, -1).cumsum(axis=-1)
    half = reached[..., -1:] / 2
    return np.asarray((_min(values, reached >= half) + _min(values, reached > half)) / 2)


AGGREGATES: dict[str, Callable[[Array, Array], Array]] = {
    "mean": _mean,
    "sum": _sum,
    "min": _min,
    "max": lambda values, counts: -_min(-values, counts),
    "median": _median,
    "var": _var,
    "sd": lambda values, counts: np.sqrt(_var(values, counts)),
}


class Statistic:
    """`value` is written in the scalars, `rows`, and the symbols of `aggregates`. `var` and `sd` divide by rows - 1.

    With a `model` it may use the parameters and quantities too. A grouped one has a value on each row, as a column has.
    """

    def __init__(
        self, text: str, columns: Collection[str], scalars: Collection[str] = (), model: Structure | None = None
    ) -> None:
        node = parse_expression(text)
        if extent([node], {})[0] > limits.DEPTH:
            raise node.place.error(f"an expression may be nested at most {limits.DEPTH} deep.")
        reader = _StatisticReader(columns, scalars, model)
        self.text, self.value = text, reader.scalar(node)
        self.aggregates = reader.aggregates
        """By the name of its symbol; each comes after any that it uses."""
        self.columns = reader.used
        free = self.value.free.union(*[each.of.free for each in self.aggregates.values()])
        self.parameters = free.intersection(each.name for each in model.parameters) if model else frozenset()
        self.picks = {name: pick for name, pick in reader.picks.items() if name in free}
        if loose := sorted(self.value.free & reader.by_row):
            raise node.place.error(
                f"{loose[0]} has a value on each row. Make one number of it, as in mean({loose[0]})."
            )

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, Any], counts: Array | None = None) -> Array:
        """The value for each sample. Scalars are numbers, and columns have the rows along their last axis.

        `counts` says how many times each row stands in its sample.
        """
        shapes = [np.shape(values[name]) for name in self.columns] or [np.shape(each) for each in values.values()]
        if len({shape[-1:] for shape in shapes} - {()}) > 1 and ROWS in self.value.free:
            raise ProptoError(f"The columns in {self.text} differ in length, so rows has no one meaning.")
        rows = max(shape[-1] if shape else 1 for shape in shapes) if counts is None else counts.sum(-1, keepdims=True)
        known = {ROWS: np.asarray(rows, dtype=float), **values}
        for name, (kind, of) in self.aggregates.items():
            each = np.asarray(evaluate(of, known), dtype=float)
            known[name] = AGGREGATES[kind](*np.broadcast_arrays(each, np.ones(1) if counts is None else counts))
        batch = np.broadcast_shapes(*[np.shape(each)[:-1] for each in values.values()])
        return np.broadcast_to(np.asarray(evaluate(self.value, known), dtype=float), (*batch, 1))[..., 0]


def applied(function: Callable[[Any], Any], names: Sequence[str], values: Mapping[str, Array]) -> Array:
    """A user's Python function of each sample: of an array, or with several observed variables of a dict of arrays."""
    samples = zip(*[values[name].copy() for name in names], strict=True)  # it may sort in place
    given = (each[0] if len(names) == 1 else dict(zip(names, each, strict=True)) for each in samples)
    try:
        return np.fromiter(map(function, given), float)
    except ProptoError:
        raise
    except Exception as error:
        raise ProptoError(f"The function must give one number for each sample, but: {error!r:.200}") from error


class _StatisticReader(Translator):
    def __init__(self, columns: Collection[str], scalars: Collection[str], model: Structure | None) -> None:
        super().__init__()
        self._columns, self._scalars = columns, scalars
        self._named = {**model.named, **model.by_row} if model else {}
        self._covariates = {name: each.value for name, each in model.covariates.items()} if model else {}
        self.labels = dict(model.labels) if model else {}
        self.by_row = {*columns, *(each.name for each in (model.parameters if model else ()) if each.keys)}
        self.by_row |= self._covariates.keys()
        self.aggregates: dict[str, Aggregate] = {}
        self.used: set[str] = set()

    def lookup(self, node: Name) -> Value:
        name = node.name
        if (found := self._value(name)) != ():
            return found
        if name == ROWS or name in CONSTANTS:
            return CONSTANTS.get(name, build.symbol(ROWS))
        names = list(dict.fromkeys([*self._columns, *self._scalars, *self._named, ROWS]))
        raise node.place.error(
            f"{name} is not part of the sample.{near_miss(name, names)} A statistic may use {', '.join(names[:30])}."
        )

    def _value(self, name: str) -> Value:
        """An empty vector if the name is unknown."""
        if name in self._columns or name in self._scalars:
            e = build.symbol(name)
        elif name in self._named:
            e = self._named[name].value
            self.picks.update(self._named[name].picks)
        elif any(each.startswith(f"{name}[") for each in (*self._columns, *self._scalars, *self._named)):
            return tuple(takewhile(lambda part: part != (), (self._value(f"{name}[{place}]") for place in count())))
        else:
            return ()
        self.used |= e.free.intersection(self._columns)
        return e

    def keys_of(self, name: str) -> tuple[str, ...]:
        found = self._named.get(name) or self._named.get(f"{name}[0]")
        return found.keys if found else ()

    def value(self, node: Node) -> Value:
        if isinstance(node, Call | Chain | Unary) and name_of(node) in self._columns:  # an observed expression
            return self.lookup(Name(node.place, name_of(node)))
        if not isinstance(node, Call) or node.name not in AGGREGATES:
            return super().value(node)
        if node.name in ("min", "max") and len(node.arguments) > 1:
            return super().value(node)
        if len(node.arguments) != 1 or node.keywords:
            raise node.place.error(f"{node.name} takes 1 argument, without keywords.")
        of = build.substitute(self.scalar(node.arguments[0]), self._covariates)
        self.used |= of.free.intersection(self._columns)
        if of.free.isdisjoint(self.by_row):
            raise node.place.error(f"{node.name} runs over the rows, so it needs one of {', '.join(self._columns)}.")
        name = f"{node.name}({of})"
        if name in self._scalars:  # the model's own summary, which stays as it was in the fit
            name += " of the sample"
        self.aggregates[name] = Aggregate(node.name, of)
        return build.symbol(name)
