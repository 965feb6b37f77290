"""The tables of routes from an expression to each row's mean, sd and interval.

A route gives the expression's mean and sd, and the quantiles of the predictor inside its link. It may leave any of
them NaN, and those come from the rows' own laws.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from propto.algebra.build import substitute
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.marginals.rows import series
from propto.marginals.rows.batch import RowBatch
from propto.marginals.rows.cumulants import by_cumulants, by_mixtures
from propto.marginals.rows.directions import by_direction
from propto.marginals.rows.links import PREDICTOR, predictor_and_link
from propto.marginals.rows.splines import by_splines
from propto.routing import Route, first_answer


class _Asked(NamedTuple):
    batch: RowBatch
    predictor: Expr
    link: Expr
    tail: float
    are_many: bool  # whether the rows of the whole table are enough to be worth approximating

    def linked(self, found: Array | str) -> Array | str:
        """From the predictor's summaries, whose moments say nothing of a link's."""
        if not isinstance(found, str) and self.link is not PREDICTOR:
            found[:2] = np.nan
        return found

    def completed(self, found: Array, interval: bool = True) -> Array:
        value = substitute(self.link, {PREDICTOR.name: self.predictor})
        if interval and len(rows := np.flatnonzero(np.isnan(found[2]))):
            found[2:, rows] = first_answer(QUANTILE_ROUTES, self._replace(batch=self.batch.take(rows)))[0]
        no_moments, no_ends = np.isnan(found[0]), np.isnan(found[2]) & interval
        together = no_moments & no_ends & (self.link is PREDICTOR)
        for wanted, e, tail, part in (
            (together, value, self.tail, slice(0, 4)),
            (no_moments & ~together, value, None, slice(0, 2)),
            (no_ends & ~together, self.predictor, self.tail, slice(2, 4)),
        ):
            if len(rows := np.flatnonzero(wanted)):
                law = partial(RowBatch.law, value=e)
                found[part, rows] = self.batch.take(rows).summarised(law, tail, moments=part.start == 0)[part]
        return found


def _unknown(batch: RowBatch, count: int = 4) -> Array:
    return np.full((count, batch.size), np.nan)


def _splines(asked: _Asked) -> Array | str:
    def exact(knots: RowBatch) -> Array:
        return asked._replace(batch=knots, link=PREDICTOR).completed(_unknown(knots))

    return asked.linked(by_splines(asked.batch, asked.predictor, exact))


def _series(asked: _Asked) -> Array | str:
    return series.by_series(asked.batch, asked.predictor, asked.tail) if asked.are_many else "the rows are few"


ROUTES: tuple[Route[_Asked, Array], ...] = (
    Route("rows by cumulants", lambda a: by_cumulants(a.batch, a.predictor, a.link, a.tail), is_shortcut=True),
    Route("rows by mixtures", lambda a: by_mixtures(a.batch, a.predictor, a.link, a.tail), is_shortcut=True),
    Route("rows by direction", lambda a: a.linked(by_direction(a.batch, a.predictor, a.tail)), is_shortcut=True),
    Route("rows by splines", _splines, is_shortcut=True),
    Route("a law for each row", lambda a: _unknown(a.batch)),
)
QUANTILE_ROUTES: tuple[Route[_Asked, Array], ...] = (
    Route("rows by cosine series", _series, is_shortcut=True),
    Route("a law for each row", lambda a: _unknown(a.batch, 2)),
)


def row_summaries(batch: RowBatch, value: Expr, tail: float) -> Array:
    """The mean, the sd, and the quantiles that cut off this tail on each side: shape (4, rows)."""
    if not (unknowns := batch.unknowns(value)):
        return np.array([known := batch.evaluated(value), 0 * known, known, known])
    asked = _Asked(batch, *predictor_and_link(value, unknowns), tail, batch.size >= series.FEWEST_ROWS)
    found = asked.completed(first_answer(ROUTES, asked)[0])
    found[2:] = np.sort(batch.evaluated(asked.link, {PREDICTOR.name: found[2:]}), axis=0)
    return found


def row_means(batch: RowBatch, value: Expr) -> Array:
    """Only cumulants give these sooner than the rows' own laws do."""
    if not (unknowns := batch.unknowns(value)):
        return batch.evaluated(value)
    asked = _Asked(batch, *predictor_and_link(value, unknowns), 0.025, False)
    return np.asarray(asked.completed(first_answer((ROUTES[0], ROUTES[-1]), asked)[0], interval=False)[0])
