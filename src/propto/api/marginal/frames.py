"""A marginal's statistics as Polars frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from propto.api.marginal.frozen_law import FrozenLaw
from propto.api.marginal.numbers import statistics_of
from propto.arrays import Array
from propto.forked_workers import check_polars
from propto.inference.labels import Labels
from propto.views.result import STATISTICS, key_titles


def group_frame(labels: Labels, columns: Mapping[str, Array], others: Sequence[str] = ()) -> pl.DataFrame:
    """The key columns, then these. `others` are the names of columns still to be added."""
    check_polars()
    keys = [
        pl.Series(title, column, dtype=pl.String if column.dtype.kind in "OUT" else None)
        for title, column in zip(key_titles(labels.keys, [*columns, *others]), labels.columns, strict=True)
    ]
    return pl.DataFrame([*keys, *(pl.Series(name, values) for name, values in columns.items())])


def group_statistics(marginal: FrozenLaw, prob: float) -> dict[str, Array]:
    lower, upper = marginal.interval(prob)
    rows = marginal.joint.labels(marginal.query.keys).rows
    return {"rows": rows, "mean": marginal.mean(), "sd": marginal.std(), "lower": lower, "upper": upper}


def named_frame(names: list[str], columns: Mapping[str, Array | None]) -> pl.DataFrame:
    check_polars()
    blank = [None] * len(names)
    numbers = {key: blank if values is None else values for key, values in columns.items()}
    return pl.DataFrame({"name": names, **numbers}, schema={"name": pl.String} | dict.fromkeys(STATISTICS, pl.Float64))


def marginal_frame(marginal: FrozenLaw, prob: float) -> pl.DataFrame:
    if marginal.query.keys:
        return group_frame(marginal.joint.labels(marginal.query.keys), group_statistics(marginal, prob))
    return named_frame([marginal.name], statistics_of(lambda: marginal, prob)[0])
