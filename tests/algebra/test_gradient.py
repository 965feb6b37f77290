import numpy as np
import pytest
from scipy import special

from propto.algebra import build
from propto.algebra.build import call
from propto.algebra.gradient import Tape
from propto.algebra.node import Rows
from propto.algebra.tables import Table

a, b, x, group = map(build.symbol, ("a", "b", "x", "group"))
ROWS = Rows("rows", ("x",))


def test_a_sum_in_each_group_with_an_empty_group_and_a_row_of_no_weight():
    column, weight, owner = np.array([1.0, -2, np.inf, 3]), np.array([2.0, 1, 0, 0.5]), np.array([0, 0, 2, 2])
    table = Table({"x": column}, weight, np.array([0, 2, 2, 4]))
    tape = Tape({"rows": table, "group": np.arange(3)}, {"a": np.zeros(3), "b": np.float64(0)})
    output = tape.total(build.total(ROWS, call("softplus", a + b * x), group) - a**2, np.ones(3))
    at, slope = np.array([0.3, -1, 2]), np.float64(0.7)
    value, slopes = tape.gradient(output, {"a": at, "b": slope})
    column, weight, owner = column[weight > 0], weight[weight > 0], owner[weight > 0]
    z = at[owner] + slope * column
    assert value == pytest.approx(weight @ np.logaddexp(0, z) - at @ at, rel=1e-14)
    assert slopes["a"] == pytest.approx(np.bincount(owner, weight * special.expit(z), 3) - 2 * at, rel=1e-14)
    assert slopes["b"] == pytest.approx(weight @ (column * special.expit(z)), rel=1e-14)


def test_entries_that_are_picked_twice_count_twice():
    tape = Tape({}, {"a": np.zeros(3)})
    output = tape.total(tape.picked(a, np.array([2, 0, 2])) ** 3, np.ones(3))
    assert list(tape.gradient(output, {"a": np.array([1.0, 2, 3])})[1]["a"]) == [3, 0, 54]


def test_operations_with_no_known_derivative_are_differenced():
    tape = Tape({}, {"a": np.float64(1), "b": np.float64(1)})
    output = tape.named(build.opaque(lambda _, u: np.sinh(u), a * b) + call("log_gamma_upper", a, 2))
    slopes = tape.gradient(output, {"a": np.float64(1), "b": np.float64(0.5)})[1]
    of_the_tail = np.log(2) + np.exp(2) * special.exp1(2) + np.euler_gamma
    assert slopes["a"] == pytest.approx(0.5 * np.cosh(0.5) + of_the_tail, rel=1e-8)
    assert slopes["b"] == pytest.approx(np.cosh(0.5), rel=1e-8)
