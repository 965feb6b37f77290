"""Summaries of many nearly normal linear forms in sampled parameters, by the Cornish-Fisher expansion.

Four cumulants of every form come from the sample's moment tensors, or from its control variates. With a plain sample,
the expansion is first compared with the sample's own quantiles, on the rows that are farthest from normal.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.engines.latent.effects import normal_effects
from propto.engines.nodes import Resolution
from propto.engines.sampling.projections import power_sums
from propto.marginals.mixed_normal import mixed_normal_law
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.marginals.routes import question_for
from propto.marginals.rows.batch import RowBatch
from propto.marginals.rows.links import PREDICTOR

FEWEST_ROWS = 50  # for a plain sample
_MANY_ROWS, _MANY_FEATURES = 200, 20
_MOST_MIXED = 2000
_MOST_SKEW = 0.4
_WIDEST = 2.0  # sd of a link's argument, up to which the Gauss-Hermite rule follows the link
_FAR, _FAR_SHARE = 3.5, 0.05  # cumulants do not give the tails beyond this score, so little variance may lie there
_LEAST_TAIL = 1e-3
_ENTRIES_AT_ONCE = 1 << 19
_ALLOWED = 0.01  # in sd, beyond the error of the sample's own quantile


def by_cumulants(batch: RowBatch, predictor: Expr, link: Expr, tail: float) -> Array | str:
    """The link's mean and sd, and the predictor's quantiles. NaN wherever they need the whole sample."""
    form = batch.linear_form(predictor) if batch.posterior.method == "sampling" and tail >= _LEAST_TAIL else None
    if not form:
        return "it is not a sum of inputs times functions of sampled parameters, or the tails are too far"
    if normal_effects(batch.posterior.steps) and (batch.size < _MANY_ROWS or len(form[0]) > _MANY_FEATURES):
        return "each row's own mixture of Normals is quicker"
    features, coefficients, constant = form
    question = question_for(batch.posterior, batch.query(build.opaque(_together, *features)))
    steps, features = [variable.step for variable in question.variables], list(question.value.args)
    plain = len(steps) == 1 and all(each.op == "sym" for each in features)
    numbers = steps[0].cumulants_along([each.name for each in features], coefficients) if plain else None
    sample = None
    if numbers is None:
        averaging = Averaging(batch.posterior, question, np.arange(1))
        if batch.size < FEWEST_ROWS or not averaging.is_sampled:
            return "the rows are few, or it involves no sampled parameter"
        sample = _sample(averaging)
        numbers = _cumulants(*sample, coefficients)
    numbers[0] += constant
    numbers[:, ~(np.abs(numbers[2:]).max(axis=0) < _MOST_SKEW)] = np.nan
    found = np.vstack([numbers[0], np.sqrt(numbers[1]), _quantiles(numbers, ndtri([tail, 1 - tail]))])
    if sample and not _agrees(batch, predictor, numbers, found, tail):
        return "the expansion does not give the sample's quantiles"
    if link is not PREDICTOR:
        found[:2] = _linked(batch, link, found[1], partial(_quantiles, numbers))
        if sample and not any(part.op == "exp" for part in link.walk()):  # it is bounded, so it has all its moments
            rest = np.flatnonzero(np.isnan(found[0]))
            for rows in np.array_split(rest, 1 + len(rest) * len(sample[1]) // _ENTRIES_AT_ONCE):
                if len(rows):
                    at_points = (coefficients[rows] @ sample[0].T).T + constant[rows]
                    values = batch.take(rows).evaluated(link, {PREDICTOR.name: at_points})
                    mean = sample[1] @ values
                    found[:2, rows] = mean, np.sqrt(sample[1] @ (values - mean) ** 2)
    return found


def by_mixtures(batch: RowBatch, predictor: Expr, link: Expr, tail: float) -> Array | str:
    """The same for a link of a form in effects that are Normal given their scales, from its mixture's quantiles."""
    if link is PREDICTOR or not (steps := normal_effects(batch.posterior.steps)) or not 1 < batch.size <= _MOST_MIXED:
        return "it has no link or no such effects, or there is one row or too many"
    if not (law := mixed_normal_law(batch.joint, batch.query(predictor), steps[0], None)) or law.size != batch.size:
        return "its predictor is not linear in the effects"
    if any(part.op == "exp" for part in link.walk()):  # the widest row's own law shows whether its moments exist
        widest, value = (
            batch.take(law.var().argmax(axis=0, keepdims=True)),
            build.substitute(link, {PREDICTOR.name: predictor}),
        )
        if not np.isfinite(widest.summarised(lambda row: row.law(value), None)[:2]).all():
            return "a mean or an sd is not finite"

    def at_scores(z: Array) -> Array:
        return np.vstack([law.ppf(ndtr(z[z < 0, None])), law.isf(ndtr(-z[z > 0, None]))])

    return np.vstack([_linked(batch, link, np.sqrt(law.var()), at_scores), law.ppf(np.array([[tail], [1 - tail]]))])


