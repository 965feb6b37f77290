"""Which charts show some quantities of a posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import raw_estimates
from propto.model import Query
from propto.views.figures import groups
from propto.views.figures.chart import Chart, percent
from propto.views.figures.curves import along_key
from propto.views.figures.density import law_chart, update_chart
from propto.views.figures.forest import Forest, forest, is_ratio, with_null
from propto.views.figures.pairs import pairs, shared_draws

KINDS = ("density", "pairs", "forest", "shrinkage")
_MOST_PAIRED, _MOST_PAIRED_UNASKED, _MOST_PANELS = 8, 4, 9


class Shown(NamedTuple):
    name: str
    law: Law
    query: Query


def overview(
    joint: Joint, shown: Sequence[Shown], kind: str | None, prob: float, prior: bool, options: Forest | None = None
) -> list[list[Chart]]:
    """Rows of charts: first the single quantities, and then a row for each one that runs over groups."""
    if kind is not None and kind not in KINDS:
        raise ProptoError(f"kind must be one of {', '.join(KINDS)} or check, but it is {kind!r}.")
    single = [each for each in shown if not each.query.keys]
    grouped = [each for each in shown if each.query.keys]
    if kind == "pairs":
        return _pairs(joint, single, prob, prior)
    if kind == "shrinkage" and not grouped:
        raise ProptoError("A shrinkage plot needs a parameter with a value for each group, such as theta[store].")
    options = options or Forest()
    rows = [_grouped(joint, each, kind, prob, options) for each in grouped]
    if kind == "shrinkage" or not single:
        return rows
    if kind == "forest" or (kind is None and len(single) > _MOST_PANELS):
        names, laws, queries = zip(*single, strict=True)
        chart = groups.parameter_forest(names, laws, prob, all(map(is_ratio, queries)))
        chart = replace(chart, caption="Each quantity's posterior median and intervals.")
        return [[with_null(chart, joint, queries, options.null)], *rows]
    if kind is None and not grouped and 1 < len(single) <= _MOST_PAIRED_UNASKED and _can_pair(single):
        return _pairs(joint, single, prob, prior)
    charts = [density(joint, each, prob, prior) for each in single]
    columns = 2 if grouped or len(charts) == 4 else 3
    return [*(charts[start : start + columns] for start in range(0, len(charts), columns)), *rows]


def density(joint: Joint, shown: Shown, prob: float, prior: bool, widen: bool = True) -> Chart:
    name, law, query = shown
    chart = update_chart(name, law, joint, query, prob, widen) if prior else law_chart(name, law, prob)
    caption = f"Blue shows which values are probable, and the part that is marked is the {percent(prob)} interval."
    return replace(chart, caption=caption)


def _can_pair(single: Sequence[Shown]) -> bool:
    return 1 < len(single) <= _MOST_PAIRED and not any(each.query.picks for each in single)


def _pairs(joint: Joint, single: Sequence[Shown], prob: float, prior: bool) -> list[list[Chart]]:
    if not _can_pair(single):
        raise ProptoError(f"A pairs plot needs 2 to {_MOST_PAIRED} quantities that involve no groups. Choose with of=.")
    marginals = [_briefly(density(joint, each, prob, prior, widen=False), each.name) for each in single]
    marginals[-1] = replace(marginals[-1], caption="The dots are joint draws, which show how each two vary together.")
    return pairs(marginals, shared_draws(joint, [each.query for each in single]))


def _briefly(chart: Chart, name: str) -> Chart:
    """A small panel has no room to say that the blue curve is the posterior."""
    marks = [replace(mark, label="") if mark.label == "posterior" else mark for mark in chart.marks]
    return replace(chart, marks=marks, y=replace(chart.y, label=f"{chart.y.label} of {name}"))


def runs_along_key(joint: Joint, query: Query) -> bool:
    return any(each.process and each.keys == query.keys for each in joint.plan.structure.parameters)


def _grouped(joint: Joint, shown: Shown, kind: str | None, prob: float, options: Forest) -> list[Chart]:
    name, law, query = shown
    labels = joint.labels(query.keys)
    if not labels.size:
        raise ProptoError(f"{name} has no groups to draw, as the data have no rows.")
    if kind == "density":
        if labels.size > groups.MOST_OVERLAID:
            raise ProptoError(
                f"{name} has {labels.size:,} groups, but at most {groups.MOST_OVERLAID} densities can be told apart. "
                f"Use kind='forest', or pick a group by its label, {labels.written(0)} for one."
            )
        return [groups.group_densities(name, law, labels)]
    if kind == "forest":
        return [forest(joint, name, law, query, prob, options)]
    if kind is None and runs_along_key(joint, query):
        return [along_key(name, law, labels, prob)]
    charts = []
    if kind != "shrinkage":
        chart = groups.group_forest(name, law, labels, prob, is_ratio(query))
        charts.append(replace(chart, caption="The groups are ranked from the highest estimate, with their intervals."))
    if (raw := raw_estimates(law, joint, query)) is not None:
        caption = "The further a dot is from the diagonal, the more the model moved that group's own estimate."
        charts.append(replace(groups.shrinkage(name, law, raw, labels), caption=caption))
    if not charts:
        raise ProptoError(f"{name} has no raw estimates. They exist for a grouped parameter that the rows bear on.")
    return charts
