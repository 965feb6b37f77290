import mpmath as mp
import numpy as np
import pytest

from propto.numerics.special import incomplete


@pytest.mark.parametrize("shape", [9e4, 2e5, 1e8, 1e12])
@pytest.mark.parametrize("sds", [3.9, 6, 25, 40])
def test_the_gamma_keeps_its_lower_tail_at_huge_shapes(shape, sds):
    x, sd = shape - sds * shape**0.5, shape**0.5
    with mp.workdps(40):
        a, end = mp.mpf(shape), mp.mpf(x)
        ratio = mp.quad(lambda d: mp.exp((a - 1) * mp.log1p(-d / end) + d), np.array([0, 1, 4, 16, 48]) * sd / sds)
        expected = float((a - 1) * mp.log(end) - end - mp.loggamma(a) + mp.log(ratio))
    assert incomplete.log_gamma_lower(shape, x) == pytest.approx(expected, rel=1e-9)
    assert incomplete.log_gamma_upper(shape, x) == pytest.approx(np.log1p(-np.exp(expected)), rel=1e-8, abs=1e-300)


@pytest.mark.parametrize(("a", "b", "x"), [(300, 2, 0.15), (2.5, 40, 1e-100), (1000, 1000, 0.17), (1, 3, 1e-240)])
def test_the_beta_and_its_logarithm_are_right_in_the_deepest_tails(a, b, x):
    expected = mp.betainc(a, b, 0, x, regularized=True)
    assert incomplete.log_beta_lower(a, b, x) == pytest.approx(float(mp.log(expected)), rel=1e-13)
    found = incomplete.beta_below(*np.array([[a], [b], [x]], dtype=float))
    assert found == pytest.approx(float(expected), rel=1e-11, abs=0)
