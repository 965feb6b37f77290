import math

import numpy as np
import pytest

from propto.numerics.roots import first_float, first_integer


@pytest.mark.parametrize("miss", [None, 0, 3, -700, 10**6])
def test_the_first_integer_is_the_ceiling_of_a_square_root(miss):
    squares = np.array([0, 1, 2, 99, 100, 101, 10**8 + 1, 10**15])
    roots = np.minimum([math.isqrt(n - 1) + 1 if n else 0 for n in squares.tolist()], 10**6)
    guess = None if miss is None else roots + miss
    found = first_integer(lambda n, going: (n * n >= squares)[going], np.full(8, -1), np.full(8, 10**6), guess)
    assert found.tolist() == roots.tolist()


def test_a_right_guess_takes_two_probes():
    probes = []

    def holds(n, _):
        probes.append(n[0])
        return n >= 5000

    first_integer(holds, np.array([-1]), np.array([10**9]), np.array([5000]))
    assert probes == [5000, 4999]


@pytest.mark.parametrize("wanted", [np.array([[-1e308, -1.5, -5e-324], [0.0, 1e-310, np.pi]]), np.array(0.1)])
def test_the_first_float_is_exact(wanted):
    lower, upper = np.full(wanted.shape, -np.inf), np.full(wanted.shape, np.inf)
    assert np.array_equal(first_float(lambda x: x >= wanted, lower, upper), wanted)
    assert np.array_equal(first_float(lambda x: x > wanted, lower, upper), np.nextafter(wanted, np.inf))
