"""Refining an approximation until two successive levels agree.

The change from one level to the next estimates the error. Two levels can agree by luck, so there are two guards.
After the first three levels convergence has proved slow, and is then often erratic, so the error counts as at least
a quarter of the previous change. And the error that is stated allows for an agreement up to a hundred times better
than the truth, within four tolerances or the largest change among the others. Many quantities are refined at once,
each only until it has settled.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from propto.arrays import Array, Numbers
from propto.numerics.tolerances import ErrorLimits

Value = TypeVar("Value")


class OverBudgetError(Exception):
    """The work asked for would take too long or too much memory."""


class SkippedLevelError(Exception):
    """There is no approximation at this level, though there is at a later one."""


class Refined(NamedTuple, Generic[Value]):
    value: Value
    error: Array  # of each quantity, in the units of its changes; infinite if no level could be computed
    level: Array  # the last that was computed for each
    usable: Array  # whether the error is within the worst that is allowed


def refine(
    attempt: Callable[[int, Array, Value], tuple[Value, Numbers, Array | bool]],
    value: Value,
    levels: range,
    accuracy: ErrorLimits,
    size: int = 1,
) -> Refined[Value]:
    """`attempt(level, active, value)` improves the value for the quantities whose indices are `active`.

    It also gives how far each of those changed (infinite or NaN at first), and which no finer level could improve.
    """
    active, last = np.arange(size), np.zeros(size, dtype=int)
    stated, previous = np.full(size, np.inf), np.zeros(size)
    for level in levels:
        try:
            value, change, final = attempt(level, active, value)
        except SkippedLevelError:
            continue
        except OverBudgetError:
            break
        expected = previous[active] / 4
        is_slow = level > max(levels.start, 0) + 2 * levels.step
        error = np.maximum(change, expected if is_slow else np.zeros(len(active)))
        largest = min(np.fmax.reduce(error, initial=4 * accuracy.tolerance), accuracy.worst)
        stated[active] = np.maximum(error, np.fmin(expected, np.minimum(100 * error, largest)))
        previous[active], last[active] = change, level
        active = active[~((error <= accuracy.tolerance) | final)]
        if not len(active):
            break
    return Refined(value, stated, last, stated <= accuracy.worst)
