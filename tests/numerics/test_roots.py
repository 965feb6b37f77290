import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from propto.numerics.roots import bracketed, invert

ROOTS = np.array([-3e250, -1.5, 0.0, 1e-290, 0.3, 7e200])


def counted(function):
    def wrapped(x, active):
        wrapped.calls += 1
        with np.errstate(all="ignore"):
            return function(x, active)

    wrapped.calls = 0
    return wrapped


def test_smooth_roots_take_few_steps():
    cubes = np.array([0.01, 2.0, 700.0])
    f = counted(lambda x, active: x**3 - cubes[active])
    assert_allclose(bracketed(f, np.zeros(3), np.full(3, 10.0)), np.cbrt(cubes), rtol=4e-16)
    assert f.calls < 25


@pytest.mark.parametrize("end", [1e300, np.inf])
@pytest.mark.parametrize(("before", "after"), [(-1, 1), (1, -1), (0, 1), (1, 0), (-1e-9, np.inf)])
def test_jumps_are_found_exactly(end, before, after):
    f = counted(lambda x, active: np.where(x >= ROOTS[active], float(after), float(before)))
    assert_array_equal(bracketed(f, np.full(6, -end), np.full(6, end)), ROOTS)
    assert f.calls < 150


def test_a_bracket_over_all_magnitudes():
    roots = np.array([1e-250, 3.0, 1e280])
    found = bracketed(lambda x, active: np.log(x / roots[active]), np.full(3, 1e-300), np.full(3, 1e300))
    assert_allclose(found, roots, rtol=1e-15)


@pytest.mark.parametrize(("offset", "most_calls"), [(1e-7, 1), (1e-3, 2), (0.1, 5), (50, 40)])
def test_newton_spends_few_evaluations(offset, most_calls):
    q = np.array([0.025, 0.4, 0.975])
    f = counted(lambda x, _: (special.ndtr(x), stats.norm.pdf(x)))
    found = invert(f, q, special.ndtri(q) + offset, 1.0, -np.inf, np.inf, tolerance=1e-10)
    assert_allclose(found, special.ndtri(q), rtol=0, atol=1e-10)
    assert f.calls <= most_calls


def test_a_root_next_to_a_bound():
    f = counted(lambda x, _: (x**0.01, 0.01 * x**-0.99))
    assert_allclose(invert(f, np.array([0.01]), 0.5, 1.0, 0.0, 1.0, tolerance=1e-10), 1e-200, rtol=1e-10)


def test_flat_stretches_and_jumps():
    def stairs(x, _):
        return np.minimum(x, 1) + (x >= 2) * (x - 1) + 0.5, 1.0 * ((x < 1) | (x >= 2))

    found = invert(stairs, np.array([0.2, 1.5, 2.0, 3.0]), 1.5, 1.0, 0.0, 9.0, tolerance=1e-12)
    assert_allclose(found, [0, 1, 2, 2.5], rtol=1e-12)
