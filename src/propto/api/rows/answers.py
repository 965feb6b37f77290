"""`Posterior.predict` and `Posterior.average`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.options import checked_probability
from propto.api.prediction import Prediction, new_group_notes, table_weights
from propto.arrays import Array
from propto.data.columns import Column
from propto.decision.predictive.each_row import averaged, each_row
from propto.decision.predictive.inputs import cells, row_counts
from propto.decision.predictive.new_rows import Inputs, NewRows, Opened
from propto.errors import ProptoError

if TYPE_CHECKING:
    import polars as pl

_STATISTICS = ("mean", "sd", "lower", "upper")


class Answers(NamedTuple):
    opened: Opened
    numbers: Array  # shape (4, rows); NaN where an input is missing
    is_new: Array


def new_rows(post: Fitted, of: str) -> NewRows:
    """A statement's `if` says which rows were observed, so it plays no part here."""
    return NewRows(post.joint, post.model.statements, of, has_table=False)


def _needed(post: Fitted, new: NewRows, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Without those of the model's names that this question does not use. Any other name is left to be refused."""
    wanted = post.model.wanted
    idle = {*wanted.variables, *wanted.inputs, *wanted.keys}.difference(new.needs)
    return {name: value for name, value in columns.items() if name not in idle}


def gaps(opened: Opened) -> Array:
    """The rows that lack an input."""
    labels = opened.source.wanted.keys + opened.source.wanted.texts
    masks = [np.broadcast_to(cells(column, labels)[1], opened.length) for column in opened.columns.values()]
    return np.asarray(np.logical_or.reduce([np.zeros(opened.length, dtype=bool), *masks]))


@guarded
def answers(post: Fitted, of: str, table: Any, prob: float, columns: Mapping[str, Any]) -> Answers:
    new = new_rows(post, of)
    opened = new.opened(table, _needed(post, new, columns), None, None)
    whole = ~gaps(opened)
    found = Answers(opened, np.full((4, opened.length), np.nan), np.zeros(opened.length, dtype=bool))
    inputs = new.inputs(opened, whole * 1.0, with_gaps=True)
    found.numbers[:, whole], found.is_new[whole], _ = each_row(post.joint, new, inputs, checked_probability(prob))
    return found


def predict(post: Fitted, of: str, table: Any, prob: float, columns: Mapping[str, Any]) -> pl.DataFrame:
    import polars as pl

    opened, numbers, is_new = answers(post, of, table, prob, columns)
    added = [pl.Series(name, each, nan_to_null=True) for name, each in zip(_STATISTICS, numbers, strict=True)]
    added += [pl.Series("new", is_new)] if is_new.any() else []
    taken = {each.name for each in added}
    used = [
        _series(each, opened.length).alias(name + "_input" * (name in taken)) for name, each in opened.columns.items()
    ]
    return pl.DataFrame([*used, *added])


def _series(column: Column, length: int) -> pl.Series:
    import polars as pl

    values, absent = column.values, column.absent()
    if column.levels is not None:
        series = pl.Series([*column.levels.tolist(), None], dtype=pl.String).gather(values.clip(0, len(column.levels)))
    else:
        whole_days = values.dtype.kind == "M" and ((values == values.astype("M8[D]")) | np.isnat(values)).all()
        series = pl.Series(values.astype("M8[D]" if whole_days else "M8[us]") if values.dtype.kind == "M" else values)
    if absent is not None:
        series = pl.select(pl.when(pl.Series(~absent)).then(series)).to_series()
    return series if len(series) == length else series.gather(np.zeros(length, dtype=np.intp))


def average(post: Fitted, of: str, table: Any, columns: Mapping[str, Any]) -> Prediction:
    new = new_rows(post, of)
    columns, weights = table_weights(post, table, columns)
    opened = new.opened(table, _needed(post, new, columns), weights, post.history.weights)
    counts = row_counts(opened.source, opened.length, whole=False)
    if not counts.sum() > 0:
        raise ProptoError(f"There are no rows over which to average {new.name}.")
    return _average(post, of, new.inputs(opened, counts, with_gaps=True))


@guarded
def _average(post: Fitted, of: str, inputs: Inputs) -> Prediction:
    new, count = new_rows(post, of), len(inputs.counts)
    found, is_observed = averaged(post.joint, new, inputs)
    result = Prediction(new.name, found.law, found.joint, found.query, of_parameters=not new.groups.new)
    result.remake, result.notes = partial(_average, post, of, inputs), new_group_notes(new.groups.new)
    what = f" of the expected {new.name}" if is_observed else ""
    result.total = (f"This is the average{what} over {count:,} row{'s' * (count != 1)}.",)
    return result
