from itertools import product

import numpy as np
import pytest
from random_expressions import mp

from propto.algebra.folded_logs import log1p_totals
from propto.algebra.functions import FUNCTIONS

REALS = [-1e9, -700, -45, -21, -19, -3, -0.5, 1e-9, 0.9, 1.1, 7, 30, 199, 201, 700, 1e9]


def value(op, *args):
    with np.errstate(all="ignore"):
        return FUNCTIONS[op].evaluate(*args)


def check(op, function, points, rel, absolute=1e-300):
    expected = [float(function(*map(mp.mpf, point))) for point in points]
    assert value(op, *np.array(points, dtype=float).T) == pytest.approx(expected, rel=rel, abs=absolute)
    assert [value(op, *map(float, point)) for point in points] == pytest.approx(expected, rel=rel, abs=absolute)


def mills(z):
    return mp.npdf(z) / mp.ncdf(z)


def bessel_ratio(x):
    return mp.besseli(1, x) / mp.besseli(0, x)


@pytest.mark.parametrize(
    ("op", "function", "rel"),
    [
        ("softplus", lambda z: mp.log1p(mp.exp(z)), 1e-15),
        ("expit", lambda z: 1 / (1 + mp.exp(-z)), 1e-15),
        ("lorentz", lambda z: z / (1 + z * z), 1e-15),
        ("mills", mills, 3e-13),
        ("mills_slope", lambda z: mills(z) * (z + mills(z)), 3e-13),
        ("log_i0", lambda x: mp.log(mp.besseli(0, x)), 1e-14),
        ("bessel_ratio", bessel_ratio, 1e-14),
        ("bessel_slope", lambda x: 1 - bessel_ratio(x) / x - bessel_ratio(x) ** 2, 1e-10),
    ],
)
def test_functions_of_any_real(op, function, rel):
    check(op, function, [(z,) for z in REALS], rel)


def test_limits_at_infinity():
    ends = np.array([-np.inf, np.inf])
    limits = {"softplus": [0, np.inf], "expit": [0, 1], "mills_slope": [1, 0], "log_i0": [np.inf, np.inf]}
    assert {op: value(op, ends).tolist() for op in limits} == limits
    assert value("logaddexp", ends[:, None], ends).tolist() == [[-np.inf, np.inf], [np.inf, np.inf]]
    assert value("lpoch", np.array([0, 0, np.inf, np.inf]), np.array([0, 2, 0, 2])).tolist() == [0, -np.inf, 0, np.inf]


def test_sums_and_differences_of_exponentials():
    check("logaddexp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), list(product(REALS, REALS)), 1e-14)
    check("log1mexp", lambda a: mp.log1p(-mp.exp(a)), [(-abs(z),) for z in REALS], 1e-15)


@pytest.mark.parametrize(
    ("op", "function"),
    [("lpoch", mp.loggamma), ("digamma_step", mp.digamma), ("trigamma_step", lambda x: mp.psi(1, x))],
)
def test_steps_of_gamma_functions(op, function):
    def step(a, k):
        with mp.workdps(40 + max(0, int(mp.log10(a)))):
            return function(a + k) - function(a)

    starts = [1e-3, 0.7, 14.9, 15, 120, 1e6, 1e15, 1e100, *[1e300] * (op == "lpoch")]
    points = [(a, k) for a in starts for k in (0, 0.5, 3, -0.6, 1e3, 1e13, -0.75 * a) if a + k > 0]
    check(op, step, [*points, (1e15, 32 - 1e15)], 3e-14)
    if op == "lpoch":
        check(op, step, list(product(starts, [1e-12, -1e-5, 0.06])), 1e-14)


def test_lpoch_of_a_column_and_a_row():
    a, k = np.array([[0.5], [20], [1e12]]), np.arange(5)
    expected = np.cumsum(np.log(a + k), axis=1)
    assert value("lpoch", a, k + 1) == pytest.approx(expected, rel=1e-14)


def log_share(part, other):
    return mp.log(part) if part < 0.5 else mp.log1p(-other)


def test_incomplete_gamma_functions():
    def tails(a, x):
        lower = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
        return lower, mp.gammainc(a, x, regularized=True)

    points = [*product([1e-3, 0.5, 3, 40, 2000], [1e-200, 1e-3, 1, 50, 900, 5000, 1e5]), (1e5, 88_000), (1e5, 113_000)]
    check("log_gamma_lower", lambda a, x: log_share(*tails(a, x)), points, 1e-11)
    check("log_gamma_upper", lambda a, x: log_share(*tails(a, x)[::-1]), points, 1e-11)
    assert value("log_gamma_lower", 2.0, np.array([0, np.inf])).tolist() == [-np.inf, 0]
    assert value("log_gamma_upper", 2.0, np.array([0, np.inf])).tolist() == [0, -np.inf]


def test_incomplete_beta_function():
    def lower(a, b, x):
        return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)

    def expected(a, b, x):
        return mp.log(lower(a, b, x)) if x < a / (a + b) else mp.log1p(-lower(b, a, 1 - x))

    points = [*product([0.5, 3, 900], [0.5, 3, 900], [1e-40, 0.01, 0.3, 0.999]), (1e5, 1e5, 0.455), (1e6, 2.5, 0.999)]
    check("log_beta_lower", expected, points, 1e-11)
    assert value("log_beta_lower", 2.0, 3.0, np.array([0, 1.0])).tolist() == [-np.inf, 0]


def test_softplus_keeps_the_digits_of_single_precision_far_below_zero():
    z = np.float32([-80, -30, -17, -16, -9.5, -3, 0, 2, 17, 39, 41, 1e9])
    found = value("softplus", z)
    assert found.dtype == np.float32
    assert found == pytest.approx([float(mp.log1p(mp.exp(float(each)))) for each in z], rel=5e-7, abs=0)


@pytest.mark.parametrize("rows", [8, 9, 23, 100])
@pytest.mark.parametrize("log_size", [-300, -20, 0, 60, 300, 690])
def test_folded_logarithms_keep_their_digits(rows, log_size):
    x = np.exp(log_size + np.random.default_rng(rows).normal(size=(rows, 2)))
    expected = [float(sum(mp.log1p(mp.mpf(each)) for each in column)) for column in x.T]
    assert log1p_totals(x) == pytest.approx(expected, rel=2e-15, abs=0)
    x[3, 1] = np.inf
    assert log1p_totals(x) is None
