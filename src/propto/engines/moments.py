"""Means and variances from weighted nodes, infinite where the tails say so.

The nodes are refined until both moments settle. Probes far out in the tails show whether a sum diverges, and how much
of it lies beyond the nodes. If that is too much, the work is repeated with nodes that reach three times as deep.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propto.arrays import Array, segment_log_sum
from propto.engines.nodes import Nodes, Resolution
from propto.engines.quadrature.tails import diverges
from propto.numerics.refinement import refine
from propto.numerics.tolerances import INDISTINCT, ErrorLimits
from propto.routing import Shortcut

_MOST_REACH = 27
_MOST_LEVELS = 40


@dataclass(frozen=True)
class NodeValues:
    """A quantity at some nodes: its value, or its mean and sd given each node."""

    nodes: Nodes
    value: Array
    log_size: Array  # log |value|, which is finite where the value overflows
    log_sd: Array | float = -np.inf
    two_sided: bool = False  # whether that sd spreads it both ways without limit


class MeanAndVariance(NamedTuple):
    mean: Array
    variance: Array
    error: Array  # in standard deviations, or mean deviations where there are none


class Schedule(NamedTuple):
    """Where refinement starts, and when it may stop."""

    accuracy: ErrorLimits
    level: int = 0  # the first to try
    settled: bool = False  # whether that level is known to be exact, unless the tails call for more reach
    is_spectral: bool = False  # whether the error falls exponentially, so that level 1 about squares that of level 0
    is_coarse: bool = False  # whether its step is two thirds of level 0's rather than a half, which gains less


def moments(valued: Callable[[Resolution, Array], NodeValues], size: int, schedule: Schedule) -> MeanAndVariance:
    """`valued(resolution, members)` numbers the owners as in `members`.

    Where only the variance is beyond reach, as one that is barely finite may be, it is NaN.
    """
    result = MeanAndVariance(np.full(size, np.nan), np.full(size, np.nan), np.full(size, np.inf))
    _deepen(result, valued, np.arange(size), schedule)
    vague = np.flatnonzero(
        (result.error > schedule.accuracy.worst) & np.isfinite(result.mean) & (result.variance < np.inf)
    )
    _deepen(result, lambda resolution, members: replace(valued(resolution, members), log_sd=np.inf), vague, schedule)
    result.variance[vague] = np.nan
    return result


def _deepen(
    result: MeanAndVariance, valued: Callable[[Resolution, Array], NodeValues], members: Array, schedule: Schedule
) -> None:
    reach = 1
    while len(members) and reach <= _MOST_REACH:
        members = _refine(result, valued, members, reach, schedule)
        reach *= 3


def _refine(
    result: MeanAndVariance,
    valued: Callable[[Resolution, Array], NodeValues],
    members: Array,
    reach: int,
    schedule: Schedule,
) -> Array:
    """Raise the level until each member's result settles. Gives those whose tails need more reach first."""
    deeper = np.zeros(len(members), dtype=bool)

    def attempt(level: int, active: Array, unreached: Array | None) -> tuple[Array | None, Array, Array]:
        some = members[active]
        at_nodes = valued(Resolution(level, reach, True), some)
        mean, variance, scale, missed = _weighed(at_nodes, len(active))
        change = np.fmax(_apart(mean, result.mean[some]), _apart(np.sqrt(variance), np.sqrt(result.variance[some])))
        change = np.where(change > INDISTINCT * np.abs(mean), change / scale, 0.0)
        if unreached is None:
            change[:], unreached = 0.0 if schedule.settled and reach == 1 else np.inf, np.empty(len(members))
        if schedule.is_spectral and level == 1 and _is_central(at_nodes, mean, variance) and Shortcut.SPECTRAL.take():
            change = np.minimum(change, 3 * change**1.5 if schedule.is_coarse else 100 * change**2)
        result.mean[some], result.variance[some], unreached[active] = mean, variance, missed
        deeper[active] = (missed > schedule.accuracy.tolerance / 10) & (missed < np.inf) & (reach < _MOST_REACH)
        return unreached, change, deeper[active] | ~(missed < np.inf) | np.isnan(change)

    found = refine(attempt, None, range(schedule.level, _MOST_LEVELS), schedule.accuracy, len(members))
    if found.value is not None:
        result.error[members] = np.maximum(found.error, found.value)
    return members[deeper]


def _is_central(valued: NodeValues, mean: Array, variance: Array) -> bool:
    """Whether faint nodes hold next to none of the variance. A grid's smoothness is checked only where it has mass."""
    nodes = valued.nodes
    faint = (nodes.probe < 0) & (nodes.log_weight < nodes.log_weight.max() - 16)
    owner = nodes.owner[faint]
    squares = np.exp(nodes.log_weight[faint]) * (valued.value[faint] - mean[owner]) ** 2
    return bool((np.bincount(owner, squares, len(mean)) < 1e-4 * variance).all() and np.isfinite(variance).all())


