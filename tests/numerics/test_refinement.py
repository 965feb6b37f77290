import math

import numpy as np
import pytest

from propto.numerics.refinement import OverBudgetError, SkippedLevelError, refine
from propto.numerics.tolerances import ErrorLimits


def along(sequences, accuracy, levels=range(30)):
    """Refines quantities whose values at each level are given by functions."""

    def attempt(level, active, values):
        fresh = np.array([sequences[n](level) for n in active])
        change, values[active] = np.abs(fresh - values[active]), fresh
        return values, change, False

    return refine(attempt, np.full(len(sequences), np.nan), levels, accuracy, len(sequences))


def trapezoid(f):
    def at(level):
        x = np.linspace(0, 1, 2 ** (level + 1) + 1)
        return np.trapezoid(f(x), x)

    return at


def test_each_integral_is_refined_only_until_it_is_within_its_stated_error():
    found = along([trapezoid(f) for f in (lambda x: 2 * x, np.exp, np.sqrt)], ErrorLimits(1e-6, 1e-4))
    assert (np.abs(found.value - [1, math.e - 1, 2 / 3]) <= found.error).all()
    assert (found.error <= 1e-6).all()
    assert found.usable.all()
    assert 1 == found.level[0] < found.level[1] < found.level[2]


def test_a_lucky_agreement_does_not_end_slow_convergence():
    found = along([lambda level: 2.0 ** -(level - (level == 6))], ErrorLimits(1e-6, 1e-4))
    assert found.value[0] <= found.error[0] <= 1e-6


def test_an_early_agreement_is_stated_with_caution():
    found = along([lambda level: (1.0, 5e-8 + 1e-9, 5e-8)[level]], ErrorLimits(1e-6, 1e-4))
    assert found.error[0] == pytest.approx(1e-7)


@pytest.mark.parametrize(("last", "usable"), [(-1, False), (0, False), (3, False), (4, True)])
def test_where_the_budget_ends_the_error_decides_whether_the_value_is_usable(last, usable):
    def at(level):
        if level > last:
            raise OverBudgetError
        return 4.0**-level

    assert along([at], ErrorLimits(1e-9, 0.02)).usable[0] == usable


def test_skipped_levels_are_passed_over():
    def at(level):
        if level % 2:
            raise SkippedLevelError
        return 1.0

    found = along([at], ErrorLimits(1e-9, 1e-6))
    assert (found.level[0], found.error[0]) == (2, 0.0)


def test_a_final_value_is_not_refined_again():
    found = refine(lambda level, active, _: (level, 0.5, True), None, range(3, 9), ErrorLimits(1e-9, 0.1))
    assert (found.value, found.error[0], found.usable[0]) == (3, 0.5, False)
