"""Roots of many functions at once, and the least integer or float at which a condition holds.

`bracketed` needs only values, and uses Chandrupatla's mixture of bisection and inverse quadratic interpolation.
`invert` has slopes too, and tries Newton's method first. Both evaluate each function only until its own root is found.
`first_integer` is a binary search, and `first_float` runs it over the floats in their order.
"""

from collections.abc import Callable

import numpy as np

from propto.arrays import Array, Numbers

_MAGNITUDE = np.int64(2**63 - 1)
_ARITHMETIC_STEPS = 8  # after these, bisection halves the count of floats in the bracket instead of its width
_TRUSTED_STEPS = 16  # after these, every other step bisects, so 128 more finish any bracket
_NEWTON_STEPS = 10
_BEND = 10.0  # the most that a slope is taken to change, relatively, over the shortest length in sight


def bracketed(
    f: Callable[[Array, Array], Array],
    low: Array,
    high: Array,
    f_low: Array | None = None,
    f_high: Array | None = None,
    *,
    xtol: Numbers = 0.0,
) -> Array:
    """Where f passes between f <= 0 and f > 0, in either direction, by Chandrupatla's method.

    `f(x, active)` gives the values for the elements whose indices are `active`. A bracket that closes to adjacent
    floats gives the upper one. An exact zero ends the search, unless f was already zero at an end.
    """
    active = np.arange(len(low))
    root = np.empty(len(low))
    if not len(low):
        return root
    new, far = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    with np.errstate(all="ignore"):
        f_new = f(new, active) if f_low is None else f_low
        f_far = f(far, active) if f_high is None else f_high
        old, f_old = new, f_new
        margin = np.full(len(low), 0.5) * xtol
        for step in range(_TRUSTED_STEPS + 132):
            left, right = np.minimum(new, far), np.maximum(new, far)
            first, last = np.nextafter(left, right), np.nextafter(right, left)
            wide = first < right
            zero = (f_new == 0) & (f_old != 0)
            going = wide & (right - left > 2 * margin) & ~zero
            if not going.all():
                root[active] = np.where(wide | zero, np.where(np.abs(f_new) <= np.abs(f_far), new, far), right)
                keep = going.nonzero()[0]
                if not len(keep):
                    break
                state = (active, margin, new, far, old, f_new, f_far, f_old, left, right, first, last)
                active, margin, new, far, old, f_new, f_far, f_old, left, right, first, last = (v[keep] for v in state)
            x = _middle(left, right, step)
            if step and (step < _TRUSTED_STEPS or step % 2):
                x = _interpolated(new, far, old, f_new, f_far, f_old, x)
            x = np.minimum(np.maximum(x, np.maximum(first, left + margin)), np.minimum(last, right - margin))
            f_x = f(x, active)
            same = (f_x > 0) == (f_new > 0)
            old, f_old = np.where(same, new, far), np.where(same, f_new, f_far)
            far, f_far = np.where(same, far, new), np.where(same, f_far, f_new)
            new, f_new = x, f_x
    return root


def _interpolated(new: Array, far: Array, old: Array, f_new: Array, f_far: Array, f_old: Array, other: Array) -> Array:
    """Inverse quadratic interpolation where it is monotone over the bracket, and `other` elsewhere."""
    rise, whole_rise = f_new - f_far, f_old - f_far
    run, share = (new - far) / (old - far), rise / whole_rise
    x = new + f_new / whole_rise * ((far - new) * (f_old / rise) + (old - new) * (f_far / (f_old - f_new)))
    return np.where((share * share < run) & ((1 - share) ** 2 < 1 - run) & np.isfinite(x), x, other)


def _middle(left: Array, right: Array, step: int) -> Array:
    middle: Array = 0.5 * left + 0.5 * right
    finite = np.isfinite(middle)
    if step < _ARITHMETIC_STEPS and finite.all():
        return middle
    by_count = _reordered(_halfway(_reordered(left.view(np.int64)), _reordered(right.view(np.int64)))).view(np.float64)
    return np.where(finite, middle, by_count) if step < _ARITHMETIC_STEPS else by_count


def _reordered(bits: Array) -> Array:
    """Turns the bits of floats into integers in the same order, and back."""
    reordered: Array = bits ^ ((bits >> 63) & _MAGNITUDE)
    return reordered


def _halfway(a: Array, b: Array) -> Array:
    """The mean of integers, rounded down, without overflow."""
    halfway: Array = (a >> 1) + (b >> 1) + (a & b & 1)
    return halfway


