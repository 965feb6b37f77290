"""Probing a log density far out, to learn whether its integral is finite and where it can be trusted.

It is evaluated at distances that grow faster than geometrically, in logs so that nothing underflows. The density times
the distance stands for the mass around each. If that has stopped falling at the last two that rounding has not
spoilt, the integral diverges. Probes along rays in several dimensions are judged by the same rule.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propto.arrays import Array, Numbers, segment_log_sum
from propto.engines.nodes import RAY_LENGTH, Nodes
from propto.engines.quadrature.log_density import Curves

_LINEAR_DISTANCES = np.array([1, 4, 16, 100, 1e3, 1e4, 1e6, 1e9, 1e12, 1e16, 1e24, 1e32, 1e50, 1e100])
_LOG_DISTANCES = np.array([1, 2, 4, 8, 16, 32, 64, 128, 230, 1e3, 1e4, 1e5, 1e7])
_MODERATE = {True: 1e16, False: 64}  # by whether the coordinate is linear: beyond this, floats may overflow
_FAR = {True: 1e16, False: 16}  # the nearest that a cliff ends the search
_OPAQUE_REACH = {True: 1e32, False: 64}
_MODEST = {True: 1e4, False: 16}
_TELLING = {True: 1e6, False: 16}  # a tail that can be trusted only short of this shows nothing
_LEVEL = 1e-6  # a density in a log coordinate that falls by more, however slowly, may have a finite integral
_LASTING = 25.0  # a log density that has fallen by less than this still has mass
_CLIFF = 1e9  # a fall in log density that nothing further out makes up
_LEAST_DECAY = 1e-3  # in the log of a tail's mass, between two distances


@dataclass(frozen=True)
class TailProfile:
    """Each member's log density at distances that spread out from near 0: shape (members, distances), in order."""

    u: Array
    values: Array  # NaN where rounding, overflow or an inner integral makes them worthless
    first: Array  # the places in `u` between which the mass must be looked for
    last: Array
    improper: Array
    undefined: Array  # at every distance
    log_beyond: Array  # an estimate of the mass outside those places


def tail_profile(batch: Curves) -> TailProfile:
    curve, members = batch.curve, np.arange(batch.size)
    linear = curve.kind in ("line", "lattice")
    distances, u, raw, noise = _probed(batch, linear)
    finite = np.isfinite(raw)
    trusted = is_trusted(raw, noise)
    ceiling = np.where(trusted, raw, -np.inf)
    ceiling = np.maximum(np.roll(ceiling, 1, axis=1), np.roll(ceiling, -1, axis=1))
    trusted |= finite & (raw + 3 * noise < ceiling - 40)  # noisy, but plainly far below a trusted neighbour
    if curve.is_opaque:
        trusted &= ~_past_a_cliff(np.where(trusted, raw, np.nan), distances, _FAR[linear])
    ended = (raw == -np.inf) if curve.is_opaque else ~finite & (raw != np.inf)
    values = np.where(trusted, raw, np.nan)
    improper = ~trusted.any(axis=1) & (raw == np.inf).any(axis=1)
    endless = (raw == np.inf) & (
        np.abs(distances) <= _MODEST[linear]
    )  # an inner integral that diverges on a whole stretch
    improper |= curve.is_opaque & (endless[:, 1:] & endless[:, :-1] & (u[:, 1:] > u[:, :-1])).any(axis=1)
    log_beyond = np.full(batch.size, -np.inf)
    reach = []
    for limit, step in ((batch.low, -1), (batch.high, 1)):
        side = slice(None, None, step)
        distance = np.abs(distances[side])
        outer, inner = _outermost_two(trusted[:, side])
        following = np.minimum(outer + 1, len(distances) - 1)
        dead = ended[:, side][members, following] & (distance[outer] < _MODERATE[linear])
        closed = np.isfinite(limit) | dead | ~trusted.any(axis=1)
        values[:, side][dead[:, None] & (np.arange(len(distances)) > outer[:, None])] = -np.inf
        mass = values[:, side] + np.log(np.maximum(distance, 0.5))
        decay = np.fmax(mass[members, inner] - mass[members, outer], _LEAST_DECAY)
        level = values[:, side][members, outer] > values[:, side][members, inner] - _LEVEL
        shown = (distance[outer] >= _TELLING[linear]) & (linear | level | (distance[outer] == _LOG_DISTANCES[-1]))
        improper |= ~closed & shown & has_stopped_falling(mass[members, inner], mass[members, outer])
        log_beyond = np.logaddexp(log_beyond, np.where(closed, -np.inf, mass[members, outer] - np.log(decay / 100)))
        end = np.where(dead, following, np.where(closed, len(distances) - 1, outer))
        reach.append(end if step == 1 else len(distances) - 1 - end)
    return TailProfile(u, values, reach[0], reach[1], improper, np.asarray(np.isnan(raw).all(axis=1)), log_beyond)


