"""Integrating a log density that is proved concave, and so has one peak and needs no search.

Safeguarded Newton steps find the peak. If only the integral is wanted, a trapezoid rule on a sinh scale about it
usually gives that. For a whole law, the points on each side where the density has fallen far enough are found too.
"""

import numpy as np

from propto.arrays import Array
from propto.engines.quadrature.log_density import Curves
from propto.engines.quadrature.mass_search import Cover
from propto.numerics.tolerances import ROUNDING

_SHOULDER = 7.5  # the fall in log density at which each side is cut in two
_STRETCH = 3.0
_TRAPEZOIDS = ((0.42, 16), (0.3, 30))  # the step, and the points on each side


def summit(batch: Curves, concave: Array) -> tuple[Array, Array, Array]:
    """Each concave member's peak, to a small part of its width; that width, or NaN if there is none; and the height."""
    peak, width, height = np.zeros(batch.size), np.full(batch.size, np.nan), np.zeros(batch.size)
    active = np.flatnonzero(concave)
    u, last = np.zeros((2, len(active)))
    low, high = np.full(len(active), -np.inf), np.full(len(active), np.inf)
    for _ in range(120):
        if not len(active):
            break
        value, slope, bend = batch.slopes(u, active)
        step = slope / np.abs(bend)
        found = (slope * step < 0.01) & np.isfinite(value) & np.isfinite(bend)
        if found.any():
            done = active[found]
            peak[done], width[done], height[done] = u[found], (-bend[found]) ** -0.5, value[found]
            active = active[~found]
            u, last, low, high, slope, step = (each[~found] for each in (u, last, low, high, slope, step))
        rising = np.where(np.isnan(slope), last < 0, slope > 0)  # an overflow means that the last step went too far
        low, high = np.where(rising, u, low), np.where(rising, high, u)
        crawling = ~(np.abs(step) < 0.7 * np.abs(last))  # as on the steep side of an exponential
        stride = np.fmin(
            np.where(crawling, np.fmax(np.abs(step), 2 * np.abs(last)), np.abs(step)), 3 + 8 * np.abs(last)
        )
        target = u + np.where(rising, stride, -stride)
        halve = np.isfinite(high - low) & (crawling | (target <= low) | (target >= high))
        target = np.where(halve, (low + high) / 2, target)
        u, last = target, target - u
        if (stuck := last == 0).any():  # narrower than floats can resolve
            width[active[stuck]], active = 0.0, active[~stuck]
            u, last, low, high = (each[~stuck] for each in (u, last, low, high))
    return peak, width, height


def quick_log_mass(batch: Curves, rough: bool) -> tuple[Array, Array]:
    """By the trapezoid rule about each concave member's peak, and which members need more care than that.

    If a `rough` value will do, no concave member does.
    """
    concave = batch.is_concave()
    peak, width, height = summit(batch, concave)
    log_mass = np.full(batch.size, np.nan)
    noise = ROUNDING * (np.abs(height) + np.abs(peak) / width)
    for anchored, chosen in ((False, noise < 1e-9), (True, (noise >= 1e-9) & (noise < 0.1))):
        active = np.flatnonzero(chosen)
        for step, count in _TRAPEZOIDS:
            if not len(active):
                break
            t = step * np.arange(-count, count + 1)
            slope, alternate = step * np.cosh(t / _STRETCH), (-1.0) ** np.arange(len(t))
            offset, centre = width[active, None] * (_STRETCH * np.sinh(t / _STRETCH)), peak[active, None]
            if anchored:
                density = np.exp(batch.rises(offset, centre, active))
            else:
                density = np.exp(batch.values(centre + offset, active) - height[active, None])
            mass, wobble = (density @ np.column_stack([slope, slope * alternate])).T
            ends = (density[:, 0] + density[:, -1]) * slope[0]
            good = (np.abs(wobble) < 2e-5 * mass) & (ends < 1e-10 * mass)  # halving the step squares the error
            log_mass[active[good]] = (np.log(mass * width[active]) + height[active])[good]
            active = active[~good]
    left = np.isnan(log_mass)
    if rough:
        return np.where(left, height + np.log(np.sqrt(2 * np.pi) * width), log_mass), ~concave
    return log_mass, left & (width != 0) & ~(noise >= 0.1)


def concave_cover(batch: Curves, concave: Array, depth: float) -> tuple[Cover, Array]:
    """Four intervals for each member, and which members they cover. The rest, such as improper ones, have none."""
    peak, width, height = summit(batch, concave)
    falls = np.array([depth, _SHOULDER, _SHOULDER, depth])
    least, most = np.array([1.0, 0.7, 0.7, 1.0]), np.array([1.8, 1.3, 1.3, 1.8])
    aims = falls * np.array([1.2, 1.0, 1.0, 1.2])
    offsets = width[:, None] * np.sqrt(2 * aims) * np.array([-1, -1, 1, 1])
    near, far = np.zeros(offsets.size), np.full(offsets.size, np.inf)
    flat, active = offsets.reshape(-1), np.flatnonzero(np.abs(offsets) > 0)
    for _ in range(30):
        if not len(active):
            break
        owner, place = np.divmod(active, 4)
        offset = flat[active]
        value, slope, _ = batch.slopes(peak[owner] + offset, owner)
        fall = height[owner] - value
        ratio = fall / falls[place]
        wrong = ~((ratio >= least[place]) & (ratio <= most[place]))
        active, offset, fall, slope, aim = active[wrong], offset[wrong], fall[wrong], slope[wrong], aims[place[wrong]]
        distance, short = np.abs(offset), fall < aim
        near[active[short]], far[active[~short]] = distance[short], distance[~short]
        moved = distance * (aim / fall) ** (fall / np.abs(offset * slope))  # Newton's step on log-log axes
        a, b = near[active], far[active]
        halfway = np.where(a == 0, b / 8, np.where(b == np.inf, a * 8, np.sqrt(a * b)))
        flat[active] = np.copysign(np.where((moved > a) & (moved < b), moved, halfway), offset)
    covered = width > 1e-15 * np.abs(peak)
    covered[active // 4] = False
    edges = (peak[:, None] + np.insert(offsets, 2, 0.0, axis=1))[covered]
    owner = np.repeat(np.flatnonzero(covered), 4)
    fine, nothing = np.zeros(batch.size, dtype=int), np.full(batch.size, -np.inf)
    return Cover(owner, edges[:, :-1].ravel(), edges[:, 1:].ravel(), peak, width, fine, nothing), covered