def _apart(new: Array, old: Array) -> Array:
    return np.where(np.isfinite(new), np.fmin(np.abs(new - old), np.inf), 0.0)


def _weighed(valued: NodeValues, size: int) -> tuple[Array, Array, Array, Array]:
    """The mean, the variance, a scale, and the part of that scale which lies beyond the nodes (inf if unknown)."""
    nodes, core = valued.nodes, valued.nodes.probe < 0
    overflowed = (np.isinf(valued.value) & np.isfinite(valued.log_size)) | (
        (valued.log_sd > 340) & (valued.log_sd < np.inf)
    )
    summed = core & ~overflowed & (nodes.log_weight > -np.inf)
    owner, value = nodes.owner[summed] if size > 1 else np.zeros(1, dtype=np.intp), valued.value[summed]

    def total(terms: Array) -> Array:
        return np.bincount(owner, terms, size) if size > 1 else np.full(1, terms.sum(), dtype=float)

    root = np.exp(nodes.log_weight[summed] / 2)  # a weight may underflow where its product with a square does not
    np.maximum(root, 1e-150, out=root, where=np.isinf(value))  # an infinite value counts, however light
    root /= np.sqrt(total(root**2))[owner]
    weight = root**2
    mean = total(weight * value)
    centre = np.where(np.isfinite(mean), mean, 0.0)
    deviation = value - centre[owner]
    correction = total(weight * deviation)
    mean = np.where(np.isfinite(mean), mean + correction, mean)
    variance, spread = total((root * deviation) ** 2) - correction**2, total(weight * np.abs(deviation))
    endless = np.zeros(size, dtype=bool)
    unknown = undefined = total(np.isnan(value)) > 0
    if np.any(valued.log_sd != -np.inf):
        own = np.exp(2 * np.broadcast_to(valued.log_sd, summed.shape)[summed])
        variance += total(weight * own)
        spread += total(weight * np.sqrt(np.where(own < np.inf, own, 0.0)))
        endless, unknown = total(own == np.inf) > 0, total(np.isnan(value + own) & (own != np.inf)) > 0
    variance = np.maximum(variance, 0)
    missed = np.zeros(size)
    far = ~core | overflowed
    if far.any():
        above, below, squares, first, second = _tails(valued, far, centre, size)
        mean = np.where(above | below, np.where(above, np.inf, 0.0) - np.where(below, np.inf, 0.0), mean)
        variance = np.where(squares, np.inf, variance)
        constant = spread == 0  # which has no scale of its own
        missed = np.where(np.isfinite(mean), np.exp(first) / (spread + constant), 0.0)
        missed = np.nan_to_num(np.fmax(missed, np.exp(second) / (variance + constant)), nan=0.0, posinf=1.0)
    unknown = unknown & ~(endless & ~undefined) & ~np.isinf(mean)
    variance = np.where(np.isfinite(mean) & ~endless, variance, np.inf)
    missed = np.where(unknown, np.inf, missed * np.isfinite(mean))
    return mean, variance, np.where(np.isfinite(variance), np.sqrt(variance), spread) + (spread == 0), missed


def _tails(valued: NodeValues, far: Array, centre: Array, size: int) -> tuple[Array, Array, Array, Array, Array]:
    """Whether the positive part, the negative part and the square diverge; the log sizes of the far terms."""
    nodes, value, log_size = replace(valued.nodes, values={})[far], valued.value[far], valued.log_size[far]
    log_sd = np.broadcast_to(valued.log_sd, far.shape)[far]
    log_sd[~(log_sd < np.inf)] = -np.inf
    either_way = log_sd if valued.two_sided else -np.inf
    sides = [np.logaddexp(np.where(other, -np.inf, log_size), either_way) for other in (value < 0, value > 0)]
    known = ~np.isnan(value) & (log_size < np.inf)
    terms, probing = np.array([*sides, np.logaddexp(2 * log_size, 2 * log_sd)]), known & (nodes.probe >= 0)
    above, below, squares = diverges(nodes[probing], terms[:, probing], size)
    log_deviation = np.where(np.isfinite(value), np.log(np.abs(value - centre[nodes.owner])), log_size)
    log_deviation = np.where(known, np.logaddexp(log_deviation, log_sd), -np.inf)
    first, second = (segment_log_sum(nodes.log_weight + k * log_deviation, nodes.owner, size) for k in (1, 2))
    return above, below, squares, first, second
