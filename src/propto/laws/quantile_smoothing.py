"""Taking the noise out of a sample's quantiles, so that their slope gives a usable density.

They are smoothed against normal scores by local quadratic regression, at the greatest bandwidth that keeps them within
their standard errors. Near a bound, a density that meets it at a finite height is fitted where the points allow that.
"""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from propto.arrays import Array

_CANDIDATE_WIDTHS = (2.8, 2.0, 1.4, 1.0, 0.7, 0.5, 0.35, 0.25, 0.17)  # of the smoothing, as multiples of the usual one
_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)  # shares of the mass next to a bound
_FEWEST_IN_EDGE = 300  # points; fewer cannot tell a level density from one that falls to 0
_FARTHEST = 8.0  # the score to which knots are continued towards a bound


class Quantiles(NamedTuple):
    """Tables with a row for each normal score and a column for each law."""

    scores: Array
    knots: Array
    noise: Array  # the standard errors of the knots
    level_noise: Array  # and of the mass below them
    size: float  # in effective points


def denoised(quantiles: Quantiles, bounded: Array) -> tuple[Array, Array]:
    """New scores and knots. Towards each of the two ends that is `bounded`, knots must be logs of distances."""
    scores, knots, noise, level_noise, size = quantiles
    step = scores[1] - scores[0]
    extra = int((_FARTHEST - scores[-1]) / step) if bounded.any() else 0
    wide = scores[0] + step * np.arange(-extra, len(scores) + extra)
    own = slice(extra, extra + len(scores))
    sides = np.array([1, -1])[bounded]
    edges = [(side, *_level_edge(wide, own, side * knots[::side], level_noise[::side])) for side in sides]

    def with_edges(table: Array) -> Array:
        table = _continued(table, extra)
        for side, edge, share in edges:
            table += (share * (edge - side * table[::side]))[::side] * side
        return np.maximum.accumulate(table, axis=0)

    table = with_edges(_smoothed(scores, with_edges(knots)[own], noise, size))
    for side in sides:
        table = _without_false_pole(wide, own, side * table[::side], level_noise[::side])[::side] * side
    return wide, table


def _counts(scores: Array, level_noise: Array) -> Array:
    """The effective points below each knot."""
    return np.asarray((ndtr(scores)[:, None] / level_noise) ** 2)


def _without_false_pole(scores: Array, own: slice, knots: Array, level_noise: Array) -> Array:
    """Among the last few points the density may rise towards the lower bound only if it does so where they are many."""
    counts, log_levels = _counts(scores[own], level_noise), log_ndtr(scores)
    counts[len(counts) // 2 :] = np.inf
    few, some, many = (own.start + np.argmax(counts > least, axis=0) for least in (30, 100, 600))
    columns, steps = np.arange(knots.shape[1]), np.diff(knots, axis=0)
    rises = knots[many, columns] - knots[some, columns] >= log_levels[many] - log_levels[some]
    surplus = np.maximum(steps - np.diff(log_levels)[:, None], 0) * (np.arange(len(steps))[:, None] < few * ~rises)
    return np.concatenate([knots[:-1] + np.cumsum(surplus[::-1], axis=0)[::-1], knots[-1:]])


def _continued(knots: Array, extra: int) -> Array:
    """With more rows at both ends, at the slope of a long stretch, since the last few knots rest on a point or two."""
    stretch, steps = len(knots) // 12, np.arange(1, extra + 1)[:, None]
    before = knots[0] - steps[::-1] * (knots[stretch] - knots[0]) / stretch
    return np.concatenate([before, knots, knots[-1] + steps * (knots[-1] - knots[-1 - stretch]) / stretch])


def _level_edge(scores: Array, own: slice, knots: Array, level_noise: Array) -> tuple[Array, Array]:
    """The knots of a density that meets its lower bound at a finite height, and the share that they should have.

    There the distance from the bound is a smooth multiple of the level, so the log of their ratio is fitted by a line,
    over the widest edge where that stays within the noise. The share is 0 in columns where none does.
    """
    levels, log_levels = ndtr(scores), log_ndtr(scores)[:, None]
    edge, share = np.zeros((2, len(scores), knots.shape[1]))
    ratios, counts = knots - log_levels[own], _counts(scores[own], level_noise)
    for width in _EDGES:
        if not counts[levels[own] < width].max(initial=0) >= _FEWEST_IN_EDGE:
            continue
        weight = np.where((levels[own, None] < width) & (counts > 10), counts, 0.0)
        design = np.column_stack([np.ones(len(levels)), levels / width])
        squares = np.einsum("ri,rj,rc->cij", design[own], design[own], weight)
        line = np.einsum("cij,jc->ic", np.linalg.pinv(squares), design[own].T @ (weight * ratios))
        misfit = (np.abs(ratios - design[own] @ line) * np.sqrt(weight)).max(axis=0)
        fits = (weight.max(axis=0) >= _FEWEST_IN_EDGE) & (misfit < 2.5) & (np.abs(line[1]) < 0.6)
        edge[:, fits] = log_levels + design @ line[:, fits]
        share[:, fits] = np.cos(np.pi / 2 * np.minimum(levels / width, 1))[:, None] ** 2
    return edge, share


def _smoothed(scores: Array, knots: Array, noise: Array, size: float) -> Array:
    """Each column by local quadratics, at the greatest width that keeps it within the noise, or else as it is."""
    centre, result = knots[len(knots) // 2], knots.copy()
    rough = np.arange(knots.shape[1])
    for multiple in _CANDIDATE_WIDTHS:
        smooth = (
            centre[rough]
            + _smoother(float(scores[-1]), len(scores), multiple * size ** (-1 / 9)) @ (knots - centre)[:, rough]
        )
        misfit = (np.abs(smooth - knots[:, rough]) / noise[:, rough])[np.abs(scores) < scores[-1] - 0.5]
        fits = (misfit.max(axis=0) < 2) & (np.diff(smooth, axis=0) > 0).all(axis=0)
        result[:, rough[fits]], rough = smooth[:, fits], rough[~fits]
        if not len(rough):
            break
    for column in rough:  # far out, one point may serve several knots
        distinct, first = np.unique(knots[:, column], return_index=True)
        result[:, column] = np.interp(scores, np.append(scores[first[:-1]], scores[-1]), distinct)
    return result


@lru_cache(maxsize=16)  # the parameters of one sample share their scores
def _smoother(reach: float, count: int, width: float) -> Array:
    """The matrix of a local quadratic fit, which trusts the middle of a sample more than its tails."""
    scores = np.linspace(-reach, reach, count)
    apart = (scores - scores[:, None]) / width
    kernel = np.exp(-(apart**2) / 2 - scores**2 / 8)
    weighted = list(accumulate([kernel, *[apart] * 4], np.multiply))
    moments = np.array([each.sum(axis=1) for each in weighted]).T[:, np.add.outer(range(3), range(3))]
    return np.asarray(np.einsum("ip,pij->ij", np.linalg.inv(moments)[:, 0], weighted[:3]))