def _probed(batch: Curves, linear: bool) -> tuple[Array, ...]:
    """Signed distances, the points at them, the values and their noise. Inner integrals stop where the mass does."""
    outward = _LINEAR_DISTANCES if linear else _LOG_DISTANCES
    low, high = batch.low[:, None], batch.high[:, None]

    def within(below: float, above: float) -> tuple[Array, ...]:
        distances = np.concatenate([-outward[outward <= below][::-1], [0.0], outward[outward <= above]])
        u = np.clip(np.clip(0.0, low, high) + distances, low, high)
        return distances, u, *batch.values_and_noise(u, np.arange(batch.size))

    if not batch.curve.is_opaque:
        return within(np.inf, np.inf)
    distances, _, raw, _ = near = within(_OPAQUE_REACH[linear], _OPAQUE_REACH[linear])
    ends = raw[:, [0, -1]]
    lasting = (np.isfinite(ends) & (ends > np.fmax.reduce(raw, axis=1, keepdims=True) - _LASTING)).any(axis=0)
    return within(*np.where(lasting, np.inf, distances[-1])) if lasting.any() and not linear else near


def _past_a_cliff(values: Array, distances: Array, far: float) -> Array:
    """The probes beyond a far one where the density has long vanished: inner integrals break down out there."""
    top = np.fmax.reduce(values, axis=1, keepdims=True)
    past = np.zeros(values.shape, dtype=bool)
    for step in (1, -1):
        outward = values[:, ::step]
        highest = np.fmax.accumulate(outward[:, ::-1], axis=1)[:, ::-1]  # from each probe on
        cliff = (outward == highest) & (highest < top - _CLIFF) & (step * distances[::step] >= far)
        past[:, ::step][:, 1:] |= np.logical_or.accumulate(cliff, axis=1)[:, :-1]
    return past


def is_trusted(values: Array, noise: Array) -> Array:
    return np.asarray(np.isfinite(values) & ~(noise > 0.01 + 1e-3 * np.abs(values)))


def has_stopped_falling(inner: Array, outer: Array) -> Array:
    """Whether log masses at two distances show a divergent sum. Where rounding hides the difference, they do not."""
    return np.asarray(outer > inner - _LEAST_DECAY + 1e-14 * np.abs(inner))


def _outermost_two(usable: Array) -> tuple[Array, Array]:
    """The places of the last and the second last true entries along the last axis; 0 where there are none."""
    places = np.where(usable, np.arange(usable.shape[-1]), 0)
    last = places.max(axis=-1)
    return last, np.where(places < last[..., None], places, 0).max(axis=-1)


def diverges(probes: Nodes, log_term: Numbers = 0.0, size: int = 1) -> Array:
    """For each owner: whether along some ray the weighted terms have stopped falling by the last two probes.

    Several kinds of term may be stacked along a first axis, which the answer then has too.
    """
    rays, logs = int(probes.probe.max(initial=0)) // RAY_LENGTH + 1, probes.log_weight + log_term
    cell, cells = probes.owner * (rays * RAY_LENGTH) + probes.probe, size * rays * RAY_LENGTH
    seen = np.bincount(cell, minlength=cells).reshape(-1, RAY_LENGTH) > 0
    ends = np.array(_outermost_two(seen)) + np.arange(0, cells, RAY_LENGTH)
    kinds = cells * np.arange(len(logs) if logs.ndim > 1 else 1)[:, None]
    sums = segment_log_sum(logs.ravel(), (kinds + cell).ravel(), len(kinds) * cells)
    level = (seen.sum(axis=1) > 1) & has_stopped_falling(sums[kinds + ends[1]], sums[kinds + ends[0]])
    return np.asarray(level.reshape(*logs.shape[:-1], size, rays).any(axis=-1))