def _linked(batch: RowBatch, link: Expr, sd: Array, at_scores: Callable[[Array], Array]) -> Array:
    """The link's mean and sd by the Gauss-Hermite rule, or NaN where its argument is too wide for that."""
    z, weight = hermegauss(20)
    values, weight = batch.evaluated(link, {PREDICTOR.name: at_scores(z)}), weight / weight.sum()
    mean = weight @ values
    variance, far = np.array([weight, weight * (np.abs(z) > _FAR)]) @ (values - mean) ** 2
    return np.where((sd < _WIDEST) & (far < _FAR_SHARE * variance), [mean, np.sqrt(variance)], np.nan)


def _together(*_: object) -> float:
    """Stands in an opaque node that holds the features, so that one question is asked about them all."""
    return 0.0


def _sample(averaging: Averaging) -> tuple[Array, Array]:
    """The features at each point, and its weight."""
    averaging.last = None  # so that every point of the sample is used
    points = averaging.nodes(averaging.question.variables, [], Resolution(), averaging.groups)[0]
    values = np.column_stack(evaluated(averaging.joint, points, *averaging.question.value.args))
    return values, np.exp(points.log_weight) / np.exp(points.log_weight).sum()


def _cumulants(values: Array, weight: Array, coefficients: Array) -> Array:
    centre = weight @ values
    if not np.isfinite(centre).all():
        return np.full((4, len(coefficients)), np.nan)
    _, lengths, axes = np.linalg.svd(np.linalg.qr((values - centre) * np.sqrt(weight)[:, None], "r"))
    white = (values - centre) @ axes.T / np.where(lengths > 0, lengths, 1.0)
    _, variance, third, fourth = power_sums(white, weight, weight, coefficients @ axes.T * lengths)
    return np.array([coefficients @ centre, variance, third / variance**1.5, fourth / variance**2 - 3])


def _quantiles(numbers: Array, scores: Array) -> Array:
    """Beyond four sd the expansion may turn back, so it goes on there with a normal's slope."""
    (mean, variance, skew, kurtosis), z = numbers, np.clip(scores, -4, 4)[:, None]
    shift = skew / 6 * (z**2 - 1) + kurtosis / 24 * (z**3 - 3 * z) - skew**2 / 36 * (2 * z**3 - 5 * z)
    return np.asarray(mean + np.sqrt(variance) * (scores[:, None] + shift))


def _agrees(batch: RowBatch, predictor: Expr, numbers: Array, found: Array, tail: float) -> bool:
    if not len(usable := np.flatnonzero(np.isfinite(found).all(axis=0))):
        return False
    shapes, levels = numbers[2:, usable], np.array([[tail], [1 - tail]])
    rows = np.unique(usable[np.r_[shapes.argmin(axis=1), shapes.argmax(axis=1), 0, len(usable) // 2]])
    law = batch.take(rows).law(predictor)
    return bool(
        (np.abs(law.ppf(levels) - found[2:, rows]) <= law.quantile_errors(levels) + _ALLOWED * found[1, rows]).all()
    )
