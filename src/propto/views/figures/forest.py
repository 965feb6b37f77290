"""The forest plot of a meta-analysis: each group alone and in the model, the pooled estimate, and a new group."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propto import queries
from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.decision.predictive.new_groups import NewGroups
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.own_intervals import grouped_in, own_intervals
from propto.model import Query
from propto.model.distributions.distribution import Distribution, Standard
from propto.views.figures.chart import (
    BLUE,
    GREY,
    INK,
    REFERENCE,
    VERMILION,
    Axis,
    Chart,
    Mark,
    Style,
    percent,
    spans,
)
from propto.views.figures.groups import group_forest, group_names
from propto.views.tables import number

MOST_STUDIES = 60
_APART = 0.17  # of a group's two intervals from the middle of its row
_NEW = np.str_("\0new")  # a label that is like no other


class Forest(NamedTuple):
    """What a user may choose."""

    null: float | bool | None = None  # where the line stands; False for no line, and None for the usual place
    pooled: Query | None = None


def is_ratio(query: Query) -> bool:
    """Whether it is a multiple of an exponential, as a risk ratio is of its log."""
    factors = [each for each in (query.value.args if query.value.op == "mul" else [query.value]) if each.free]
    return bool(factors) and all(each.op == "exp" or (each.op == "pow" and not each.args[0].free) for each in factors)


def _centre(prior: Distribution | None) -> Expr | None:
    """The mean, but the median of those families that are known by it."""
    if isinstance(prior, Standard) and prior.family.name in ("StudentT", "Cauchy"):
        return prior.arguments[-2]
    if isinstance(prior, Standard) and prior.family.name == "LogNormal":
        return build.exp(prior.arguments[0])
    return prior.mean if prior else None


def pooled_query(joint: Joint, query: Query) -> Query | None:
    """With each grouped parameter at the centre of its prior, if that leaves one uncertain number."""
    while grouped := grouped_in(joint, query):
        centre = _centre(joint.plan.structure.distributions.get(grouped[-1].name))
        if centre is None:
            return None
        query = Query(build.substitute(query.value, {grouped[-1].name: centre}), (), query.picks)
    unknowns = query.value.free.difference(joint.reduced.scalars, query.picks)
    return query if unknowns and unknowns <= joint.analysis.names else None


def _new_group(joint: Joint, query: Query, name: str) -> Law:
    groups = NewGroups(joint)
    groups.picks.update(query.picks)
    value = groups.placed(query.value, dict.fromkeys(groups.keys_above(sorted(query.value.free)), _NEW))
    return queries.law_of(groups.extended(), groups.query(value), name)


def _summaries(joint: Joint, name: str, query: Query, pooled: Query | None, levels: Array) -> dict[str, Array]:
    """The quantiles in each of the rows under the groups."""
    rows, usual = {}, pooled_query(joint, query)
    if chosen := pooled or usual:
        rows["pooled"] = queries.law_of(joint, chosen, f"the pooled {name}").ppf(levels)[:, 0]
    if usual:
        with suppress(ProptoError):
            rows["new"] = _new_group(joint, query, f"{name} in a new group").ppf(levels)[:, 0]
    return rows


def forest(joint: Joint, name: str, law: Law, query: Query, prob: float, options: Forest) -> Chart:
    """Centres are medians, so that the picture is the same on every scale."""
    labels, levels = joint.labels(query.keys), np.array([[(1 - prob) / 2], [0.5], [(1 + prob) / 2]])
    if labels.size > MOST_STUDIES and options.pooled:
        raise ProptoError(f"pooled= goes with at most {MOST_STUDIES} groups, but {name} has {labels.size:,}.")
    is_few = labels.size <= MOST_STUDIES and bool(grouped_in(joint, query))
    own = own_intervals(joint, query, prob) if is_few else None
    below = _summaries(joint, name, query, options.pooled, levels) if is_few else {}
    if not (own or below):
        return with_null(group_forest(name, law, labels, prob, is_ratio(query)), joint, [query], options.null)
    shrunk = law.ppf(levels)
    order = np.argsort(-shrunk[1], kind="stable")
    shrunk, alone = shrunk[:, order], np.array(own[:3])[:, order] if own else np.empty((3, 0))
    words = [word if word == "pooled" else f"new {', '.join(query.keys)}" for word in below]
    names = (*group_names(labels, order), *[""] * bool(below), *words)
    y = np.arange(len(names))[::-1]
    x = _axis(name, np.column_stack([shrunk, *below.values()]), alone, is_ratio(query))
    at = y[: labels.size] - _APART * bool(own)
    marks = [
        *(_own_marks(alone, own.given, at + 2 * _APART, x) if own else ()),
        spans(shrunk[0], at, shrunk[2], at, Style(BLUE, 1.8), "posterior"),
        Mark("dots", shrunk[1], at, Style(BLUE, 5.5)),
        *(_summary_mark(word, ends, y[labels.size + 1 + row]) for row, (word, ends) in enumerate(below.items())),
    ]
    texts = [*_texts(shrunk, x), *[""] * bool(below), *(_texts(each[:, None], x)[0] for each in below.values())]
    columns = {f"own data [{percent(prob)}]": [*_texts(alone, x), *[""] * (len(names) - labels.size)]} if own else {}
    columns[f"posterior median [{percent(prob)}]"] = texts
    rows = Axis("", -0.7, len(names) - 0.3, names=names[::-1])
    chart = Chart(x, rows, marks, columns={title: tuple(cells[::-1]) for title, cells in columns.items()})
    return with_null(chart, joint, [query], options.null)


def _axis(name: str, posterior: Array, alone: Array, is_log: bool) -> Axis:
    """It leaves out any of the groups' own values that lie so far out as to squash the rest."""
    is_log = bool((posterior > 0).all() and (is_log or posterior[1].max() > 100 * posterior[1].min()))
    inner, outer = (np.log(each) if is_log else each for each in (posterior, alone))
    return Axis.around(name, posterior, alone[np.abs(outer - np.median(inner)) < 2.5 * np.ptp(inner)], log=is_log)


