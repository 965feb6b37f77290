"""A posterior's summaries as Polars frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import polars as pl

from propto.api.fitted import Fitted, expressions_of, names_of
from propto.api.marginal.frames import group_frame, group_statistics, named_frame
from propto.api.marginal.numbers import FEW_GROUPS, statistics_of
from propto.api.options import checked_probability
from propto.data import write_table
from propto.inference.labels import Labels
from propto.views.result import STATISTICS


def _labels(post: Fitted, text: str) -> Labels | None:
    keys = post.joint.analysis.query(text).keys
    return post.joint.labels(keys) if keys else None


def summary_frame(post: Fitted, prob: float, of: Sequence[str] = ()) -> pl.DataFrame:
    prob = checked_probability(prob)
    every = {text: _labels(post, text) for text in expressions_of(post, [*names_of(post), *of])}
    short = {text: labels for text, labels in every.items() if labels is None or labels.size <= FEW_GROUPS}
    frames = [named_frame([], dict.fromkeys(STATISTICS))]
    for text, labels in (short or every).items():
        names = [text] if labels is None else [f"{text}[{labels.written(group)}]" for group in range(labels.size)]
        frames.append(named_frame(names, statistics_of(partial(post.__getitem__, text), prob)[0]))
    return pl.concat(frames)


def write_output(post: Fitted, path: str, *, of: Sequence[str], events: Sequence[str], prob: float) -> None:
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
