import numpy as np
import pytest
from random_expressions import cases, mp

from propto.algebra import Intractable, build
from propto.algebra.build import call, symbol
from propto.algebra.calculus import derivative
from propto.algebra.node import Rows, Variable
from propto.algebra.program import evaluate
from propto.algebra.tables import Table

x, t = symbol("x"), symbol("t")
STEP = mp.mpf("1e-12")


def central(function, at, order):
    terms = [(-1) ** j * mp.binomial(order, j) * function(at + (order / 2 - j) * STEP) for j in range(order + 1)]
    return float(mp.fsum(terms) / STEP**order)


@pytest.mark.parametrize("breaks", [False, True])
def test_random_derivatives_match_mpmath(breaks):
    for e, function, point, _ in cases(300):
        for order in (1, 2):
            e = derivative(e, "x", breaks)
            expected = central(lambda v, f=function, p=point: f({**p, "x": v}), mp.mpf(point["x"]), order)
            assert evaluate(e, point) == pytest.approx(expected, rel=1e-8, abs=1e-9), e


@pytest.mark.parametrize(
    ("e", "function", "points"),
    [
        (call("log_Phi", x), lambda v: mp.log(mp.ncdf(v)), [-21, -3, 0, 4]),
        (call("log_i0", x), lambda v: mp.log(mp.besseli(0, v)), [-201, -3, 0.1, 40]),
        (call("lpoch", x, 3.5), lambda v: mp.log(mp.rf(v, 3.5)), [0.1, 14, 16, 300]),
        (call("lpoch", 2.5, x), lambda v: mp.log(mp.rf(2.5, v)), [-1, 0.01, 40]),
        (call("choose", x + 9, x), lambda v: mp.binomial(v + 9, v), [0.5, 7]),
        (call("log_gamma_lower", 3, x), lambda v: mp.log(mp.gammainc(3, 0, v, regularized=True)), [0.1, 6]),
        (call("log_gamma_upper", 3, x), lambda v: mp.log(mp.gammainc(3, v, regularized=True)), [0.1, 6]),
        (call("log_beta_lower", 3, 2, x), lambda v: mp.log(mp.betainc(3, 2, 0, v, regularized=True)), [0.1, 0.9]),
    ],
)
def test_special_functions_have_three_derivatives(e, function, points):
    for order in (1, 2, 3):
        e = derivative(e, "x")
        expected = [central(function, mp.mpf(point), order) for point in points]
        assert evaluate(e, {"x": np.array(points, dtype=float)}) == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_derivative_passes_through_a_sum():
    e = build.total(Rows("rows", ("t",)), (x - t) ** 2)
    table = Table({"t": np.array([1.0, 4.0])}, np.array([2.0, 1.0]))
    assert evaluate(derivative(e, "x"), {"x": 3.0, "rows": table}) == 2 * (2 * 2 - 1)
    assert derivative(e, "t") is build.ZERO


def test_an_infinite_jump_is_zero_at_points():
    e = build.where(call("and", call("lt", x, t), call("lt", 0, x)), x**2, build.MINUS_INF)
    assert evaluate(derivative(e, "x", True), {"x": 1.0, "t": 2.0}) == 2


@pytest.mark.parametrize(
    "e",
    [build.opaque(max, x), build.integral(x * t, Variable("t", False), t, t + 1), call("log_gamma_lower", x, 2)],
)
def test_unknown_derivatives_are_intractable(e):
    with pytest.raises(Intractable):
        derivative(e, "x")
    assert derivative(e, "other") is build.ZERO


def test_a_repeated_marker_is_zero_at_points():
    assert evaluate(derivative(derivative(call("floor", x) ** 1.5, "x", True), "x", True), {"x": 0.5}) == 0
