"""An answer for each new row, and the posterior of an average over them.

Rows that have the same labels share one expression, and their distinct inputs form one batch. A normal observation is
its mean plus scaled noise, and a flag is known by its chance, so that both become questions about an expression.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.arrays import Array
from propto.decision.predictive.new_groups import NewGroups
from propto.decision.predictive.new_rows import Inputs, Kind, NewRows, rows_by_labels
from propto.decision.predictive.prediction import Predicted, check_arguments, predicted_rows
from propto.decision.predictive.totals import over_rows
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.inference.normalising_constants import computable
from propto.model.distributions.distribution import Distribution, Point, Standard
from propto.queries import (
    RowAnswers,
    RowBatch,
    answers_in_groups,
    has_sampled_groups,
    law_of,
    law_of_average,
    row_means,
    row_summaries,
    with_standard_normal,
)

_NOISE = build.symbol("#noise")
_MANY_GROUPS = 30


def each_row(joint: Joint, new: NewRows, inputs: Inputs, prob: float) -> RowAnswers:
    if joint.curves and len(inputs.counts):
        along, new.groups = new.along_curves(inputs), NewGroups(joint)
        new.kind(along, rows_by_labels(along)[0], 1)
        picked = [joint.parameters.get(pick.parameter) for pick in new.groups.picks.values()]
        inputs = inputs if any(each and (each.of or each.name) in joint.curves for each in picked) else along
    sets, tail, found = rows_by_labels(inputs), (1 - prob) / 2, RowAnswers.blank(len(inputs.counts))

    def answer(rows: Array) -> None:
        groups = new.groups = NewGroups(joint)  # so that no row's question holds the groups of others
        if kind := new.kind(inputs, rows, 1):
            _check_labelled(groups, kind.distribution)
            batch = RowBatch(groups.extended(), kind.table.columns, groups.picks, new.name)
            found.numbers[:, rows] = _summaries(batch, groups, kind, tail)[:, kind.places]
            found.is_new[rows] = bool(groups.new) or groups.has_new_labels

    if inputs.labels and has_sampled_groups(joint):
        _answer_together(joint, new, inputs, tail, len(sets) >= _MANY_GROUPS, found)
    for rows in sets:
        if np.isnan(found.numbers[2, rows[0]]):
            answer(rows)
    for drawn in (found.is_drawn & found.is_new, found.is_drawn & ~found.is_new):
        if len(tried := np.flatnonzero(drawn)[:1]):  # a moment that one such row lacks is not given for the others
            answer(tried)
            found.numbers[np.ix_(~np.isfinite(found.numbers[:, tried[0]]), np.flatnonzero(drawn)[1:])] = np.nan
    return found


def _answer_together(joint: Joint, new: NewRows, inputs: Inputs, tail: float, many: bool, found: RowAnswers) -> None:
    """Without their keys' labels, rows share an expression in the grouped parameters themselves."""
    unkeyed = replace(inputs, labels={name: inputs.labels[name] for name in new.texts if name in inputs.labels})
    if any(key in unkeyed.labels for each in joint.parameters.values() for key in each.keys):
        return
    for rows in rows_by_labels(unkeyed):
        groups = new.groups = NewGroups(joint)
        kind = new.kind(unkeyed, rows, 1)
        if kind and not (groups.picks or groups.new or kind.ledger.ranges or kind.ledger.constraints):
            columns = {name: each[kind.places] for name, each in kind.table.columns.items()}
            labels = {name: each[rows] for name, each in inputs.labels.items()}
            some = answers_in_groups(joint, kind.distribution, columns, labels, tail, many)
            for whole, part in zip(found, some, strict=True):
                whole[..., rows] = part


def _summaries(batch: RowBatch, groups: NewGroups, kind: Kind, tail: float) -> Array:
    row = kind.distribution
    if isinstance(row, Point):
        return row_summaries(batch, row.value, tail)
    check_arguments(batch, groups, kind)
    if isinstance(row, Standard) and row.family.name == "Normal":
        noisy = replace(batch, posterior=with_standard_normal(batch.posterior, _NOISE.name))
        return row_summaries(noisy, row.arguments[0] + row.arguments[1] * _NOISE, tail)
    if isinstance(row, Standard) and row.family.integer and (row.lower, row.upper) == (ZERO, ONE):
        chance = row_means(batch, row.mean)
        ends = np.where(np.isnan(chance), np.nan, [chance > 1 - tail, chance > tail])
        return np.array([chance, np.sqrt(chance * (1 - chance)), *ends])
    return batch.summarised(partial(predicted_rows, groups=groups, kind=kind), tail)


def _check_labelled(groups: NewGroups, row: Distribution) -> None:
    parts = [e for piece in row.pieces for e in piece.parts]
    if keys := groups.keys_above(sorted(frozenset().union(*[e.free for e in parts]))):
        raise ProptoError(f"Each row needs a label for {keys[0]}. Pass {keys[0]}=, or a table with that column.")


def averaged(joint: Joint, new: NewRows, inputs: Inputs) -> tuple[Predicted, bool]:
    """The weighted mean over the rows, and whether it is of an observed variable, whose expected value then stands."""
    inputs = replace(inputs, counts=inputs.counts / inputs.counts.sum())
    kinds = [kind for rows in rows_by_labels(inputs) if (kind := new.kind(inputs, rows, 1))]
    if not kinds:
        raise ProptoError(f"There are no rows over which to average {new.name}.")
    terms: list[Expr] = []
    for kind in kinds:
        _check_labelled(new.groups, kind.distribution)
        if kind.distribution.mean is None:
            raise ProptoError(f"There is no formula for the expected {new.name}. Write it as an expression.")
        terms.append(over_rows(computable(kind.distribution.mean), kind.table, new.groups.names, joint.environment))
    extended, query = new.groups.extended(), new.groups.query(build.add(*terms))
    is_costly = any(part.op == "opaque" for part in query.value.walk())
    if is_costly and all(is_smooth(kind.distribution.mean or ZERO, new.groups.names) for kind in kinds):
        law = law_of_average(extended, query, new.name, sum(len(kind.table.weight) for kind in kinds))
    else:
        law = law_of(extended, query, new.name)
    return Predicted(law, extended, query), not isinstance(kinds[0].distribution, Point)
