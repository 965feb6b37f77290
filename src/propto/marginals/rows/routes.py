"""The table of routes from an expression to each row's mean, sd and interval.

A route gives the expression's mean and sd, and the quantiles of the predictor inside its link. A shortcut may leave
any of them NaN, and those come from the rows' own laws.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from propto.algebra.node import Expr
from propto.arrays import Array
from propto.marginals.rows.batch import RowBatch
from propto.marginals.rows.cumulants import by_cumulants
from propto.marginals.rows.directions import by_direction
from propto.marginals.rows.links import PREDICTOR, predictor_and_link
from propto.routing import Route, first_answer


class _Asked(NamedTuple):
    batch: RowBatch
    predictor: Expr
    link: Expr
    tail: float


def _directions(asked: _Asked) -> Array | str:
    found = by_direction(asked.batch, asked.predictor, asked.tail)
    if not isinstance(found, str) and asked.link is not PREDICTOR:
        found[:2] = np.nan
    return found


ROUTES: tuple[Route[_Asked, Array], ...] = (
    Route("rows by cumulants", lambda asked: by_cumulants(*asked), is_shortcut=True),
    Route("rows by direction", _directions, is_shortcut=True),
    Route("a law for each row", lambda asked: np.full((4, asked.batch.size), np.nan)),
)


def row_summaries(batch: RowBatch, value: Expr, tail: float, interval: bool = True) -> Array:
    """The mean, the sd, and the quantiles that cut off this tail on each side: shape (4, rows)."""
    if not (unknowns := batch.unknowns(value)):
        return np.array([known := batch.evaluated(value), 0 * known, known, known])
    predictor, link = predictor_and_link(value, unknowns)
    found = first_answer(ROUTES, _Asked(batch, predictor, link, tail))[0]
    if link is PREDICTOR:
        if len(rows := np.flatnonzero(np.isnan(found[0]))):
            found[:, rows] = batch.take(rows).summarised(lambda some: some.law(value), tail if interval else None)
        return found
    if len(rows := np.flatnonzero(np.isnan(found[0]))):
        found[:2, rows] = batch.take(rows).summarised(lambda some: some.law(value), None)[:2]
    if interval and len(rows := np.flatnonzero(np.isnan(found[2]))):
        found[2:, rows] = batch.take(rows).summarised(lambda some: some.law(predictor), tail, moments=False)[2:]
    found[2:] = np.sort(batch.evaluated(link, {PREDICTOR.name: found[2:]}), axis=0)
    return found
