"""Predictive distributions and predictive checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.marginal.marginal import Marginal
from propto.api.marginal.numbers import numbers_beside, statistics_of
from propto.api.options import checked_count
from propto.data import Source, open_source, reduce
from propto.decision.predictive.new_rows import Inputs, NewRows
from propto.decision.predictive.prediction import predicted
from propto.errors import DataError, ProptoError
from propto.inference.analysis import Analysis
from propto.views.checks import PredictiveCheck
from propto.views.result import Numbers, paragraphs
from propto.views.tables import printable

_MOST = 10**15


class Prediction(Marginal):
    """The `Marginal` of something new. A loss for it is written in `estimate` and its name."""

    notes: tuple[str, ...] = ()  # which groups were taken as new
    total: tuple[str, ...] = ()  # how it was made from several rows

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *map(printable, self.total + self.notes)])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + paragraphs(self.total + self.notes)


def _had_weights(post: Fitted) -> bool:
    weighted = any(each.weight != each.rows.sum() for each in post.joint.reduced.statistics)
    return weighted and not post.history.discounted


def table_weights(post: Fitted, table: Any, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """The keywords that are inputs, and the one that gives weights."""
    inputs, wanted = dict(inputs), post.model.wanted
    weights = None if "weights" in (*wanted.inputs, *wanted.keys) else inputs.pop("weights", None)
    if table is not None and weights is None and post.history.weights is None and _had_weights(post):
        raise ProptoError("The fit had weights. Pass those of the table too, or weights=1 for single rows.")
    return inputs, weights


def predictive(post: Fitted, what: str, table: Any, rows: int, inputs: Mapping[str, Any]) -> Prediction:
    rows, (inputs, weights) = checked_count(rows, "rows", 1, _MOST), table_weights(post, table, inputs)
    new = NewRows(post.joint, post.model.statements, what, table is not None)
    return _prediction(post, what, new.read(table, inputs, weights, post.history.weights), rows)


@guarded
def _prediction(post: Fitted, what: str, inputs: Inputs, rows: int) -> Prediction:
    needs = NewRows(post.joint, post.model.statements, what, inputs.from_table).needs
    joint = post.joint.for_every_group(set(needs) - inputs.labels.keys())
    new = NewRows(joint, post.model.statements, what, inputs.from_table)
    found = predicted(new, kinds := new.kinds(inputs, rows))
    prediction = Prediction(new.name, found.law, found.joint, found.query)
    prediction.remake = partial(_prediction, post, what, inputs, rows)
    prediction.notes = new_group_notes(new.groups.new)
    if (count := sum(kind.table.weight.sum() for kind in kinds)) > 1:
        pointer = " For an answer for each row, use predict." * inputs.from_table
        prediction.total = (f"This is the total of {count:,.0f} rows.{pointer}",)
    return prediction


def new_group_notes(new: Sequence[str]) -> tuple[str, ...]:
    return (f"Taken as new, since the fit has no such group: {', '.join(new)}.",) if new else ()


def summary_of(new: Prediction, prob: float, above: Sequence[float], every_group: bool) -> list[Numbers]:
    """The usual statistics, then the chance of exceeding each value."""
    columns, refusals = statistics_of(lambda: new, prob)
    chances = [(f"{new.name} > {x:.12g}", {"probability": new.sf(x)}) for x in above]
    first, *others = (numbers_beside(new, *each, every_group) for each in [(new.name, columns), *chances])
    return [replace(first, refusals=refusals + new.total + new.notes), *others]


def with_constants(post: Fitted, source: Source) -> Analysis:
    """Give the source those constants of the fit that it lacks. It must supply the same variables."""
    joint = post.joint
    for name, shape in post.model.supply_of(joint.analysis)[1].items():
        if name not in source.shapes and name in post.model.wanted.inputs and shape.kind in ("scalar", "constant"):
            entries = [v for each, v in joint.reduced.scalars.items() if name in (each, each.partition("[")[0])]
            if entries:
                source.supply(name, np.reshape(entries, shape.sizes)[()])
                source.shapes[name] = shape
    analysis = post.model.checked_analysis(source, joint.reduced.scalars)
    if analysis.names != joint.analysis.names:
        raise DataError("These data must supply the same variables as those of the fit.")
    return analysis


def check(
    post: Fitted,
    statistic: Any,
    data: Any = None,
    /,
    *,
    replicates: int = 4000,
    seed: int = 0,
    weights: Any = None,
    encoding: str = "utf-8",
    **values: Any,
) -> PredictiveCheck:
    """See `Posterior.check`. Constants that the fit was given need not be given again."""
    from propto.decision.predictive.replication import Replication

    replicates, joint = checked_count(replicates, "replicates", 1, _MOST), post.joint
    seed = checked_count(seed, "seed", 0)
    source = open_source(data, values, post.model.wanted, weights=weights, encoding=encoding)
    if not source.has_data:
        raise ProptoError("A fit does not keep its rows, so pass the data too, as in post.check('max(x)', table).")
    if weights is None and _had_weights(post):
        raise ProptoError("The fit had weights. Pass them to the check too, or weights=1 for single rows.")
    analysis = with_constants(post, source)
    reduce(source, analysis.requests)  # for its refusals of rows that the model rules out
    with np.errstate(all="ignore"):
        replication = Replication(joint, analysis.structure, source, statistic)
        observed, replicated = replication.compared(replicates, np.random.default_rng(seed))
    name = statistic if isinstance(statistic, str) else getattr(statistic, "__name__", "the statistic")
    undefined = np.isnan(replicated) | np.isnan(observed)
    if undefined.all():
        raise DataError(f"{name} is undefined for {'these data' if np.isnan(observed).all() else 'every replicate'}.")
    observed = observed[~undefined] if isinstance(observed, np.ndarray) else observed
    return PredictiveCheck(name, observed, replicated[~undefined], int(undefined.sum()))
