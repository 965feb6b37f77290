"""Results as Polars frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from propto.api.marginal import Marginal, checked_probability
from propto.api.results import FEW_GROUPS, expressions_of, names_of, statistics_of
from propto.arrays import Array
from propto.data import write_table
from propto.forks import check_polars
from propto.inference.labels import Labels
from propto.views.result import STATISTICS, key_titles

if TYPE_CHECKING:
    from propto.api.posterior import Posterior


def group_frame(labels: Labels, columns: Mapping[str, Array], others: Sequence[str] = ()) -> pl.DataFrame:
    """The key columns, then these. `others` are the names of columns still to be added."""
    check_polars()
    keys = [
        pl.Series(title, column, dtype=pl.String if column.dtype.kind in "OUT" else None)
        for title, column in zip(key_titles(labels.keys, [*columns, *others]), labels.columns, strict=True)
    ]
    return pl.DataFrame([*keys, *(pl.Series(name, values) for name, values in columns.items())])


def group_statistics(marginal: Marginal, prob: float) -> dict[str, Array]:
    lower, upper = marginal.interval(prob)
    rows = marginal.joint.labels(marginal.query.keys).rows
    return {"rows": rows, "mean": marginal.mean(), "sd": marginal.std(), "lower": lower, "upper": upper}


def named_frame(names: list[str], columns: Mapping[str, Array | None]) -> pl.DataFrame:
    check_polars()
    blank = [None] * len(names)
    numbers = {key: blank if values is None else values for key, values in columns.items()}
    return pl.DataFrame({"name": names, **numbers}, schema={"name": pl.String} | dict.fromkeys(STATISTICS, pl.Float64))


def marginal_frame(marginal: Marginal, prob: float) -> pl.DataFrame:
    if marginal.query.keys:
        return group_frame(marginal.joint.labels(marginal.query.keys), group_statistics(marginal, prob))
    return named_frame([marginal.name], statistics_of(lambda: marginal, prob)[0])


def _labels(post: Posterior, text: str) -> Labels | None:
    keys = post.joint.analysis.query(text).keys
    return post.joint.labels(keys) if keys else None


def summary_frame(post: Posterior, prob: float, of: Sequence[str] = ()) -> pl.DataFrame:
    prob = checked_probability(prob)
    every = {text: _labels(post, text) for text in expressions_of(post, [*names_of(post), *of])}
    short = {text: labels for text, labels in every.items() if labels is None or labels.size <= FEW_GROUPS}
    frames = [named_frame([], dict.fromkeys(STATISTICS))]
    for text, labels in (short or every).items():
        names = [text] if labels is None else [f"{text}[{labels.written(group)}]" for group in range(labels.size)]
        frames.append(named_frame(names, statistics_of(partial(post.__getitem__, text), prob)[0]))
    return pl.concat(frames)


def write_output(post: Posterior, path: str, *, of: Sequence[str], events: Sequence[str], prob: float) -> None:
    """A row for each group of what is grouped in `of`, or else in the model. Without groups, the summary."""
    grouped = {text: labels for text in expressions_of(post, of) if (labels := _labels(post, text))} or {
        text: labels for text in expressions_of(post, names_of(post)) if (labels := _labels(post, text))
    }
    frames = []
    for text, labels in grouped.items():
        chances = {f"P({event})": post.prob(event) for event in events if _labels(post, event) is labels}
        frame = group_frame(labels, group_statistics(post[text], prob) | chances, ["name"] * (len(grouped) > 1))
        frames.append(frame.select(pl.lit(text).alias("name"), pl.all()) if len(grouped) > 1 else frame)
    write_table(pl.concat(frames, how="diagonal_relaxed") if frames else summary_frame(post, prob, of), path)
