"""Sites: the quadratics that stand in, row by row, for the terms that are not squares.

They start as Laplace's, the tangents at the mode of the effects. With few rows in a group that mode lies far from the
mass, so they are then refitted by statistical linearisation: each row's score is regressed on its predictors, and on
the scales, over a pilot sample. By Stein's identity, that matches each leaf's mean and variance, as expectation
propagation does. Sites only shape a proposal, so a poor fit shows as uneven weights.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from propto.algebra import build
from propto.algebra.build import ZERO
from propto.algebra.calculus import derivative
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.latent import predictor_symbol
from propto.engines.latent.leaves import Leaves, Weighed
from propto.engines.latent.terms import Quadratic, RowTerm
from propto.engines.latent.working_model import LatentModel, Precision, WorkingModel
from propto.engines.sampling.sample import FailedCheckError

_STRIDES = np.array([4, 2, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
_MOST_STEPS = 60
_SLIGHT_GAIN = 1.0  # in log density; Newton's next step would gain far less


def at_mode(model: LatentModel, scales: Mapping[str, Array], x: Array) -> tuple[WorkingModel, Array]:
    """Laplace's sites at one value of the scales, by Newton's method from `x`; and the mode."""
    known = {**model.environment, **scales}
    height = model.log_density(known, x)[0]
    for _ in range(_MOST_STEPS):
        working = WorkingModel(model, Precision(model.elimination, [_tangent(t, known, x) for t in model.curved]))
        step = working.given(scales, np.ones((1, 1))).effects() - x
        if (gain := model.log_density(known, x + step)[0] - height) > -1e-6 - 1e-13 * abs(height):
            x, height = x + step, height + gain
            if gain < _SLIGHT_GAIN:
                return working, x
            continue
        heights = np.fmax(model.log_density(known, x + step * _STRIDES), -np.inf)
        if not heights.max() > height:
            break
        x, height = x + step * _STRIDES[heights.argmax()], heights.max()
    if not np.isfinite(height + step.sum()):
        raise FailedCheckError("the effects have no clear mode")
    return working, x


def _symbols(term: RowTerm) -> list[Expr]:
    return [predictor_symbol(number) for number in range(len(term.predictors))]


def _tangent(term: RowTerm, known: Environment, x: Array) -> Quadratic:
    """Where a term is convex, its curvature is taken with the other sign, which makes a good step to an outlier."""
    symbols, slopes, size = _symbols(term), term.slopes(term.factor), len(term.predictors)
    bends = [-derivative(slope, symbol.name) for slope in slopes for symbol in symbols]
    if size == 1 and build.substitute(term.summand, {symbols[0].name: -symbols[0]}) is term.summand:
        pull = term.factor * slopes[0] ** 2  # a loss of the residual takes the weights of reweighted least squares
        bends = [
            pull / (build.call("abs", term.factor * slopes[0] * symbols[0]) + 0.5)
            if bends == [ZERO]
            else -slopes[0] / symbols[0]
        ]
    predictors, scores, bent = np.split(term.values([*symbols, *slopes, *bends], term.at(known, x)), [size, 2 * size])
    return _site(term, bent.reshape(size, size, -1), predictors, scores, reflected=True)


def _site(term: RowTerm, curvature: Array, predictors: Array, scores: Array, *, reflected: bool) -> Quadratic:
    """The concave quadratic that has these scores at these values of the predictors."""
    curvature, mended = np.nan_to_num(curvature, posinf=0.0), np.abs if reflected else lambda v: np.maximum(v, 0)
    if len(curvature) == 1:
        curvature = mended(curvature)
    else:
        values, vectors = np.linalg.eigh((curvature.T + curvature.transpose(2, 0, 1)) / 2)
        curvature = ((vectors * mended(values)[:, None]) @ vectors.mT).T
    pull = scores + np.einsum("jkr,krf->jrf", curvature, predictors)
    return Quadratic(term, curvature * term.weight, term.factor, pull * term.weight[:, None])


def pilot_sums(model: LatentModel, leaves: Leaves, pilot: Weighed, basis: Array) -> list[list[Array]]:
    """For each curved term, of its predictors and scores: their products, and their projections on the basis."""
    found = []
    for term in model.curved:
        size, expressions = len(term.predictors), [*_symbols(term), *term.slopes(term.factor)]
        products, means = np.zeros((2 * size, size, len(term.weight))), 0.0
        for values, share in leaves.values_by_node(term, expressions, pilot):
            weighted = values * share
            products += np.einsum("jrn,krn->jkr", weighted, values[:size])
            means = means + weighted
        found.append([products, means @ basis])
    return found


def linearised(model: LatentModel, parts: Iterable[list[list[Array]]], to_features: Array) -> WorkingModel:
    """From the `pilot_sums` of a pilot's blocks, on an orthonormal basis which `to_features` turns back."""
    sites = []
    for term, *own in zip(model.curved, *parts, strict=True):
        size, (products, projections) = len(term.predictors), (reduce(np.add, each) for each in zip(*own, strict=True))
        noise = 1e-13 * np.einsum("jjr->jr", products[:size]) + 1e-200
        products = products - np.einsum("jrf,krf->jkr", projections, projections[:size])
        products[range(size), range(size)] += noise
        if size == 1:
            curvature = -products[1:] / products[:1]
        else:
            curvature = -np.linalg.solve(products[:size].T, products[size:].T).T
        sites.append(_site(term, curvature, *np.split(projections @ to_features, 2), reflected=False))
    return WorkingModel(model, Precision(model.elimination, sites))
