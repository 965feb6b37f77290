from typing import NamedTuple

import numpy as np
import pytest

from propto.numerics.gauss_legendre import ORDER, gauss, to_powers, to_running_totals, to_series
from propto.numerics.subdivision import subdivide

POWERS = np.array([2.0, 0.5, -0.5])


class Intervals(NamedTuple):
    owner: np.ndarray
    left: np.ndarray
    right: np.ndarray


def integrals_of_powers(rounds, most):
    """Over [0, 1]: the values, their errors, and the total width and the count of the intervals kept."""

    def rule(at, order):
        (nodes, weights), half = gauss(order), (at.right - at.left) / 2
        return (at.left[:, None] + half[:, None] * (1 + nodes)) ** POWERS[at.owner, None] @ weights * half

    def examine(at):
        error = np.abs((value := rule(at, 16)) - rule(at, 4))
        return np.array([value, error, at.right - at.left, np.ones(len(value))]), error > 1e-12, most

    def halve(at, _, rough):
        owner, left, right = (each[rough] for each in at)
        return Intervals(np.tile(owner, 2), np.append(left, (left + right) / 2), np.append((left + right) / 2, right))

    totals = np.zeros((3, 4))
    for at, found, kept in subdivide(Intervals(np.arange(3), np.zeros(3), np.ones(3)), examine, halve, rounds):
        np.add.at(totals, at.owner[kept], found.T[kept])
    return totals.T


def test_each_integral_is_divided_only_as_far_as_it_needs():
    value, _, _, count = integrals_of_powers(100, np.inf)
    assert value == pytest.approx(1 / (POWERS + 1), abs=1e-12)
    assert 1 == count[0] < count[1] < count[2]


@pytest.mark.parametrize(("rounds", "most"), [(1, np.inf), (6, np.inf), (100, 1)])
def test_when_the_budget_ends_nothing_is_lost_and_the_error_shows(rounds, most):
    value, error, width, _ = integrals_of_powers(rounds, most)
    assert width.tolist() == [1, 1, 1]
    assert (np.abs(value - 1 / (POWERS + 1)) <= error + 1e-15).all()
    assert error[2] > 1e-3


def test_the_polynomial_through_the_nodes_has_the_right_powers_and_integrals():
    x = gauss()[0]
    assert (x**3 - 2 * x) @ to_series() @ to_powers() == pytest.approx([0, -2, 0, 1] + [0] * (ORDER - 4), abs=1e-5)
    assert np.exp(x) @ to_running_totals() == pytest.approx(np.exp(x) - np.exp(-1), abs=1e-13)
