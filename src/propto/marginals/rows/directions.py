"""Summaries of many linear forms in the same few functions of the parameters, from the laws of a few.

A form's mean is linear in its coefficients and its variance is quadratic, so the mean vector and the covariance matrix
give both. In units of its sd, a quantile depends only on the form's direction once those functions are whitened. That
is a smooth function on a sphere, and a constant if the law is elliptical. A polynomial is fitted to its exact values at
directions all over the sphere, and is used only if it predicts each of them from the others.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.marginals.rows.batch import RowBatch

FEWEST_ROWS = 100
TOLERANCE = 5e-4  # in sd, of a quantile that the polynomial was not fitted to
_DEGREES = (2, 3, 4, 6, 10, 16)
_FEW_TERMS, _MOST_TERMS = 25, 1500
_WORST_CONDITION = 1e-7  # of the covariance; beyond it, rounding in the variances would show
_ENTRIES_AT_ONCE = 1 << 19


def by_direction(batch: RowBatch, value: Expr, tail: float) -> Array | str:
    """Each row's mean, sd and quantiles, or why they cannot be had in this way."""
    if batch.size < FEWEST_ROWS or batch.posterior.method == "sampling":
        return "the rows are few, or the posterior was sampled"
    if not (form := batch.linear_form(value)):
        return "it is not a sum of inputs times functions of the parameters"
    features, coefficients, constant = form
    scale = np.abs(coefficients).max(axis=0) + ~coefficients.any(axis=0)
    places, lengths, axes = np.linalg.svd(coefficients / scale, full_matrices=False)
    kept = lengths > 1e-13 * lengths[0]
    places, basis = places[:, kept], lengths[kept, None] * axes[kept] * scale
    size = len(basis)
    degrees = [each for each in _DEGREES if size and _terms(size, each) <= min(_MOST_TERMS, batch.size // 4)]
    if not degrees:
        return "the rows are few for so many coefficients"
    names = [f"#coefficient {n}" for n in range(len(features))]
    general = build.add(*[build.symbol(name) * each for name, each in zip(names, features, strict=True)])

    def exact(forms: Array, tail: float | None) -> Array:
        rows = replace(batch, columns=dict(zip(names, np.ascontiguousarray(forms.T), strict=True)))
        return rows.summarised(lambda some: some.law(general), tail, moments=tail is None)

    i, j = np.triu_indices(size)
    mean, sd = exact((basis[i] + basis[j]) / 2, None)[:2]
    if not np.isfinite([mean, sd]).all():
        return "a mean or a variance is not finite"
    mean, own, covariance = mean[i == j], sd[i == j] ** 2, np.zeros((size, size))
    covariance[i, j] = covariance[j, i] = 2 * sd**2 - (own[i] + own[j]) / 2
    variances, rotation = np.linalg.eigh(covariance)
    if not variances[0] > _WORST_CONDITION * variances[-1]:
        return "the covariance is nearly singular"
    white, to_places = places @ rotation * np.sqrt(variances), (rotation / np.sqrt(variances)).T
    centre, sd = constant + places @ mean, np.linalg.norm(white, axis=1) * coefficients.any(axis=1)
    directions = white / np.where(sd > 0, sd, 1.0)[:, None]
    for degree in degrees[max(sum(_terms(size, each) <= _FEW_TERMS for each in degrees) - 1, 0) :]:
        tried = _spread(size, _terms(size, degree))
        lower, upper = exact(tried @ to_places @ basis, tail)[2:] - tried @ to_places @ mean
        if (weights := _fitted(np.vstack([tried, -tried]), np.r_[upper, -lower], degree)) is not None:
            is_even = (np.arange(len(weights)) < comb(size + degree - 1, degree)) == (degree % 2 == 0)
            both = np.column_stack([np.where(is_even, -weights, weights), weights])  # lower(u) = -upper(-u)
            chunks = np.array_split(directions, 1 + len(directions) * len(weights) // _ENTRIES_AT_ONCE)
            ends = np.vstack([_monomials(chunk, degree) @ both for chunk in chunks]).T
            return np.array([centre, sd, *(centre + sd * ends)])
    return "its quantiles are not smooth enough in its direction"


def _terms(size: int, degree: int) -> int:
    return comb(size + degree - 1, degree) + comb(size + degree - 2, degree - 1)


def _monomials(directions: Array, degree: int) -> Array:
    """Those of this degree, then those of the one below. On a sphere they span all the lower ones too."""
    axes, parts = np.ascontiguousarray(directions.T), []
    for each in (degree, degree - 1):
        factors = np.array(list(combinations_with_replacement(range(len(axes)), each))).T
        parts.append(axes[factors].prod(axis=0))
    return np.vstack(parts).T


def _spread(size: int, count: int) -> Array:
    """Directions that cover the sphere together with their opposites."""
    if size == 2:
        angles = np.pi * (np.arange(count) + 0.5) / count
        return np.column_stack([np.cos(angles), np.sin(angles)])
    points = np.random.default_rng(0).standard_normal((2 * count, size))
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _fitted(directions: Array, values: Array, degree: int) -> Array | None:
    """The coefficients by least squares, unless a value is missed when its pair of opposites is left out."""
    q, r = np.linalg.qr(_monomials(directions, degree))
    ahead, behind = np.split(q, 2)
    residuals = np.split(values - q @ (q.T @ values), 2)
    own, shared = (ahead * ahead).sum(axis=1), (ahead * behind).sum(axis=1)
    missed = sum(np.abs((residuals[0] + sign * residuals[1]) / (1 - own - sign * shared)) / 2 for sign in (1, -1))
    return np.asarray(np.linalg.solve(r, q.T @ values)) if np.max(missed) < TOLERANCE else None