def _own_marks(own: Array, given: Sequence[str], y: Array, x: Axis) -> list[Mark]:
    """An interval that goes on beyond the axis ends in an arrowhead."""
    left, tip_left, *_, tip_right, right = x.points(80)
    lower, upper = np.clip(own[::2], left, right)
    label = f"own data, given {', '.join(given)}" if given else "own data alone"
    marks = [spans(lower, y, upper, y, Style(GREY, 1.2), label), Mark("dots", own[1], y, Style(GREY, 4))]
    for beyond, end, base in ((own[0] < left, left, tip_left), (own[2] > right, right, tip_right)):
        marks += [Mark("area", np.r_[end, base, base], at + np.r_[0, 0.15, -0.15], Style(GREY)) for at in y[beyond]]
    return marks


def _summary_mark(word: str, ends: Array, y: float) -> Mark:
    if word == "pooled":
        return Mark("area", ends[[0, 1, 2, 1]], y + np.array([0, 0.35, 0, -0.35]), Style(INK))
    return spans(ends[0], y, ends[2], y, Style(VERMILION, 3.5), "prediction interval")


def _texts(ends: Array, x: Axis) -> list[str]:
    """As "0.45 [0.19, 1.02]". The axis sets the decimals, so that they line up, but a narrow interval gets more."""
    texts = []
    for lower, centre, upper in ends.T:
        width = min(x.upper - x.lower, 9.0 if x.log else np.inf, 30 * (upper - lower))
        low, middle, high = (_written(each, width, x.log) for each in (lower, centre, upper))
        texts.append(f"{middle} [{low}, {high}]")
    return texts


def _written(value: float, width: float, is_log: bool) -> str:
    if not np.isfinite(value):
        return "none" if np.isnan(value) else number(value)
    decimals = max(2 - int(np.floor(np.log10(width))), 0) if width > 0 else 3
    if decimals > 7 or abs(value) >= 1e9 or (is_log and 0 < value < 10.0**-decimals):
        return number(value, width)
    return f"{round(value, decimals) + 0.0:.{decimals}f}"


def _usual_null(joint: Joint, query: Query) -> float:
    """Its value where every parameter is 0, if each may have either sign. Otherwise NaN."""
    structure = joint.plan.structure
    symbols = {name: query.picks[name].parameter if name in query.picks else name for name in query.value.free}
    unknowns = [name for name, parameter in symbols.items() if parameter in joint.analysis.names]
    if all(structure.symbols[symbols[name]].nonnegative for name in unknowns):
        return np.nan
    known = {**joint.reduced.scalars, **dict.fromkeys(unknowns, np.float64(0))}
    return float(evaluate(query.value, known)) if query.value.free <= known.keys() else np.nan


def with_null(chart: Chart, joint: Joint, shown: Sequence[Query], null: float | bool | None) -> Chart:
    """A line of no effect. The usual one is drawn for a ratio, and for anything else if it is near the intervals."""
    across = bool(chart.y.names)
    axis, other = (chart.x, chart.y) if across else (chart.y, chart.x)
    if null is None or null is True:
        places = [
            place for each in shown if (0 if axis.log else -np.inf) < (place := _usual_null(joint, each)) < np.inf
        ]
        reach = np.inf if null or axis.log else (axis.upper - axis.lower) / 2
        null = places[0] if len(set(places)) == 1 and axis.lower - reach < places[0] < axis.upper + reach else False
    if null is False:
        return chart
    if axis.log and null <= 0:
        raise ProptoError(f"On a log axis, null must be positive, but it is {null:g}. For a ratio, no effect is 1.")
    if not axis.lower < null < axis.upper:
        axis = Axis.around(axis.label, axis.ends, null, log=axis.log)
    ends = (np.full(2, null), other.ends)
    line = Mark("line", ends[not across], ends[across], REFERENCE)
    return replace(chart, x=axis if across else other, y=other if across else axis, marks=[*chart.marks, line])