def first_integer(holds: Callable[[Array, Array], Array], low: Array, high: Array, guess: Array | None = None) -> Array:
    """The least integer above `low` at which a condition holds that stays true from there on; `high` if none is less.

    `holds(n, going)` answers for the elements that the mask `going` marks, and `n` has a value for every element.
    From a `guess` the search gallops: it steps away by twice as much each time.
    """
    reach = 0
    while (going := low + 1 < high).any():
        probe = _halfway(low, high)
        if guess is not None:
            probe, reach = probe.clip(guess - reach, guess + reach).clip(low + 1, high - 1), max(2 * reach, 1)
        probe, passed = np.where(going, probe, high), np.ones(going.shape, dtype=bool)
        passed[going] = holds(probe, going)
        low, high = np.where(passed, low, probe), np.where(passed, probe, high)
    return high


def first_float(holds: Callable[[Array], Array], lower: Array, upper: Array) -> Array:
    """The same among the floats from `lower` to `upper`, in at most 64 steps."""
    low, high = (_reordered(np.array(end).view(np.int64)) for end in (lower, upper))
    rank = first_integer(lambda n, going: holds(_reordered(n).view(float))[going], low - 1, high)
    return np.asarray(_reordered(rank).view(float) + 0.0)


def invert(
    value_and_slope: Callable[[Array, Array], tuple[Array, Array]],
    target: Array,
    start: Numbers,
    scale: Numbers,
    lower: Numbers,
    upper: Numbers,
    *,
    tolerance: float,
) -> Array:
    """The least x between `lower` and `upper` with F(x) >= target, for an increasing F that is costly to evaluate.

    `value_and_slope(x, active)` gives F and F'. The error is within `tolerance` of the scale, or of the distance to a
    bound where that is less. Newton's method comes first, and bracketing finishes whatever defeats it.
    """
    ones = np.ones(len(target))
    scale, lower, upper = scale * ones, lower * ones, upper * ones
    with np.errstate(all="ignore"):
        root = np.clip(np.where(np.isfinite(start), start, 0.0), lower, upper)
        bracket = np.array([np.nextafter(lower, -np.inf), upper, np.inf * ones, -np.inf * ones])
        rest = _newton(value_and_slope, target, root, scale, lower, upper, bracket, tolerance)
        if not len(rest):
            return root

        def shortfall(x: Array, active: Array) -> Array:
            return _shortfall(target[rest[active]], *value_and_slope(x, rest[active]))

        low, high, f_low, f_high = bracket[:, rest]
        length = np.fmin(scale[rest], np.fmin(low - lower[rest], upper[rest] - high))
        xtol = np.where(np.isfinite(length) & (length > 0), tolerance * length, 0.0)
        root[rest] = bracketed(shortfall, low, high, f_low, f_high, xtol=xtol)
    return root


def _shortfall(target: Array, value: Array, slope: Array) -> Array:
    """How far F is below its target. On a flat stretch at the target it is not zero, as the root is further left."""
    return np.where((value == target) & ~(slope > 0), -5e-324, target - value)


def _newton(
    value_and_slope: Callable[[Array, Array], tuple[Array, Array]],
    target: Array,
    root: Array,
    scale: Array,
    lower: Array,
    upper: Array,
    bracket: Array,
    tolerance: float,
) -> Array:
    """Improves `root` and `bracket` (two ends, and the shortfall at each) in place; gives the unfinished elements."""
    active = np.arange(len(target))
    x, last_x, last_slope = root.copy(), np.nan * root, np.nan * root
    for attempt in range(_NEWTON_STEPS if len(target) else 0):
        value, slope = value_and_slope(x, active)
        goal, reach = target[active], scale[active]
        short = _shortfall(goal, value, slope)
        end = np.where(short > 0, 0, 1)
        bracket[end, active], bracket[end + 2, active] = x, short
        low, high = bracket[0, active], bracket[1, active]
        step = short / slope
        moved, size = x + step, np.abs(step)
        length = np.fmin(reach, np.minimum(x - lower[active], upper[active] - x))
        bend = _BEND * np.fmax(1 / length, slope / np.abs(goal))
        bend = np.fmax(bend, np.abs((slope - last_slope) / (slope * (x - last_x))))
        usable = (moved >= low) & (moved <= high) & (slope > 0) & np.isfinite(slope + moved)
        done = usable & ((size * np.fmin(size * bend, 1.0) <= tolerance * length) | (moved == x))
        root[active] = moved
        if done.all():
            return active[:0]
        stride = reach * 4.0**attempt
        usable &= (moved > low) & (moved < high) & (size <= 4 * stride)
        retreat = np.clip(0.5 * low + 0.5 * high, x - stride, x + stride)
        moved = np.where(usable, moved, np.where(np.isfinite(retreat), retreat, _middle(low, high, 0)))
        keep = (~done).nonzero()[0]
        active, last_x, last_slope = active[keep], x[keep], slope[keep]
        x = np.maximum(moved[keep], lower[active])
    return active
